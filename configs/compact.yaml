# A compact affinity U-Net on top of the `fast` preset, small enough to train on two CPU cores.
# docs/training.md gives what this run reaches.
stage: fine
preset: fast
pipeline:
  canvas: {pad: 16}
  fine:
    network: {width: 8, blocks: [1, 1], decoder: [24, 16], base: formula}
    steps: 4
data: {crop: [96, 128], short_side: 180, gap: 3}
optimizer: {learning_rate: 1.0e-3, halve_every: 1}
batch: 8
epoch: 640
epochs: 3
validation_pairs: 128
validate_every: 80
log_every: 40
