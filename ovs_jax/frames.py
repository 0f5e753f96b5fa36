"""Frames and clips."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ovs_jax.orientation import Orientation

MAX_SIDE = 16384  # The longest side of a frame, in pixels.

Planes = tuple[
    np.ndarray, ...
]  # One frame as 2-D arrays: Y, U, V or R, G, B. The first is full size.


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
        """(height, width) once turned."""
        return self.orientation.size(self.size)
