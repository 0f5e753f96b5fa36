"""The plan of an output frame's border: for each tile that looks outside the frame, its sources and their mix."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.compiled import compiled, storable
from ovs_jax.config import Config
from ovs_jax.ops import mesh
from ovs_jax.synthesis import chain, cues
from ovs_jax.synthesis.fuse import Comparison, choose_sources, compare
from ovs_jax.synthesis.mix import Sources, by_formula, by_network
from ovs_jax.types import Canvas, Nearby, Variables

TILES_AT_ONCE = 64


@storable
class Border(NamedTuple):
    """The tiles of an output frame that look outside the reference, in batches of `TILES_AT_ONCE`."""

    used: Array  # The entries past this many are filler.
    tiles: Array  # Each one's number, row by row.
    sources: Sources


@compiled("canvas", "config")
def plan_border(
    nearby: Nearby,
    warp: Array,
    outside: Array,
    lines: tuple[Array, Array],
    variables: Variables | None,
    canvas: Canvas,
    config: Config,
) -> Border:
    """Find the sources of each tile marked `outside`; the work grows with the border's area.

    `lines` are the y and the x, in analysis pixels, of the first pixel of each row and column of tiles,
    and of one more. `variables` are the fusion network's.
    """
    ys, xs = lines
    scale = jnp.array([canvas.width, canvas.height])
    shown = jnp.stack(jnp.meshgrid(xs, ys), -1) + mesh.on_grid(warp, ys, xs, canvas.size) * scale
    batches = -(-outside.size // TILES_AT_ONCE)
    needed = outside.sum()
    tiles = jnp.flatnonzero(outside, size=batches * TILES_AT_ONCE).reshape(batches, TILES_AT_ONCE)
    comparison = compare(nearby, canvas, config.synthesis.reach)

    @jax.jit  # So that finding its shapes is the only trace.
    def plan_batch(tile: Array) -> Sources:
        row, column = jnp.divmod(tile, outside.shape[1])
        corners = shown[row + np.array([[0], [0], [1], [1]]), column + np.array([[0], [1], [0], [1]])]
        return plan_tiles(nearby, comparison, corners, variables, canvas, config)

    def add_batch(batch: Array, sources: Sources) -> Sources:
        return jax.tree.map(lambda whole, part: whole.at[batch].set(part), sources, plan_batch(tiles[batch]))

    empty = jax.tree.map(lambda part: jnp.zeros((batches, *part.shape), part.dtype), plan_batch.eval_shape(tiles[0]))
    return Border(needed, tiles, jax.lax.fori_loop(0, -(-needed // TILES_AT_ONCE), add_batch, empty))


def plan_tiles(
    nearby: Nearby, comparison: Comparison, corners: Array, variables: Variables | None, canvas: Canvas, config: Config
) -> Sources:
    """The sources of tiles whose corners show `corners` (4, tiles, 2) of the reference, in analysis pixels."""
    sizes, reach = config.fusion.network, config.synthesis.reach
    points = jnp.stack([corners, cues.anchors(corners, canvas)] if sizes else [corners])
    tracks = chain.follow(nearby.links, nearby.center, points.reshape(-1, 2), canvas, reach).reshape(-1, *points.shape)
    overlay = None if nearby.links.overlay is None else jnp.asarray(nearby.links.overlay)[nearby.center]
    choice = choose_sources(
        comparison, tracks[:, 0], overlay, canvas, config.synthesis.sources, own_first=sizes is not None
    )
    if sizes is None:
        return by_formula(nearby, choice, corners, canvas, reach)
    assert variables is not None
    return by_network(nearby, choice, tracks, variables, canvas, config)
