"""Not in the paper: the cheaper parts that the `fast`, `standard` and `best` presets align with.

dis          OpenCV's DIS flow, in place of PWC-Net.
formula      A fixed formula for κ and B⁰, in place of the ResNet-50 U-Net.
context      The further inputs of the compact U-Net, which corrects that formula.
halving      Runs affinities and propagation on every other node.
affinities   Combines those three as a config asks.
"""

from ovs_jax.alignment.lightweight.affinities import has_papers_affinities, predict_affinities
from ovs_jax.alignment.lightweight.dis import flow_from_dis
from ovs_jax.alignment.lightweight.halving import restore_full_grid

__all__ = ["flow_from_dis", "has_papers_affinities", "predict_affinities", "restore_full_grid"]
