# The `standard` preset's fusion network, on chains of the formula's flows. docs/models.md gives what it reaches.
stage: border
preset: standard
pipeline:
  fine: {network: null}
data: {crop: [280, 560], short_side: 400, max_frames: 400, scenes: 0.1, outputs: 24, outputs_per_step: 3, tiles: 32, reuse: 17, replay_size: 150}
optimizer: {learning_rate: 2.0e-3, warmup: 50, halve_every: 2, clip: 1}
batch: 1
pairs_per_epoch: 700
steps: 7000
validation_pairs: 12
validate_every: 1400
log_every: 200
