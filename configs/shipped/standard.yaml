# The `standard` preset's fusion network, settled on a slower schedule. docs/models.md gives what it reaches.
# Give both networks with init.weights=[runs/fitted].
extends: standard_fitted.yaml
seed: 2
pairs_per_epoch: 1400
steps: 7000
validate_every: 1400
