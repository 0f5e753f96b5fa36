# The `paper` preset's PWC-Net, sized for one CPU core. docs/models.md gives what it reaches.
extends: ../paper_flow.yaml
pipeline:
  canvas: {pad: 8}
  fine: {flow_network: {normalize: true}}
  precision: float32
data: {crop: [112, 176], short_side: 300, max_frames: 400, scenes: 0.3, gap: 2}
optimizer: {learning_rate: 3.0e-4, warmup: 50, halve_every: 1, clip: 5, slow: [predict_flow, deconv, upfeat, dc_conv7]}
batch: 1
epoch: 800
steps: 2682
validation_pairs: 48
validate_every: 800
log_every: 50
