# The `dut` stabiliser's network. docs/models.md gives what it reaches.
stage: dut
preset: fast
pipeline:
  stabilizer: {name: dut}
data: {crop: [178, 318], rim: 1, short_side: 200, max_frames: 400, scenes: 0.1, reuse: 25, replay_size: 48}
optimizer: {learning_rate: 2.0e-3, warmup: 20, halve_every: 2, clip: 1}
batch: 2
pairs_per_epoch: 300
steps: 1200
validation_pairs: 12
validate_every: 300
log_every: 100
