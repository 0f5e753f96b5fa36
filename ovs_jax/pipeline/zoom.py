"""What a stabiliser does about a border that it cannot fill: zoom in until none of it shows."""

from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.ops import mesh


class Rectangle(NamedTuple):
    """A part of the frame, as shares of its width and height."""

    left: float
    top: float
    width: float
    height: float


def outside_frame(warp: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The mask of the output pixels that a warp takes from outside the frame."""
    moves = cv2.resize(warp, size[::-1])
    x = moves[..., 0] + (np.arange(size[1], dtype=np.float32) + 0.5) / size[1]
    y = moves[..., 1] + (np.arange(size[0], dtype=np.float32)[:, None] + 0.5) / size[0]
    return (x < 0) | (x > 1) | (y < 0) | (y > 1)


def largest_rectangle(valid: np.ndarray) -> Rectangle:
    """The rectangle of greatest area, of any shape, in which `valid` is true throughout."""
    rows, columns = valid.shape
    index = np.arange(columns)
    height, left, right = np.zeros(columns, int), np.zeros(columns, int), np.full(columns, columns)
    best, found = 0, None
    for y, row in enumerate(valid):
        # For each column: the tallest run that ends on this row, and how far it extends to each side.
        height = np.where(row, height + 1, 0)
        left = np.where(row, np.maximum(left, np.maximum.accumulate(np.where(row, 0, index + 1))), 0)
        right = np.where(
            row, np.minimum(right, np.minimum.accumulate(np.where(row, columns, index)[::-1])[::-1]), columns
        )
        area = height * (right - left)
        if area[x := area.argmax()] > best:
            best = area[x]
            found = Rectangle(
                left[x] / columns, (y + 1 - height[x]) / rows, (right[x] - left[x]) / columns, height[x] / rows
            )
    if found is None:
        raise InputError("no part of the frame is filled in every frame, so there is nothing to crop to")
    return found


def zoomed(warp: np.ndarray, part: Rectangle) -> np.ndarray:
    """The warp that stretches `part` of this warp's output over the whole frame."""
    places = np.asarray(mesh.vertices((warp.shape[0], warp.shape[1]), (1, 1))) + 0.5
    shown = (places * (part.width, part.height) + (part.left, part.top)).astype(np.float32)
    return shown - places + np.asarray(mesh.at_points(warp, shown - 0.5, (1, 1)))  # type: ignore[arg-type]
