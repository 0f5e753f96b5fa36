"""An output plane's geometry: its tiles, and the point of the input that each pixel shows.

Those points are stored only for evenly spaced *key rows* of the output. The rows between are
interpolated when they are needed.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.chained.interpolation import linear_matrix
from ovs_jax.geometry import Canvas, Size, pixel_grid, rescale
from ovs_jax.ops import mesh
from ovs_jax.ops.sample import depth_inside
from ovs_jax.runtime.jit import compiled, storable

T = TypeVar("T")
Points = tuple[Array, ...]  # An array of x and an array of y. XLA vectorises more with them apart.

# A *strip* is this many tiles side by side. Planes are drawn as wide as a whole number of strips,
# which is a whole number of the CPU's vectors of pixels.
TILES_PER_STRIP = 8
_MAX_SUBSAMPLING = 4  # A tile's side is a multiple of this, so that it is whole in chroma planes.


@dataclass(frozen=True)
class PlaneLayout:
    """The geometry of those planes of a frame that have one size.

    Lengths are in these planes' pixels, and pairs are (vertical, horizontal).
    """

    planes: tuple[int, ...]  # Their indices in the frame.
    size: Size  # Of a stored plane.
    extent: tuple[float, float]  # Of the picture. Chroma of an odd size covers less than `size`.
    tile: Size  # Of one tile.
    tiles: tuple[int, int]  # The number of tiles that cover the output.
    pad: tuple[float, float]  # How far the output reaches past the frame.
    peak: float  # The highest value of a pixel.
    analysis_scale: float  # Analysis pixels in one pixel of these planes.
    single_batch: bool  # Draw all at once, for an accelerator, or in pieces that fit a CPU's cache.


@storable
class SamplePoints(NamedTuple):
    """The points of the input that an output frame shows."""

    rows: list[Points]  # Each layout's key rows, (key rows, width), in that layout's pixels.
    corners: Array  # (tile rows + 1, tile columns + 1, 2): at tiles' corners, in analysis pixels.
    outside: Array  # (tile rows, tile columns): true for the tiles that look outside the frame.


def plane_layouts(
    sizes: list[Size],
    peak: float,
    canvas: Canvas,
    pad: int,
    tiles_per_side: int,
    *,
    single_batch: bool = False,
) -> tuple[PlaneLayout, ...]:
    """Returns a layout for each size among a frame's planes, starting with the first plane's.

    Args:
        sizes: Each plane's (height, width). The first plane has the picture's full size.
        peak: The highest value of a pixel.
        canvas: The canvas that the frame is analysed on.
        pad: How far the output reaches past the frame, in the first plane's pixels.
        tiles_per_side: About how many tiles lie along a square frame of the same area.
        single_batch: See `PlaneLayout`.
    """
    height, width = sizes[0]
    multiples = round(math.sqrt(height * width) / (_MAX_SUBSAMPLING * tiles_per_side))
    tile = _MAX_SUBSAMPLING * max(multiples, 1)
    tiles = (math.ceil((height + 2 * pad) / tile), math.ceil((width + 2 * pad) / tile))

    def layout_for(size: Size) -> PlaneLayout:
        subsampling_y = 2 ** round(math.log2(height / size[0]))
        subsampling_x = 2 ** round(math.log2(width / size[1]))
        extent = (height / subsampling_y, width / subsampling_x)
        return PlaneLayout(
            planes=tuple(plane for plane, plane_size in enumerate(sizes) if plane_size == size),
            size=size,
            extent=extent,
            tile=(tile // subsampling_y, tile // subsampling_x),
            tiles=tiles,
            pad=(pad / subsampling_y, pad / subsampling_x),
            peak=peak,
            analysis_scale=canvas.width / extent[1],
            single_batch=single_batch,
        )

    distinct_sizes = dict.fromkeys(sizes)
    return tuple(layout_for(size) for size in distinct_sizes)


def in_plane_order(layouts: tuple[PlaneLayout, ...], groups: Iterable[Sequence[T]]) -> list[T]:
    """Returns an item for each plane of the frame, given a group of items for each layout."""
    by_plane: dict[int, T] = {}
    for layout, group in zip(layouts, groups, strict=True):
        by_plane.update(zip(layout.planes, group, strict=True))
    return [by_plane[plane] for plane in range(len(by_plane))]


@compiled("layouts", "canvas")
def locate(warp: Array, layouts: tuple[PlaneLayout, ...], canvas: Canvas) -> SamplePoints:
    """Returns the points of the input that a warp makes the output show.

    Args:
        warp: (rows, columns, 2), a mesh of displacements from output to input, as fractions of the
            frame's width and height.
        layouts: From `plane_layouts`.
        canvas: The canvas that the frame is analysed on.
    """
    chex.assert_shape(warp, (None, None, 2))
    key_rows = [_key_rows(warp, layout) for layout in layouts]
    corners = _corner_points(warp, layouts[0], canvas)
    return SamplePoints(key_rows, corners, _outside_tiles(key_rows[0], layouts[0]))


def key_rows_per_tile(key_rows: Points, layout: PlaneLayout) -> int:
    """Returns the number of key rows in each row of tiles. One more closes the last of those."""
    return (len(key_rows[0]) - 1) // layout.tiles[0]


def shown_by_tiles(
    key_rows: Points, row: Array, column: Array | int, count: int, layout: PlaneLayout
) -> Points:
    """Returns the points that the pixels of some tiles show.

    Args:
        key_rows: The layout's entry in `SamplePoints.rows`.
        row: (), the first tile's row among the tiles.
        column: (), its column.
        count: The number of tiles, which lie side by side.
        layout: The planes' geometry.

    Returns:
        x and y, each (tile height, count × tile width), in the layout's pixels.
    """
    tile_height, tile_width = layout.tile
    per_tile = key_rows_per_tile(key_rows, layout)
    start = (row * per_tile, column * tile_width)
    shape = (per_tile + 1, count * tile_width)
    to_every_row = linear_matrix(per_tile + 1, np.arange(tile_height) / tile_height)
    return tuple(
        jnp.dot(to_every_row, jax.lax.dynamic_slice(coordinate, start, shape), precision="highest")
        for coordinate in key_rows
    )


def shown_by_all_pixels(key_rows: Points, layout: PlaneLayout) -> Points:
    """Returns the x and y (height, width) that every pixel shows, from the layout's key rows."""
    width = key_rows[0].shape[1]

    def shown_by_tile_row(row: Array) -> Points:
        return shown_by_tiles(key_rows, row, 0, width // layout.tile[1], layout)

    bands = jax.vmap(shown_by_tile_row)(jnp.arange(layout.tiles[0]))
    return tuple(coordinate.reshape(-1, width) for coordinate in bands)


def _key_rows(warp: Array, layout: PlaneLayout) -> Points:
    """Returns the x and y (key rows, width) that the output's key rows show."""
    strips = math.ceil(layout.tiles[1] / TILES_PER_STRIP)
    height = layout.tile[0] * layout.tiles[0]
    width = layout.tile[1] * TILES_PER_STRIP * strips
    ys = jnp.arange(0, height + 1, _key_row_spacing(len(warp), layout)) - layout.pad[0]
    xs = jnp.arange(width) - layout.pad[1]
    warp_in_pixels = warp * np.array(layout.extent[::-1], np.float32)
    at_key_rows = mesh.along(warp_in_pixels, ys, layout.extent[0], 0)
    dx = mesh.along(at_key_rows[..., 0], xs, layout.extent[1], 1)
    dy = mesh.along(at_key_rows[..., 1], xs, layout.extent[1], 1)
    return xs + dx, ys[:, None] + dy


def _key_row_spacing(warp_rows: int, layout: PlaneLayout) -> int:
    """Returns the pixels from one key row to the next, a divisor of the tile's height.

    There are at least two key rows in a tile, and four for every three rows of the warp's mesh.
    If that cannot be, every row is a key row.
    """
    tile_height = layout.tile[0]
    limit = min(3 * layout.size[0] // (4 * warp_rows), tile_height // 2)
    divisors = [spacing for spacing in range(1, limit + 1) if tile_height % spacing == 0]
    return max(divisors, default=1)


def _corner_points(warp: Array, layout: PlaneLayout, canvas: Canvas) -> Array:
    """Returns `SamplePoints.corners`, given the layout of the first plane."""
    indices = pixel_grid(layout.tiles[0] + 1, layout.tiles[1] + 1)
    in_plane = indices * np.array(layout.tile[::-1]) - np.array(layout.pad[::-1])
    corners = rescale(in_plane, layout.size, canvas.size).astype(np.float32)
    ys = jnp.asarray(corners[:, 0, 1])
    xs = jnp.asarray(corners[0, :, 0])
    displacements = mesh.on_grid(warp, ys, xs, canvas.size) * np.array(canvas.size[::-1])
    return displacements + corners


def _outside_tiles(key_rows: Points, layout: PlaneLayout) -> Array:
    """Returns which tiles (tile rows, tile columns) have a pixel that looks outside the frame.

    Points move linearly from one key row to the next. So it is enough to test each key row, and the
    last row of pixels before the next one.
    """
    tile_rows, tile_columns = layout.tiles
    per_tile = key_rows_per_tile(key_rows, layout)
    one_row = per_tile / layout.tile[0]  # As a fraction of the spacing between key rows.
    first_rows = [coordinate[:-1] for coordinate in key_rows]
    last_rows = [
        coordinate[1:] + (coordinate[:-1] - coordinate[1:]) * one_row for coordinate in key_rows
    ]
    first_depth = depth_inside(jnp.stack(first_rows, -1), *layout.size)
    last_depth = depth_inside(jnp.stack(last_rows, -1), *layout.size)
    depth = jnp.minimum(first_depth, last_depth).reshape(tile_rows, per_tile, -1)
    least_depth = functools.reduce(jnp.minimum, jnp.unstack(depth, axis=1))  # (tile rows, width)
    is_outside = (least_depth < 0).reshape(tile_rows, -1, layout.tile[1]).any(-1)
    return is_outside[:, :tile_columns]
