"""Other programs' warps, as ours: meshes of moves from output to input, in shares of the frame's width and height."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from ovs_jax.errors import InputError

CONVENTIONS = ("matrix", "inverse-matrix", "pixels", "grid", "grid-corners", "mesh")
_CELL = 4  # Pixels. A homography is as good as linear over so few.

Size = tuple[int, int]  # (height, width)


def convert(
    warps: Any, size: Size, convention: str | None = None, made_at: Size | None = None
) -> Iterator[np.ndarray]:
    """Check `warps` for frames of `size`, and convert them one at a time. docs/warps.md defines the conventions.
    `made_at` is the size of the picture whose pixels they count in."""
    if warps.dtype.kind not in "fiu":
        raise InputError(f"warps must be numbers, not {warps.dtype}")
    are_matrices = warps.shape[1:] in ((3, 3), (2, 3))
    convention = convention or ("matrix" if are_matrices else "pixels")
    if convention not in CONVENTIONS:
        raise InputError(
            f"there is no convention {convention!r}; choose from {', '.join(CONVENTIONS)}"
        )
    if made_at is not None and (np.shape(made_at) != (2,) or min(made_at) < 1):
        raise InputError(f"made_at must be a height and a width, not {made_at}")
    if convention.endswith("matrix"):
        if not are_matrices:
            raise InputError(f"matrices must have shape (T, 3, 3) or (T, 2, 3), not {warps.shape}")
    elif warps.ndim != 4 or warps.shape[3] != 2 or min(warps.shape[1:3]) < 2 or not len(warps):
        raise InputError(
            f"warps must have shape (T, H, W, 2), or be matrices (T, 3, 3) or (T, 2, 3), not {warps.shape}"
        )
    elif size[0] != size[1] and warps.shape[1:3] == size[::-1]:
        raise InputError(
            f"warps of shape {warps.shape} are transposed: the frames are {size[0]} high and {size[1]} wide"
        )
    for index, each in enumerate(warps):
        if not np.isfinite(each).all():
            raise InputError(f"the warp of frame {index} holds NaN or infinity")
    if are_matrices:
        matrices = [
            _backward(each, convention, made_at or size, index) for index, each in enumerate(warps)
        ]
        return (_from_matrix(each, size, made_at or size) for each in matrices)
    if convention == "pixels":
        return _from_pixels(warps, size, made_at)
    if np.median(np.abs(warps[0])) > 3:
        raise InputError(
            f"the convention {convention!r} runs from -1 to 1, and these warps look like pixels"
        )
    return (_from_grid(np.asarray(each, np.float32), size, convention) for each in warps)


def centers(shape: tuple[int, ...]) -> np.ndarray:
    """Where the vertices of a mesh lie, as shares of the frame's width and height."""
    return np.dstack(
        np.meshgrid(*((np.arange(count, dtype=np.float32) + 0.5) / count for count in shape[1::-1]))
    )


def resample(field: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A field (R, C, 2) at these fractional rows and columns. It continues linearly past its ends."""
    for axis, places in enumerate((rows, columns)):
        first = np.clip(np.floor(places), 0, field.shape[axis] - 2).astype(int)
        before, after = field.take(first, axis), field.take(first + 1, axis)
        field = before + (after - before) * (places - first).astype(np.float32).reshape(
            -1, *[1] * (2 - axis)
        )
    return field


def _backward(matrix: np.ndarray, convention: str, size: Size, index: int) -> np.ndarray:
    whole = np.vstack([matrix, (0, 0, 1)])[:3].astype(float)
    if np.linalg.matrix_rank(whole) < 3:
        raise InputError(f"the matrix of frame {index} has no inverse")
    whole = np.linalg.inv(whole) if convention == "matrix" else whole
    depths = np.array([(x, y, 1) for x in (0, size[1]) for y in (0, size[0])]) @ whole[2]
    if depths.min() * depths.max() <= 0:
        raise InputError(f"the matrix of frame {index} sends part of the frame to infinity")
    return whole


def _from_matrix(matrix: np.ndarray, size: Size, made_at: Size) -> np.ndarray:
    places = centers(tuple(max(side // _CELL, 2) for side in size))
    scale = np.array(made_at[::-1], float)
    return ((cv2.perspectiveTransform(places * scale - 0.5, matrix) + 0.5) / scale - places).astype(
        np.float32
    )


def _from_pixels(maps: np.ndarray, size: Size, made_at: Size | None) -> Iterator[np.ndarray]:
    shape, some = maps.shape[1:3], np.asarray(maps[:: 1 + len(maps) // 8], np.float32)
    if np.abs(some).max() < 3 and some.min() < -0.5 and min(made_at or size) > 8:
        raise InputError(
            "these warps run from -1 to 1: give their convention, which is grid, grid-corners or mesh"
        )
    # A map of another size counts in its own pixels or in the frame's. A stabiliser's spans about the whole of them.
    span = np.ptp(some, axis=(1, 2)).mean(0) + 1
    unit = np.array(
        made_at or min((size, shape), key=lambda each: np.abs(np.log(span / each[::-1])).sum())
    )[::-1]
    scale = np.broadcast_to(unit.astype(np.float32), (*shape, 2)).copy()
    still = np.dstack(
        np.meshgrid(
            *(
                (np.arange(n) + 0.5) * side / n - 0.5
                for n, side in zip(shape[::-1], unit, strict=True)
            )
        )
    )
    still = still.astype(np.float32)
    return ((np.asarray(each, np.float32) - still) / scale for each in maps)


def _from_grid(grid: np.ndarray, size: Size, convention: str) -> np.ndarray:
    if convention == "grid":
        return (grid + 1) / 2 - centers(grid.shape)
    # The outer samples, and -1 and 1, lie on the frame's edges for a mesh, and on its outer pixels for a grid.
    insets = [0.5 / side * (convention == "grid-corners") for side in size]
    places = [
        ((np.arange(side) + 0.5) / side - inset) / max(1 - 2 * inset, 1e-9)
        for side, inset in zip(size, insets, strict=True)
    ]
    dense = resample(
        grid, *(place * (count - 1) for place, count in zip(places, grid.shape, strict=False))
    )
    return 0.5 + dense * (0.5 - np.array(insets[::-1], np.float32)) - centers(size)
