"""Copies of a frame: small ones for analysis and fusion, and a padded one to sample."""

import cv2
import numpy as np

from ovs_jax.frames import Levels, Planes


def thumbnail(frame: Planes, size: tuple[int, int]) -> np.ndarray:
    """All planes at one small (height, width), stacked, in their own type."""

    def shrink(plane: np.ndarray) -> np.ndarray:
        while (
            plane.shape[0] >= 2 * size[0]
            and plane.shape[1] >= 2 * size[1]
            and not plane.shape[0] % 2 + plane.shape[1] % 2
        ):
            plane = cv2.resize(
                plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
            )  # Halving has a fast path.
        return cv2.resize(plane, size[::-1], interpolation=cv2.INTER_AREA)

    return np.atleast_3d(cv2.merge([shrink(plane) for plane in frame]))


def to_rgb(stacked: np.ndarray, levels: Levels) -> np.ndarray:
    """An 8-bit RGB picture to measure motion on. Its colours are approximate and never reach the output."""
    stacked = stacked[..., :3]
    if stacked.dtype != np.uint8:
        stacked = np.clip(stacked * np.float32(255 / levels.peak) + 0.5, 0, 255).astype(np.uint8)
    if stacked.shape[-1] == 1:
        return cv2.cvtColor(stacked, cv2.COLOR_GRAY2RGB)
    return cv2.cvtColor(stacked, cv2.COLOR_YUV2RGB) if levels.yuv else np.ascontiguousarray(stacked)
