"""Fusion by formula: which frames a point of a border draws on, how much on each, and how their exposure is matched."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ovs_jax.chained import follow
from ovs_jax.chained.window import FrameWindow
from ovs_jax.geometry import Canvas
from ovs_jax.ops import mesh
from ovs_jax.ops.cpu.barrier import cpu_fusion_barrier
from ovs_jax.ops.sample import bilinear, clamp, depth_inside, rounded

_MISMATCH = 0.02  # The RMS error, as a share of the full range, at which a frame keeps a third of its weight.
_OTHER_SIDE = 0.8
_RIM = 2  # Rows of probes along each edge.


class Choice(NamedTuple):
    """The frames chosen for each point, and the formula's view of them: (sources, points, ...)."""

    frame: Array  # Numbered as in `follow.distances`.
    position: Array  # In the source, in analysis pixels.
    weight: Array
    offset: Array  # To add to each plane of the source, as a share of the full range.


class Comparison(NamedTuple):
    """Every nearby frame held against the reference, at stations just inside its edge: where a border has to join."""

    stations: Array  # (stations, 2)
    weight: Array  # (stations, frames): by its distance in time, and its mismatch.
    offset: Array  # (stations, frames × planes): what matches its exposure.


def slots_of(nearby: FrameWindow, frame: ArrayLike, reach: int) -> Array:
    """Where in the ring the frames of `follow.distances` are."""
    return (nearby.center + jnp.asarray(follow.distances(reach))[frame]) % len(
        nearby.links.connected
    )


def compare(nearby: FrameWindow, canvas: Canvas, reach: int) -> Comparison:
    """Follow probes along the edge into every nearby frame, and pool their errors at each station."""
    links, thumbnails, center = (
        nearby.links,
        jnp.asarray(nearby.thumbnails.planes[0]),
        nearby.center,
    )
    shape = (
        max(canvas.height // canvas.mesh_spacing(), 2),
        max(canvas.width // canvas.mesh_spacing(), 2),
    )
    row, column = np.indices(shape)
    inward = np.minimum(np.minimum(row, row[::-1]), np.minimum(column, column[:, ::-1]))
    places = mesh.vertices(shape, canvas.size)
    probes, stations = places[inward < _RIM], places[(inward == 0) & ((row + column) % 2 == 0)]
    positions = follow.follow_points(links, center, probes, canvas, reach)
    slots = slots_of(nearby, np.arange(len(positions)), reach)
    colors = bilinear(thumbnails, positions, slots[:, None])
    errors = [(plane[0] - plane) / nearby.peak for plane in jnp.unstack(colors, axis=-1)]
    sums = jnp.stack(
        [jnp.ones_like(errors[0]), sum(error**2 for error in errors) / len(errors), *errors]
    )
    sums *= depth_inside(positions, *canvas.size) > 0
    local = jnp.dot(
        sums, _nearness(stations, probes, 1.2 * canvas.mesh_spacing()).T, precision="highest"
    )
    overall = local.sum(-1, keepdims=True)
    local = (local[1:] + 0.01 * overall[1:] / (overall[0] + 1e-3)) / (local[0] + 0.01)
    variance = jnp.maximum(local[0] - sum(local[1:] ** 2) / len(errors), 0)
    recency = (
        follow.reachable(links, center, reach) / np.maximum(np.abs(follow.distances(reach)), 1) ** 2
    )
    weight = recency[:, None] * jax.lax.rsqrt(1 + variance / _MISMATCH**2) ** 3
    return Comparison(stations, weight.T, local[1:].T.reshape(len(stations), -1))


def _nearness(points: Array, others: Array, sigma: float) -> Array:
    """Gaussian weights (points, others) that sum to 1 for each point."""
    distance2 = sum((points[:, axis, None] - others[:, axis]) ** 2 for axis in (0, 1))
    kernel = jnp.exp(-0.5 * jnp.minimum(distance2 / sigma**2, 30))
    return kernel / kernel.sum(-1, keepdims=True)


def visibility(depth: Array) -> Array:
    """The weight of a source at `depth` analysis pixels inside its edge.

    It fades towards the edge, so that sources hand over smoothly. Outside it falls steeply but never to
    zero: where no frame saw a pixel, the one that came nearest wins with its edge, which is OVS*'s fill.
    """
    return jnp.where(
        depth >= 0, clamp(0.1 + depth / 1.5, 0, 1), 0.1 / (1 - 2 * clamp(depth, -500, 0)) ** 6
    )


def weigh_frames(
    comparison: Comparison, tracks: Array, overlay: Array | None, canvas: Canvas
) -> tuple[Array, Array]:
    """Each frame's weight (frames, points) and offset (frames, points, planes), for points with these `tracks`.
    `overlay` is never copied."""
    stations, (frames, count, _) = comparison.stations, tracks.shape
    near = _nearness(
        jnp.clip(tracks[0], stations.min(0), stations.max(0)), stations, canvas.mesh_spacing()
    )
    weight, offset = (jnp.dot(near, each, precision="highest") for each in comparison[1:])
    weight, offset = weight.T, offset.reshape(count, frames, -1).swapaxes(0, 1)
    if overlay is not None:
        cell = (tracks + canvas.pad + 0.5) / canvas.stride - 0.5
        column, row = (
            rounded(clamp(cell[..., axis], 0, canvas.shape[1 - axis] - 1)) for axis in (0, 1)
        )
        is_burnt_in = (
            overlay.ravel().at[row * canvas.shape[1] + column].get(mode="promise_in_bounds")
        )
        weight *= jnp.where(is_burnt_in & (np.arange(frames) > 0)[:, None], 1e-20, 1)
    return weight, offset


def reach_beyond(positions: Array, points: Array, canvas: Canvas) -> Array:
    """How deep `positions` lie in their frames. Where the reference saw one of the `points` itself, what counts
    is whether a frame sees past the reference's edge there."""
    return depth_inside(positions, *canvas.size) - jnp.maximum(
        depth_inside(points, *canvas.size) + 1, 0
    )


def choose_sources(
    tracks: Array, weight: Array, offset: Array, canvas: Canvas, count: int, *, own_first: bool
) -> Choice:
    """The frames that are worth most to points with these `tracks` (frames, points, 2).

    The side in time that has less to offer is favoured, since its errors are opposite to the other's.
    With `own_first` the reference is always taken.
    """
    worth = jax.lax.stop_gradient(weight * visibility(reach_beyond(tracks, tracks[0], canvas)))
    sides = worth[1:].reshape(-1, 2, worth.shape[-1])
    best = sides.max(0) + 1e-4
    others = (sides * (best.max(0) / best) ** _OTHER_SIDE).reshape(worth[1:].shape)
    score = jnp.concatenate([jnp.where(own_first, jnp.inf, worth[:1]), others])
    chosen = jax.lax.top_k(score.T, min(count, len(score)))[1].T
    return Choice(chosen, *(gather_sources(each, chosen) for each in (tracks, weight, offset)))


def gather_sources(values: Array, frame: Array) -> Array:
    """From `values` (frames, points, ...), those of each point's sources `frame` (sources, points)."""
    index = frame * frame.shape[1] + np.arange(frame.shape[1])
    return cpu_fusion_barrier(
        lambda flat, index: flat.at[index].get(mode="promise_in_bounds"),
        values.reshape(-1, *values.shape[2:]),
        index,
    )
