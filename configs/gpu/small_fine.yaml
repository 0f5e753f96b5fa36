# fine.yaml on a small U-Net, for comparing losses side by side on one GPU. It has not run on one.
# Give the flow network with init.weights=[runs/flow].
extends: fine.yaml
pipeline:
  canvas: {pad: 16}
  coarse: {network: null}
  fine:
    network: {width: 16, blocks: [1, 1, 1, 1], decoder: [64, 48, 32, 32], frozen_encoder: null}
data: {crop: [96, 96], shift: 16, workers: 3}
init: {encoder: null}
batch: 32
pairs_per_epoch: 400
validate_every: 250
