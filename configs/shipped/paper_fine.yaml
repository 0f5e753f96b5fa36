# The `paper` preset's U-Net, on a frozen ImageNet encoder. docs/models.md gives what it reaches.
# Give the other two networks with init.weights=[runs/flow,runs/coarse].
extends: ../paper_fine.yaml
pipeline:
  canvas: {pad: 48}
  fine:
    flow_network: {normalize: true}
    network: {frozen_encoder: timm/resnet50.a1_in1k}
data: {crop: [224, 352], short_side: 400, max_frames: 400, scenes: 0.1, gap: 3, workers: 5, reuse: 2, memory: 256}
optimizer: {learning_rate: 5.0e-4, warmup: 50, halve_every: 4, clip: 1}
loss: {slack: 8, interior: 0.1}
remat: false
steps: 2500
validation_pairs: 96
validate_every: 500
log_every: 100
