"""Measures how much detail each part of a picture has, which tells where a fault would show."""

import math

import cv2
import numpy as np

from ovs_jax.geometry import Canvas

_AREA = 320 * 180  # Detail is measured on a picture of this many pixels, whatever the canvas's.
_CELL = 4  # Pixels of that picture.


def unit_length(canvas: Canvas) -> float:
    """Returns the analysis pixels in one pixel of the picture that detail is measured on."""
    return math.sqrt(canvas.height * canvas.width / _AREA)


def measure_detail(gray: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Returns the local mean of a picture's absolute gradients along x and y.

    Args:
        gray: (H, W), 8-bit, of the canvas's size.
        canvas: The canvas.

    Returns:
        A mesh (rows, columns) over the picture, in 8-bit levels for each `unit_length`.
    """
    columns, rows = (math.ceil(side / unit_length(canvas) / _CELL) for side in canvas.size[::-1])
    small = cv2.resize(gray, (columns * _CELL, rows * _CELL), interpolation=cv2.INTER_AREA)
    dx, dy = cv2.spatialGradient(small)  # Eight times the gradients.
    cells = cv2.resize(np.abs(dx) + np.abs(dy), (columns, rows), interpolation=cv2.INTER_AREA)
    return cv2.blur(cells.astype(np.float32), (3, 3)) / 8
