# PWC-Net on 288,000 small crops, sized for minutes on one GPU with 16 cores. It has not run on one.
extends: ../paper_flow.yaml
data: {crop: [128, 192], short_side: 480, max_frames: 200, layer_motion: 14, workers: 12, reuse: 4}
optimizer: {learning_rate: 4.0e-4, warmup: 200, halve_every: 40}
batch: 32
pairs_per_epoch: 1440
epochs: 200
validation_pairs: 256
validate_every: 1000
log_every: 200
