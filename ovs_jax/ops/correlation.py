"""PWC-Net's cost volume."""

import jax
import jax.numpy as jnp
from jax import Array


def cost_volume(first: Array, second: Array, radius: int) -> Array:
    """The mean over channels of first[y, x] · second[y + a, x + b], zero outside, for every (a, b) in ±radius.
    The result's channel is (a + r)(2r + 1) + (b + r)."""
    height, width = first.shape[-3:-1]
    side = 2 * radius + 1
    padded = jnp.pad(second, [(0, 0)] * (second.ndim - 3) + [(radius, radius)] * 2 + [(0, 0)])

    def cost(tap: Array) -> Array:
        rows = jax.lax.dynamic_slice_in_dim(padded, tap // side, height, -3)
        return (first * jax.lax.dynamic_slice_in_dim(rows, tap % side, width, -2)).mean(-1)

    return jnp.moveaxis(jax.lax.map(jax.checkpoint(cost), jnp.arange(side**2)), 0, -1)
