# PWC-Net. The paper takes the official weights (init.pwc imports them); this trains a set of your own, on
# generated scenes with exact flow and on real pairs labelled by DIS.
stage: flow
preset: paper
pipeline:
  coarse: {network: null}
  fine: {network: null}
  precision: bfloat16
data: {scenes: 0.5, gap: 2}
optimizer: {learning_rate: 1.0e-4, halve_every: 100}
epochs: 400
