# The ResNet-50 U-Net on a frozen encoder and 160,000 harder pairs, sized for minutes on one GPU with
# 16 cores. It has not run on one. Give the other networks with init.weights=[runs/flow,runs/coarse].
extends: ../paper_fine.yaml
pipeline:
  canvas: {pad: 32}
  fine:
    network: {base: positive, frozen_encoder: timm/resnet50.a1_in1k}
data:
  crop: [128, 192]
  short_side: 480
  max_frames: 200
  gap: 2
  shift: 24
  layers: 0.5
  ragged: 0.3
  workers: 12
  reuse: 4
optimizer: {learning_rate: 1.0e-3, warmup: 100, halve_every: 40, clip: 1}
loss: {slack: 8}
remat: false
batch: 16
pairs_per_epoch: 800
validation_pairs: 256
validate_every: 1000
log_every: 250
