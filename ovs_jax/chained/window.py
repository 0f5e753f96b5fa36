"""The frames around the reference, and the thumbnails of them that fusion looks at."""

from typing import Any, NamedTuple

import cv2
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ovs_jax.chained import follow
from ovs_jax.config import Config
from ovs_jax.frames import Levels, Planes
from ovs_jax.geometry import Canvas
from ovs_jax.motion.thumbnails import thumbnail, to_rgb
from ovs_jax.ops.sample import bilinear
from ovs_jax.types import PairMotion

LEVEL_SCALE = 4  # Pixel i of a level of thumbnails lies at pixel 4 i of the level before.


class Thumbnails(NamedTuple):
    """Two pyramids of a frame. Level 0 of each has the analysis size."""

    planes: tuple[np.ndarray, ...]  # Each level is (height, width, planes), in the frame's type.
    gray: tuple[np.ndarray, ...]  # Each level is (height, width), 8-bit.


class FrameWindow(NamedTuple):
    """The frames around the reference, in ring buffers with one slot for each frame."""

    links: PairMotion  # Every array has a first axis of slots.
    thumbnails: Thumbnails  # Likewise.
    peak: ArrayLike  # (): the highest value of a pixel, which is the planes' full range.
    center: Any  # (): the reference's slot. The frame k places later is at `center` + k.


def make_thumbnails(frame: Planes, levels: Levels, canvas: Canvas, config: Config) -> Thumbnails:
    """Returns the thumbnails of a frame that fusion needs.

    The formula needs one level of planes. The network needs three of them, and two of grey.
    """
    large = thumbnail(frame, canvas.size)
    if config.fusion.network is None:
        return Thumbnails(planes=(large,), gray=())
    medium = np.atleast_3d(_next_level(large))
    small = np.atleast_3d(_next_level(medium))
    gray = cv2.cvtColor(to_rgb(large, levels), cv2.COLOR_RGB2GRAY)
    return Thumbnails(planes=(large, medium, small), gray=(gray, _next_level(gray)))


def frame_slots(window: FrameWindow, frame: ArrayLike, reach: int) -> Array:
    """Returns the slots of frames that are numbered along a track, as in `follow.frame_offsets`."""
    distance = jnp.asarray(follow.frame_offsets(reach))[frame]
    return (window.center + distance) % len(window.links.connected)


def sample_thumbnails(window: FrameWindow, level: int, slot: Array, points: Array) -> Array:
    """Samples the planes of one level of thumbnails, bilinearly.

    Args:
        window: The nearby frames.
        level: The level of the pyramid.
        slot: The frame that each point reads. It broadcasts against the points' leading axes.
        points: (..., 2), in analysis pixels.

    Returns:
        (..., planes), as fractions of the full range.
    """
    thumbnails = jnp.asarray(window.thumbnails.planes[level])
    return bilinear(thumbnails, points / LEVEL_SCALE**level, slot) / window.peak


def _next_level(image: np.ndarray) -> np.ndarray:
    """Blurs an image and shrinks it by `LEVEL_SCALE`."""
    return cv2.pyrDown(cv2.pyrDown(image))
