"""The plan of an output frame's border: sources and their mix, at each corner of the tiles that look outside."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.chained import cues, follow
from ovs_jax.chained.fusion import (
    Comparison,
    choose_sources,
    compare,
    reach_beyond,
    visibility,
    weigh_frames,
)
from ovs_jax.chained.learned_fusion import Mix, learned_fusion
from ovs_jax.chained.window import FrameWindow
from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.runtime.jit import compiled, storable
from ovs_jax.types import Variables

_CORNERS_AT_ONCE = 128


@storable
class CornerPlan(NamedTuple):
    """The plan at some points. Every array is (points, n), so that a tile fetches a corner's as one row."""

    tracks: Array  # n is frames × 2: where it lies in each nearby frame, in analysis pixels.
    weight: Array  # n is frames: the formula's.
    frame: Array  # n is sources, as for the rest: those chosen, numbered as in `follow.distances`.
    vote: Array  # How much each means to the tiles around the point.
    mix: Mix


@storable
class BorderPlan(NamedTuple):
    """The tiles of an output frame that look outside the reference."""

    used: Array  # How many there are.
    tiles: Array  # Each one's number, row by row; then filler.
    rows: Array  # (rows + 1, columns + 1): each tile corner's row in `corners`.
    corners: CornerPlan


@compiled("canvas", "config", "whole")
def plan_border(
    nearby: FrameWindow,
    shown: Array,
    outside: Array,
    variables: Variables | None,
    canvas: Canvas,
    config: Config,
    whole: bool,
) -> BorderPlan:
    """Plan each corner of the tiles marked `outside`, once; the work grows with the border's area.

    `shown` are the points at all tiles' corners, and `variables` are the fusion network's. With `whole`, as an
    accelerator prefers, one batch has room for every corner, and no loop's length waits on the data.
    """
    around = jnp.pad(outside, 1)
    needed = around[:-1, :-1] | around[:-1, 1:] | around[1:, :-1] | around[1:, 1:]
    size = needed.size if whole else _CORNERS_AT_ONCE
    batches = -(-needed.size // size)
    places = jnp.flatnonzero(needed, size=batches * size).reshape(batches, size)
    comparison = compare(nearby, canvas, config.synthesis.reach)

    @jax.jit  # So that finding its shapes is the only trace.
    def plan_batch(place: Array) -> CornerPlan:
        return plan_corners(
            nearby, comparison, shown.reshape(-1, 2)[place], variables, canvas, config
        )

    def add_batch(batch: Array, corners: CornerPlan) -> CornerPlan:
        return jax.tree.map(
            lambda rows, part: jax.lax.dynamic_update_index_in_dim(rows, part.ravel(), batch, 0),
            corners,
            plan_batch(places[batch]),
        )

    empty = jax.tree.map(
        lambda part: jnp.zeros((batches, part.size), part.dtype), plan_batch.eval_shape(places[0])
    )
    corners = jax.lax.fori_loop(0, 1 if whole else -(-needed.sum() // size), add_batch, empty)
    return BorderPlan(
        outside.sum(),
        jnp.flatnonzero(outside, size=outside.size),
        jnp.maximum(jnp.cumsum(needed) - 1, 0).reshape(needed.shape),
        jax.tree.map(lambda rows: rows.reshape(places.size, -1), corners),
    )


def plan_corners(
    nearby: FrameWindow,
    comparison: Comparison,
    points: Array,
    variables: Variables | None,
    canvas: Canvas,
    config: Config,
) -> CornerPlan:
    """The plan at `points` (N, 2) of the reference, in analysis pixels."""
    is_learned, reach = config.fusion.network is not None, config.synthesis.reach
    starts = jnp.stack([points, cues.anchors(points, canvas)] if is_learned else [points])
    tracks = follow.follow_points(
        nearby.links, nearby.center, starts.reshape(-1, 2), canvas, reach
    ).reshape(-1, *starts.shape)
    overlay = (
        None if nearby.links.overlay is None else jnp.asarray(nearby.links.overlay)[nearby.center]
    )
    weight, offset = weigh_frames(comparison, jax.lax.stop_gradient(tracks[:, 0]), overlay, canvas)
    choice = choose_sources(
        tracks[:, 0], weight, offset, canvas, config.synthesis.sources, own_first=is_learned
    )
    mix, depth = Mix(choice.offset), reach_beyond(choice.position, points, canvas)
    if is_learned:
        assert variables is not None
        mix = learned_fusion(nearby, choice, tracks, variables, canvas, config)
    if mix.falloff is not None:
        depth = jnp.where(depth < 0, depth * mix.falloff, depth)
    worth = choice.weight * visibility(depth) * (1 if mix.factor is None else mix.factor)
    vote = jax.lax.stop_gradient(worth / (worth.sum(0) + 1e-36))
    corners = CornerPlan(tracks[:, 0], weight, choice.frame, vote, mix)
    return jax.tree.map(lambda each: each.swapaxes(0, 1).reshape(len(points), -1), corners)
