"""Forward warping: the paper's Extrapolate (Eq. 13-15) and flow reverse (Eq. 2)."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

_LEAST_HITS = (
    1e-4  # Below this a pixel counts as not hit, which also bounds the division's gradient.
)


@partial(jnp.vectorize, signature="(h,w,c),(h,w,2)->(h,w,c)")
def splat(values: Array, flow: Array) -> Array:
    """Add each pixel p's value to the four pixels around p + flow[p], with bilinear weights."""
    height, width, channels = values.shape
    x, y = flow[..., 0] + jnp.arange(width), flow[..., 1] + jnp.arange(height)[:, None]

    def add_corner(total: Array, corner: Array) -> tuple[Array, None]:
        column, row = jnp.floor(x) + corner[0], jnp.floor(y) + corner[1]
        inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        share = jnp.where(inside, (1 - jnp.abs(x - column)) * (1 - jnp.abs(y - row)), 0)
        index = jnp.where(inside, row.astype(jnp.int32) * width + column.astype(jnp.int32), 0)
        return total.at[index.ravel()].add(
            share.reshape(-1, 1) * values.reshape(-1, channels), mode="promise_in_bounds"
        ), None

    total, _ = jax.lax.scan(
        add_corner,
        jnp.zeros((height * width, channels)),
        jnp.array([[0, 0], [1, 0], [0, 1], [1, 1]]),
    )
    return total.reshape(values.shape)


def splat_mean(values: Array, flow: Array, mask: Array) -> tuple[Array, Array]:
    """The mean of the masked values that land on each pixel (0 where none does), and their total weight."""
    total = splat(jnp.concatenate([values * mask, mask], -1), flow)
    hits = jnp.where(total[..., -1:] > _LEAST_HITS, total[..., -1:], 0)
    return jnp.where(hits > 0, total[..., :-1] / jnp.maximum(hits, _LEAST_HITS), 0), hits


def reverse_flow(flow: Array, mask: Array) -> tuple[Array, Array]:
    """Eq. 2: turn a flow from A to B, valid in `mask`, into the flow from B to A and the shared view.
    Any channels after the flow's two travel with it unchanged."""
    reversed_flow, hits = splat_mean(
        jnp.concatenate([-flow[..., :2], flow[..., 2:]], -1), flow[..., :2], mask
    )
    return reversed_flow, (hits > 0).astype(jnp.float32)
