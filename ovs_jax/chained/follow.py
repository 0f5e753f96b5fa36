"""Follows points from link to link, to find them in every nearby frame.

The links lie in a ring buffer, and the link at a frame's slot joins it to the frame before. An axis
called `directions` has two entries: forward in time, then backward. An axis called `frames` has
2 × reach + 1, in the order of `frame_offsets`.
"""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.geometry import Canvas
from ovs_jax.ops import mesh
from ovs_jax.ops.cpu.dispatch import cpu_fusion_barrier
from ovs_jax.ops.sample import bilinear
from ovs_jax.types import PairMotion

FORWARD = 0
BACKWARD = 1
_DIRECTIONS = np.array([FORWARD, BACKWARD])
_INVERSION_ITERATIONS = 2


def with_inverse_flow(forward: Array, similarities: Array, canvas: Canvas) -> Array:
    """Returns a link's two flows: the forward one, and its inverse.

    The forward flow sends p to S(p) + r(p), where S is the camera's similarity and r is a small
    residual. So the point that lands on a node q is the fixed point of p ← S⁻¹(q − r(p)).
    Aligning the pair a second time, backward, does no better.

    Args:
        forward: (rows, columns, 2), the flow from the earlier frame to the later one.
        similarities: (directions, 3, 3), S and S⁻¹.
        canvas: The canvas whose grid the flow lies on.

    Returns:
        (directions, rows, columns, 2), displacements in analysis pixels.
    """
    chex.assert_shape(forward, (*canvas.shape, 2))
    chex.assert_shape(similarities, (2, 3, 3))
    nodes = jnp.asarray(canvas.nodes()).reshape(-1, 2)

    def move_with_camera(points: Array, direction: int) -> Array:
        return cpu_fusion_barrier(mesh.project, similarities[direction], points)

    residual = forward + (nodes - move_with_camera(nodes, FORWARD)).reshape(forward.shape)

    def iterate(_: int, origins: Array) -> Array:
        return move_with_camera(nodes - bilinear(residual, canvas.to_grid(origins)), BACKWARD)

    first_guess = move_with_camera(nodes, BACKWARD)
    origins = jax.lax.fori_loop(0, _INVERSION_ITERATIONS, iterate, first_guess)
    return jnp.stack([forward, (origins - nodes).reshape(forward.shape)])


def frame_offsets(reach: int) -> np.ndarray:
    """Returns how long after the reference each frame of a track comes: 0, +1, -1, +2, -2, ..."""
    hops = np.arange(1, reach + 1)
    return np.concatenate([[0], np.stack([hops, -hops], -1).ravel()])


def link_slots(links: PairMotion, center: Array, reach: int) -> Array:
    """Returns the slot of the link that each hop from slot `center` crosses, (hops, directions)."""
    hop = np.arange(reach)
    return (center + np.stack([hop + 1, -hop], -1)) % len(links.connected)


def reachable(links: PairMotion, center: Array, reach: int) -> Array:
    """Returns which frames no cut separates from the one at slot `center`, (frames,)."""
    is_connected = jnp.asarray(links.connected)[link_slots(links, center, reach)]
    is_in_shot = jnp.cumprod(is_connected, 0).astype(bool)
    return jnp.concatenate([jnp.ones(1, bool), is_in_shot.ravel()])


def follow_points(
    links: PairMotion, center: Array, points: Array, canvas: Canvas, reach: int
) -> Array:
    """Returns the tracks of points of the reference.

    Past the canvas's edge, a flow continues with the camera's rotation and zoom. Past a cut, a
    track means nothing: see `reachable`.

    Args:
        links: The ring of links, stacked along a first axis.
        center: (), the reference's slot.
        points: (points, 2), in the reference.
        canvas: The canvas whose grid the flows lie on.
        reach: The number of hops in each direction.

    Returns:
        (frames, points, 2), where each point lies in each frame, in analysis pixels.
    """
    chex.assert_shape(points, (None, 2))
    # Slots and directions merge into one axis of layers, which `bilinear` can index.
    flows = jnp.reshape(links.flows, (-1, *canvas.shape, 2))
    flow_jacobians = jnp.reshape(links.similarities, (-1, 3, 3))[:, :2, :2] - jnp.eye(2)
    far_corner = jnp.array([canvas.width, canvas.height]) - 1 + canvas.pad

    def hop(positions: Array, layers: Array) -> tuple[Array, Array]:
        """Moves positions (directions, points, 2) by the flows in `layers` (directions,)."""
        overshoot = positions - jnp.clip(positions, -canvas.pad, far_corner)
        extrapolation = (
            flow_jacobians[layers, None, :, 0] * overshoot[..., :1]
            + flow_jacobians[layers, None, :, 1] * overshoot[..., 1:]
        )
        displacement = bilinear(flows, canvas.to_grid(positions), layers[:, None])
        positions = positions + displacement + extrapolation
        return positions, positions

    layers = 2 * link_slots(links, center, reach) + _DIRECTIONS
    _, visited = jax.lax.scan(hop, jnp.stack([points, points]), layers)
    return jnp.concatenate([points[None], visited.reshape(-1, *points.shape)])


def track_segments(links: PairMotion, center: Array, tracks: Array) -> tuple[Array, Array, Array]:
    """Splits tracks into their hops.

    Args:
        links: The ring of links that the tracks were followed through.
        center: (), the reference's slot.
        tracks: (frames, ..., 2), from `follow_points`.

    Returns:
        Where each hop starts, where it ends, and its residual: the part of its displacement that
        the camera's similarity does not explain. All are (hops, directions, ..., 2).
    """
    reach = len(tracks) // 2
    chex.assert_shape(tracks, (2 * reach + 1, ..., 2))
    ends = tracks[1:].reshape(reach, 2, *tracks.shape[1:])
    first_starts = jnp.stack([tracks[:1], tracks[:1]], 1)
    starts = jnp.concatenate([first_starts, ends[:-1]])
    cameras = jnp.asarray(links.similarities)[link_slots(links, center, reach), _DIRECTIONS]
    moved_with_camera = jax.vmap(jax.vmap(mesh.project))(cameras, starts)
    return starts, ends, ends - moved_with_camera
