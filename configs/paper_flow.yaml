# PWC-Net. The paper takes the official weights (init.pwc imports them); this trains a set of your own, on real
# frames that are cut into layers and moved by known flows.
stage: flow
preset: paper
pipeline:
  coarse: {network: null}
  fine: {network: null}
  precision: bfloat16
optimizer: {learning_rate: 1.0e-4, halve_every: 100}
epochs: 400
