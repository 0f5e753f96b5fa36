"""Copies of a frame: small ones for analysis and fusion, and a padded one to sample."""

import cv2
import numpy as np

from ovs_jax.config import Config
from ovs_jax.ops.sample import CUBIC_MARGINS, SPARE_ROWS
from ovs_jax.types import Canvas, Levels, Planes, Thumbnails


def thumbnail(frame: Planes, size: tuple[int, int]) -> np.ndarray:
    """All planes at one small (height, width), stacked, in their own type."""

    def shrink(plane: np.ndarray) -> np.ndarray:
        while (
            plane.shape[0] >= 2 * size[0]
            and plane.shape[1] >= 2 * size[1]
            and not plane.shape[0] % 2 + plane.shape[1] % 2
        ):
            plane = cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)  # Halving has a fast path.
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


def thumbnails(frame: Planes, levels: Levels, canvas: Canvas, config: Config) -> Thumbnails:
    """What fusion looks at. Its formula needs only the planes at the analysis size."""
    stacked = thumbnail(frame, canvas.size)
    if config.fusion.network is None:
        return Thumbnails((stacked,), ())
    gray, smaller = cv2.cvtColor(to_rgb(stacked, levels), cv2.COLOR_RGB2GRAY), np.atleast_3d(_quarter(stacked))
    return Thumbnails((stacked, smaller, np.atleast_3d(_quarter(smaller))), (gray, _quarter(gray)))


def padded(frame: Planes) -> Planes:
    """Each plane as `ops.sample.bicubic_stored` takes it."""

    def store(plane: np.ndarray) -> np.ndarray:
        before, after = CUBIC_MARGINS
        is_packed = plane.dtype == np.uint8
        right = -plane.shape[1] % 4 + 4 - before if is_packed else after
        stored = cv2.copyMakeBorder(plane, before + SPARE_ROWS, after + SPARE_ROWS, before, right, cv2.BORDER_REPLICATE)
        return stored.view("<u4") if is_packed else stored

    return tuple(map(store, frame))


def _quarter(image: np.ndarray) -> np.ndarray:
    return cv2.pyrDown(cv2.pyrDown(image))
