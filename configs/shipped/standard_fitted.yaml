# The `standard` preset's fusion network, fitted to chains of its U-Net's flows. docs/models.md gives what it reaches.
# Give both networks with init.weights=[runs/flows,runs/fusion].
extends: standard_fusion.yaml
pipeline:
  fine:
    network: {width: 8, blocks: [1, 1], decoder: [32, 12], base: formula, context: true, stem: 3, head: 1}
frozen: [fine]
optimizer: {learning_rate: 8.0e-4, halve_every: 1}
loss: {flicker: 0.8, sharpness: 0.15}
seed: 1
pairs_per_epoch: 800
steps: 3200
validate_every: 1600
