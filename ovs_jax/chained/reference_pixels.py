"""Draws the part of an output frame that the reference itself saw."""

import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.chained.layout import (
    TILES_PER_STRIP,
    PlaneLayout,
    Points,
    key_rows_per_tile,
    shown_by_all_pixels,
    shown_by_tiles,
)
from ovs_jax.ops.cpu.dispatch import cpu_fusion_barrier
from ovs_jax.ops.cpu.vectors import LEAST_SIDE, bicubic_by_vectors
from ovs_jax.ops.planes import bicubic_stored, quantized


def draw_reference(
    rings: tuple[Array, ...], slot: Array, key_rows: Points, layout: PlaneLayout
) -> list[Array]:
    """Warps the reference alone. Pixels that look outside it take any value.

    A CPU draws a vector of 16 pixels at a time, which is right only where the warp is gentle. Each
    strip of tiles that holds a rough vector is then drawn again, pixel by pixel.

    Args:
        rings: For each plane of a frame, the ring of nearby frames, as `bicubic_stored` takes it.
        slot: (), the reference's slot.
        key_rows: The layout's entry in `SamplePoints.rows`.
        layout: The geometry of the planes to draw.

    Returns:
        Each of the layout's planes, (height, width), padded to whole strips of tiles.
    """
    stacks = [rings[plane] for plane in layout.planes]

    def sample_pixels(x: Array, y: Array) -> list[Array]:
        """Samples each plane pixel by pixel, and rounds it to the plane's type."""
        return [
            quantized(bicubic_stored(stack, slot, x, y, layout.size), stack.dtype, layout.peak)
            for stack in stacks
        ]

    if layout.single_batch or min(layout.size) < LEAST_SIDE:
        return cpu_fusion_barrier(sample_pixels, *shown_by_all_pixels(key_rows, layout))

    tile_height, tile_width = layout.tile
    x, y = key_rows
    per_tile = key_rows_per_tile(key_rows, layout)
    spacing = tile_height // per_tile
    planes, is_rough = bicubic_by_vectors(stacks, slot, x, y, spacing, layout.size, layout.peak)

    strips_per_row = x.shape[1] // (TILES_PER_STRIP * tile_width)
    is_rough_strip = is_rough.reshape(layout.tiles[0], per_tile, strips_per_row, -1).any((1, 3))
    rough_strips = jnp.flatnonzero(is_rough_strip, size=is_rough_strip.size)

    def redraw_strip(index: Array, planes: list[Array]) -> list[Array]:
        strip = rough_strips[index]
        row = jax.lax.div(strip, strips_per_row)
        column = jax.lax.rem(strip, strips_per_row) * TILES_PER_STRIP
        points = shown_by_tiles(key_rows, row, column, TILES_PER_STRIP, layout)
        redrawn = cpu_fusion_barrier(sample_pixels, *points)
        origin = (row * tile_height, column * tile_width)
        return [
            jax.lax.dynamic_update_slice(plane, pixels, origin)
            for plane, pixels in zip(planes, redrawn, strict=True)
        ]

    return jax.lax.fori_loop(0, is_rough_strip.sum(), redraw_strip, planes)
