"""Linear interpolation at places that are known in advance, as constant matrices."""

import numpy as np


def linear_matrix(count: int, places: np.ndarray) -> np.ndarray:
    """Returns the matrix that interpolates values along a line.

    Args:
        count: The number of values. They are evenly spaced, with the first at 0 and the last at 1.
        places: (places,), from 0 to 1.

    Returns:
        (places, count), float32.
    """
    distance = np.abs(places[:, None] * (count - 1) - np.arange(count))
    return np.maximum(1 - distance, 0).astype(np.float32)


def bilinear_matrix(side: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Returns the matrix that interpolates a square of values onto a grid.

    Args:
        side: The number of values along the square, which spans 0 to 1 on both axes.
        rows: (rows,), the grid's y, from 0 to 1.
        columns: (columns,), the grid's x, from 0 to 1.

    Returns:
        (rows × columns, side²), float32. Both axes run row by row.
    """
    return np.kron(linear_matrix(side, rows), linear_matrix(side, columns))
