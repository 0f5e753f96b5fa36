"""An output plane's geometry: its tiles, and the point of the input that each of its pixels shows."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.geometry import Canvas
from ovs_jax.ops import mesh
from ovs_jax.ops.sample import depth_inside, stretch_line
from ovs_jax.runtime.jit import compiled, storable

T = TypeVar("T")
Points = tuple[Array, ...]  # The x, and the y. XLA vectorises more with the two apart.
STRIP = 8  # Tiles side by side, which make whole runs in any plane. Planes are drawn as wide as whole strips.


@dataclass(frozen=True)
class PlaneLayout:
    """The geometry of a frame's planes of one size, in their own pixels. Pairs are (vertical, horizontal)."""

    planes: tuple[int, ...]  # Their numbers.
    size: tuple[int, int]  # Of the stored plane.
    extent: tuple[
        float, float
    ]  # Of the picture; half a pixel less than `size` for chroma of odd sizes.
    tile: tuple[int, int]
    tiles: tuple[int, int]
    pad: tuple[float, float]  # How far the output reaches past the frame.
    peak: float  # The highest level.
    analysis_scale: float  # Analysis pixels in one of this plane's.
    single_batch: bool  # Drawn in one go, as an accelerator prefers; otherwise in pieces that fit a CPU's cache.


@storable
class Located(NamedTuple):
    """The points of the input that an output frame shows."""

    rows: list[Points]  # For each layout.
    corners: Array  # (rows + 1, columns + 1, 2): at the tiles' corners, in analysis pixels.
    outside: Array  # (rows, columns): which tiles look outside the frame.


def plane_layouts(
    sizes: list[tuple[int, int]],
    peak: float,
    canvas: Canvas,
    pad: int,
    along: int,
    *,
    single_batch: bool = False,
) -> tuple[PlaneLayout, ...]:
    """A layout for each size among these planes', the first plane's first. Tiles are whole in every subsampled
    plane, and a square frame has about `along` of them on a side."""
    height, width = sizes[0]
    tile = 4 * max(round(math.sqrt(height * width) / (4 * along)), 1)
    tiles = (math.ceil((height + 2 * pad) / tile), math.ceil((width + 2 * pad) / tile))

    def layout(size: tuple[int, int]) -> PlaneLayout:
        y, x = (
            2 ** round(math.log2(full / part)) for full, part in zip(sizes[0], size, strict=True)
        )
        extent, planes = (
            (height / y, width / x),
            tuple(k for k, each in enumerate(sizes) if each == size),
        )
        analysis_scale = canvas.width / extent[1]
        return PlaneLayout(
            planes,
            size,
            extent,
            (tile // y, tile // x),
            tiles,
            (pad / y, pad / x),
            peak,
            analysis_scale,
            single_batch,
        )

    return tuple(map(layout, dict.fromkeys(sizes)))


def in_plane_order(layouts: tuple[PlaneLayout, ...], groups: Iterable[Sequence[T]]) -> list[T]:
    """An item for each plane of the frame, from a group for each layout."""
    items = {
        plane: item
        for layout, group in zip(layouts, groups, strict=True)
        for plane, item in zip(layout.planes, group, strict=True)
    }
    return [items[plane] for plane in range(len(items))]


@compiled("layouts", "canvas")
def locate(warp: Array, layouts: tuple[PlaneLayout, ...], canvas: Canvas) -> Located:
    """Where a warp sends the output."""
    rows, full = [_shown_rows(warp, layout) for layout in layouts], layouts[0]
    ys, xs = (
        ((np.arange(count + 1) * tile - pad + 0.5) * (side / length) - 0.5).astype(np.float32)
        for count, tile, pad, side, length in zip(
            full.tiles, full.tile, full.pad, canvas.size, full.size, strict=True
        )
    )
    moves = mesh.on_grid(warp, jnp.asarray(ys), jnp.asarray(xs), canvas.size) * np.array(
        canvas.size[::-1]
    )
    return Located(rows, moves + np.dstack(np.meshgrid(xs, ys)), _outside_tiles(rows[0], full))


def _shown_rows(warp: Array, layout: PlaneLayout) -> Points:
    """The points (rows + 1, W) that evenly spaced rows of the output show: at least two in a tile, and four for
    three of the warp's own; or every row. The rows between are blended as they are needed, and never stored."""
    height, width = (
        layout.tile[0] * layout.tiles[0],
        layout.tile[1] * STRIP * math.ceil(layout.tiles[1] / STRIP),
    )
    most = max(min(3 * layout.size[0] // (4 * len(warp)), layout.tile[0] // 2), 1)
    apart = max(rows for rows in range(1, most + 1) if not layout.tile[0] % rows)
    ys, xs = jnp.arange(0, height + 1, apart) - layout.pad[0], jnp.arange(width) - layout.pad[1]
    down = mesh.along(warp * np.array(layout.extent[::-1], np.float32), ys, layout.extent[0], 0)
    x, y = (mesh.along(down[..., k], xs, layout.extent[1], 1) for k in (0, 1))
    return xs + x, ys[:, None] + y


def rows_in_tile(rows: Points, layout: PlaneLayout) -> int:
    """How many of `Located.rows` start in each row of tiles."""
    return (len(rows[0]) - 1) // layout.tiles[0]


def shown_by_tiles(
    rows: Points, row: Array, column: Array | int, count: int, layout: PlaneLayout
) -> Points:
    """The points (tile's height, count × its width) of `count` tiles side by side, from `Located.rows`."""
    own = rows_in_tile(rows, layout)
    start, shape = (row * own, column * layout.tile[1]), (own + 1, count * layout.tile[1])
    blend = stretch_line(own + 1, np.arange(layout.tile[0]) / layout.tile[0])
    return tuple(
        jnp.dot(blend, jax.lax.dynamic_slice(axis, start, shape), precision="highest")
        for axis in rows
    )


def shown_by_all(rows: Points, layout: PlaneLayout) -> Points:
    """Every pixel's point, from `Located.rows`."""
    count = rows[0].shape[1] // layout.tile[1]
    bands = jax.vmap(lambda row: shown_by_tiles(rows, row, 0, count, layout))(
        jnp.arange(layout.tiles[0])
    )
    return tuple(axis.reshape(-1, axis.shape[-1]) for axis in bands)


def _outside_tiles(rows: Points, layout: PlaneLayout) -> Array:
    """Which tiles hold a pixel that looks outside the frame. Of blended rows, only the first and last can."""
    own = rows_in_tile(rows, layout)
    ends = (
        [axis[:-1] for axis in rows],
        [axis[1:] + (axis[:-1] - axis[1:]) * (own / layout.tile[0]) for axis in rows],
    )
    depth = jnp.minimum(*(depth_inside(jnp.stack(each, -1), *layout.size) for each in ends))
    depth = reduce(jnp.minimum, jnp.unstack(depth.reshape(layout.tiles[0], own, -1), axis=1))
    return (depth < 0).reshape(len(depth), -1, layout.tile[1]).any(-1)[:, : layout.tiles[1]]
