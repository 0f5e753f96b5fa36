"""Black bars. They stay where they are, and the pipeline sees only the picture between them."""

import math
from typing import NamedTuple

import numpy as np

from ovs_jax.frames import Planes
from ovs_jax.geometry import Size
from ovs_jax.orientation import Orientation


class Bars(NamedTuple):
    """The thickness of each bar, in pixels."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0


def crop(planes: Planes, bars: Bars) -> Planes:
    """Returns the picture between the bars. It is cut on even lines, to suit subsampled chroma."""
    return tuple(plane[_picture(plane.shape, planes[0].shape, bars)] for plane in planes)


def picture_size(size: Size, bars: Bars) -> Size:
    """Returns the (height, width) that `crop` leaves of frames of this size."""
    rows, columns = _picture(size, size, bars)
    return rows.stop - rows.start, columns.stop - columns.start


def cut_bars(size: Size, bars: Bars) -> Bars:
    """Returns the lines that `crop` takes off frames of this size."""
    rows, columns = _picture(size, size, bars)
    return Bars(rows.start, size[0] - rows.stop, columns.start, size[1] - columns.stop)


def reoriented_bars(bars: Bars, orientation: Orientation) -> Bars:
    """Returns the bars of a frame once it is reoriented."""
    if orientation.mirrored:
        bars = bars._replace(left=bars.right, right=bars.left)
    for _ in range(orientation.turns):
        bars = Bars(bars.right, bars.left, bars.top, bars.bottom)
    return bars


def with_bars(picture: Planes, original: Planes, bars: Bars) -> Planes:
    """Puts the original frame's bars around a new picture."""
    if not any(bars):
        return picture
    framed = []
    for new, old in zip(picture, original, strict=True):
        # A line of the picture that `crop` took off repeats the one beside it.
        rows, columns = _picture(old.shape, original[0].shape, bars)
        margins = [(rows.start, len(old) - rows.stop), (columns.start, old.shape[1] - columns.stop)]
        between_bars = _picture(old.shape, original[0].shape, bars, multiple=1)
        plane = old.copy()
        plane[between_bars] = np.pad(new, margins, mode="edge")[between_bars]
        framed.append(plane)
    return tuple(framed)


def _picture(
    plane_size: tuple[int, ...], frame_size: tuple[int, ...], bars: Bars, multiple: int = 2
) -> tuple[slice, slice]:
    """Returns a plane's rows and columns between the bars, at multiples of the frame's lines."""

    def between(before: int, after: int, axis: int) -> slice:
        subsampling = round(frame_size[axis] / plane_size[axis])
        start = math.ceil(before / multiple) * multiple
        stop = (frame_size[axis] - after) // multiple * multiple
        plane_stop = stop // subsampling if after else plane_size[axis]
        return slice(math.ceil(start / subsampling), plane_stop)

    return between(bars.top, bars.bottom, axis=0), between(bars.left, bars.right, axis=1)
