"""Pure, batched JAX operators, differentiable in forward and in reverse mode.

Images and flows are (..., H, W, C), and points are (x, y). `ops/cpu/` holds faster kernels for
some of them on a CPU. Each equals its plain operator, so a reader can skip that folder.
"""

from ovs_jax.ops.correlation import cost_volume
from ovs_jax.ops.filters import edges
from ovs_jax.ops.propagate import propagate
from ovs_jax.ops.sample import bicubic, bilinear, warp
from ovs_jax.ops.splat import reverse_flow, splat_mean, splat_sum

__all__ = [
    "bicubic",
    "bilinear",
    "cost_volume",
    "edges",
    "propagate",
    "reverse_flow",
    "splat_mean",
    "splat_sum",
    "warp",
]
