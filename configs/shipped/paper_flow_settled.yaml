# The `paper` preset's PWC-Net, settled at falling rates. Give it with init.weights=[runs/flow/checkpoints/2682].
extends: paper_flow.yaml
optimizer: {learning_rate: 6.0e-5, warmup: 10}
seed: 1
epoch: 200
steps: 800
