# The `standard` preset's U-Net, taught by the flow of the uncropped frames.
extends: standard.yaml
pipeline:
  fusion: {network: null}
  synthesis: {reach: 1, sources: 1}
data: {frames: 2, outputs: 1, tiles: 1, workers: 0, reuse: 3, memory: 200}
optimizer: {learning_rate: 3.0e-3, warmup: 30, halve_every: 2}
batch: 4
epoch: 1400
steps: 3000
validation_pairs: 64
validate_every: 300
log_every: 100
