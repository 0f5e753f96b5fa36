# The `standard` preset's U-Net, taught by the flow of the uncropped frames. docs/models.md gives what it reaches.
stage: border
preset: standard
pipeline:
  fusion: {network: null}
  synthesis: {reach: 1, sources: 1}
data: {crop: [280, 560], short_side: 400, max_frames: 400, scenes: 0.1, frames: 2, outputs: 1, tiles: 1, reuse: 5, replay_size: 300}
optimizer: {learning_rate: 3.0e-3, warmup: 30, halve_every: 2, clip: 1}
batch: 4
pairs_per_epoch: 1800
steps: 4000
validation_pairs: 64
validate_every: 500
log_every: 100
