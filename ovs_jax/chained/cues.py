"""The form of the cues, which are what the fusion network is told about each source of each point.

A cue is either a scalar, or a displacement that might bring the source nearer to its true place.
Each point has an *anchor* just inside the reference, where a source can be compared with the truth.
`track_cues` and `picture_cues` compute the cues. Trained weights depend on their order and scale.
"""

from typing import NamedTuple

import chex
import jax.numpy as jnp
from jax import Array

from ovs_jax.geometry import Canvas

_ANCHOR_MARGIN = 2  # Analysis pixels from the reference's edge.
_OUTWARD_MARGIN = 8  # Points have an outward direction from this far inside the edge onwards.
_DISPLACEMENT_GAIN = 4  # Per analysis pixel. The network's input is linear up to about 1 / gain.
LOG_SCALE = 4  # Divides the logarithms of cues with a wide range, to bring them near 1.


class Cues(NamedTuple):
    """A group of cues."""

    scalars: list[Array]  # Each broadcasts to (sources, points).
    displacements: list[Array]  # Each is (2, sources, points): x and y, in analysis pixels.


def join_cues(*groups: Cues) -> Cues:
    """Returns the cues of all the groups, in their order."""
    scalars = [scalar for group in groups for scalar in group.scalars]
    displacements = [displacement for group in groups for displacement in group.displacements]
    return Cues(scalars, displacements)


def anchor_points(points: Array, canvas: Canvas, margin: float = _ANCHOR_MARGIN) -> Array:
    """Returns the places nearest to `points` (..., 2) that lie `margin` pixels inside the frame."""
    return jnp.clip(points, margin, jnp.array([canvas.width, canvas.height]) - 1 - margin)


def stack_cues(cues: Cues, points: Array, canvas: Canvas) -> Array:
    """Stacks cues as the network's input.

    A displacement is given by its part that points out of the frame, and by the size of its part
    along the frame's edge. So all four edges look alike to the network.

    Args:
        cues: The cues of every source of the points.
        points: (points, 2), in the reference.
        canvas: The canvas.

    Returns:
        (sources, points, scalars + 2 × displacements).
    """
    chex.assert_shape(points, (None, 2))
    chex.assert_shape(cues.displacements, (2, None, len(points)))
    outward = points - anchor_points(points, canvas, _OUTWARD_MARGIN)
    outward /= jnp.linalg.norm(outward, axis=-1, keepdims=True) + 1e-3
    outward_x, outward_y = jnp.moveaxis(outward, -1, 0)
    components = []
    for displacement in cues.displacements:
        normal = displacement[0] * outward_x + displacement[1] * outward_y
        tangential = displacement[1] * outward_x - displacement[0] * outward_y
        components += [normal, jnp.abs(tangential)]
    compressed = [signed_log(_DISPLACEMENT_GAIN * component) for component in components]
    return jnp.stack(jnp.broadcast_arrays(*cues.scalars, *compressed), -1)


def signed_log(length: Array) -> Array:
    """Compresses a signed length: linearly near zero, and logarithmically far from it."""
    return jnp.sign(length) * jnp.log1p(jnp.abs(length)) / 2
