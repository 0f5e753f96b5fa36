"""The CPU's reverse-mode gradient of propagation.

JAX transposes each of a step's 81 slices into a padding, which is slow there. This writes the
transposed steps as slices too. Arrays are laid out as `ops.propagate.step` takes them.
"""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.ops.cpu.dispatch import with_cpu_kernel

Saved = tuple[Array, Array, Array, Array]  # B⁰, κ̂, Eq. 12's share of B⁰, and each step's Bᵗ.


def with_gathering_gradient(
    iterate: Callable[..., Array], step: Callable[..., Array]
) -> Callable[..., Array]:
    """Returns `iterate`, the loop over `step`, with this module's gradient on a CPU."""

    @partial(jax.custom_vjp, nondiff_argnums=(3,))
    def loop(initial: Array, weights: Array, restored: Array, steps: int) -> Array:
        return iterate(initial, weights, restored, 1, steps)

    def forward(initial: Array, weights: Array, restored: Array, steps: int) -> tuple[Array, Saved]:
        def advance(flow: Array, _: None) -> tuple[Array, Array]:
            return step(flow, initial, weights, restored, 1), flow

        last, flows = jax.lax.scan(advance, initial, length=steps)
        return last, (initial, weights, restored, flows)

    def kernel(initial: Array, weights: Array, shared: Array, ratio: float, steps: int) -> Array:
        return loop(initial, weights, ratio * shared, steps)

    loop.defvjp(forward, _backward)
    return with_cpu_kernel(kernel)(iterate)


def _backward(steps: int, saved: Saved, cotangent: Array) -> tuple[Array, Array, Array]:
    initial, weights, restored, flows = saved
    restored = restored[..., 0]
    center = len(weights) // 2

    # `by_x` is the gradient with respect to x. `by_outputs` has one for each step's Bᵗ⁺¹.
    by_first_flow, by_outputs = _transposed_steps(cotangent, weights, 1 - restored, steps)
    by_all_outputs = by_outputs.sum(0)
    by_initial = by_first_flow + ((1 - restored) * weights[center] + restored) * by_all_outputs

    with_initial = (by_all_outputs * initial).sum(0)
    with_taps = _correlate_taps(flows, by_outputs, len(weights)).at[center].set(with_initial)
    by_restored = with_initial - (weights * with_taps).sum(0)
    return by_initial, (1 - restored) * with_taps, by_restored[..., None]


def _transposed_steps(
    cotangent: Array, weights: Array, mixed_share: Array, steps: int
) -> tuple[Array, Array]:
    """Returns the gradient of the first step's input, and that of every step's output."""
    side = math.isqrt(len(weights))
    radius = side // 2
    height, width = (length + 2 * radius for length in cotangent.shape[-2:])
    wide_weights = _pad(weights, 2 * radius, "constant")
    fold_edges = jax.linear_transpose(partial(_pad, margin=radius, mode="edge"), cotangent)

    def back(by_output: Array, _: None) -> tuple[Array, Array]:
        by_mixed = _pad(mixed_share * by_output, 2 * radius, "constant")
        terms = []
        for tap, (y, x) in enumerate(np.ndindex(side, side)):
            if tap != len(weights) // 2:
                window = np.s_[..., y : y + height, x : x + width]
                terms.append(wide_weights[tap][window] * by_mixed[window])
        (by_input,) = fold_edges(sum(terms))
        return by_input, by_output

    return jax.lax.scan(back, cotangent, length=steps, reverse=True)


def _correlate_taps(flows: Array, by_outputs: Array, taps: int) -> Array:
    """Sums, over steps and channels, what each tap read times the gradient of the step's output."""
    side = math.isqrt(taps)
    height, width = flows.shape[-2:]
    padded = _pad(flows, side // 2, "edge")

    def correlate(tap: Array) -> Array:
        rows = jax.lax.dynamic_slice_in_dim(padded, side - 1 - tap // side, height, -2)
        read = jax.lax.dynamic_slice_in_dim(rows, side - 1 - tap % side, width, -1)
        products = (read[index] * by_outputs[index] for index in np.ndindex(read.shape[:2]))
        return sum(products, jnp.zeros(flows.shape[2:]))

    return jax.lax.map(correlate, jnp.arange(taps))


def _pad(planes: Array, margin: int, mode: str) -> Array:
    return jnp.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(margin, margin)] * 2, mode)
