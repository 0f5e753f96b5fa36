"""PWC-Net's cost volume."""

import chex
import jax.numpy as jnp
from jax import Array


def cost_volume(first: Array, second: Array, radius: int) -> Array:
    """Correlates each pixel's features with those of the pixels around it in another picture.

    Args:
        first: Features (..., H, W, C).
        second: Features of the same shape. They count as zero outside the picture.
        radius: The longest displacement r on each axis, in pixels.

    Returns:
        (..., H, W, (2r + 1)²). Channel (a + r)(2r + 1) + (b + r) is the mean over C of
        first[y, x] · second[y + a, x + b].
    """
    chex.assert_equal_shape([first, second])
    height, width = first.shape[-3:-1]
    padded = jnp.pad(second, [(0, 0)] * (second.ndim - 3) + [(radius, radius)] * 2 + [(0, 0)])
    starts = range(2 * radius + 1)
    # (..., H + 2r, W, 2r + 1, C). A product for each row compiles far faster than one for each tap.
    shifted_in_x = jnp.stack([padded[..., x : x + width, :] for x in starts], -2)
    shifted = [shifted_in_x[..., y : y + height, :, :, :] for y in starts]
    costs = [jnp.einsum("...c,...kc->...k", first, row) for row in shifted]
    return jnp.concatenate(costs, -1) / first.shape[-1]
