"""Interpolates warps in NumPy.

A warp is a mesh (rows, columns, 2) of (x, y) displacements from output to input, in shares of the
frame's width and height. It has a vertex at the centre of each of its cells, is bilinear between
the vertices, and continues linearly past the outer ones.
"""

import numpy as np

IDENTITY = np.zeros((2, 2, 2), np.float32)  # The warp that moves nothing.


def centers(shape: tuple[int, ...]) -> np.ndarray:
    """Returns a mesh's vertices (rows, columns, 2), in shares of the frame's width and height."""
    # Scaling the two axes, and not a `pixel_grid`, saves two passes over a mesh of a frame's size.
    ys, xs = ((np.arange(count, dtype=np.float32) + 0.5) / count for count in shape[:2])
    return np.dstack(np.meshgrid(xs, ys))


def resample(field: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Interpolates a mesh at every pairing of some rows and columns, one axis at a time.

    Args:
        field: (R, C, 2).
        rows: (H,), fractional indices into R.
        columns: (W,), fractional indices into C.

    Returns:
        (H, W, 2).
    """
    row, down = _locate(rows, field.shape[0])
    column, across = _locate(columns, field.shape[1])
    down = down.astype(np.float32)[:, None, None]
    across = across.astype(np.float32)[:, None]
    lines = _lerp(field.take(row, axis=0), field.take(row + 1, axis=0), down)
    return _lerp(lines.take(column, axis=1), lines.take(column + 1, axis=1), across)


def at_points(field: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolates a mesh at scattered points.

    Args:
        field: (rows, columns, 2).
        points: (..., 2), as (x, y) in shares of the frame's width and height.

    Returns:
        (..., 2).
    """
    rows, columns = field.shape[:2]
    row, down = _locate(points[..., 1] * rows - 0.5, rows)
    column, across = _locate(points[..., 0] * columns - 0.5, columns)
    left = _lerp(field[row, column], field[row + 1, column], down[..., None])
    right = _lerp(field[row, column + 1], field[row + 1, column + 1], down[..., None])
    return _lerp(left, right, across[..., None])


def dense(warp: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Returns a warp's displacement (H, W, 2) at every pixel of a picture of `size`, in shares."""
    height, width = size[:2]
    rows = (np.arange(height) + 0.5) / height * warp.shape[0] - 0.5
    columns = (np.arange(width) + 0.5) / width * warp.shape[1] - 0.5
    return resample(warp, rows, columns)


def outside(warp: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Returns the mask (H, W) of the output pixels that a warp takes from outside the frame."""
    is_past_edge = np.abs(dense(warp, size) + centers(size) - 0.5) > 0.5
    return is_past_edge[..., 0] | is_past_edge[..., 1]


def _locate(positions: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Splits positions along `count` vertices into an interval's first vertex and the distance on.

    Past the outer vertices the distance leaves 0..1, so that interpolation extrapolates.
    """
    first = np.clip(np.floor(positions), 0, count - 2).astype(int)
    return first, positions - first


def _lerp(start: np.ndarray, end: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    return start + (end - start) * fraction
