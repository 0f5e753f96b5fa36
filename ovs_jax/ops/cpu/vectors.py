"""Bicubic warping in runs of pixels, which a CPU loads as whole vectors; `bicubic_stored` loads each tap by itself.

Where a warp is gentle, the pixels of a run move alike to within one pixel. Their 4×4 taps then all lie in the same
5×5 shifted copies of one run of the plane, and only their weights differ.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.ops.cpu.barrier import cpu_fusion_barrier
from ovs_jax.ops.sample import SPARE_ROWS, clamp, cubic_weights, quantized, rounded

RUN = 16  # Pixels. A warp is gentle up to 3.8° of roll, or 6% of zoom.
_PLACES = np.arange(RUN, dtype=np.float32)
LEAST_SIDE = (
    2 * RUN
)  # Of a plane: a run that crosses its edge must end in the row before, or the row after.


def bicubic_by_vectors(
    stacks: list[Array],
    layer: Array,
    x: Array,
    y: Array,
    between: int,
    size: tuple[int, int],
    peak: float,
) -> tuple[list[Array], Array]:
    """`bicubic_stored` of one layer in each stack, `quantized`, at the points (rows + 1, W) with `between` rows
    blended from each of them to the next; and which runs (rows, W / RUN) are too rough for that. Those, and points
    outside the plane, take any value."""
    (height, width), x, y = size, x.reshape(len(x), -1, RUN) - _PLACES, y.reshape(len(y), -1, RUN)
    left, top = x.min(-1), y.min(-1)
    is_rough = ~(jnp.maximum(x.max(-1) - left, y.max(-1) - top) < 0.99)

    def blended(rows: Array) -> Array:
        way = (np.arange(between, dtype=np.float32) / between).reshape(-1, *[1] * (rows.ndim - 1))
        return rows[:-1, None] + (rows[1:, None] - rows[:-1, None]) * way

    def first_taps(left: Array, top: Array) -> tuple[Array, Array]:
        return jnp.floor(clamp(blended(left), -RUN, width - 1)), jnp.floor(
            clamp(blended(top), 0, height - 2)
        )

    def sample(flat: Array, index: Array, x: Array, y: Array, column: Array, row: Array) -> Array:
        acrosses = _five_weights(
            clamp(blended(x), -_PLACES, width - 1 - _PLACES) - column[..., None]
        )
        downs = _five_weights(clamp(blended(y), 0, height - 1) - row[..., None])
        lines = (
            down
            * sum(
                across * _load(flat, index, i * pitch + j, 4 * pitch + 4)
                for j, across in enumerate(acrosses)
            )
            for i, down in enumerate(downs)
        )
        return quantized(jnp.asarray(sum(lines)), flat.dtype, peak)

    flats = [cpu_fusion_barrier(_flat_pixels, stack, layer) for stack in stacks]
    pitch, (column, row) = (
        len(flats[0]) // stacks[0].shape[1],
        cpu_fusion_barrier(first_taps, left, top),
    )
    index = ((rounded(row) + SPARE_ROWS) * pitch + rounded(column + RUN) - RUN).astype(jnp.uint32)[
        ..., None
    ]
    sampled = [
        cpu_fusion_barrier(sample, flat, index, x, y, column, row).reshape(-1, x[0].size)
        for flat in flats
    ]
    return sampled, is_rough[:-1] | is_rough[1:]


def _flat_pixels(stack: Array, layer: Array) -> Array:
    plane = jax.lax.dynamic_index_in_dim(stack.reshape(len(stack), -1), layer, keepdims=False)
    return (
        jax.lax.bitcast_convert_type(plane, jnp.uint8).ravel()
        if plane.dtype == jnp.uint32
        else plane
    )


def _load(flat: Array, index: Array, offset: int, most: int) -> Array:
    """The runs that start `offset` after each index."""
    along = jax.lax.GatherDimensionNumbers((index.ndim - 1,), (), (0,))
    runs = jax.lax.gather(
        flat[offset : len(flat) - most + offset], index, along, (RUN,), mode="promise_in_bounds"
    )
    return runs.astype(jnp.float32)


def _five_weights(way: Array) -> list[Array]:
    """For points from 0 to 2 pixels past the second of five taps."""
    is_late = way >= 1
    weights: tuple[Array | int, ...] = (0, *cubic_weights(jnp.where(is_late, way - 1, way)), 0)
    return [jnp.where(is_late, weights[k], weights[k + 1]) for k in range(5)]
