"""Forward warping, which serves the paper's flow reverse (Eq. 2) and Extrapolate (Eq. 13-15)."""

from functools import partial

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array

_LEAST_HITS = 1e-4  # A pixel with less counts as not hit. This also bounds the division's gradient.
# The offsets of the four pixels around a point, each as (4, 1, 1).
_CORNER_X, _CORNER_Y = np.array([[0, 1, 0, 1], [0, 0, 1, 1]], np.float32)[..., None, None]


@partial(jnp.vectorize, signature="(h,w,c),(h,w,2)->(h,w,c)")
def splat_sum(values: Array, flow: Array) -> Array:
    """Adds each pixel p's value to the four pixels around p + flow[p], with bilinear weights.

    Args:
        values: (..., H, W, C).
        flow: (..., H, W, 2), in pixels. What it sends out of the picture is dropped.

    Returns:
        The sums, shaped like `values`.
    """
    height, width, channels = values.shape
    x = flow[..., 0] + jnp.arange(width)
    y = flow[..., 1] + jnp.arange(height)[:, None]

    # These are all (4, H, W).
    column = jnp.floor(x) + _CORNER_X
    row = jnp.floor(y) + _CORNER_Y
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    weight = jnp.where(inside, (1 - jnp.abs(x - column)) * (1 - jnp.abs(y - row)), 0)
    target = jnp.where(inside, row.astype(jnp.int32) * width + column.astype(jnp.int32), 0)

    weighted = (weight[..., None] * values).reshape(-1, channels)
    sums = jnp.zeros((height * width, channels), weighted.dtype)
    return sums.at[target.ravel()].add(weighted, mode="promise_in_bounds").reshape(values.shape)


def splat_mean(values: Array, flow: Array, mask: Array) -> tuple[Array, Array]:
    """Moves the masked values along a flow, and averages those that land on each pixel.

    Args:
        values: (..., H, W, C).
        flow: (..., H, W, 2), in pixels.
        mask: (..., H, W, 1), the weight of each value.

    Returns:
        The means (..., H, W, C), which are 0 where nothing lands, and the hits (..., H, W, 1),
        which are the total weight that lands.
    """
    chex.assert_shape(mask, (*values.shape[:-1], 1))
    sums = splat_sum(jnp.concatenate([values * mask, mask], -1), flow)
    is_hit = sums[..., -1:] > _LEAST_HITS
    hits = jnp.where(is_hit, sums[..., -1:], 0)
    means = jnp.where(is_hit, sums[..., :-1] / jnp.maximum(hits, _LEAST_HITS), 0)
    return means, hits


def reverse_flow(flow: Array, mask: Array) -> tuple[Array, Array]:
    """Turns a flow from picture A to picture B into the flow from B to A: Eq. 2.

    Args:
        flow: (..., H, W, 2), in pixels. Any further channels travel with it unchanged.
        mask: (..., H, W, 1), where the flow is valid.

    Returns:
        The reversed flow, shaped like `flow`, and the mask (..., H, W, 1) of B's pixels that some
        valid pixel of A lands on.
    """
    displacement = flow[..., :2]
    negated = jnp.concatenate([-displacement, flow[..., 2:]], -1)
    reversed_flow, hits = splat_mean(negated, displacement, mask)
    return reversed_flow, (hits > 0).astype(jnp.float32)
