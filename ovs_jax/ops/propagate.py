"""Affinity propagation of flow, Eq. 6-12.

The last axis of an affinity holds the taps of a square kernel of radius r. Tap
(a + r)(2r + 1) + (b + r) weighs the pixel [u - a, v - b], where u is the row and v the column.

`propagate` takes arrays as the networks give them, with taps and channels last. Its parts take
them first, so that every product is of whole planes.
"""

import math
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.ops.cpu.propagate import with_gathering_gradient
from ovs_jax.ops.filters import neighborhood

RADIUS = 4  # r in the paper: kernels are 9×9.
TAPS = (2 * RADIUS + 1) ** 2
CAP = 0.99  # The most that the absolute values of a pixel's off-centre weights may sum to.
SLOW_UPDATE = 0.9  # The ratio of Eq. 12.
_LARGEST_AFFINITY = 1e30  # The sum of a kernel of these still fits in float32.


@partial(jax.jit, static_argnames=("steps", "reverse_only"))
def propagate(
    initial: Array,
    affinity: Array,
    shared: Array,
    steps: int,
    slow_update: float = SLOW_UPDATE,
    *,
    reverse_only: bool = False,
) -> Array:
    """Spreads a flow outward from the shared view, along the affinities.

    Args:
        initial: B⁰, (..., H, W, C), in any unit.
        affinity: The raw affinities κ, (..., H, W, taps). The paper has 81 taps, and the square of
            any odd number will do.
        shared: The mask M̃ of the shared view, (..., H, W, 1), in 0..1.
        steps: How many times to apply Eq. 6 and Eq. 12.
        slow_update: How much of B⁰ each step restores inside the shared view.
        reverse_only: Gives up forward-mode differentiation, for a faster reverse mode on a CPU.

    Returns:
        The propagated flow B, shaped like `initial`.
    """
    grid = initial.shape[:-1]
    chex.assert_shape(affinity, (*grid, None), exception_type=ValueError)
    chex.assert_shape(shared, (*grid, 1), exception_type=ValueError)
    if (2 * _radius(affinity.shape[-1]) + 1) ** 2 != affinity.shape[-1]:
        raise ValueError(f"a kernel has 9, 25, 49, 81, ... taps, not {affinity.shape[-1]}")

    weights = normalize(jnp.moveaxis(affinity, -1, 0))
    planes = jnp.moveaxis(initial, -1, 0).astype(weights.dtype)
    iterate = with_gathering_gradient(_iterate, step) if reverse_only else _iterate
    return jnp.moveaxis(iterate(planes, weights, shared, slow_update, steps), 0, -1)


def _iterate(
    initial: Array, weights: Array, shared: Array, slow_update: float, steps: int
) -> Array:
    # The backward pass then keeps each step's flow, and not its 81 shifted copies.
    @partial(jax.checkpoint, prevent_cse=False)
    def body(_: int, flow: Array) -> Array:
        return step(flow, initial, weights, shared, slow_update)

    return jax.lax.fori_loop(0, steps, body, initial)


@jax.jit
def step(
    flow: Array, initial: Array, weights: Array, shared: Array, slow_update: float = SLOW_UPDATE
) -> Array:
    """Takes one step of propagation: Eq. 6, then Eq. 12.

    Args:
        flow: Bᵗ, (C, ..., H, W).
        initial: B⁰, shaped like `flow`.
        weights: κ̂ from `normalize`, (taps, ..., H, W).
        shared: M̃, (..., H, W, 1).
        slow_update: The ratio of Eq. 12.

    Returns:
        Bᵗ⁺¹, shaped like `flow`.
    """
    # Eq. 6. The list is reversed because tap (a, b) reads [u - a, v - b]. The centre tap reads B⁰.
    neighbors = neighborhood(flow, _radius(len(weights)))[::-1]
    neighbors[len(weights) // 2] = initial
    taps = zip(jnp.unstack(weights), neighbors, strict=True)
    mixed = sum(weight * neighbor for weight, neighbor in taps)

    # Eq. 12.
    restored = slow_update * shared[..., 0]
    return (1 - restored) * mixed + restored * initial


def normalize(affinity: Array) -> Array:
    """Turns raw affinities κ into weights κ̂ that sum to 1: Eq. 7 and Eq. 8.

    The off-centre weights keep their signs, and their absolute values sum to at most `CAP`. The
    centre's own affinity is ignored, since its weight is what the others leave.

    This departs from Eq. 7 as printed, which divides by the signed sum. That can be 0, and would
    not give Eq. 11's contraction. docs/method.md lists each such reading.

    Args:
        affinity: (taps, ..., H, W).

    Returns:
        The weights, in the same shape.
    """
    center = len(affinity) // 2
    is_center = np.arange(len(affinity)) == center
    is_center = np.expand_dims(is_center, tuple(range(1, affinity.ndim)))
    bounded = jnp.clip(affinity.astype(jnp.float32), -_LARGEST_AFFINITY, _LARGEST_AFFINITY)
    off_center = jnp.where(is_center, 0, bounded)
    scale = CAP / jnp.maximum(jnp.abs(off_center).sum(0), 1)  # Eq. 7
    center_weight = 1 - off_center.sum(0) * scale  # Eq. 8
    return (off_center * scale).at[center].set(center_weight)


def contraction_factor(weights: Array, shared: Array, slow_update: float = SLOW_UPDATE) -> Array:
    """Bounds how much one step can multiply the max-norm distance between two flows: Eq. 9-11.

    Args:
        weights: κ̂ from `normalize`, (taps, ..., H, W).
        shared: M̃, (..., H, W, 1).
        slow_update: The ratio of Eq. 12.

    Returns:
        The bound for each picture, (...). It is at most `CAP`.
    """
    off_center_sum = jnp.abs(weights.at[len(weights) // 2].set(0)).sum(0)
    return ((1 - slow_update * shared[..., 0]) * off_center_sum).max((-2, -1))


def _radius(taps: int) -> int:
    return math.isqrt(taps) // 2
