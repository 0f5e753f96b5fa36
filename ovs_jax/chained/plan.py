"""Plans an output frame's border: the sources at each corner of the tiles that look outside."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.chained import follow
from ovs_jax.chained.cues import anchor_points
from ovs_jax.chained.fusion import EdgeComparison, compare_edges, weigh_frames
from ovs_jax.chained.learned_fusion import SourceAdjustment, learned_fusion
from ovs_jax.chained.sources import (
    ChosenSources,
    choose_sources,
    depth_past_reference,
    normalize_weights,
    visibility,
)
from ovs_jax.chained.window import FrameWindow
from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.runtime.jit import compiled, storable
from ovs_jax.types import Variables

_CORNERS_PER_BATCH = 128


@storable
class CornerPlan(NamedTuple):
    """The plan at some corners. Every array is a table, so that a tile fetches a corner's row."""

    tracks: Array  # (corners, frames × 2), in analysis pixels.
    weight: Array  # (corners, frames): the formula's weight for every nearby frame.
    frame: Array  # (corners, sources): those chosen, numbered as in `follow.frame_offsets`.
    vote: Array  # (corners, sources): each source's final weight. They sum to 1.
    adjustment: SourceAdjustment  # Each array is (corners, sources × its channels).


@storable
class BorderPlan(NamedTuple):
    """The plan for the tiles of an output frame that look outside the reference."""

    tile_count: Array  # (): how many such tiles there are.
    tiles: Array  # (rows × columns,): their indices, counted row by row; then filler.
    corner_index: Array  # (rows + 1, columns + 1): each of their corners' rows in `corners`.
    corners: CornerPlan


@compiled("canvas", "config", "single_batch")
def plan_border(
    window: FrameWindow,
    corner_points: Array,
    outside: Array,
    variables: Variables | None,
    canvas: Canvas,
    config: Config,
    single_batch: bool,
) -> BorderPlan:
    """Plans each corner of the border's tiles once, so that the work grows with the border's area.

    Args:
        window: The nearby frames.
        corner_points: (rows + 1, columns + 1, 2), the reference's points at all tiles' corners.
        outside: (rows, columns), true for the tiles that look outside the reference.
        variables: The fusion network's, or None if there is none.
        canvas: The canvas.
        config: The pipeline's settings.
        single_batch: Whether to make one batch with room for every corner, as an accelerator
            prefers. No loop's length then depends on the data.
    """
    padded = jnp.pad(outside, 1)
    is_needed = padded[:-1, :-1] | padded[:-1, 1:] | padded[1:, :-1] | padded[1:, 1:]
    chex.assert_shape(corner_points, (*is_needed.shape, 2))
    batch_size = is_needed.size if single_batch else _CORNERS_PER_BATCH
    max_batches = -(-is_needed.size // batch_size)
    needed = jnp.flatnonzero(is_needed, size=max_batches * batch_size)
    batches = needed.reshape(max_batches, batch_size)
    comparison = compare_edges(window, canvas, config.synthesis.reach)

    @jax.jit  # So that the loop reuses the trace that finds the shapes.
    def plan_batch(indices: Array) -> CornerPlan:
        points = corner_points.reshape(-1, 2)[indices]
        return plan_corners(window, comparison, points, variables, canvas, config)

    def add_batch(batch: Array, buffers: CornerPlan) -> CornerPlan:
        """Plans one batch, and writes each of its tables as one row of a buffer."""

        def write(buffer: Array, table: Array) -> Array:
            return jax.lax.dynamic_update_index_in_dim(buffer, table.ravel(), batch, 0)

        return jax.tree.map(write, buffers, plan_batch(batches[batch]))

    shapes = plan_batch.eval_shape(batches[0])
    buffers = jax.tree.map(lambda table: jnp.zeros((max_batches, table.size), table.dtype), shapes)
    batch_count = 1 if single_batch else -(-is_needed.sum() // batch_size)
    buffers = jax.lax.fori_loop(0, batch_count, add_batch, buffers)
    return BorderPlan(
        tile_count=outside.sum(),
        tiles=jnp.flatnonzero(outside, size=outside.size),
        corner_index=jnp.maximum(jnp.cumsum(is_needed) - 1, 0).reshape(is_needed.shape),
        corners=jax.tree.map(lambda buffer: buffer.reshape(batches.size, -1), buffers),
    )


def plan_corners(
    window: FrameWindow,
    comparison: EdgeComparison,
    points: Array,
    variables: Variables | None,
    canvas: Canvas,
    config: Config,
) -> CornerPlan:
    """Follows some corners into the nearby frames, and chooses and adjusts their sources.

    Args:
        window: The nearby frames.
        comparison: From `fusion.compare_edges`.
        points: (corners, 2), in the reference, in analysis pixels.
        variables: The fusion network's, or None if there is none.
        canvas: The canvas.
        config: The pipeline's settings.
    """
    chex.assert_shape(points, (None, 2))
    is_learned = config.fusion.network is not None
    reach = config.synthesis.reach
    starts = jnp.stack([points, anchor_points(points, canvas)] if is_learned else [points])
    flat_starts = starts.reshape(-1, 2)
    followed = follow.follow_points(window.links, window.center, flat_starts, canvas, reach)
    followed = followed.reshape(-1, *starts.shape)  # (frames, corner or anchor, corners, 2)
    tracks = followed[:, 0]

    overlays = window.links.overlay
    overlay = None if overlays is None else jnp.asarray(overlays)[window.center]
    weight, offset = weigh_frames(comparison, jax.lax.stop_gradient(tracks), overlay, canvas)
    count = config.synthesis.sources
    sources = choose_sources(tracks, weight, offset, canvas, count, reference_first=is_learned)
    if is_learned:
        assert variables is not None
        adjustment = learned_fusion(window, sources, followed, variables, canvas, config)
    else:
        adjustment = SourceAdjustment(sources.offset)

    vote = _votes(sources, adjustment, points, canvas)
    plan = CornerPlan(tracks, weight, sources.frame, vote, adjustment)
    return jax.tree.map(lambda values: values.swapaxes(0, 1).reshape(len(points), -1), plan)


def _votes(
    sources: ChosenSources, adjustment: SourceAdjustment, points: Array, canvas: Canvas
) -> Array:
    """Returns the adjusted source weights (sources, corners), by which tiles choose sources."""
    depth = depth_past_reference(sources.position, points, canvas)
    weight = sources.weight * visibility(depth, adjustment.falloff)
    if adjustment.weight_factor is not None:
        weight *= adjustment.weight_factor
    return jax.lax.stop_gradient(normalize_weights(weight))
