"""StabNet's mesh (Wang et al., 2018), whose cells are homographies, as its own code samples it."""

import cv2
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.geometry import Size

_UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)


def check_cells(meshes: np.ndarray, size: Size) -> None:
    """Raises `InputError` unless every cell of meshes (T, rows, columns, 2) is a homography."""
    if meshes.shape[1] > size[0] or meshes.shape[2] > size[1]:
        raise InputError(f"meshes of shape {meshes.shape} have more vertices than there are pixels")
    for t, mesh in enumerate(meshes):
        corners = _cell_corners(mesh)
        edges = np.roll(corners, -1, axis=2) - corners
        next_edges = np.roll(edges, -1, axis=2)
        turns = edges[..., 0] * next_edges[..., 1] - edges[..., 1] * next_edges[..., 0]
        if (turns.min(axis=2) * turns.max(axis=2) <= 0).any():
            raise InputError(f"a cell of frame {t} is not convex, so no homography fills it")


def shown_pixels(mesh: np.ndarray, size: Size) -> np.ndarray:
    """Returns the input point that each output pixel shows.

    StabNet puts -1 and 1 on the output's outer pixels, but on the input's pixels 0 and W. A cell
    takes a whole number of output pixels, and the last cell of a row or a column takes the rest.

    Args:
        mesh: (rows, columns, 2), the (x, y) in -1..1 that each vertex shows.
        size: The (height, width) that StabNet ran at.

    Returns:
        (height, width, 2), as (x, y) in pixels.
    """
    corners = _cell_corners(mesh)
    rows, columns = corners.shape[:2]
    homographies = [
        cv2.getPerspectiveTransform(_UNIT_SQUARE, cell) for cell in corners.reshape(-1, 4, 2)
    ]
    by_cell = np.reshape(homographies, (rows, columns, 3, 3))
    height, width = size
    row, down = _locate_in_cells(height, rows)
    column, across = _locate_in_cells(width, columns)
    in_cell = np.dstack(np.meshgrid(across, down))
    shown = np.empty((height, width, 2), np.float32)
    for cell_row, cell_column in np.ndindex(rows, columns):
        pixels = np.ix_(row == cell_row, column == cell_column)
        shown[pixels] = cv2.perspectiveTransform(in_cell[pixels], by_cell[cell_row, cell_column])
    return (shown + 1) / 2 * np.array([width, height], np.float32)


def _cell_corners(mesh: np.ndarray) -> np.ndarray:
    """Returns each cell's corners (rows - 1, columns - 1, 4, 2), clockwise from the top left."""
    corners = [mesh[:-1, :-1], mesh[:-1, 1:], mesh[1:, 1:], mesh[1:, :-1]]
    return np.stack(corners, axis=2).astype(np.float32)


def _locate_in_cells(pixels: int, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the cell of each pixel along one axis, and its place there, from about 0 to 1."""
    cell = np.minimum(np.arange(pixels) // (pixels // cells), cells - 1)
    return cell, np.linspace(0, cells, pixels) - cell
