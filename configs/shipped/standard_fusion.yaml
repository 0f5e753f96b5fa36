# The `standard` preset's fusion network, on the formula's flows.
extends: standard.yaml
pipeline:
  fine: {network: null}
data: {outputs: 24, drawn: 3, tiles: 32, workers: 0, reuse: 17, memory: 150}
optimizer: {learning_rate: 2.0e-3, halve_every: 2}
batch: 1
epoch: 700
steps: 7000
validation_pairs: 12
validate_every: 1400
log_every: 200
