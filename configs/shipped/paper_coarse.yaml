# The `paper` preset's motion refiner. docs/models.md gives what it reaches.
extends: ../paper_coarse.yaml
data: {crop: [280, 480], short_side: 400, max_frames: 400, scenes: 0.1, gap: 3, workers: 3, reuse: 10, memory: 256}
optimizer: {learning_rate: 1.0e-3, halve_every: 5}
steps: 4000
validation_pairs: 96
validate_every: 1000
log_every: 500
