# The `standard` preset's networks, trained together through the chained schedule. docs/models.md gives what they reach.
stage: border
preset: fast
pipeline:
  fine:
    network: {width: 8, blocks: [1, 1], decoder: [32, 12], base: formula, context: true, stem: 3, head: 1}
  fusion: {network: {}}
  synthesis: {sources: 5}
data:
  crop: [280, 560]
  short_side: 400
  max_frames: 400
  scenes: 0.1
  outputs: 16
  tiles: 64
  workers: 6
  reuse: 20
  memory: 100
optimizer: {learning_rate: 2.0e-3, warmup: 50, halve_every: 3, clip: 1}
batch: 2
epoch: 1000
steps: 8000
validation_pairs: 32
validate_every: 500
log_every: 250
