# The `paper` preset's PWC-Net, in minutes on one GPU. docs/models.md gives what it reaches.
extends: ../paper_flow.yaml
pipeline:
  canvas: {pad: 24}
  fine: {flow_network: {normalize: true}}
data: {crop: [208, 272], short_side: 400, max_frames: 400, scenes: 0.35, gap: 3, workers: 8, reuse: 6, memory: 256}
optimizer: {learning_rate: 4.0e-4, warmup: 200, halve_every: 25, clip: 50}
batch: 16
steps: 8000
validation_pairs: 96
validate_every: 2000
log_every: 250
