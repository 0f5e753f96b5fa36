"""Draws one plane of an output frame: the frame's own pixels where it has them, its neighbours' elsewhere.

The output is cut into square tiles, and only the tiles that look outside the frame get the border's work.
Every pixel is resampled once, from the decoded plane, at that plane's own size and type.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.compiled import compiled
from ovs_jax.ops import mesh
from ovs_jax.ops.sample import bicubic, bicubic_padded, bicubic_whole, bilinear, depth_inside, stretch
from ovs_jax.synthesis.border import TILES_AT_ONCE, Border
from ovs_jax.synthesis.fuse import visibility
from ovs_jax.synthesis.layout import PlaneLayout, Points, shown_by_tiles
from ovs_jax.synthesis.mix import Sources
from ovs_jax.types import Canvas

T = TypeVar("T")


@compiled("layout")
def draw(
    ring: Array,
    center: Array,
    rows: Points,
    border: Border,
    plane: Array,
    black: Array,
    layout: PlaneLayout,
) -> tuple[Array, Array]:
    """The plane, and the mask of its pixels that no frame saw.

    `ring` (frames, H + 3, W + 3) holds this plane of the nearby frames, padded for bicubic sampling, and
    `plane` is its number; `rows` are from `shown_rows`. Unseen pixels take the level `black`, or the nearest seen
    pixel's if that is NaN.
    """

    def draw_batch(batch: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        output, unseen = state
        tile, sources = jax.tree.map(lambda array: array[batch], (border.tiles, border.sources))
        places = jnp.divmod(tile, layout.tiles[1])
        corners = jnp.stack(places, -1) * np.array(layout.tile)
        shown = jax.vmap(lambda row, column: shown_by_tiles(rows, row, column, 1, layout))(*places)
        own = [axis.reshape(len(tile), -1) for axis in shown]
        mixed, seen = mix_tiles(ring, own, sources, plane, layout)
        is_own = depth_inside(jnp.stack(own, -1), *layout.size) >= 0
        missing = ~is_own & ~seen
        fused = _quantize(jnp.where(missing & ~jnp.isnan(black), black, mixed), ring, layout)
        fused = jnp.where(is_own, _read_tiles(output, corners, layout), fused)
        return _write_tiles(output, corners, fused, layout), _write_tiles(unseen, corners, missing, layout)

    def draw_own(plane: Array) -> Array:
        sample = bicubic_whole(plane, ring.shape[2])
        return _by_bands(lambda points: _quantize(sample(points), ring, layout), rows, layout)

    own_pixels = _unfused(draw_own, center, ring.reshape(len(ring), -1)[center])
    start = (own_pixels, jnp.zeros(own_pixels.shape, bool))
    return jax.lax.fori_loop(0, -(-border.used // TILES_AT_ONCE), draw_batch, start)


def mix_tiles(
    ring: Array, own: list[Array], sources: Sources, plane: Array | int, layout: PlaneLayout
) -> tuple[Array, Array]:
    """The sources' weighted mean, (tiles, pixels), where the reference's x and y are `own`; and whether any saw it."""

    def within_tile(values: Array) -> Array:
        blend = stretch(math.isqrt(len(values)), *(np.arange(side) / side for side in layout.tile))
        return jnp.dot(values.T, blend.T, precision=jax.lax.Precision.HIGHEST)

    def add_source(sums: tuple[Array, ...], source: Sources) -> tuple[tuple[Array, ...], None]:
        points = jnp.stack([own[k] + within_tile(source.shift[..., k] * layout.extent[1 - k]) for k in (0, 1)], -1)
        values = bicubic_padded(ring[..., None], points, source.slot[:, None])[..., 0]
        depth = jax.lax.stop_gradient(depth_inside(points, *layout.size)) * layout.detail
        if source.gain is not None and source.falloff is not None:
            values *= within_tile(source.gain)
            depth = jnp.where(depth < 0, depth * within_tile(source.falloff), depth)
        values += within_tile(source.offset[..., plane] * layout.peak)
        weight = within_tile(source.weight) * visibility(depth)
        return (sums[0] + weight * values, sums[1] + weight, sums[2] + weight * (depth >= 0)), None

    (total, weight, seen), _ = jax.lax.scan(jax.checkpoint(add_source), (jnp.zeros_like(own[0]),) * 3, sources)
    scale = 1 / jax.lax.stop_gradient(jnp.maximum(weight, 1e-36))  # Or the gradient would square a tiny weight.
    return total * scale / jnp.maximum(weight * scale, 1e-6), seen > 0


@compiled("layout", "canvas")
def draw_from_canvas(
    padded: Array, rows: Points, expanded: Array, seen: Array, black: Array, layout: PlaneLayout, canvas: Canvas
) -> tuple[Array, Array]:
    """As `draw`, with the border read from the iterative schedule's `expanded` canvas and its mask `seen`."""
    sample = bicubic_whole(padded.ravel(), padded.shape[1])

    def band(points: Array) -> tuple[Array, Array]:
        is_own = depth_inside(points, *layout.size) >= 0
        place = mesh.rescale(points, layout.extent, canvas.size) + canvas.pad
        found = (bilinear(seen[..., None], place)[..., 0] >= 0.5) & (depth_inside(place, *canvas.padded_size) >= 0)
        border = jnp.where(found | jnp.isnan(black), bicubic(expanded[..., None], place)[..., 0], black)
        return _quantize(jnp.where(is_own, sample(points), border), padded, layout), ~is_own & ~found

    return _by_bands(band, rows, layout)


def _by_bands(function: Callable[[Array], T], rows: Points, layout: PlaneLayout) -> T:
    """`function` of every pixel's point, a row of tiles at a time, so that the work stays in the processor's cache."""

    def band(row: Array) -> T:
        x, y = shown_by_tiles(rows, row, 0, layout.tiles[1], layout)
        return _unfused(lambda x, y: function(jnp.stack([x, y], -1)), row, x, y)

    return jax.tree.map(lambda each: each.reshape(-1, each.shape[-1]), jax.lax.map(band, jnp.arange(layout.tiles[0])))


def _unfused(function: Callable[..., T], unknown: Array, *arguments: Array) -> T:
    """`function`, compiled apart from the code around it, which would keep XLA from vectorising it on a CPU.
    XLA moves nothing into or out of a branch, so this is one, on a number that is `unknown` until it runs."""
    return jax.lax.cond(unknown >= 0, function, function, *arguments)


def _read_tiles(plane: Array, corners: Array, layout: PlaneLayout) -> Array:
    return jax.vmap(lambda corner: jax.lax.dynamic_slice(plane, corner, layout.tile).ravel())(corners)


def _write_tiles(plane: Array, corners: Array, tiles: Array, layout: PlaneLayout) -> Array:
    windows = jax.lax.ScatterDimensionNumbers((1, 2), (), (0, 1))
    return jax.lax.scatter(plane, corners, tiles.reshape(-1, *layout.tile), windows)


def _quantize(values: Array, like: Array, layout: PlaneLayout) -> Array:
    if jnp.issubdtype(like.dtype, jnp.floating):
        return values.astype(like.dtype)
    return jnp.clip(values + 0.5, 0, layout.peak).astype(jnp.int32).astype(like.dtype)
