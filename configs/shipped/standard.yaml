# The `standard` preset: its fusion network, fitted to chains of its U-Net's flows. docs/models.md gives what it reaches.
# Give both networks with init.weights=[runs/standard_flows,runs/standard_fusion].
extends: standard_fusion.yaml
pipeline:
  fine:
    network: {width: 8, blocks: [1, 1], decoder: [32, 12], base: formula, context: true, stem: 3, head: 1}
frozen: [fine]
data: {reuse: 8}
optimizer: {learning_rate: 1.0e-4}
seed: 1
steps: 240
validate_every: 240
log_every: 80
