# Table 2's baseline: Zhang et al.'s content-aware deep homography, on a ResNet-34, for 30 epochs.
stage: homography
pipeline:
  canvas: {area: 307200, pad: 80, stride: 1}
  coarse: {kind: deep_homography}
  fine: {enabled: false}
data: {crop: [360, 640], short_side: 380, gap: 7}
init: {encoder: timm/resnet34.a1_in1k}
optimizer: {learning_rate: 1.0e-4, betas: [0.9, 0.999], halve_every: 3}
batch: 32
pairs_per_epoch: 100000
epochs: 30
validation_pairs: 256
