"""The `fast` preset's stand-in for the network of Eq. 3-5: a formula of colour, edges and confidence."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.alignment.fine import FineInputs
from ovs_jax.ops.filters import spread
from ovs_jax.ops.propagate import RADIUS

_COLOR = 0.05  # A difference of this much, in 0..1, quarters an affinity.
_EDGE = 0.1  # An edge this strong halves a node's say: its flow mixes two surfaces.
_NEARNESS = 3.0  # σ in cells.
_OFFSETS = (
    np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1].reshape(2, -1).T
)  # Each tap's (a, b).


def extrapolated_flow(inputs: FineInputs, spacing: int = 1) -> Array:
    """The measured flow where it is confident, and elsewhere the confident flow around it; the nodes are `spacing`
    cells apart."""
    sigmas = tuple(cells / spacing for cells in (1, 3, 9))
    return measured_over(
        spread(inputs.aligned_to_ref, inputs.confidence, sigmas, prior=0.02), inputs
    )


def measured_over(flow: Array, inputs: FineInputs) -> Array:
    """The measured flow where it is confident, and `flow` elsewhere."""
    return flow + inputs.confidence / (inputs.confidence + 0.1) * (inputs.aligned_to_ref - flow)


def fixed_affinity(inputs: FineInputs, spacing: int = 1) -> Array:
    """κ: a node listens to nodes that are near, of its own colour, off an edge, and confident."""
    sure = (
        10 if spacing == 1 else 100
    )  # On a halved grid, what is measured has to outweigh the zeros outside.
    say = (0.3 + sure * inputs.confidence[..., 0]) / (1 + inputs.aligned_edges[..., 0] / _EDGE)
    red, green, blue = jnp.moveaxis(inputs.aligned, -1, 0)
    brightness, warmth, says = _padded(jnp.stack([(red + green + blue) / 3, red - blue, say]))
    difference = sum(
        (_taps(each) - each[..., RADIUS:-RADIUS, RADIUS:-RADIUS]) ** 2
        for each in (brightness, warmth)
    )
    nearness = np.exp(-(_OFFSETS**2).sum(1) / (2 * (_NEARNESS / spacing) ** 2)).reshape(
        -1, *[1] * say.ndim
    )
    return nearness.astype(np.float32) * _taps(says) / (1 + difference / _COLOR**2) ** 2


def _padded(planes: Array) -> Array:
    """Edges repeated by `RADIUS`. As matrix products, so that XLA does not redo the padding for every tap."""
    rows, columns = (
        np.pad(np.eye(side, dtype=np.float32), [(RADIUS, RADIUS), (0, 0)], "edge")
        for side in planes.shape[-2:]
    )
    return jnp.einsum("yi,...ij,xj->...yx", rows, planes, columns, precision="highest")


def _taps(padded: Array) -> Array:
    """The plane at [u-a, v-b] for every tap. One gather of 81 windows compiles ten times faster than 81 slices."""
    shape = (*padded.shape[:-2], *(side - 2 * RADIUS for side in padded.shape[-2:]))
    starts = np.pad(RADIUS - _OFFSETS, [(0, 0), (padded.ndim - 2, 0)])
    return jax.vmap(lambda start: jax.lax.dynamic_slice(padded, start, shape))(starts)
