# `standard`, with twice the sources, chosen for tiles of half the size.
weights: standard
canvas: {area: 57600, pad: 48, stride: 4}
coarse: {keypoints: 256, cell: 16}
fine:
  network: {width: 8, blocks: [1, 1], decoder: [32, 12], base: formula, context: true, stem: 3, head: 1}
  steps: 8
fusion: {network: {}, tiles: 120}
synthesis: {schedule: chained, reach: 20, sources: 10}
stabilizer: {cells: 60, stiffness: 0.6}
