# A compact affinity U-Net on top of the `fast` preset, small enough to train on a CPU in minutes.
# It leaves L_M out, which harms runs on crops this small.
stage: fine
preset: fast
pipeline:
  canvas: {pad: 24}
  fine:
    network: {width: 4, blocks: [1, 1], decoder: [16, 8], base: formula}
    halved: false
    steps: 4
data: {crop: [96, 160], short_side: 180, gap: 7}
optimizer: {learning_rate: 2.0e-3, halve_every: 1}
loss: {interior: 0.05, edges: 0.5, mask: 0}
batch: 8
pairs_per_epoch: 640
epochs: 3
validation_pairs: 128
validate_every: 80
log_every: 80
