"""Draws one plane of an output frame: the frame's own pixels where it has them, its neighbours' elsewhere.

The output is cut into square tiles, and only the tiles that look outside the frame get the border's work.
Every pixel is resampled once, from the decoded plane, at that plane's own size and type.
"""

import math
from dataclasses import dataclass
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.ops import mesh
from ovs_jax.ops.sample import bicubic, bicubic_padded, bilinear, depth_inside, stretch
from ovs_jax.synthesis.border import TILES_AT_ONCE, Border
from ovs_jax.synthesis.fuse import visibility
from ovs_jax.synthesis.mix import Sources
from ovs_jax.types import Canvas


@dataclass(frozen=True)
class PlaneLayout:
    """One plane's geometry, in its own pixels. Pairs are (vertical, horizontal)."""

    size: tuple[int, int]  # Of the stored plane.
    extent: tuple[float, float]  # Of the picture; half a pixel less than `size` for chroma of odd sizes.
    tile: tuple[int, int]
    tiles: tuple[int, int]
    pad: tuple[float, float]  # How far the output reaches past the frame.
    peak: float  # The highest level.
    detail: float  # Analysis pixels in one of this plane's.


def plane_layouts(sizes: list[tuple[int, int]], peak: float, canvas: Canvas, pad: int, along: int) -> list[PlaneLayout]:
    """Layouts for planes of these sizes, in tiles that are whole in every subsampled plane. A square frame
    has about `along` of them on a side."""
    height, width = sizes[0]
    tile = 4 * max(round(math.sqrt(height * width) / (4 * along)), 1)
    tiles = (math.ceil((height + 2 * pad) / tile), math.ceil((width + 2 * pad) / tile))

    def layout(size: tuple[int, int]) -> PlaneLayout:
        y, x = (2 ** round(math.log2(whole / part)) for whole, part in zip(sizes[0], size, strict=True))
        extent = (height / y, width / x)
        return PlaneLayout(
            size, extent, (tile // y, tile // x), tiles, (pad / y, pad / x), peak, canvas.width / extent[1]
        )

    return [layout(size) for size in sizes]


def positions(warp: np.ndarray, layout: PlaneLayout, spent: tuple[Array, Array] | None) -> tuple[Array, Array]:
    """The x and the y that each output pixel shows, in the memory of a `spent` result: fresh pages would cost
    more than the arithmetic."""
    shape = (layout.tile[0] * layout.tiles[0], layout.tile[1] * layout.tiles[1])
    return _positions(warp, spent or jax.device_put(tuple(np.zeros((2, *shape), np.float32)), may_alias=False), layout)


# Jitted apart from `draw`: with the two fused, XLA cannot vectorise the sampling.
@partial(jax.jit, static_argnames="layout", donate_argnames="spent", keep_unused=True)
def _positions(warp: Array, spent: tuple[Array, Array], layout: PlaneLayout) -> tuple[Array, Array]:
    height, width = spent[0].shape
    # A mesh coarser than the tiles is evaluated on one row a tile, and the rows between are blended.
    band = layout.tile[0] if len(warp) <= layout.tiles[0] else 1
    ys, xs = jnp.arange(0, height + 1, band) - layout.pad[0], jnp.arange(width) - layout.pad[1]
    down = (jnp.arange(band) / band)[:, None]

    def along(axis: int, start: Array) -> Array:
        rows = start + mesh.on_grid(warp[..., axis, None], ys, xs, layout.extent)[..., 0] * layout.extent[1 - axis]
        return (rows[:-1, None] + (rows[1:, None] - rows[:-1, None]) * down).reshape(height, width)

    return along(0, xs), along(1, ys[:, None])


@partial(jax.jit, static_argnames="layout")
def outside_tiles(x: Array, y: Array, layout: PlaneLayout) -> Array:
    """Which tiles hold a pixel that looks outside the frame."""
    bands = [axis.reshape(layout.tiles[0], layout.tile[0], -1) for axis in (x, y)]
    lines = (jnp.stack([band[:, line] for band in bands], -1) for line in range(layout.tile[0]))
    rows = reduce(jnp.minimum, (depth_inside(line, *layout.size) for line in lines)) < 0
    return rows.reshape(*layout.tiles, -1).any(-1)


@partial(jax.jit, static_argnames="layout")
def draw(
    ring: Array,
    center: Array,
    x: Array,
    y: Array,
    border: Border,
    plane: Array,
    black: Array,
    layout: PlaneLayout,
) -> tuple[Array, Array]:
    """The plane, and the mask of its pixels that no frame saw.

    `ring` (frames, H + 3, W + 3) holds this plane of the nearby frames, padded for bicubic sampling, and
    `plane` is its number. Unseen pixels take the level `black`, or the nearest seen pixel's if that is NaN.
    """

    def draw_batch(batch: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        output, unseen = state
        tile, sources = jax.tree.map(lambda array: array[batch], (border.tiles, border.sources))
        corners = jnp.stack(jnp.divmod(tile, layout.tiles[1]), -1) * np.array(layout.tile)
        own = [_read_tiles(axis, corners, layout) for axis in (x, y)]
        mixed, seen = mix_tiles(ring, own, sources, plane, layout)
        is_own = depth_inside(jnp.stack(own, -1), *layout.size) >= 0
        missing = ~is_own & ~seen
        fused = _quantize(jnp.where(missing & ~jnp.isnan(black), black, mixed), ring, layout)
        fused = jnp.where(is_own, _read_tiles(output, corners, layout), fused)
        return _write_tiles(output, corners, fused, layout), _write_tiles(unseen, corners, missing, layout)

    own_pixels = _quantize(bicubic_padded(ring[..., None], jnp.stack([x, y], -1), center)[..., 0], ring, layout)
    return jax.lax.fori_loop(0, -(-border.used // TILES_AT_ONCE), draw_batch, (own_pixels, jnp.zeros(x.shape, bool)))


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


@partial(jax.jit, static_argnames=("layout", "canvas"))
def draw_from_canvas(
    padded: Array, x: Array, y: Array, expanded: Array, seen: Array, black: Array, layout: PlaneLayout, canvas: Canvas
) -> tuple[Array, Array]:
    """As `draw`, with the border read from the iterative schedule's `expanded` canvas and its mask `seen`."""
    points = jnp.stack([x, y], -1)
    is_own = depth_inside(points, *layout.size) >= 0
    on_canvas = mesh.rescale(points, layout.extent, canvas.size) + canvas.pad
    found = (bilinear(seen[..., None], on_canvas)[..., 0] >= 0.5) & (depth_inside(on_canvas, *canvas.padded_size) >= 0)
    border = jnp.where(found | jnp.isnan(black), bicubic(expanded[..., None], on_canvas)[..., 0], black)
    own = bicubic_padded(padded[..., None], points)[..., 0]
    return _quantize(jnp.where(is_own, own, border), padded, layout), ~is_own & ~found


def _read_tiles(plane: Array, corners: Array, layout: PlaneLayout) -> Array:
    return jax.vmap(lambda corner: jax.lax.dynamic_slice(plane, corner, layout.tile).ravel())(corners)


def _write_tiles(plane: Array, corners: Array, tiles: Array, layout: PlaneLayout) -> Array:
    windows = jax.lax.ScatterDimensionNumbers((1, 2), (), (0, 1))
    return jax.lax.scatter(plane, corners, tiles.reshape(-1, *layout.tile), windows)


def _quantize(values: Array, like: Array, layout: PlaneLayout) -> Array:
    if jnp.issubdtype(like.dtype, jnp.floating):
        return values.astype(like.dtype)
    return jnp.clip(values + 0.5, 0, layout.peak).astype(jnp.int32).astype(like.dtype)
