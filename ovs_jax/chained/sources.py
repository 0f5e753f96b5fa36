"""Chooses each point's sources: the few nearby frames that see it and have the most weight."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.geometry import Canvas
from ovs_jax.ops.cpu.dispatch import cpu_fusion_barrier
from ovs_jax.ops.sample import depth_inside
from ovs_jax.ops.taps import clamp

TINY_WEIGHT = 1e-36  # Keeps a sum of source weights from being zero. Real ones can be minute.
_EDGE_VISIBILITY = 0.1  # On a frame's very edge.
_FADE_DEPTH = 1.5  # Analysis pixels. Inside the edge, visibility rises by 1 over this depth.
_FALLOFF_POWER = 6  # Outside the edge, visibility falls as this power of the distance,
_FALLOFF_LIMIT = 500  # up to this many analysis pixels, so that it does not underflow.
_DIRECTION_BALANCE = 0.8  # At 1, the best frames of the past and the future would tie.


class ChosenSources(NamedTuple):
    """The sources of some points, with the formula's weights and offsets."""

    frame: Array  # (sources, points): an index along the track, as in `follow.frame_offsets`.
    position: Array  # (sources, points, 2): the point's place in the source, in analysis pixels.
    weight: Array  # (sources, points): the source weight, before `visibility` scales it.
    offset: Array  # (sources, points, planes): added to the source, as a fraction of full range.


def choose_sources(
    tracks: Array,
    weight: Array,
    offset: Array,
    canvas: Canvas,
    count: int,
    *,
    reference_first: bool,
) -> ChosenSources:
    """Chooses for each point the frames whose weight times visibility is highest.

    The direction in time that has less to offer is favoured, since its errors are opposite to the
    other's, and cancel them.

    Args:
        tracks: (frames, points, 2).
        weight: (frames, points), from `fusion.weigh_frames`.
        offset: (frames, points, planes), likewise.
        canvas: The canvas.
        count: The number of sources, if there are that many frames.
        reference_first: Whether the reference is always the first source, as the network needs.
    """
    chex.assert_shape(tracks, (*weight.shape, 2))
    chex.assert_shape(offset, (*weight.shape, None))
    depth = depth_past_reference(tracks, tracks[0], canvas)
    score = jax.lax.stop_gradient(weight * visibility(depth))
    neighbor_scores = _favor_weaker_direction(score[1:])
    reference_score = jnp.where(reference_first, jnp.inf, score[:1])
    score = jnp.concatenate([reference_score, neighbor_scores])
    _, best_frames = jax.lax.top_k(score.T, min(count, len(score)))
    frame = best_frames.T
    return ChosenSources(
        frame=frame,
        position=gather_sources(tracks, frame),
        weight=gather_sources(weight, frame),
        offset=gather_sources(offset, frame),
    )


def gather_sources(values: Array, frame: Array) -> Array:
    """Picks each point's values from the frames chosen as its sources.

    Args:
        values: (frames, points, ...).
        frame: (sources, points), indices into the frames.

    Returns:
        (sources, points, ...).
    """
    point_count = values.shape[1]
    chex.assert_shape(frame, (None, point_count))

    def take_rows(rows: Array, index: Array) -> Array:
        """Gathers along the first axis, without checking the bounds."""
        return rows.at[index].get(mode="promise_in_bounds")

    index = frame * point_count + np.arange(point_count)
    return cpu_fusion_barrier(take_rows, values.reshape(-1, *values.shape[2:]), index)


def visibility(depth: Array, falloff: Array | None = None) -> Array:
    """Returns the factor on a source's weight at `depth` analysis pixels inside the source's edge.

    It fades towards the edge, so that sources hand over smoothly. Outside, it falls steeply but
    never to zero. So a pixel that no frame saw takes the edge of the frame that came nearest,
    which is OVS*'s fill. A `falloff` multiplies the distances outside.
    """
    if falloff is not None:
        depth = jnp.where(depth < 0, depth * falloff, depth)
    inside = clamp(_EDGE_VISIBILITY + depth / _FADE_DEPTH, 0, 1)
    outside = _EDGE_VISIBILITY / (1 - 2 * clamp(depth, -_FALLOFF_LIMIT, 0)) ** _FALLOFF_POWER
    return jnp.where(depth >= 0, inside, outside)


def depth_past_reference(positions: Array, points: Array, canvas: Canvas) -> Array:
    """Returns how deep points lie in other frames, less any depth that they have in the reference.

    A tile on the reference's edge has corners that the reference saw. Such a corner needs sources
    that see past that edge, by at least a pixel, and not merely ones that see the corner.

    Args:
        positions: (frames or sources, points, 2), where the points lie in the other frames.
        points: (points, 2), where they lie in the reference.
        canvas: The canvas.

    Returns:
        (frames or sources, points), in analysis pixels.
    """
    depth = depth_inside(positions, *canvas.size)
    return depth - jnp.maximum(depth_inside(points, *canvas.size) + 1, 0)


def normalize_weights(weight: Array) -> Array:
    """Scales source weights (sources, points) so that they sum to 1 for each point."""
    return weight / (weight.sum(0) + TINY_WEIGHT)


def _favor_weaker_direction(scores: Array) -> Array:
    """Raises the scores (hops × directions, points) of the direction whose best one is lower."""
    by_direction = scores.reshape(-1, 2, scores.shape[-1])  # (hops, directions, points)
    best = by_direction.max(0) + 1e-4
    boost = (best.max(0) / best) ** _DIRECTION_BALANCE
    return (by_direction * boost).reshape(scores.shape)
