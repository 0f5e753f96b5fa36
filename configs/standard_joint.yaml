# Both of the `standard` preset's networks from nothing, together, through chains of 41 frames. Sized for a GPU with
# 16 cores beside it; it has not run on one.
stage: border
preset: standard
data: {crop: [280, 560], short_side: 400, max_frames: 400, scenes: 0.1, outputs: 16, workers: 14, reuse: 10, replay_size: 100}
optimizer: {learning_rate: 2.0e-3, warmup: 50, halve_every: 8, clip: 1}
batch: 2
pairs_per_epoch: 1000
steps: 20000
validation_pairs: 64
validate_every: 1000
log_every: 250
