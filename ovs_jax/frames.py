"""Frames and clips."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.orientation import Orientation

MAX_SIDE = 16384  # The longest side of a frame, in pixels.

# One frame's channels as 2-D arrays: Y, U, V or R, G, B. The first has the frame's full size.
Planes = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Levels:
    """What the numbers in a frame's planes mean."""

    peak: float  # The highest level that a plane can hold.
    black: tuple[float, ...]  # One level for each plane.
    yuv: bool = False  # Otherwise RGB, or grey. Any fourth plane is alpha.


class Frame(NamedTuple):
    """One picture of a clip."""

    time: float  # Seconds.
    planes: Planes
    stamp: tuple[int, int] = (0, 0)  # The file's own timestamp and duration, in its ticks.


@dataclass(frozen=True)
class Clip:
    """Frames that can be read more than once, so that no stage has to keep them for another."""

    frames: Callable[[], Iterator[Frame]]
    size: tuple[int, int]  # (height, width)
    levels: Levels
    pixel_aspect: float = 1.0
    orientation: Orientation = Orientation()  # How a player shows the frames.

    @property
    def shown_size(self) -> tuple[int, int]:
        """The (height, width) that a player shows."""
        return self.orientation.size(self.size)


RGB_LEVELS = Levels(255, (0, 0, 0))


def rgb_clip(images: Callable[[], Iterable[np.ndarray]]) -> Clip:
    """Returns a clip of 8-bit RGB images (H, W, 3), taken as 30 a second."""

    def frames() -> Iterator[Frame]:
        for index, image in enumerate(images()):
            yield Frame(index / 30, tuple(cv2.split(image)))

    height, width = next(frames()).planes[0].shape
    return Clip(frames, (height, width), RGB_LEVELS)
