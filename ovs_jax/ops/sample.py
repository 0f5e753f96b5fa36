"""Bilinear and bicubic sampling, with pixel centres at integers and edges replicated."""

import math
from collections.abc import Sequence

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

KEYS_A = -0.75  # The cubic kernel's free parameter; OpenCV's value, which keeps more detail than -0.5.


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
    return bicubic_padded(pad_edges(image, 1, 2), points)


def bicubic_padded(padded: Array, points: Array, layer: ArrayLike | None = None) -> Array:
    """`bicubic` on an image that has been through `pad_edges(image, 1, 2)`, to sample it many times."""
    x = jnp.clip(points[..., 0], 0, padded.shape[-2] - 4)
    y = jnp.clip(points[..., 1], 0, padded.shape[-3] - 4)
    column, row = x.astype(jnp.int32), y.astype(jnp.int32)
    return _weigh_taps(padded, layer, row, column, _cubic_weights(y - row), _cubic_weights(x - column))


def patches(stack: Array, points: Array, layer: Array, side: int) -> Array:
    """Squares of `side` pixels centred on `points` (..., 2) in layers of `stack` (N, H, W), as (side, side, ...)."""
    _, height, width = stack.shape
    x, y = (points[..., axis] - (side - 1) / 2 for axis in (0, 1))
    steps = np.arange(side + 1).reshape(-1, *[1] * x.ndim)
    columns = jnp.clip(jnp.floor(x).astype(jnp.int32) + steps, 0, width - 1)
    rows = (layer * height + jnp.clip(jnp.floor(y).astype(jnp.int32) + steps, 0, height - 1)) * width
    taps = stack.ravel().at[rows[:, None] + columns].get(mode="promise_in_bounds", wrap_negative_indices=False)
    taps = taps.astype(jnp.float32)
    taps = taps[:-1] + (taps[1:] - taps[:-1]) * (y - jnp.floor(y))
    return taps[:, :-1] + (taps[:, 1:] - taps[:, :-1]) * (x - jnp.floor(x))


def stretch(side: int, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The matrix from side × side values that span a unit square to its rows `down` and columns `across`."""
    hats = (np.maximum(1 - np.abs(way[:, None] * (side - 1) - np.arange(side)), 0) for way in (down, across))
    return np.kron(*hats).astype(np.float32)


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

    def tap(offset: int) -> Array:
        view = flat[offset : offset + length]
        return view.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False).astype(jnp.float32)

    rows = (
        down[..., None] * sum(across[..., None] * tap(i * width + j) for j, across in enumerate(column_weights))
        for i, down in enumerate(row_weights)
    )
    return jnp.asarray(sum(rows))
