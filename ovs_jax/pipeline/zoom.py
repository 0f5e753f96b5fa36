"""Zooming in, which hides a border in place of filling it."""

import bisect
from typing import NamedTuple

import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.warps.meshes import centers, resample

_TEST_POINTS = 33  # Along each side of the output.
_ZOOM_STEPS = 2048


class Rectangle(NamedTuple):
    """A part of the frame, in shares of its width and height."""

    left: float
    top: float
    width: float
    height: float


def centered(zoom: float) -> Rectangle:
    """Returns the middle of the frame that this zoom shows."""
    margin = (1 - 1 / zoom) / 2
    return Rectangle(margin, margin, 1 / zoom, 1 / zoom)


def least_zoom(warp: np.ndarray, most: float) -> float:
    """Returns the least zoom, up to `most`, at which a warp shows nothing outside the frame."""
    rows, columns = warp.shape[:2]

    def stays_inside(zoom: float) -> bool:
        line = np.linspace(-0.5, 0.5, _TEST_POINTS) / zoom  # In shares, from the centre.
        displacements = resample(warp, (line + 0.5) * rows - 0.5, (line + 0.5) * columns - 0.5)
        shown = np.dstack(np.meshgrid(line, line)) + displacements
        return bool(np.abs(shown).max() <= 0.5)

    zooms = np.geomspace(1, most, _ZOOM_STEPS)
    first_inside = bisect.bisect(zooms, False, key=stays_inside)
    return float(zooms[min(first_inside, _ZOOM_STEPS - 1)])


def largest_rectangle(valid: np.ndarray) -> Rectangle:
    """Returns the rectangle of greatest area, of any shape, in which a mask (H, W) is all true."""
    rows, columns = valid.shape
    xs = np.arange(columns)
    # For each column, the tallest valid strip that ends on the current row, and how far to the left
    # and right a rectangle of that height extends.
    height = np.zeros(columns, int)
    left = np.zeros(columns, int)
    right = np.full(columns, columns)
    best_area, best = 0, None
    for y, row in enumerate(valid):
        run_start = np.maximum.accumulate(np.where(row, 0, xs + 1))
        run_stop = np.minimum.accumulate(np.where(row, columns, xs)[::-1])[::-1]
        height = np.where(row, height + 1, 0)
        left = np.where(row, np.maximum(left, run_start), 0)
        right = np.where(row, np.minimum(right, run_stop), columns)
        area = height * (right - left)
        x = area.argmax()
        if area[x] > best_area:
            best_area = area[x]
            best = np.array([left[x], y + 1 - height[x], right[x] - left[x], height[x]])
    if best is None:
        raise InputError(
            "no part of the frame is filled in every frame, so there is nothing to crop to"
        )
    return Rectangle(*best / (columns, rows, columns, rows))


def zoomed(warp: np.ndarray, shown: Rectangle) -> np.ndarray:
    """Returns the warp that stretches a rectangle of this warp's output over the whole frame."""
    rows, columns = warp.shape[:2]
    vertices = centers(warp.shape)
    inside = (vertices * (shown.width, shown.height) + (shown.left, shown.top)).astype(np.float32)
    displacements = resample(warp, inside[:, 0, 1] * rows - 0.5, inside[0, :, 0] * columns - 0.5)
    return inside - vertices + displacements
