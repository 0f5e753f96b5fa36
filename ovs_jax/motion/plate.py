"""A clean plate: the scenery that a shot has seen, without what moved through it.

Each pixel keeps one frame's value, so the plate stays sharp and does not creep. It counts the
frames that confirm that value, and gives it up once something else has stood still there for
longer. Its memory does not depend on the shot's length.

Pictures are float32 (H, W, channels) at the analysis size, as shares of the full range, and are
already aligned with the plate.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.motion.exposure import Exposure, fit_exposure, mismatch

_MAX_AGE = 300  # Frames. What stands still for longer becomes scenery.
_FULL_DEPTH = 12  # Pixels. A value from nearer to its frame's edge is replaced by a better one,
_DEPTH_STEP = 2  # which lies this much deeper.
_SHARPER = 1.15  # A frame with this much more detail replaces a blurred plate.
_MARGIN = np.ones((5, 5), np.uint8)  # Around what moved, for its shadow and its blur.


class Plate(NamedTuple):
    """The scenery, and what may yet replace it."""

    image: np.ndarray  # (H, W, channels), at the exposure of the first frame.
    age: np.ndarray  # (H, W): how many frames showed each value. It is 0 where none saw the pixel.
    depth: np.ndarray  # (H, W): how far inside its frame each value lay, in pixels.
    rival: np.ndarray  # (H, W, channels): what the latest frames show instead.
    rival_age: np.ndarray  # (H, W): for how many frames in a row they have.

    @classmethod
    def empty(cls, like: np.ndarray) -> "Plate":
        """Returns a plate that has seen nothing, for pictures like this one."""
        zeros = np.zeros(like.shape[:2], np.float32)
        return cls(like, zeros, zeros, like, zeros)


class PlateChange(NamedTuple):
    """What a plate took from a frame, so that a larger copy of it can do the same."""

    share: np.ndarray  # (H, W), in 0..1: the frame's share of each new value.
    exposure: Exposure  # From the frame's levels to the plate's.


def add_frame(plate: Plate, picture: np.ndarray, depth: np.ndarray) -> tuple[Plate, PlateChange]:
    """Shows a plate one more frame.

    Args:
        plate: The plate so far.
        picture: (H, W, channels), the frame.
        depth: (H, W), how far inside the frame each pixel lies. Only those above 0 are used.

    Returns:
        The new plate, and how its image changed.
    """
    is_visible = depth > 0
    is_shared = is_visible & (plate.age > 0)
    exposure = fit_exposure(picture, plate.image, is_shared)
    picture = exposure.apply(picture)

    confirms = _is_alike(picture, plate.image, is_shared)
    differs = is_shared & ~confirms
    rival_stays = differs & _is_alike(picture, plate.rival, is_visible & (plate.rival_age > 0))
    rival_age = np.where(rival_stays, plate.rival_age + 1, np.float32(differs))
    rival_age = np.where(is_visible, rival_age, plate.rival_age)
    rival = np.where((is_visible & ~rival_stays)[..., None], picture, plate.rival)

    is_replaced = differs & (rival_age > plate.age)
    is_deeper = np.minimum(depth, _FULL_DEPTH) >= plate.depth + _DEPTH_STEP
    is_sharper = _detail(picture, confirms) > _SHARPER * _detail(plate.image, confirms)
    is_better = confirms & (is_deeper | is_sharper)
    is_taken = (is_visible & ~is_shared) | is_replaced | is_better

    age = np.minimum(plate.age + confirms, _MAX_AGE)
    age = np.where(is_replaced, rival_age, np.maximum(age, is_visible))
    # The frame fades out over the pixels that it agrees with, so that it leaves no seam.
    feather = 2 * cv2.blur(is_taken.astype(np.float32), _MARGIN.shape)
    share = np.maximum(np.minimum(feather, confirms), is_taken)
    image = plate.image + share[..., None] * (picture - plate.image)
    depth = np.where(is_taken, depth, plate.depth)
    return Plate(image, age, depth, rival, rival_age), PlateChange(share, exposure)


def _is_alike(first: np.ndarray, second: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Marks the pixels of a mask (H, W) around which two pictures show the same thing."""
    differs = shared & (mismatch(first, second, shared) > 1)
    return shared & (cv2.dilate(differs.view(np.uint8), _MARGIN) == 0)


def _detail(picture: np.ndarray, mask: np.ndarray) -> float:
    """Returns the mean absolute Laplacian of a picture's first channel, over a mask (H, W)."""
    laplacian = cv2.Laplacian(picture[..., 0], cv2.CV_32F)
    return cv2.mean(np.abs(laplacian), mask.view(np.uint8))[0]
