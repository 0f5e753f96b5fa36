# A small deep homography, sized for one CPU core.
extends: paper_homography.yaml
pipeline:
  coarse:
    homography: {size: [48, 80], mask: [4], width: 16, blocks: [1, 1, 1]}
data: {crop: [108, 192], short_side: 128, max_frames: 400, gap: 3, shift: 6}
init: {encoder: null}
optimizer: {learning_rate: 2.0e-3, warmup: 50, halve_every: 3}
batch: 16
pairs_per_epoch: 8000
epochs: 15
validate_every: 500
log_every: 100
