# A small deep homography on 1.5 million pairs, sized for minutes on one GPU. It has not run on one.
extends: ../small_homography.yaml
pipeline:
  coarse:
    homography: {size: [72, 128], mask: [4, 8], width: 32, blocks: [1, 1, 1, 1]}
data: {workers: 4, reuse: 3}
optimizer: {learning_rate: 1.5e-3, warmup: 100, halve_every: 6}
batch: 128
pairs_per_epoch: 51200
epochs: 30
validate_every: 2000
log_every: 500
