"""Bilinear and bicubic sampling, with pixel centres at integers and edges replicated."""

import math
from collections.abc import Callable, Sequence

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from ovs_jax.ops.cpu.barrier import cpu_fusion_barrier

KEYS_A = (
    -0.75
)  # The cubic kernel's free parameter; OpenCV's value, which keeps more detail than -0.5.
CUBIC_MARGINS = (1, 2)  # How far its taps reach before a pixel, and after it.
SPARE_ROWS = 1  # Above and below a stored plane's margins, for `ops.runs` to overrun.


def pixel_grid(height: int, width: int) -> Array:
    """The (x, y) position of every pixel, (H, W, 2)."""
    xs, ys = jnp.meshgrid(
        jnp.arange(width, dtype=jnp.float32), jnp.arange(height, dtype=jnp.float32)
    )
    return jnp.stack([xs, ys], -1)


def depth_inside(points: Array, height: int, width: int) -> Array:
    """How far each point lies within the picture's outer edge, in pixels; negative outside."""
    x, y = points[..., 0], points[..., 1]
    return jnp.minimum(jnp.minimum(x, width - 1 - x), jnp.minimum(y, height - 1 - y)) + 0.5


def bilinear(
    image: Array, points: Array, layer: ArrayLike | None = None, *, extend: bool = False
) -> Array:
    """Sample `image` (*batch, H, W, C) at `points` (*batch, ..., 2), giving (*batch, ..., C).

    With `layer`, the image is a stack (N, H, W, C) and each point reads the layer given for it.
    With `extend`, values continue linearly past the edges instead of repeating.
    """
    if 1 in image.shape[-3:-1]:
        image = pad_edges(image, 0, 1)
    height, width = image.shape[-3:-1]

    def sample(image: Array, layer: Array | None, x: Array, y: Array) -> Array:
        (column, across), (row, down) = (
            cell_of(x, width, extend=extend),
            cell_of(y, height, extend=extend),
        )
        return _weigh_taps(image, layer, row, column, (1 - down, down), (1 - across, across))

    return cpu_fusion_barrier(sample, image, layer, points[..., 0], points[..., 1])


def bicubic(image: Array, points: Array) -> Array:
    """As `bilinear`, with Keys' cubic kernel."""
    padded = pad_edges(image, *CUBIC_MARGINS)
    return _weigh_taps(
        padded, None, *_cubic_cell(points[..., 0], points[..., 1], *image.shape[-3:-1])
    )


def bicubic_stored(
    stack: Array, layer: ArrayLike, x: Array, y: Array, size: tuple[int, int]
) -> Array:
    """`bicubic` on a stack of planes of `size`, padded by `CUBIC_MARGINS` and `SPARE_ROWS`; each point reads its layer.

    A uint32 holds four 8-bit pixels, the first in its lowest byte, so that two loads fetch a row of taps. Such
    planes have one word to spare at the end of each row.
    """
    (_, height, width), (row, column, downs, acrosses) = stack.shape, _cubic_cell(x, y, *size)
    row += SPARE_ROWS
    if stack.dtype != jnp.uint32:
        return _weigh_taps(stack[..., None], layer, row, column, downs, acrosses)[..., 0]
    index, shift = (
        ((layer * height + row) * width + (column >> 2)).astype(jnp.uint32),
        (column & 3).astype("u4") * 8,
    )
    flat = stack.ravel()

    def tap(i: int, j: int) -> Array:
        # XLA fuses only a gather that has one reader. The marks make each tap's its own, and cancel later.
        mark = np.uint32(j + 1)
        low, high = (
            _take(flat[i * width + k :][: len(flat) - 3 * width - 1] ^ mark, index) ^ mark
            for k in (0, 1)
        )
        return (
            ((low >> shift | high << 32 - shift) >> 8 * j & 255)
            .astype(jnp.int32)
            .astype(jnp.float32)
        )

    return _weigh(tap, downs, acrosses)


def patches(stack: Array, points: Array, layer: Array, side: int) -> Array:
    """The squares (side², ...) centred on `points` (..., 2) in layers of `stack` (N, H, W), sampled bilinearly."""
    _, height, width = stack.shape
    down, across = np.indices((side, side), np.float32).reshape(2, -1, 1) - (side - 1) / 2
    layer = jnp.broadcast_to(layer, points.shape[:-1]).ravel()

    def sample(stack: Array, layer: Array, x: Array, y: Array) -> Array:
        (column, u), (row, v) = (
            cell_of(x + across, width, extend=False),
            cell_of(y + down, height, extend=False),
        )
        return _weigh_taps(stack[..., None], layer, row, column, (1 - v, v), (1 - u, u))[..., 0]

    return cpu_fusion_barrier(
        sample, stack, layer, points[..., 0].ravel(), points[..., 1].ravel()
    ).reshape(-1, *points.shape[:-1])


def stretch(side: int, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The matrix from side × side values that span a unit square to its rows `down` and columns `across`."""
    return np.kron(stretch_line(side, down), stretch_line(side, across))


def stretch_line(count: int, way: np.ndarray) -> np.ndarray:
    """The matrix from `count` values that span a unit line to the places `way` on it."""
    return np.maximum(1 - np.abs(way[:, None] * (count - 1) - np.arange(count)), 0).astype(
        np.float32
    )


def warp(image: Array, flow: Array) -> Array:
    """Backward warp: output pixel p shows `image` at p + flow[p]."""
    return bilinear(image, pixel_grid(*flow.shape[-3:-1]) + flow)


def pad_edges(image: Array, before: int, after: int) -> Array:
    """Repeat the first row and column `before` times and the last ones `after` times."""
    return jnp.pad(
        image, [(0, 0)] * (image.ndim - 3) + [(before, after)] * 2 + [(0, 0)], mode="edge"
    )


def cell_of(position: Array, size: int, *, extend: bool) -> tuple[Array, Array]:
    """The first of the two samples around each position on one axis, and the way from it to the second."""
    inside = clamp(position, 0, size - 1)
    first = clamp(jnp.floor(inside), 0, size - 2)
    return rounded(first), (position if extend else inside) - first


def clamp(values: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """`jnp.clip`, but NaN becomes `low`. On a CPU that is two instructions."""
    values = jnp.where(values >= low, values, low)
    return jnp.where(values <= high, values, high)


def rounded(values: Array) -> Array:
    """The nearest integers to values from 0 to 2²³, read from their bits. A CPU's cast would check each one's range."""
    return jax.lax.bitcast_convert_type(values.astype(jnp.float32) + 2.0**23, jnp.int32) & 2**23 - 1


def quantized(values: Array, stored: DTypeLike, peak: float) -> Array:
    """Samples of a plane that is `stored` in this type, as pixels of that plane."""
    if jnp.issubdtype(stored, jnp.floating):
        return values.astype(stored)
    return rounded(clamp(values, 0, peak)).astype(jnp.uint8 if stored == jnp.uint32 else stored)


def _cubic_cell(
    x: Array, y: Array, height: int, width: int
) -> tuple[Array, Array, Sequence[Array], Sequence[Array]]:
    x, y = clamp(x, 0, width - 1), clamp(y, 0, height - 1)
    column, row = jnp.floor(x), jnp.floor(y)
    return rounded(row), rounded(column), cubic_weights(y - row), cubic_weights(x - column)


def cubic_weights(t: Array) -> tuple[Array, ...]:
    """Of four taps, for points `t` of the way from the second to the third."""
    u, a = 1 - t, KEYS_A
    return (
        a * t * u * u,
        ((a + 2) * t - (a + 3)) * t * t + 1,
        ((a + 2) * u - (a + 3)) * u * u + 1,
        a * u * t * t,
    )


def _weigh_taps(
    image: Array,
    layer: ArrayLike | None,
    row: Array,
    column: Array,
    row_weights: Sequence[Array],
    column_weights: Sequence[Array],
) -> Array:
    """The weighted sum of the square of pixels whose top left is (row, column).

    Every tap reads the same index from a statically shifted view of the image. XLA then computes and
    checks one index a pixel, which is twice as fast on a CPU as one a tap.
    """
    *batch, height, width, channels = image.shape
    if layer is None:
        assert tuple(batch) == row.shape[: len(batch)], (
            "the image and the points need one batch shape"
        )
        layer = jnp.arange(math.prod(batch)).reshape(*batch, *[1] * (row.ndim - len(batch)))
    index = ((layer * height + row) * width + column).astype(jnp.uint32)
    flat = jnp.asarray(image).reshape(-1, channels)
    length = len(flat) - (len(row_weights) - 1) * (width + 1)

    def tap(i: int, j: int) -> Array:
        return _take(flat[i * width + j : i * width + j + length], index).astype(jnp.float32)

    return _weigh(
        tap, *([weight[..., None] for weight in each] for each in (row_weights, column_weights))
    )


def _weigh(
    tap: Callable[[int, int], Array], downs: Sequence[Array], acrosses: Sequence[Array]
) -> Array:
    rows = (
        down * sum(across * tap(i, j) for j, across in enumerate(acrosses))
        for i, down in enumerate(downs)
    )
    return jnp.asarray(sum(rows))


def _take(values: Array, index: Array) -> Array:
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def store_planes(frame: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    """Each plane as `ops.sample.bicubic_stored` takes it."""

    def store(plane: np.ndarray) -> np.ndarray:
        before, after = CUBIC_MARGINS
        is_packed = plane.dtype == np.uint8
        right = -plane.shape[1] % 4 + 4 - before if is_packed else after
        stored = cv2.copyMakeBorder(
            plane, before + SPARE_ROWS, after + SPARE_ROWS, before, right, cv2.BORDER_REPLICATE
        )
        return stored.view("<u4") if is_packed else stored

    return tuple(map(store, frame))
