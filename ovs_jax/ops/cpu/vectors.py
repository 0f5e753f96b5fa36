"""Bicubic warping of a whole plane in vectors: 16 pixels side by side, which a CPU loads at once.

Where a warp is gentle, a vector's pixels move alike to within one pixel. Their 4×4 taps then all
lie in the same 5×5 shifted vectors of the plane, and only their weights differ.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.ops.cpu.dispatch import cpu_fusion_barrier
from ovs_jax.ops.cpu.gather import rounded
from ovs_jax.ops.planes import SPARE_ROWS, quantized
from ovs_jax.ops.taps import clamp, cubic_weights, separable_sum

VECTOR = 16  # Pixels. A warp is then gentle up to 3.8° of roll, or 6% of zoom.
# The smallest plane. A vector that crosses its edge must end in the row before or the row after.
LEAST_SIDE = 2 * VECTOR
_LANES = np.arange(VECTOR, dtype=np.float32)
_MOST_SPREAD = 0.99  # Pixels by which the displacements within a gentle vector may differ.


def bicubic_by_vectors(
    stacks: list[Array],
    layer: Array,
    x: Array,
    y: Array,
    spacing: int,
    size: tuple[int, int],
    peak: float,
) -> tuple[list[Array], Array]:
    """Does what `bicubic_stored` and `quantized` do, for a gentle warp of whole planes.

    Args:
        stacks: Stacks of stored planes of one size.
        layer: The plane to read in each stack.
        x: (rows + 1, W), the columns that every `spacing`-th row of the output shows. The rows in
            between are interpolated.
        y: The rows that they show, likewise.
        spacing: Output rows from one given row to the next.
        size: The (height, width) of a plane before it was stored.
        peak: The highest level.

    Returns:
        A plane (rows × spacing, W) for each stack, and the mask (rows, W / VECTOR) of the vectors
        that are too rough for this. Those, and points outside the plane, take any value.
    """
    height, width = size
    # Each lane's x is taken back to lane 0, so that both are (rows + 1, vectors, lanes).
    x = x.reshape(len(x), -1, VECTOR) - _LANES
    y = y.reshape(len(y), -1, VECTOR)
    left, top = x.min(-1), y.min(-1)
    is_rough = ~(jnp.maximum(x.max(-1) - left, y.max(-1) - top) < _MOST_SPREAD)

    def all_rows(given: Array) -> Array:
        fraction = np.arange(spacing, dtype=np.float32) / spacing
        fraction = fraction.reshape(-1, *[1] * (given.ndim - 1))
        return given[:-1, None] + (given[1:, None] - given[:-1, None]) * fraction

    def first_taps(left: Array, top: Array) -> tuple[Array, Array]:
        column = jnp.floor(clamp(all_rows(left), -VECTOR, width - 1))
        row = jnp.floor(clamp(all_rows(top), 0, height - 2))
        return column, row

    def sample(pixels: Array, index: Array, x: Array, y: Array, column: Array, row: Array) -> Array:
        past_column = clamp(all_rows(x), -_LANES, width - 1 - _LANES) - column[..., None]
        past_row = clamp(all_rows(y), 0, height - 1) - row[..., None]

        def tap(i: int, j: int) -> Array:
            return _load_vectors(pixels, index, i * pitch + j, 4 * pitch + 4)

        sampled = separable_sum(tap, _five_weights(past_row), _five_weights(past_column))
        return quantized(sampled, pixels.dtype, peak)

    flat_planes = [cpu_fusion_barrier(_flat_plane, stack, layer) for stack in stacks]
    pitch = len(flat_planes[0]) // stacks[0].shape[1]  # Pixels in a stored row.
    column, row = cpu_fusion_barrier(first_taps, left, top)
    index = (rounded(row) + SPARE_ROWS) * pitch + rounded(column + VECTOR) - VECTOR
    index = index.astype(jnp.uint32)[..., None]
    planes = [cpu_fusion_barrier(sample, flat, index, x, y, column, row) for flat in flat_planes]
    return [plane.reshape(-1, x[0].size) for plane in planes], is_rough[:-1] | is_rough[1:]


def _flat_plane(stack: Array, layer: Array) -> Array:
    """Returns one plane of a stack as a single row of pixels."""
    return jax.lax.dynamic_index_in_dim(stack.reshape(len(stack), -1), layer, keepdims=False)


def _load_vectors(pixels: Array, index: Array, offset: int, most_offset: int) -> Array:
    """Returns the vectors that start `offset` pixels after each index."""
    view = pixels[offset : len(pixels) - most_offset + offset]
    axes = jax.lax.GatherDimensionNumbers((index.ndim - 1,), (), (0,))
    vectors = jax.lax.gather(view, index, axes, (VECTOR,), mode="promise_in_bounds")
    return vectors.astype(jnp.float32)


def _five_weights(distance: Array) -> tuple[Array, ...]:
    """Returns the cubic weights of five taps, for points 0 to 2 pixels past the second."""
    is_late = distance >= 1
    four = cubic_weights(jnp.where(is_late, distance - 1, distance))
    padded: tuple[Array | int, ...] = (0, *four, 0)
    return tuple(jnp.where(is_late, padded[k], padded[k + 1]) for k in range(5))
