# A tiny fine stage through the real loop: under a minute on one to eight CPU devices, from four small clips.
# It proves the plumbing; its network is too small and too briefly trained to improve on the `fast` preset.
stage: fine
preset: fast
pipeline:
  canvas: {pad: 32}
  coarse: {keypoints: 128}
  fine:
    network: {width: 4, blocks: [1], decoder: [8], base: formula}
    steps: 2
data: {crop: [64, 96], short_side: 180}
optimizer: {learning_rate: 2.0e-3}
batch: 8
steps: 10
validation_pairs: 8
validate_every: 5
log_every: 5
