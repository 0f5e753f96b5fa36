"""Draws an output frame: from the reference where that saw a pixel, and elsewhere from neighbours.

Only the tiles that look outside the reference get the border's work. Every pixel is resampled once,
from the decoded plane, at that plane's size and in its type.
"""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.chained.layout import PlaneLayout, Points, in_plane_order, shown_by_tiles
from ovs_jax.chained.plan import BorderPlan
from ovs_jax.chained.reference_pixels import draw_reference
from ovs_jax.chained.seams import corner_colors, offsets_to_mean, with_offset
from ovs_jax.chained.tiles import TileSources, mix_tiles, tile_sources
from ovs_jax.chained.window import FrameWindow
from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.ops.planes import quantized
from ovs_jax.ops.sample import depth_inside
from ovs_jax.runtime.jit import compiled

# Every plane of a frame, and a mask of the first plane's pixels that no frame saw.
Drawn = tuple[list[Array], Array]

_TILES_PER_BATCH = 32
_CORNERS = np.arange(4)[:, None]  # Those of a tile, in the order of tiles.py.
# From a tile's row and column to those of its four corners, (4, 1).
_CORNER_ROWS = np.array([[0], [0], [1], [1]])
_CORNER_COLUMNS = np.array([[0], [1], [0], [1]])


@compiled("layouts", "canvas", "config")
def draw(
    rings: tuple[Array, ...],
    window: FrameWindow,
    key_rows: list[Points],
    border: BorderPlan,
    blacks: Array,
    layouts: tuple[PlaneLayout, ...],
    canvas: Canvas,
    config: Config,
) -> Drawn:
    """Warps the reference, and then fills the border's tiles, a batch at a time.

    Args:
        rings: For each plane of a frame, the ring of nearby frames, as `bicubic_stored` takes it.
        window: The links and thumbnails of the same frames.
        key_rows: `SamplePoints.rows`, from `layout.locate`.
        border: From `plan.plan_border`.
        blacks: (planes,), the value of a pixel that no frame saw, if `synthesis.fill` is off.
        layouts: From `layout.plane_layouts`.
        canvas: The canvas.
        config: The pipeline's settings.

    Returns:
        The planes and the mask of unseen pixels, each (height, width), padded to whole strips.
    """
    chex.assert_shape(blacks, (len(rings),))
    single_batch = layouts[0].single_batch
    batch_size = len(border.tiles) if single_batch else _TILES_PER_BATCH
    batch_count = 1 if single_batch else -(-border.tile_count // batch_size)

    @jax.jit  # So that both loops share one trace.
    def read_batch(batch: Array) -> tuple[Array, Array, Array, TileSources]:
        """Returns a batch's rows, columns, corners and sources, filled up by its last tile."""
        in_border = jnp.minimum(batch * batch_size + np.arange(batch_size), border.tile_count - 1)
        row, column = jnp.divmod(border.tiles[in_border], layouts[0].tiles[1])
        corner_index = border.corner_index[row + _CORNER_ROWS, column + _CORNER_COLUMNS]
        sources = tile_sources(window, border.corners, corner_index, canvas, config)
        return row, column, corner_index, sources

    def note_colors(batch: Array, table: Array) -> Array:
        """Writes the colours at a batch's corners, each followed by a 1, into the table."""
        _, _, corner_index, sources = read_batch(batch)
        colors = corner_colors(window, sources, border.corners.tracks[corner_index, :2], canvas)
        entries = jnp.concatenate([colors, jnp.ones_like(colors[..., :1])], -1)
        return table.at[_CORNERS, corner_index].set(entries)

    table = jnp.zeros((4, len(border.corners.tracks), len(rings) + 1))
    table = jax.lax.fori_loop(0, batch_count, note_colors, table)
    seam_offsets = offsets_to_mean(table[..., :-1], table[..., -1:])

    def draw_batch(batch: Array, drawn: Drawn) -> Drawn:
        """Draws one batch of the border's tiles."""
        planes = list(drawn[0])
        unseen = drawn[1]
        row, column, corner_index, sources = read_batch(batch)
        sources = with_offset(sources, seam_offsets[_CORNERS, corner_index])
        for layout, layout_rows in zip(layouts, key_rows, strict=True):
            points = _tile_points(layout_rows, row, column, layout)
            means, is_seen = mix_tiles(rings, points, sources, layout)
            origins = jnp.stack([row, column], -1) * np.array(layout.tile)
            in_reference = depth_inside(jnp.stack(points, -1), *layout.size) >= 0
            for plane, pixels in zip(layout.planes, means, strict=True):
                if not config.synthesis.fill:
                    pixels = jnp.where(is_seen, pixels, blacks[plane])
                pixels = quantized(pixels, rings[plane].dtype, layout.peak)
                from_reference = _read_tiles(planes[plane], origins, layout)
                pixels = jnp.where(in_reference, from_reference, pixels)
                planes[plane] = _write_tiles(planes[plane], origins, pixels, layout)
            if 0 in layout.planes:
                unseen = _write_tiles(unseen, origins, ~in_reference & ~is_seen, layout)
        return planes, unseen

    by_layout = [
        draw_reference(rings, window.center, layout_rows, layout)
        for layout, layout_rows in zip(layouts, key_rows, strict=True)
    ]
    planes = in_plane_order(layouts, by_layout)
    unseen = jnp.zeros(planes[0].shape, bool)
    return jax.lax.fori_loop(0, batch_count, draw_batch, (planes, unseen))


def _tile_points(key_rows: Points, row: Array, column: Array, layout: PlaneLayout) -> Points:
    """Returns the x and y (tiles, pixels) that the tiles at `row` and `column` (tiles,) show."""

    def shown_by_tile(row: Array, column: Array) -> Points:
        return shown_by_tiles(key_rows, row, column, 1, layout)

    points = jax.vmap(shown_by_tile)(row, column)
    return tuple(coordinate.reshape(len(row), -1) for coordinate in points)


def _read_tiles(plane: Array, origins: Array, layout: PlaneLayout) -> Array:
    """Returns the tiles (tiles, pixels) whose top left pixels are `origins`, as (row, column)."""

    def read_tile(origin: Array) -> Array:
        return jax.lax.dynamic_slice(plane, origin, layout.tile).ravel()

    return jax.vmap(read_tile)(origins)


def _write_tiles(plane: Array, origins: Array, tiles: Array, layout: PlaneLayout) -> Array:
    """Returns the plane with `tiles` (tiles, pixels) written where `_read_tiles` would read."""
    dimensions = jax.lax.ScatterDimensionNumbers(
        update_window_dims=(1, 2), inserted_window_dims=(), scatter_dims_to_operand_dims=(0, 1)
    )
    return jax.lax.scatter(plane, origins, tiles.reshape(-1, *layout.tile), dimensions)
