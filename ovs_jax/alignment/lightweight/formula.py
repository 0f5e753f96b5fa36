"""Eq. 3-5 without a network: a formula of distance, colour, edges and the flow's confidence.

`spacing` is the distance between two nodes of the inputs, in cells: 2 if they are halved, else 1.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.alignment.flow import FineInputs
from ovs_jax.ops.filters import spread, stacked_neighborhood
from ovs_jax.ops.propagate import RADIUS

_DISTANCE_SIGMA = 3.0  # In cells.
_COLOR_SCALE = 0.05  # A difference of this much, in 0..1, quarters an affinity.
_EDGE_SCALE = 0.1  # An edge this strong halves a node's weight, since its flow mixes two surfaces.
_UNMEASURED_WEIGHT = 0.3  # Of a node whose flow has no confidence.
# What full confidence adds to that, by spacing. On a halved grid B⁰ is 0 outside the shared view,
# and the measured flow has to outweigh those zeros.
_CONFIDENCE_GAIN = {1: 10, 2: 100}
_SPREAD_SIGMAS = (1, 3, 9)  # In cells.
_SPREAD_PRIOR = 0.02
_EVEN_CONFIDENCE = 0.1  # At this confidence, a measured flow and a guessed one count equally.


def formula_affinity(inputs: FineInputs, spacing: int) -> Array:
    """Returns κ (..., rows, columns, 81), which favours near, confident nodes of one's colour."""
    # These are (..., rows, columns).
    red, green, blue = jnp.moveaxis(inputs.aligned, -1, 0)
    brightness = (red + green + blue) / 3
    warmth = red - blue
    source_weight = _UNMEASURED_WEIGHT + _CONFIDENCE_GAIN[spacing] * inputs.confidence[..., 0]
    source_weight /= 1 + inputs.aligned_edges[..., 0] / _EDGE_SCALE

    # These are (taps, ..., rows, columns). They are reversed because tap (a, b) reads [u-a, v-b].
    def at_taps(plane: Array) -> Array:
        return stacked_neighborhood(plane, RADIUS, reverse=True)

    color_distance2 = (at_taps(brightness) - brightness) ** 2 + (at_taps(warmth) - warmth) ** 2
    nearness = _gaussian_kernel(_DISTANCE_SIGMA / spacing).reshape(-1, *[1] * red.ndim)
    affinity = nearness * at_taps(source_weight) / (1 + color_distance2 / _COLOR_SCALE**2) ** 2
    return jnp.moveaxis(affinity, 0, -1)


def formula_flow(inputs: FineInputs, spacing: int) -> Array:
    """Returns B⁰: the measured flow where it is confident, and elsewhere a mean of that nearby."""
    sigmas = tuple(sigma / spacing for sigma in _SPREAD_SIGMAS)
    guess = spread(inputs.aligned_to_ref, inputs.confidence, sigmas, _SPREAD_PRIOR)
    return keep_confident_flow(guess, inputs)


def keep_confident_flow(guess: Array, inputs: FineInputs) -> Array:
    """Replaces a guessed flow by the measured one, as far as that is confident."""
    measured_share = inputs.confidence / (inputs.confidence + _EVEN_CONFIDENCE)
    return guess + measured_share * (inputs.aligned_to_ref - guess)


def _gaussian_kernel(sigma: float) -> np.ndarray:
    """Returns a Gaussian's value at each tap, which is 1 at the centre."""
    a, b = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1]
    return np.exp(-(a**2 + b**2) / (2 * sigma**2)).ravel().astype(np.float32)
