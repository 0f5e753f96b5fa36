"""`ovs-jax benchmark`: this pipeline beside vid.stab, on any folder of clips."""

from ovs_jax.evaluation.benchmark.quality import print_quality
from ovs_jax.evaluation.benchmark.speed import print_speed

__all__ = ["print_quality", "print_speed"]
