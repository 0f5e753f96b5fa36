"""The CPU's kernel for `ops.sample.weigh_taps`, which all sampling goes through."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ovs_jax.ops.taps import Taps, separable_sum

_MANTISSA_BITS = 23  # Of a float32.


def weigh_taps(stack: Array, layer: ArrayLike, rows: Taps, columns: Taps) -> Array:
    """Reads every tap at the same index, from a statically shifted view of the stack.

    XLA then computes one index for each point, and not one for each tap.
    """
    _, height, width, channels = stack.shape
    index = (layer * height + rounded(rows.first)) * width + rounded(columns.first)
    index = index.astype(jnp.uint32)
    pixels = jnp.asarray(stack).reshape(-1, channels)
    view_length = len(pixels) - (len(rows.weights) - 1) * (width + 1)

    def tap(i: int, j: int) -> Array:
        start = i * width + j
        view = pixels[start : start + view_length]
        taken = view.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return taken.astype(jnp.float32)

    row_weights = tuple(weight[..., None] for weight in rows.weights)
    column_weights = tuple(weight[..., None] for weight in columns.weights)
    return separable_sum(tap, row_weights, column_weights)


def rounded(values: Array) -> Array:
    """Rounds values from 0 to 2²³ to integers, without a cast, which would check each one's range.

    Adding 2²³ to a float32 leaves the nearest integer in its mantissa.
    """
    shifted = values.astype(jnp.float32) + 2.0**_MANTISSA_BITS
    return jax.lax.bitcast_convert_type(shifted, jnp.int32) & (2**_MANTISSA_BITS - 1)
