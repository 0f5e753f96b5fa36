# `standard`, analysed at twice the size, with ten sources, chosen for tiles of half the size.
weights: standard
canvas: {area: 230400, pad: 96, stride: 4}
coarse: {keypoints: 512, cell: 32}
fine:
  network: {width: 8, blocks: [1, 1], decoder: [32, 12], base: formula, context: true, stem: 3, head: 1}
  halved: true
  steps: 8
fusion: {network: {}, tiles: 120}
synthesis: {schedule: chained, reach: 20, sources: 10}
stabilizer: {cells: 60, stiffness: 0.3}
