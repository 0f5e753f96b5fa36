# PWC-Net on small crops, sized for one CPU core.
extends: ../paper_flow.yaml
pipeline:
  fine: {flow_network: {normalize: true}}
  precision: float32
data: {crop: [128, 128], short_side: 480, max_frames: 200}
optimizer: {learning_rate: 3.0e-4, warmup: 100, halve_every: 4, clip: 5, low_lr_layers: [predict_flow, deconv, upfeat, dc_conv7]}
loss: {levels: [0.04, 0.01, 0.005, 0.005, 0.01]}  # The flow is a few pixels, so the finest level counts most.
batch: 4
pairs_per_epoch: 4000
epochs: 24
validation_pairs: 128
validate_every: 500
log_every: 100
