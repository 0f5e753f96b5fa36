"""Affinity propagation of flow, Eq. 6-12.

Affinities and weights are (81, ..., H, W), with tap (a+r)(2r+1) + (b+r) first: each tap is then one
contiguous plane, which makes a step five times faster on a CPU than taps last.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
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
    is_other = (np.arange(len(affinity)) != len(affinity) // 2).reshape(
        -1, *[1] * (affinity.ndim - 1)
    )
    others = jnp.where(
        is_other, jnp.clip(affinity.astype(jnp.float32), -1e30, 1e30), 0
    )  # So that no sum overflows.
    scale = CAP / jnp.maximum(jnp.abs(others).sum(0), 1)
    return (others * scale).at[len(affinity) // 2].set(1 - others.sum(0) * scale)


def contraction_factor(weights: Array, shared: Array, slow_update: float = SLOW_UPDATE) -> Array:
    """Eq. 11: one step multiplies the max-norm distance between two flows by at most this, ≤ `CAP`."""
    off_center = jnp.abs(weights.at[len(weights) // 2].set(0)).sum(0)
    return ((1 - slow_update * shared[..., 0]) * off_center).max((-2, -1))


@jax.jit
def step(
    flow: Array, initial: Array, weights: Array, shared: Array, slow_update: float = SLOW_UPDATE
) -> Array:
    """Eq. 6, then Eq. 12: from Bᵗ (`flow`) and B⁰ (`initial`), each (C, ..., H, W), to Bᵗ⁺¹."""
    taps = neighborhood(flow, math.isqrt(len(weights)) // 2)[::-1]  # Tap (a, b) reads [u-a, v-b].
    taps[len(taps) // 2] = initial
    mixed = sum(weights[k] * tap for k, tap in enumerate(taps))
    return (1 - slow_update * shared[..., 0]) * mixed + slow_update * shared[..., 0] * initial


@partial(jax.jit, static_argnames="steps")
def propagate(
    initial: Array, affinity: Array, shared: Array, steps: int, slow_update: float = SLOW_UPDATE
) -> Array:
    """Spread B⁰ (..., H, W, C) by `affinity`, holding it where the mask `shared` (..., H, W, 1) is 1.
    It is differentiable in reverse mode, in B⁰ and the affinities."""
    assert affinity.shape[1:] == shared.shape[:-1] == initial.shape[:-1], "the three need one grid"
    held = jax.lax.stop_gradient(slow_update * shared)
    return jnp.moveaxis(
        _iterate(jnp.moveaxis(initial, -1, 0), normalize(affinity), held, steps), 0, -1
    )


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def _iterate(initial: Array, weights: Array, held: Array, steps: int) -> Array:
    return jax.lax.fori_loop(
        0, steps, lambda _, flow: step(flow, initial, weights, held, 1), initial
    )


def _forward(
    initial: Array, weights: Array, held: Array, steps: int
) -> tuple[Array, tuple[Array, ...]]:
    last, flows = jax.lax.scan(
        lambda flow, _: (step(flow, initial, weights, held, 1), flow), initial, length=steps
    )
    return last, (initial, weights, held, flows)


def _backward(steps: int, saved: tuple[Array, ...], cotangent: Array) -> tuple[Array, Array, Array]:
    """The transposed steps as gathers too. JAX's own would scatter 81 times a step, which is ten times slower."""
    initial, weights, held, flows = saved
    side, (height, width) = math.isqrt(len(weights)), initial.shape[-2:]
    radius, center = side // 2, len(weights) // 2

    def pad(planes: Array, by: int, mode: str) -> Array:
        return jnp.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(by, by)] * 2, mode)

    wide = pad(weights, 2 * radius, "constant")
    fold_edges = jax.linear_transpose(partial(pad, by=radius, mode="edge"), initial)

    def back(later: Array, _: None) -> tuple[Array, Array]:
        mixed = pad((1 - held[..., 0]) * later, 2 * radius, "constant")
        rows, columns = height + 2 * radius, width + 2 * radius
        taps = (
            (k, np.s_[..., k // side : k // side + rows, k % side : k % side + columns])
            for k in range(side**2)
        )
        return fold_edges(sum(wide[k][tap] * mixed[tap] for k, tap in taps if k != center))[
            0
        ], later

    first, laters = jax.lax.scan(back, cotangent, length=steps, reverse=True)
    mixed, padded = (1 - held[..., 0]) * laters, pad(flows, radius, "edge")

    def of_tap(k: Array) -> Array:
        tap = jax.lax.dynamic_slice_in_dim(padded, 2 * radius - k // side, height, -2)
        tap = jax.lax.dynamic_slice_in_dim(tap, 2 * radius - k % side, width, -1)
        return sum(
            (tap[index] * mixed[index] for index in np.ndindex(tap.shape[:2])),
            jnp.zeros_like(weights[0]),
        )

    by_weight = (
        jax.lax.map(of_tap, jnp.arange(len(weights)))
        .at[center]
        .set((mixed.sum(0) * initial).sum(0))
    )
    return (
        first + weights[center] * mixed.sum(0) + held[..., 0] * laters.sum(0),
        by_weight,
        jnp.zeros_like(held),
    )


_iterate.defvjp(_forward, _backward)
