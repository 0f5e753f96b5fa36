# Section 4.1: the ResNet-50 U-Net, 200 epochs of L_I + 2 L_G + 2 L_M on 800×640 crops with 640×480 centres.
# Give the other two networks with init.weights=[runs/flow,runs/coarse].
# The paper reports 22.84 dB and 0.82 SSIM on DeepStab (Table 2), without saying over which pixels.
stage: fine
preset: paper
pipeline:
  precision: bfloat16
data: {crop: [480, 640], short_side: 720}
init: {encoder: timm/resnet50.a1_in1k}
optimizer: {learning_rate: 2.0e-4, betas: [0.9, 0.99], halve_every: 30}
loss: {edges: 2, mask: 2}
batch: 8
pairs_per_epoch: 1280
epochs: 200
remat: true
