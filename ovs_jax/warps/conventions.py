"""Converts other programs' warps to our meshes. docs/warps.md defines their conventions."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.geometry import Size, mesh_vertices, pixel_grid
from ovs_jax.warps import stabnet
from ovs_jax.warps.meshes import centers, resample

CONVENTIONS = ("matrix", "inverse-matrix", "pixels", "grid", "grid-corners", "mesh", "stabnet")
_MATRIX_SHAPES = ((3, 3), (2, 3))
_MATRIX_CELL = 4  # Pixels. A homography is as good as linear over so few.
_GRID_LIMIT = 3  # Coordinates that should run from -1 to 1 stay below this, and pixels pass it.


def convert(
    warps: Any, size: Size, convention: str | None = None, made_at: Size | None = None
) -> Iterator[np.ndarray]:
    """Checks another program's warps at once, and converts them one at a time.

    Args:
        warps: An array of matrices (T, 3, 3) or (T, 2, 3), or of maps (T, h, w, 2).
        size: The frames' (height, width).
        convention: One of `CONVENTIONS`. By default "matrix" or "pixels", as the shape suggests.
        made_at: The (height, width) of the picture whose pixels the warps count in.

    Returns:
        For each frame a mesh (rows, columns, 2), as `meshes.py` describes it.

    Raises:
        InputError: If the warps do not fit the convention or the frames.
    """
    if warps.dtype.kind not in "fiu":
        raise InputError(f"warps must be numbers, not {warps.dtype}")
    are_matrices = warps.shape[1:] in _MATRIX_SHAPES
    convention = convention or ("matrix" if are_matrices else "pixels")
    _check(warps, size, convention, made_at)
    if are_matrices:
        made_at = made_at or size
        matrices = [_to_input(matrix, convention, made_at, t) for t, matrix in enumerate(warps)]
        return (_from_matrix(matrix, size, made_at) for matrix in matrices)
    if convention == "pixels":
        return _from_pixels(warps, size, made_at)
    if np.median(np.abs(warps[0])) > _GRID_LIMIT:
        raise InputError(
            f"the convention {convention!r} runs from -1 to 1, and these warps look like pixels"
        )
    if convention == "stabnet":
        return _from_stabnet(warps, made_at or size)
    return (_from_grid(np.asarray(grid, np.float32), size, convention) for grid in warps)


def check_convention(convention: str) -> None:
    """Raises `InputError` unless there is a convention of this name."""
    if convention not in CONVENTIONS:
        choices = ", ".join(CONVENTIONS)
        raise InputError(f"there is no convention {convention!r}; choose from {choices}")


def _check(warps: Any, size: Size, convention: str, made_at: Size | None) -> None:
    """Raises unless the options are valid, and the warps are finite and shaped as they say."""
    check_convention(convention)
    if made_at is not None and (np.shape(made_at) != (2,) or min(made_at) < 1):
        raise InputError(f"made_at must be a height and a width, not {made_at}")
    if not convention.endswith("matrix"):
        _check_map_shape(warps.shape, size)
    elif warps.shape[1:] not in _MATRIX_SHAPES:
        raise InputError(f"matrices must have shape (T, 3, 3) or (T, 2, 3), not {warps.shape}")
    for t, warp in enumerate(warps):
        if not np.isfinite(warp).all():
            raise InputError(f"the warp of frame {t} holds NaN or infinity")


def _check_map_shape(shape: tuple[int, ...], size: Size) -> None:
    """Raises unless `shape` is that of maps (T, h, w, 2) for frames of `size`."""
    if len(shape) != 4 or shape[3] != 2 or min(shape[1:3]) < 2 or shape[0] == 0:
        raise InputError(
            "warps must have shape (T, H, W, 2), or be matrices (T, 3, 3) or (T, 2, 3), "
            f"not {shape}"
        )
    height, width = size
    if height != width and shape[1:3] == (width, height):
        raise InputError(
            f"warps of shape {shape} are transposed: the frames are {height} high and {width} wide"
        )


def _to_input(matrix: np.ndarray, convention: str, size: Size, t: int) -> np.ndarray:
    """Returns frame `t`'s matrix as a homography (3, 3) from output to input, if it is usable."""
    homography = np.vstack([matrix, (0, 0, 1)])[:3].astype(float)
    if np.linalg.matrix_rank(homography) < 3:
        raise InputError(f"the matrix of frame {t} has no inverse")
    if convention == "matrix":
        homography = np.linalg.inv(homography)
    height, width = size
    corners = np.array([(0, 0, 1), (0, height, 1), (width, 0, 1), (width, height, 1)])
    depths = corners @ homography[2]
    if depths.min() * depths.max() <= 0:
        raise InputError(f"the matrix of frame {t} sends part of the frame to infinity")
    return homography


def _from_matrix(to_input: np.ndarray, size: Size, made_at: Size) -> np.ndarray:
    """Samples a homography, which counts in the pixels of `made_at`, on a fine mesh."""
    shape = tuple(max(side // _MATRIX_CELL, 2) for side in size)
    vertices = centers(shape)
    extent = np.array(made_at[::-1], float)
    shown_pixels = cv2.perspectiveTransform(vertices * extent - 0.5, to_input)
    return ((shown_pixels + 0.5) / extent - vertices).astype(np.float32)


def _from_pixels(maps: np.ndarray, size: Size, made_at: Size | None) -> Iterator[np.ndarray]:
    """Converts maps (T, h, w, 2) of the input pixel that each output pixel shows."""
    shape = maps.shape[1:3]
    samples = np.asarray(maps[:: 1 + len(maps) // 8], np.float32)
    look_normalized = np.abs(samples).max() < _GRID_LIMIT and samples.min() < -0.5
    if look_normalized and min(made_at or size) > 8:
        raise InputError(
            "these warps run from -1 to 1: give their convention, which is grid, grid-corners, "
            "mesh or stabnet"
        )
    made_at = made_at or _size_spanned(samples, [size, shape])
    identity = mesh_vertices(shape, made_at)
    # NumPy divides by a full array faster than by one that it broadcasts over the last axis.
    extent = np.full(identity.shape, made_at[::-1], np.float32)
    return ((np.asarray(points, np.float32) - identity) / extent for points in maps)


def _from_stabnet(meshes: np.ndarray, made_at: Size) -> Iterator[np.ndarray]:
    """Converts StabNet's meshes (T, rows, columns, 2), with a vertex for each of its pixels."""
    stabnet.check_cells(meshes, made_at)
    identity = pixel_grid(*made_at)
    extent = np.array(made_at[::-1], np.float32)
    return ((stabnet.shown_pixels(mesh, made_at) - identity) / extent for mesh in meshes)


def _size_spanned(maps: np.ndarray, candidates: list[Size]) -> Size:
    """Returns the size whose pixels maps (T, h, w, 2) count in: a stabiliser's span about all."""
    span = np.ptp(maps, axis=(1, 2)).mean(axis=0) + 1  # (x, y)
    return min(candidates, key=lambda size: np.abs(np.log(span / size[::-1])).sum())


def _from_grid(grid: np.ndarray, size: Size, convention: str) -> np.ndarray:
    """Converts a grid or a mesh (h, w, 2) of input points in -1..1."""
    if convention == "grid":
        return (grid + 1) / 2 - centers(grid.shape)
    # The outer samples, and -1 and 1, lie on the frame's edges for a mesh, and on the centres of
    # its outer pixels for a grid. The insets are in shares of the frame.
    height, width = size
    inset_pixels = 0.5 if convention == "grid-corners" else 0
    inset_x = inset_pixels / width
    inset_y = inset_pixels / height
    rows = _pixels_along_samples(height, grid.shape[0], inset_y)
    columns = _pixels_along_samples(width, grid.shape[1], inset_x)
    half_span = 0.5 - np.array([inset_x, inset_y], np.float32)
    return 0.5 + resample(grid, rows, columns) * half_span - centers(size)


def _pixels_along_samples(pixels: int, samples: int, inset: float) -> np.ndarray:
    """Returns each pixel's fractional index among samples that run from `inset` to 1 - `inset`."""
    shares = (np.arange(pixels) + 0.5) / pixels
    return (shares - inset) / max(1 - 2 * inset, 1e-9) * (samples - 1)
