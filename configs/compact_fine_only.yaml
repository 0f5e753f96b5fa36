# Table 2's "fine only" at the compact size: with no coarse stage and no formula, the network has to carry all
# of the motion outward by itself.
extends: compact.yaml
pipeline:
  coarse: {kind: none}
  fine:
    network: {base: plain}
data: {gap: 2}
optimizer: {learning_rate: 5.0e-3}
