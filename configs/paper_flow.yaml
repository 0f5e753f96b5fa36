# PWC-Net. The paper takes the official weights (init.pwc imports them); this trains a set of your
# own, on real frames that are cut into layers and moved by known flows.
stage: flow
preset: paper
pipeline:
  coarse: {network: null}
  fine: {flow_network: {normalize: true}, network: null}
  precision: bfloat16
optimizer:
  learning_rate: 3.0e-4
  warmup: 100
  halve_every: 100
  clip: 5
  low_lr_layers: [predict_flow, deconv, upfeat, dc_conv7]
loss: {levels: [0.04, 0.01, 0.005, 0.005, 0.01]}  # The flow is small, so the finest level counts most.
epochs: 400
