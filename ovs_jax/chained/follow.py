"""The chained schedule: follow the flows from frame to frame, to find a point in every nearby frame."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.geometry import Canvas
from ovs_jax.ops import mesh
from ovs_jax.ops.cpu.barrier import cpu_fusion_barrier
from ovs_jax.ops.sample import bilinear
from ovs_jax.types import PairMotion


def with_inverse_flow(forward: Array, similarities: Array, canvas: Canvas) -> Array:
    """A link's flows: the forward one, and its inverse. Aligning the pair again backward does no better."""
    nodes = jnp.asarray(canvas.nodes()).reshape(-1, 2)

    def moved(points: Array, way: int) -> Array:
        return cpu_fusion_barrier(mesh.project, similarities[way], points)

    own = forward + (nodes - moved(nodes, 0)).reshape(forward.shape)
    start = jax.lax.fori_loop(
        0,
        2,
        lambda _, start: moved(nodes - bilinear(own, canvas.to_grid(start)), 1),
        moved(nodes, 1),
    )
    return jnp.stack([forward, (start - nodes).reshape(forward.shape)])


def distances(reach: int) -> np.ndarray:
    """The frames that `follow` visits, relative to the reference, in its order: 0, +1, -1, +2, -2, ..."""
    return np.array([0, *(sign * k for k in range(1, reach + 1) for sign in (1, -1))])


def crossings(links: PairMotion, center: Array, reach: int) -> Array:
    """The slots of the links that each step crosses, (reach, 2): forward, then backward."""
    step = np.arange(reach)
    return (center + np.stack([step + 1, -step], -1)) % len(links.connected)


def reachable(links: PairMotion, center: Array, reach: int) -> Array:
    """Which of the frames in `distances` lie in the same shot as the reference."""
    connected = jnp.asarray(links.connected)[crossings(links, center, reach)]
    return jnp.concatenate([jnp.ones(1, bool), jnp.cumprod(connected, 0).astype(bool).ravel()])


def follow_points(
    links: PairMotion, center: Array, points: Array, canvas: Canvas, reach: int
) -> Array:
    """Where `points` (N, 2) of the reference frame lie in each frame of `distances`, (2 reach + 1, N, 2).

    `links` is a ring of stacked links, with the reference's own at slot `center`. Past the canvas's edge a
    flow continues with the camera's rotation and zoom.
    """
    flows = jnp.reshape(links.flows, (-1, *canvas.shape, 2))
    linear = jnp.reshape(links.similarities, (-1, 3, 3))[:, :2, :2] - jnp.eye(2)
    low, high = -canvas.pad, jnp.array([canvas.width, canvas.height]) - 1 + canvas.pad

    def cross(positions: Array, layers: Array) -> tuple[Array, Array]:
        beyond = positions - jnp.clip(positions, low, high)
        turn = (
            linear[layers, None, :, 0] * beyond[..., :1]
            + linear[layers, None, :, 1] * beyond[..., 1:]
        )
        positions = positions + bilinear(flows, canvas.to_grid(positions), layers[:, None]) + turn
        return positions, positions

    layers = 2 * crossings(links, center, reach) + np.arange(2)
    _, visited = jax.lax.scan(cross, jnp.stack([points, points]), layers)
    return jnp.concatenate([points[None], visited.reshape(-1, *points.shape)])


def track_segments(links: PairMotion, center: Array, tracks: Array) -> tuple[Array, Array, Array]:
    """Each step of `follow`'s tracks, as (reach, 2, ...): where it starts, where it ends, and how much of it is
    not the camera's motion."""
    reach = len(tracks) // 2
    after = tracks[1:].reshape(reach, 2, *tracks.shape[1:])
    before = jnp.concatenate([jnp.stack([tracks[:1], tracks[:1]], 1), after[:-1]])
    camera = jnp.asarray(links.similarities)[crossings(links, center, reach), np.arange(2)]
    return before, after, after - jax.vmap(jax.vmap(mesh.project))(camera, before)
