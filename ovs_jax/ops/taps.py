"""The taps of linear and cubic interpolation along one axis."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

# The free parameter of Keys' cubic kernel. This is OpenCV's value, which is sharper than -0.5.
KEYS_A = -0.75
CUBIC_MARGINS = (1, 2)  # How many pixels the cubic taps reach before the first, and past the last.


class Taps(NamedTuple):
    """Consecutive samples that interpolate some positions. Every array has the positions' shape."""

    first: Array  # The index of the first sample, as a whole float.
    weights: tuple[Array, ...]  # One for each sample.


def linear_taps(position: Array, length: int, *, extend: bool = False) -> Taps:
    """Returns the two taps of each position on an axis of at least two samples.

    Past the ends the value repeats, or with `extend` it continues linearly.
    """
    inside = clamp(position, 0, length - 1)
    first = clamp(jnp.floor(inside), 0, length - 2)
    fraction = (position if extend else inside) - first
    return Taps(first, (1 - fraction, fraction))


def cubic_taps(position: Array, length: int) -> Taps:
    """Returns the four taps of each position, as indices into the axis with `CUBIC_MARGINS`."""
    inside = clamp(position, 0, length - 1)
    first = jnp.floor(inside)
    return Taps(first, cubic_weights(inside - first))


def cubic_weights(fraction: Array) -> tuple[Array, ...]:
    """Returns Keys' four weights for points a `fraction` of the way from tap 1 to tap 2."""
    t, u, a = fraction, 1 - fraction, KEYS_A
    return (
        a * t * u * u,
        ((a + 2) * t - (a + 3)) * t * t + 1,
        ((a + 2) * u - (a + 3)) * u * u + 1,
        a * u * t * t,
    )


def separable_sum(
    tap: Callable[[int, int], Array],
    row_weights: tuple[Array, ...],
    column_weights: tuple[Array, ...],
) -> Array:
    """Returns the sum over i and j of row_weights[i] · column_weights[j] · tap(i, j)."""

    def row(i: int) -> Array:
        return jnp.asarray(sum(weight * tap(i, j) for j, weight in enumerate(column_weights)))

    return jnp.asarray(sum(weight * row(i) for i, weight in enumerate(row_weights)))


def clamp(values: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """Clips values. Unlike in `jnp.clip`, NaN becomes `low`, so the result is a safe index."""
    values = jnp.where(values >= low, values, low)
    return jnp.where(values <= high, values, high)
