"""Fusion by formula: each nearby frame's weight, and the offset that matches its exposure.

A border has to join the reference at its edge, so that is where frames are compared with it. Their
errors are measured at *probes*, which fill a rim just inside the edge, and are pooled at
*stations*, which are fewer. A point of the border takes its values from the stations nearest to it.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.chained import follow
from ovs_jax.chained.window import FrameWindow, frame_slots
from ovs_jax.geometry import Canvas, mesh_vertices
from ovs_jax.ops.sample import bilinear, depth_inside
from ovs_jax.ops.taps import clamp

_PROBE_ROWS = 2  # Along each edge.
_POOLING_SIGMA = 1.2  # In spacings between probes.
_MAX_SQUARED_SIGMAS = 30  # A Gaussian is flat beyond this, so that its weights never sum to zero.
_PRIOR_COVERAGE = 0.01  # The weight of a frame's mean along the whole edge, at every station.
# The RMS error, as a fraction of the full range, at which a frame keeps a third of its weight.
_MISMATCH_SCALE = 0.02
_OVERLAY_WEIGHT = 1e-20  # The factor on a frame's weight where it shows a burnt-in box.


class EdgeComparison(NamedTuple):
    """How well each nearby frame matches the reference, just inside the reference's edge."""

    stations: Array  # (stations, 2), in analysis pixels.
    weight: Array  # (stations, frames): falls with distance in time, and with mismatch.
    offset: Array  # (stations, frames × planes): the mean error, as a fraction of the full range.


def compare_edges(window: FrameWindow, canvas: Canvas, reach: int) -> EdgeComparison:
    """Compares every nearby frame with the reference, along the reference's edge.

    The mean of a frame's error becomes its offset, and the variance v that is left lowers its
    weight. At d frames from the reference, the weight is (1 + v / `_MISMATCH_SCALE`²)^-1.5 / d².
    Beyond a cut it is 0.
    """
    probes, stations = _probes_and_stations(canvas)
    tracks = follow.follow_points(window.links, window.center, probes, canvas, reach)
    moments = _error_moments(window, tracks, canvas, reach)
    pooling = _gaussian_weights(stations, probes, _POOLING_SIGMA * canvas.mesh_spacing())
    mean_error, variance = _error_statistics(jnp.dot(moments, pooling.T, precision="highest"))

    squared_distance = np.maximum(np.abs(follow.frame_offsets(reach)), 1) ** 2
    recency = follow.reachable(window.links, window.center, reach) / squared_distance
    weight = recency[:, None] * jax.lax.rsqrt(1 + variance / _MISMATCH_SCALE**2) ** 3
    chex.assert_shape(weight, (len(tracks), len(stations)))
    return EdgeComparison(stations, weight.T, mean_error.T.reshape(len(stations), -1))


def weigh_frames(
    comparison: EdgeComparison, tracks: Array, overlay: Array | None, canvas: Canvas
) -> tuple[Array, Array]:
    """Interpolates the frames' weights and offsets from the stations to some points.

    Args:
        comparison: From `compare_edges`.
        tracks: (frames, points, 2), the points' tracks.
        overlay: (rows, columns) on the canvas's grid, true at burnt-in boxes; or None. Frames other
            than the reference get almost no weight where a track lands on one.
        canvas: The canvas.

    Returns:
        The weights (frames, points), and the offsets (frames, points, planes).
    """
    chex.assert_shape(tracks, (comparison.weight.shape[1], None, 2))
    frame_count, point_count, _ = tracks.shape
    stations = comparison.stations
    on_rim = jnp.clip(tracks[0], stations.min(0), stations.max(0))
    interpolation = _gaussian_weights(on_rim, stations, canvas.mesh_spacing())
    weight = jnp.dot(interpolation, comparison.weight, precision="highest").T
    offset = jnp.dot(interpolation, comparison.offset, precision="highest")
    offset = offset.reshape(point_count, frame_count, -1).swapaxes(0, 1)
    if overlay is not None:
        is_burnt_in = _at_nearest_node(overlay, tracks, canvas)
        is_neighbor = np.arange(frame_count) > 0
        weight *= jnp.where(is_burnt_in & is_neighbor[:, None], _OVERLAY_WEIGHT, 1)
    return weight, offset


def _probes_and_stations(canvas: Canvas) -> tuple[Array, Array]:
    """Returns the outer rings of a mesh's vertices, and every other vertex of the outermost."""
    shape = [max(side // canvas.mesh_spacing(), 2) for side in canvas.size]
    vertices = mesh_vertices(shape, canvas.size)
    row, column = np.indices(shape)
    ring = np.minimum.reduce([row, row[::-1], column, column[:, ::-1]])
    is_probe = ring < _PROBE_ROWS
    is_station = (ring == 0) & ((row + column) % 2 == 0)
    return jnp.asarray(vertices[is_probe]), jnp.asarray(vertices[is_station])


def _error_moments(window: FrameWindow, tracks: Array, canvas: Canvas, reach: int) -> Array:
    """Returns the moments of the reference's colour less each frame's, along the probes' tracks.

    The result is (2 + planes, frames, probes). Its first axis holds 1, the planes' mean squared
    error, and then each plane's error. All are 0 where the frame does not see the probe.
    """
    slots = frame_slots(window, np.arange(len(tracks)), reach)
    colors = bilinear(jnp.asarray(window.thumbnails.planes[0]), tracks, slots[:, None])
    errors = [(plane[0] - plane) / window.peak for plane in jnp.unstack(colors, axis=-1)]
    squared_error = sum(error**2 for error in errors) / len(errors)
    moments = jnp.stack([jnp.ones_like(errors[0]), squared_error, *errors])
    return moments * (depth_inside(tracks, *canvas.size) > 0)


def _error_statistics(moments: Array) -> tuple[Array, Array]:
    """Returns the error's mean (planes, frames, stations) and variance (frames, stations).

    `moments` are those of `_error_moments`, pooled at the stations. Where a frame sees none of a
    station's probes, its moments along the whole edge stand in.
    """
    totals = moments.sum(-1, keepdims=True)
    prior = _PRIOR_COVERAGE * totals[1:] / (totals[0] + 1e-3)
    coverage = moments[0]
    means = (moments[1:] + prior) / (coverage + _PRIOR_COVERAGE)
    mean_squared_error = means[0]
    mean_error = means[1:]
    variance = mean_squared_error - sum(mean_error**2) / len(mean_error)
    return mean_error, jnp.maximum(variance, 0)


def _gaussian_weights(points: Array, samples: Array, sigma: float) -> Array:
    """Returns weights (points, samples) that fall with distance, and sum to 1 for each point."""
    squared_distance = sum((points[:, axis, None] - samples[:, axis]) ** 2 for axis in (0, 1))
    kernel = jnp.exp(-0.5 * jnp.minimum(squared_distance / sigma**2, _MAX_SQUARED_SIGMAS))
    return kernel / kernel.sum(-1, keepdims=True)


def _at_nearest_node(field: Array, points: Array, canvas: Canvas) -> Array:
    """Reads a field (rows, columns) on the canvas's grid at the nodes nearest `points` (..., 2)."""
    rows, columns = canvas.shape
    on_grid = canvas.to_grid(points)
    column = clamp(on_grid[..., 0], 0, columns - 1).round().astype(jnp.int32)
    row = clamp(on_grid[..., 1], 0, rows - 1).round().astype(jnp.int32)
    return field.ravel().at[row * columns + column].get(mode="promise_in_bounds")
