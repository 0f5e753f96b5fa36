"""Bilinear and bicubic sampling, with pixel centres at integers and edges replicated."""

import math
from collections.abc import Callable, Sequence

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

KEYS_A = -0.75  # The cubic kernel's free parameter; OpenCV's value, which keeps more detail than -0.5.
CUBIC_MARGINS = (1, 2)  # How far its taps reach before a pixel, and after it.


def pixel_grid(height: int, width: int) -> Array:
    """The (x, y) position of every pixel, (H, W, 2)."""
    xs, ys = jnp.meshgrid(jnp.arange(width, dtype=jnp.float32), jnp.arange(height, dtype=jnp.float32))
    return jnp.stack([xs, ys], -1)


def depth_inside(points: Array, height: int, width: int) -> Array:
    """How far each point lies within the picture's outer edge, in pixels; negative outside."""
    x, y = points[..., 0], points[..., 1]
    return jnp.minimum(jnp.minimum(x, width - 1 - x), jnp.minimum(y, height - 1 - y)) + 0.5


def bilinear(image: Array, points: Array, layer: ArrayLike | None = None, *, extend: bool = False) -> Array:
    """Sample `image` (*batch, H, W, C) at `points` (*batch, ..., 2), giving (*batch, ..., C).

    With `layer`, the image is a stack (N, H, W, C) and each point reads the layer given for it.
    With `extend`, values continue linearly past the edges instead of repeating.
    """
    if 1 in image.shape[-3:-1]:
        image = pad_edges(image, 0, 1)
    height, width = image.shape[-3:-1]
    column, across = cell_of(points[..., 0], width, extend=extend)
    row, down = cell_of(points[..., 1], height, extend=extend)
    return _weigh_taps(image, layer, row, column, (1 - down, down), (1 - across, across))


def bicubic(image: Array, points: Array) -> Array:
    """As `bilinear`, with Keys' cubic kernel."""
    return bicubic_padded(pad_edges(image, *CUBIC_MARGINS), points)


def bicubic_padded(padded: Array, points: Array, layer: ArrayLike | None = None) -> Array:
    """`bicubic` on an image that has been through `pad_edges(image, *CUBIC_MARGINS)`, to sample it many times."""
    row, column, down, across = _cubic_cell(points, *padded.shape[-3:-1])
    return _weigh_taps(padded, layer, row, column, down, across)


def bicubic_whole(flat: Array, width: int) -> Callable[[Array], Array]:
    """`bicubic_padded` for a flattened plane of `width` that is sampled all over, as a function of the points.

    Bytes are first packed, each with the three after it, so that one load fetches a row of taps.
    """
    if flat.dtype != jnp.uint8:
        return lambda points: bicubic_padded(flat.reshape(-1, width, 1), points)[..., 0]
    words = sum(flat[k : len(flat) - 3 + k].astype(jnp.int32) << 8 * k for k in range(4))

    def sample(points: Array) -> Array:
        row, column, downs, acrosses = _cubic_cell(points, len(flat) // width, width)

        def tap(i: int, j: int) -> Array:
            view = jnp.asarray(words)[i * width : len(flat) - 3 - (3 - i) * width]
            return _take((view >> 8 * j & 255).astype(jnp.float32), row * width + column)

        return _weigh(tap, downs, acrosses)

    return sample


def patches(stack: Array, points: Array, layer: Array, measures: np.ndarray) -> Array:
    """Linear `measures` (M, side, side) of the squares centred on `points` (..., 2) in layers of `stack` (N, H, W),
    as (M, ...)."""
    (_, height, width), side = stack.shape, measures.shape[1] + 1
    x, y = (points[..., axis].ravel() - (side - 2) / 2 for axis in (0, 1))
    layer = jnp.broadcast_to(layer, points.shape[:-1]).ravel()
    down, across = np.indices((side, side)).reshape(2, -1, 1)
    rows = layer * height + jnp.clip(jnp.floor(y).astype(jnp.int32) + down, 0, height - 1)
    taps = _take(stack.ravel(), rows * width + jnp.clip(jnp.floor(x).astype(jnp.int32) + across, 0, width - 1))
    taps = jnp.dot(np.eye(side**2, dtype="f4"), taps, precision="highest")  # Or XLA would fetch each four times.
    x, y = x - jnp.floor(x), y - jnp.floor(y)
    # The taps stay one list, which XLA vectorises; the blends that wrap round a row's end are measured with zeros.
    blends = _weigh(lambda i, j: taps[i * side + j :][: side**2 - side - 1], (1 - y, y), (1 - x, x))
    matrix = np.pad(measures, [(0, 0), (0, 0), (0, 1)]).reshape(len(measures), -1)[:, :-1]
    return jnp.dot(matrix, blends, precision="highest").reshape(-1, *points.shape[:-1])


def stretch(side: int, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The matrix from side × side values that span a unit square to its rows `down` and columns `across`."""
    return np.kron(stretch_line(side, down), stretch_line(side, across))


def stretch_line(count: int, way: np.ndarray) -> np.ndarray:
    """The matrix from `count` values that span a unit line to the places `way` on it."""
    return np.maximum(1 - np.abs(way[:, None] * (count - 1) - np.arange(count)), 0).astype(np.float32)


def warp(image: Array, flow: Array) -> Array:
    """Backward warp: output pixel p shows `image` at p + flow[p]."""
    return bilinear(image, pixel_grid(*flow.shape[-3:-1]) + flow)


def pad_edges(image: Array, before: int, after: int) -> Array:
    """Repeat the first row and column `before` times and the last ones `after` times."""
    return jnp.pad(image, [(0, 0)] * (image.ndim - 3) + [(before, after)] * 2 + [(0, 0)], mode="edge")


def cell_of(position: Array, size: int, *, extend: bool) -> tuple[Array, Array]:
    """The first of the two samples around each position on one axis, and the way from it to the second."""
    inside = jnp.clip(position, 0, size - 1)
    first = jnp.minimum(inside.astype(jnp.int32), size - 2)
    return first, (position if extend else inside) - first


def _cubic_cell(points: Array, height: int, width: int) -> tuple[Array, Array, Sequence[Array], Sequence[Array]]:
    x, y = jnp.clip(points[..., 0], 0, width - 4), jnp.clip(points[..., 1], 0, height - 4)
    column, row = x.astype(jnp.int32), y.astype(jnp.int32)
    return row, column, _cubic_weights(y - row), _cubic_weights(x - column)


def _cubic_weights(t: Array) -> tuple[Array, ...]:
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
        chex.assert_equal(tuple(batch), row.shape[: len(batch)])
        layer = jnp.arange(math.prod(batch)).reshape(*batch, *[1] * (row.ndim - len(batch)))
    index = (layer * height + row) * width + column
    flat = jnp.asarray(image).reshape(-1, channels)
    length = len(flat) - (len(row_weights) - 1) * (width + 1)

    def tap(i: int, j: int) -> Array:
        return _take(flat[i * width + j : i * width + j + length], index).astype(jnp.float32)

    return _weigh(tap, *([weight[..., None] for weight in each] for each in (row_weights, column_weights)))


def _weigh(tap: Callable[[int, int], Array], downs: Sequence[Array], acrosses: Sequence[Array]) -> Array:
    rows = (down * sum(across * tap(i, j) for j, across in enumerate(acrosses)) for i, down in enumerate(downs))
    return jnp.asarray(sum(rows))


def _take(values: Array, index: Array) -> Array:
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
