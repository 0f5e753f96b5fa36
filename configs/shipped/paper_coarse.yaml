# The `paper` preset's motion refiner, sized for one CPU core. docs/models.md gives what it reaches.
extends: ../paper_coarse.yaml
pipeline:
  canvas: {pad: 32}
  precision: float32
data: {crop: [200, 320], short_side: 300, max_frames: 400, scenes: 0.1, gap: 2}
optimizer: {learning_rate: 1.0e-3, warmup: 20, halve_every: 1}
batch: 2
pairs_per_epoch: 300
steps: 600
validation_pairs: 64
validate_every: 300
log_every: 100
