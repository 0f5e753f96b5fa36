# The `best` preset's networks, trained together through the chained schedule. docs/models.md gives what they reach.
extends: standard.yaml
pipeline:
  fine:
    network: {width: 16, blocks: [1, 1, 1], decoder: [64, 48, 24]}
  fusion: {network: {width: 64, passes: 2}, tiles: 120}
  synthesis: {sources: 8}
data: {tiles: 128}
