# PWC-Net on small crops, sized for one CPU core.
extends: ../paper_flow.yaml
pipeline: {precision: float32}
data: {crop: [128, 128], short_side: 480, max_frames: 200}
optimizer: {halve_every: 4}
batch: 4
pairs_per_epoch: 4000
epochs: 24
validation_pairs: 128
validate_every: 500
log_every: 100
