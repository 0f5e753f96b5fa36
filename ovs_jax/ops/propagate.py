"""Affinity propagation of flow, Eq. 6-12.

Affinities and weights are (81, ..., H, W), with tap (a+r)(2r+1) + (b+r) first: each tap is then one
contiguous plane, which makes a step five times faster on a CPU than taps last.
"""

import math
from functools import partial

import chex
import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.ops.filters import neighborhood

RADIUS = 4  # r in the paper: 9×9 kernels.
CAP = 0.99  # The most that a pixel's absolute off-centre weights may sum to.
SLOW_UPDATE = 0.9  # Eq. 12.


def normalize(affinity: Array) -> Array:
    """Eq. 7 and 8: raw affinities κ to weights κ̂ that sum to 1 over the taps.

    The off-centre weights keep their signs and are scaled so that their absolute sum is at most `CAP`.
    The centre's own affinity is ignored: its weight is what the others leave.
    """
    is_other = jnp.arange(len(affinity)) != len(affinity) // 2
    bounded = jnp.clip(affinity.astype(jnp.float32), -1e30, 1e30)  # So that the sums cannot overflow.
    signed, absolute = (
        jnp.tensordot(is_other * 1.0, each, 1, precision="highest") for each in (bounded, jnp.abs(bounded))
    )
    scale = CAP / jnp.maximum(absolute, 1)
    return jnp.where(is_other.reshape(-1, *[1] * scale.ndim), bounded * scale, 1 - signed * scale)


def contraction_factor(weights: Array, shared: Array, slow_update: float = SLOW_UPDATE) -> Array:
    """Eq. 11: one step multiplies the max-norm distance between two flows by at most this, ≤ `CAP`."""
    off_center = jnp.abs(weights.at[len(weights) // 2].set(0)).sum(0)
    return ((1 - slow_update * shared[..., 0]) * off_center).max((-2, -1))


@jax.jit
def step(flow: Array, initial: Array, weights: Array, shared: Array, slow_update: float = SLOW_UPDATE) -> Array:
    """Eq. 6, then Eq. 12: from Bᵗ (`flow`) and B⁰ (`initial`), each (C, ..., H, W), to Bᵗ⁺¹."""
    taps = neighborhood(flow, math.isqrt(len(weights)) // 2)[::-1]  # Tap (a, b) reads [u-a, v-b].
    taps[len(taps) // 2] = initial
    mixed = sum(weights[k] * tap for k, tap in enumerate(taps))
    return (1 - slow_update * shared[..., 0]) * mixed + slow_update * shared[..., 0] * initial


@partial(jax.jit, static_argnames="steps")
def propagate(initial: Array, affinity: Array, shared: Array, steps: int, slow_update: float = SLOW_UPDATE) -> Array:
    """Spread B⁰ (..., H, W, C) by `affinity`, holding it where the mask `shared` (..., H, W, 1) is 1."""
    chex.assert_shape([affinity[0], shared[..., 0]], initial.shape[:-1])
    weights, planes = normalize(affinity), jnp.moveaxis(initial, -1, 0)
    body = jax.checkpoint(lambda flow: step(flow, planes, weights, shared, slow_update))
    return jnp.moveaxis(jax.lax.fori_loop(0, steps, lambda _, flow: body(flow), planes), 0, -1)
