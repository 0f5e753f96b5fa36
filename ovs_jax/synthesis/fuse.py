"""Fusion: which frames a piece of border draws on, how much on each, and how their exposure is matched."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.ops import mesh
from ovs_jax.ops.filters import blur
from ovs_jax.ops.sample import bilinear, depth_inside
from ovs_jax.synthesis import chain
from ovs_jax.types import Canvas, Link

TILES_AT_ONCE = 64
_MISMATCH = 0.02  # The RMS error, as a share of the full range, at which a frame keeps a third of its weight.


class Sources(NamedTuple):
    """The frames that each tile draws on. Arrays are (tiles, sources, 2, 2, ...), given at the tile's corners."""

    slot: Array  # (tiles, sources), in the ring of frames.
    shift: Array  # From the reference to the source, as a share of the frame's width and height.
    weight: Array
    offset: Array  # To add to each plane of the source, as a share of the full range.


class Border(NamedTuple):
    """The tiles of an output frame that look outside the reference, in batches of `TILES_AT_ONCE`."""

    used: Array  # The entries past this many are filler.
    tiles: Array  # Each one's number, row by row.
    sources: Sources


@partial(jax.jit, static_argnames=("canvas", "reach", "count"))
def plan_border(
    links: Link,
    thumbnails: Array,
    peak: Array,
    center: Array,
    warp: Array,
    outside: Array,
    lines: tuple[Array, Array],
    canvas: Canvas,
    reach: int,
    count: int,
) -> Border:
    """Choose `count` sources for each tile marked `outside`; the work grows with the border's area.

    `lines` are the y and the x, in analysis pixels, of the first pixel of each row and column of tiles,
    and of one more.
    """
    ys, xs = lines
    scale = jnp.array([canvas.width, canvas.height])
    shown = jnp.stack(jnp.meshgrid(xs, ys), -1) + mesh.on_grid(warp, ys, xs, canvas.size) * scale
    batches = -(-outside.size // TILES_AT_ONCE)
    needed = outside.sum()
    tiles = jnp.flatnonzero(outside, size=batches * TILES_AT_ONCE).reshape(batches, TILES_AT_ONCE)
    comparison = compare(links, thumbnails, peak, center, canvas, reach)

    def plan_batch(batch: Array, sources: Sources) -> Sources:
        row, column = jnp.divmod(tiles[batch, :, None, None], outside.shape[1])
        corners = shown[row + np.arange(2)[:, None], column + np.arange(2)]
        chosen = choose_sources(links, comparison, center, corners, canvas, reach, count)
        return jax.tree.map(lambda whole, part: whole.at[batch].set(part), sources, chosen)

    shape = (batches, TILES_AT_ONCE, count, 2, 2)
    empty = Sources(
        jnp.zeros(shape[:3], jnp.int32),
        jnp.zeros((*shape, 2)),
        jnp.zeros(shape),
        jnp.zeros((*shape, thumbnails.shape[-1])),
    )
    return Border(needed, tiles, jax.lax.fori_loop(0, -(-needed // TILES_AT_ONCE), plan_batch, empty))


def compare(links: Link, thumbnails: Array, peak: Array, center: Array, canvas: Canvas, reach: int) -> Array:
    """Hold every nearby frame against the reference, where both see the scene.

    The result is a coarse map over the reference, (rows, columns, frames, 1 + planes): a frame's weight, from
    its distance in time and its mismatch, then the offsets that match its exposure. Read past its edge, the
    map gives the values just inside the frame, which is where a border has to join.
    """
    distance = np.abs(chain.distances(reach))
    size = (thumbnails.shape[1], thumbnails.shape[2])
    shape = (max(canvas.height // canvas.cell, 2), max(canvas.width // canvas.cell, 2))
    probes = mesh.vertices(shape, canvas.size).reshape(-1, 2)
    positions = chain.follow(links, center, probes, canvas, reach)
    slots = (center + chain.distances(reach)) % len(thumbnails)
    colors = bilinear(thumbnails, mesh.rescale(positions, canvas.size, size), slots[:, None])
    seen = (depth_inside(positions, *canvas.size) > 0)[..., None]
    error = (colors[0] - colors) / peak
    square = jnp.mean(error**2, -1, keepdims=True)
    sums = jnp.concatenate([jnp.ones_like(square), square, error], -1) * seen
    sums = sums.reshape(len(distance), *shape, -1)
    local = blur(sums, 1.5)
    overall = sums.sum((1, 2), keepdims=True)
    overall = overall / jnp.maximum(overall[..., :1], 1)
    local = (local[..., 1:] + 0.01 * overall[..., 1:]) / (local[..., :1] + 0.01)
    square, offset = local[..., :1], local[..., 1:]
    variance = jnp.maximum(square - jnp.mean(offset**2, -1, keepdims=True), 0)
    recency = chain.reachable(links, center, reach) / np.maximum(distance, 1) ** 2
    weight = recency[:, None, None, None] / (1 + variance / _MISMATCH**2) ** 1.5
    return jnp.moveaxis(jnp.concatenate([weight, offset], -1), 0, 2)


def visibility(depth: Array) -> Array:
    """The weight of a source at `depth` analysis pixels inside its edge.

    It fades towards the edge, so that sources hand over smoothly. Outside it falls steeply but never to
    zero: where no frame saw a pixel, the one that came nearest wins with its edge, which is OVS*'s fill.
    """
    return jnp.where(depth >= 0, jnp.minimum(0.1 + depth / 1.5, 1), 0.1 / (1 - 2 * jnp.clip(depth, -500, 0)) ** 6)


def choose_sources(
    links: Link, comparison: Array, center: Array, corners: Array, canvas: Canvas, reach: int, count: int
) -> Sources:
    """The sources of tiles whose corners show `corners` (tiles, 2, 2, 2) of the reference, in analysis pixels.

    Each round takes the frame that most raises the corners' log weight, so a corner that nothing
    covers yet comes before a second opinion on one that is covered.
    """
    tiles, frames = len(corners), 2 * reach + 1
    points = corners.reshape(-1, 2)
    positions = chain.follow(links, center, points, canvas, reach)
    rows, columns = comparison.shape[:2]
    maps = bilinear(comparison.reshape(rows, columns, -1), mesh.rescale(points, canvas.size, (rows, columns)))
    maps = maps.reshape(tiles, 4, frames, -1).swapaxes(1, 2)
    positions = positions.reshape(frames, tiles, 4, 2).swapaxes(0, 1)
    worth = maps[..., 0] * visibility(depth_inside(positions, *canvas.size))
    tile = jnp.arange(tiles)

    def take(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        covered, taken = state
        best = jnp.argmax(
            jnp.where(taken, -jnp.inf, sum(jnp.log(covered[:, None, k] + worth[..., k]) for k in range(4))), 1
        )
        return (covered + worth[tile, best], taken.at[tile, best].set(True)), (best, ~taken[tile, best])

    start = (jnp.full((tiles, 4), 1e-30), jnp.broadcast_to(maps[:, :, 0, 0] == 0, (tiles, frames)))
    _, (chosen, fresh) = jax.lax.scan(take, start, length=count)
    pick = (tile[:, None], chosen.T)
    shift = (positions[pick] - corners.reshape(tiles, 1, 4, 2)) / jnp.array([canvas.width, canvas.height])
    picked = maps[pick].reshape(tiles, count, 2, 2, -1)
    return Sources(
        slot=(center + jnp.asarray(chain.distances(reach))[chosen.T]) % len(links.connected),
        shift=shift.reshape(tiles, count, 2, 2, 2),
        weight=picked[..., 0] * fresh.T[..., None, None],
        offset=picked[..., 1:],
    )
