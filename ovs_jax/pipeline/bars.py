"""Black bars: they stay where they are, and the pipeline sees only the picture between them."""

from typing import NamedTuple

import numpy as np

from ovs_jax.frames import Planes
from ovs_jax.orientation import Orientation


class Bars(NamedTuple):
    """The thickness of each, in pixels."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0


def picture_size(size: tuple[int, int], bars: Bars) -> tuple[int, int]:
    """The (height, width) that `crop` leaves of frames of `size`."""
    rows, columns = _picture(size, size, bars)
    return rows.stop - rows.start, columns.stop - columns.start


def cut_bars(size: tuple[int, int], bars: Bars) -> Bars:
    """The lines that `crop` takes off frames of `size`."""
    rows, columns = _picture(size, size, bars)
    return Bars(rows.start, size[0] - rows.stop, columns.start, size[1] - columns.stop)


def reoriented_bars(bars: Bars, orientation: Orientation) -> Bars:
    """Returns the bars of a frame once it is reoriented."""
    if orientation.mirrored:
        bars = bars._replace(left=bars.right, right=bars.left)
    for _ in range(orientation.turns):
        bars = Bars(bars.right, bars.left, bars.top, bars.bottom)
    return bars


def crop(planes: Planes, bars: Bars) -> Planes:
    """The picture alone."""
    return tuple(plane[_picture(plane.shape, planes[0].shape, bars)] for plane in planes)


def with_bars(picture: Planes, original: Planes, bars: Bars) -> Planes:
    """The original's bars around a new picture."""
    if not any(bars):
        return picture
    framed = []
    for new, old in zip(picture, original, strict=True):
        rows, columns = _picture(old.shape, original[0].shape, bars)
        # The picture was cut on even lines, for chroma's sake; a line left over repeats the one beside it.
        around = [(rows.start, len(old) - rows.stop), (columns.start, old.shape[1] - columns.stop)]
        exact = _picture(old.shape, original[0].shape, bars, align=1)
        plane = old.copy()
        plane[exact] = np.pad(new, around, mode="edge")[exact]
        framed.append(plane)
    return tuple(framed)


def _picture(
    shape: tuple[int, ...], size: tuple[int, ...], bars: Bars, align: int = 2
) -> tuple[slice, slice]:
    def span(before: int, after: int, full: int, length: int) -> slice:
        factor = round(full / length)
        start, stop = -(-before // align) * align, (full - after) // align * align
        return slice(-(-start // factor), stop // factor if after else length)

    return span(*bars[:2], size[0], shape[0]), span(*bars[2:], size[1], shape[1])
