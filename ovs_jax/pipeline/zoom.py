"""What a stabiliser does about a border that it cannot fill: zoom in until none of it shows."""

import bisect
from typing import NamedTuple

import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.warps.conventions import centers, resample


class Rectangle(NamedTuple):
    """A part of the frame, as shares of its width and height."""

    left: float
    top: float
    width: float
    height: float


def centered(zoom: float) -> Rectangle:
    """The middle of the frame, at this zoom."""
    return Rectangle((1 - 1 / zoom) / 2, (1 - 1 / zoom) / 2, 1 / zoom, 1 / zoom)


def least_zoom(warp: np.ndarray, most: float) -> float:
    """The zoom about the centre, up to `most`, at which a warp shows nothing from outside the frame."""

    def fits(zoom: float) -> bool:
        across = np.linspace(-0.5, 0.5, 33) / zoom
        moves = resample(warp, *((across + 0.5) * count - 0.5 for count in warp.shape[:2]))
        return bool(np.abs(moves + np.dstack(np.meshgrid(across, across))).max() <= 0.5)

    zooms = np.geomspace(1, most, 2048)
    return float(zooms[min(bisect.bisect(zooms, False, key=fits), len(zooms) - 1)])


def largest_rectangle(valid: np.ndarray) -> Rectangle:
    """The rectangle of greatest area, of any shape, in which `valid` is true throughout."""
    rows, columns = valid.shape
    index = np.arange(columns)
    height, left, right = np.zeros(columns, int), np.zeros(columns, int), np.full(columns, columns)
    best, found = 0, None
    for y, row in enumerate(valid):
        # For each column: the tallest run that ends on this row, and how far it extends to each side.
        height = np.where(row, height + 1, 0)
        left = np.where(
            row, np.maximum(left, np.maximum.accumulate(np.where(row, 0, index + 1))), 0
        )
        right = np.where(
            row,
            np.minimum(right, np.minimum.accumulate(np.where(row, columns, index)[::-1])[::-1]),
            columns,
        )
        area = height * (right - left)
        if area[x := area.argmax()] > best:
            best = area[x]
            found = Rectangle(
                left[x] / columns,
                (y + 1 - height[x]) / rows,
                (right[x] - left[x]) / columns,
                height[x] / rows,
            )
    if found is None:
        raise InputError(
            "no part of the frame is filled in every frame, so there is nothing to crop to"
        )
    return found


def zoomed(warp: np.ndarray, part: Rectangle) -> np.ndarray:
    """The warp that stretches `part` of this warp's output over the whole frame."""
    places = centers(warp.shape)
    shown = (places * (part.width, part.height) + (part.left, part.top)).astype(np.float32)
    return (
        shown
        - places
        + resample(warp, shown[:, 0, 1] * len(warp) - 0.5, shown[0, :, 0] * warp.shape[1] - 0.5)
    )
