# The `paper` preset's U-Net on a frozen ImageNet encoder, sized for one CPU core. docs/models.md gives what it reaches.
# Give the other two networks with init.weights=[runs/flow,runs/coarse].
extends: ../paper_fine.yaml
pipeline:
  canvas: {pad: 16}
  fine:
    flow_network: {normalize: true}
    network: {frozen_encoder: timm/resnet50.a1_in1k}
  precision: float32
data: {crop: [96, 96], short_side: 300, max_frames: 400, scenes: 0.1, gap: 2}
optimizer: {learning_rate: 3.0e-4, warmup: 30, halve_every: 1, clip: 1}
loss: {slack: 8, interior: 0.1}
remat: false
batch: 2
pairs_per_epoch: 400
steps: 600
validation_pairs: 48
validate_every: 200
log_every: 50
