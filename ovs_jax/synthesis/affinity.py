"""The `fast` preset's stand-in for the network of Eq. 3-5: a formula of colour, edges and confidence."""

import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.ops.filters import spread
from ovs_jax.ops.propagate import RADIUS
from ovs_jax.synthesis.fine import FineInputs

_COLOR = 0.05  # A difference of this much, in 0..1, quarters an affinity.
_EDGE = 0.1  # An edge this strong halves a node's say: its flow mixes two surfaces.
_NEARNESS = 3.0  # σ in cells.


def extrapolated_flow(inputs: FineInputs) -> Array:
    """B⁰: the measured flow where it is confident, and elsewhere the confident flow around it.
    Propagation only diffuses, so its start must already reach the canvas's edge."""
    wide = spread(inputs.aligned_to_ref, inputs.confidence, (1, 3, 9), prior=0.02)
    trust = inputs.confidence / (inputs.confidence + 0.1)
    return wide + trust * (inputs.aligned_to_ref - wide)


def fixed_affinity(inputs: FineInputs) -> Array:
    """κ: a node listens to nodes that are near, of its own colour, off an edge, and confident."""
    say = 10 * (0.03 + inputs.confidence[..., 0]) / (1 + inputs.aligned_edges[..., 0] / _EDGE)
    red, green, blue = jnp.moveaxis(inputs.aligned, -1, 0)
    guide = jnp.stack([(red + green + blue) / 3, red - blue, say])
    padded = jnp.pad(guide, [(0, 0)] * (guide.ndim - 2) + [(RADIUS, RADIUS)] * 2, mode="edge")
    side = 2 * RADIUS + 1

    def tap(index: Array) -> Array:
        a, b = index // side - RADIUS, index % side - RADIUS
        other = jax.lax.dynamic_slice(padded, (*[0] * (guide.ndim - 2), RADIUS - a, RADIUS - b), guide.shape)
        difference = (other[0] - guide[0]) ** 2 + (other[1] - guide[1]) ** 2
        return jnp.exp(-(a**2 + b**2) / (2 * _NEARNESS**2)) * other[2] / (1 + difference / _COLOR**2) ** 2

    return jax.lax.map(tap, jnp.arange(side * side))
