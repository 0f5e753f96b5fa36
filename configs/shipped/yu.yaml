# The `yu` stabiliser's network. docs/models.md gives what it reaches.
extends: dut.yaml
stage: yu
pipeline:
  stabilizer: {name: yu}
loss: {path: [15, 20, 200]}
