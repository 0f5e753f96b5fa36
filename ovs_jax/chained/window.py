"""The frames around a reference frame."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from jax.typing import ArrayLike

from ovs_jax.config import Config
from ovs_jax.frames import Levels, Planes
from ovs_jax.geometry import Canvas
from ovs_jax.motion.thumbnails import thumbnail, to_rgb
from ovs_jax.types import PairMotion


class Thumbnails(NamedTuple):
    """A frame at the analysis size, then smaller. Pixel i of each level lies at pixel 4 i of the one before."""

    planes: tuple[np.ndarray, ...]  # Each level is (H, W, planes), in the frame's own type.
    gray: tuple[np.ndarray, ...]  # Each level is (H, W), 8-bit.


class FrameWindow(NamedTuple):
    """The frames around a reference, as rings: the frame k places later is at slot `center` + k."""

    links: PairMotion
    thumbnails: Thumbnails
    peak: ArrayLike  # The planes' highest level.
    center: Any


def make_thumbnails(frame: Planes, levels: Levels, canvas: Canvas, config: Config) -> Thumbnails:
    """What fusion looks at. Its formula needs only the planes at the analysis size."""
    stacked = thumbnail(frame, canvas.size)
    if config.fusion.network is None:
        return Thumbnails((stacked,), ())
    gray, smaller = (
        cv2.cvtColor(to_rgb(stacked, levels), cv2.COLOR_RGB2GRAY),
        np.atleast_3d(_quarter(stacked)),
    )
    return Thumbnails((stacked, smaller, np.atleast_3d(_quarter(smaller))), (gray, _quarter(gray)))


def _quarter(image: np.ndarray) -> np.ndarray:
    return cv2.pyrDown(cv2.pyrDown(image))
