"""Forward warping: the paper's Extrapolate (Eq. 13-15) and flow reverse (Eq. 2)."""

from functools import partial

import jax.numpy as jnp
from jax import Array

from ovs_jax.ops.sample import pixel_grid

_LEAST_HITS = 1e-4  # Below this a pixel counts as not hit, which also bounds the division's gradient.


@partial(jnp.vectorize, signature="(h,w,c),(h,w,2)->(h,w,c)")
def splat(values: Array, flow: Array) -> Array:
    """Add each pixel p's value to the four pixels around p + flow[p], with bilinear weights."""
    height, width, channels = values.shape
    target = pixel_grid(height, width) + flow
    corners = jnp.floor(target) + jnp.array([[0, 0], [1, 0], [0, 1], [1, 1]], jnp.float32)[:, None, None]
    share = jnp.prod(1 - jnp.abs(target - corners), -1, keepdims=True)
    x, y = corners[..., 0].astype(jnp.int32), corners[..., 1].astype(jnp.int32)
    total = jnp.zeros((height, width, channels), jnp.float32)
    return total.at[y, x].add(share * values, mode="drop", wrap_negative_indices=False)


def splat_mean(values: Array, flow: Array, mask: Array) -> tuple[Array, Array]:
    """The mean of the masked values that land on each pixel (0 where none does), and their total weight."""
    total = splat(jnp.concatenate([values * mask, mask], -1), flow)
    hits = jnp.where(total[..., -1:] > _LEAST_HITS, total[..., -1:], 0)
    return jnp.where(hits > 0, total[..., :-1] / jnp.maximum(hits, _LEAST_HITS), 0), hits


def reverse_flow(flow: Array, mask: Array) -> tuple[Array, Array]:
    """Eq. 2: turn a flow from A to B, valid in `mask`, into the flow from B to A and the shared view."""
    reversed_flow, hits = splat_mean(-flow, flow, mask)
    return reversed_flow, (hits > 0).astype(jnp.float32)
