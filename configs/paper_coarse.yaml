# Section 4.1: the coarse stage's refinement network, 50 epochs with DUT's losses.
stage: coarse
preset: paper
pipeline:
  fine: {enabled: false}
  precision: bfloat16
epochs: 50
