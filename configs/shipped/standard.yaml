# The `standard` preset: both networks together, through chains of 17 frames. docs/models.md gives what it reaches.
# Give them with init.weights=[runs/fitted].
extends: standard_fitted.yaml
frozen: []
data: {frames: 17, outputs: 8, drawn: 4, reuse: 2}
optimizer: {learning_rate: 1.5e-4, warmup: 10}
loss: {teacher: 0.5}
seed: 2
epoch: 200
steps: 250
validation_pairs: 16
validate_every: 250
log_every: 50
