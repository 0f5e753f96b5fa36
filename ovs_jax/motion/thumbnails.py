"""Small copies of a frame, for analysis and fusion."""

import cv2
import numpy as np

from ovs_jax.frames import Levels, Planes
from ovs_jax.geometry import Size


def thumbnail(frame: Planes, size: Size) -> np.ndarray:
    """Resizes all of a frame's planes to one (height, width), as (H, W, planes) in their dtype."""
    return np.atleast_3d(cv2.merge([_shrink(plane, size) for plane in frame]))


def to_rgb(stacked: np.ndarray, levels: Levels) -> np.ndarray:
    """Converts a thumbnail to a picture to measure motion on.

    Args:
        stacked: (H, W, planes), from `thumbnail`.
        levels: What its numbers mean.

    Returns:
        (H, W, 3), 8-bit RGB. Its colours are approximate and never reach the output.
    """
    stacked = stacked[..., :3]
    if stacked.dtype != np.uint8:
        stacked = np.clip(stacked * np.float32(255 / levels.peak) + 0.5, 0, 255).astype(np.uint8)
    if stacked.shape[-1] == 1:
        return cv2.cvtColor(stacked, cv2.COLOR_GRAY2RGB)
    if levels.yuv:
        return cv2.cvtColor(stacked, cv2.COLOR_YUV2RGB)
    return np.ascontiguousarray(stacked)


def _shrink(plane: np.ndarray, size: Size) -> np.ndarray:
    """Resizes a plane by area. It is halved first while it can be, as OpenCV does that faster."""
    while _can_halve(plane.shape[0], size[0]) and _can_halve(plane.shape[1], size[1]):
        plane = cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(plane, size[::-1], interpolation=cv2.INTER_AREA)


def _can_halve(side: int, target: int) -> bool:
    return side % 2 == 0 and side >= 2 * target
