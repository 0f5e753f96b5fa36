"""The part of an output frame that its own input frame shows."""

import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.chained.layout import (
    STRIP,
    PlaneLayout,
    Points,
    rows_in_tile,
    shown_by_all,
    shown_by_tiles,
)
from ovs_jax.ops.cpu.barrier import cpu_fusion_barrier
from ovs_jax.ops.cpu.vectors import LEAST_SIDE, bicubic_by_vectors
from ovs_jax.ops.sample import bicubic_stored, quantized


def draw_own(
    rings: tuple[Array, ...], slot: Array, rows: Points, layout: PlaneLayout
) -> list[Array]:
    """The layout's planes, from the frame at `slot` alone. Pixels that look outside it take any value.

    A CPU draws in runs, and then draws again each strip of tiles that holds a rough one.
    """
    stacks = [rings[k] for k in layout.planes]

    def sample(x: Array, y: Array) -> list[Array]:
        return [
            quantized(bicubic_stored(each, slot, x, y, layout.size), each.dtype, layout.peak)
            for each in stacks
        ]

    if layout.single_batch or min(layout.size) < LEAST_SIDE:
        return cpu_fusion_barrier(sample, *shown_by_all(rows, layout))
    (tall, wide), own = layout.tile, rows_in_tile(rows, layout)
    along = rows[0].shape[1] // (STRIP * wide)
    planes, is_rough = bicubic_by_vectors(
        stacks, slot, rows[0], rows[1], tall // own, layout.size, layout.peak
    )
    is_rough = is_rough.reshape(layout.tiles[0], own, along, -1).any((1, 3))
    strips = jnp.flatnonzero(is_rough, size=is_rough.size)

    def redraw(number: Array, planes: list[Array]) -> list[Array]:
        row, column = jax.lax.div(strips[number], along), jax.lax.rem(strips[number], along) * STRIP
        parts = cpu_fusion_barrier(sample, *shown_by_tiles(rows, row, column, STRIP, layout))
        corner = (row * tall, column * wide)
        return [
            jax.lax.dynamic_update_slice(plane, part, corner)
            for plane, part in zip(planes, parts, strict=True)
        ]

    return jax.lax.fori_loop(0, is_rough.sum(), redraw, planes)
