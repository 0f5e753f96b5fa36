# The default: `fast`, with a compact U-Net on its affinities and a network for fusion. docs/models.md is their card.
weights: standard
canvas: {area: 57600, pad: 48, stride: 4}
coarse: {keypoints: 256, cell: 16}
fine:
  network: {width: 8, blocks: [1, 1], decoder: [32, 12], base: formula, context: true, stem: 3, head: 1}
  halved: true
  steps: 8
fusion: {network: {}, tiles: 60}
synthesis: {schedule: chained, reach: 20, sources: 5}
stabilizer: {cells: 60, stiffness: 0.3}
