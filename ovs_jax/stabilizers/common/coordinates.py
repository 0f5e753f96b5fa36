"""Points as complex numbers: x + iy about the frame's centre, in analysis pixels.

A similarity is then one multiplication, which scales and rotates, and one addition, which shifts.
"""

import numpy as np

from ovs_jax.geometry import AnyArray, Canvas, Size, mesh_vertices

_POINTS_PER_SIDE = 16


def as_complex(pairs: AnyArray) -> AnyArray:
    """Converts (x, y) pairs of shape (..., 2) to complex numbers of shape (...)."""
    return pairs[..., 0] + 1j * pairs[..., 1]


def as_pairs(points: np.ndarray) -> np.ndarray:
    """Converts complex numbers of shape (...) to float32 (x, y) pairs of shape (..., 2)."""
    return np.stack([points.real, points.imag], -1, dtype=np.float32)


def as_warp(displacements: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Converts complex displacements (...) to a warp (..., 2), in shares of the frame's sides."""
    shares = [displacements.real / canvas.width, displacements.imag / canvas.height]
    return np.stack(shares, -1, dtype=np.float32)


def frame_center(canvas: Canvas) -> complex:
    """Returns where the frame's centre lies, measured from its top left pixel."""
    return complex(canvas.width - 1, canvas.height - 1) / 2


def vertices(shape: tuple[int, ...], canvas: Canvas) -> np.ndarray:
    """Returns the complex vertices of a mesh over the frame. `shape` starts (rows, columns)."""
    pixels = mesh_vertices(shape, canvas.size).astype(np.float64)
    return as_complex(pixels) - frame_center(canvas)


def edge_points(canvas: Canvas) -> np.ndarray:
    """Returns complex points along the frame's edge, clockwise from its top left corner."""
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j, -1 - 1j])
    sides_travelled = np.arange(4 * _POINTS_PER_SIDE) / _POINTS_PER_SIDE
    square = np.interp(sides_travelled, np.arange(len(corners)), corners)
    return (square.real * canvas.width + 1j * square.imag * canvas.height) / 2


def mesh_indices(
    points: np.ndarray, shape: tuple[int, ...], size: Size
) -> tuple[np.ndarray, np.ndarray]:
    """Locates points in a mesh that is centred on the frame.

    Args:
        points: (...), complex.
        shape: The mesh's (rows, columns).
        size: The (height, width) that the mesh covers, in analysis pixels.

    Returns:
        The fractional row and the fractional column of each point, both (...).
    """
    height, width = size
    row = (points.imag / height + 0.5) * shape[0] - 0.5
    column = (points.real / width + 0.5) * shape[1] - 0.5
    return row, column
