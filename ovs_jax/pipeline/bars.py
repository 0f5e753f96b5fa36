"""Black bars: they stay where they are, and the pipeline sees only the picture between them."""

from typing import NamedTuple

import numpy as np

from ovs_jax.types import Clip, Planes

_MEAN, _PEAK = 6 / 255, 48 / 255  # How far above black a bar's line may lie; compression rings beside the picture.


class Bars(NamedTuple):
    """The thickness of each, in pixels."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0


def find_bars(clip: Clip) -> Bars:
    """The edge lines that are black in every frame. Most clips show in their first frame that they have none."""
    height, width = clip.size
    bars = [height, height, width, width]
    for frame in clip.frames():
        lit = frame.planes[:1] if clip.levels.yuv else frame.planes[:3]
        for plane, black in zip(lit, clip.levels.black, strict=False):
            sides = (plane, plane[::-1], plane.T, plane.T[::-1])
            bars = [_dark_lines(side[:most], black, clip.levels.peak) for side, most in zip(sides, bars, strict=True)]
        if not any(bars):
            break
    found = Bars(*bars)
    leaves_picture = (
        min(height - found.top - found.bottom - height // 8, width - found.left - found.right - width // 8) > 8
    )
    return found if leaves_picture else Bars()


def picture_size(size: tuple[int, int], bars: Bars) -> tuple[int, int]:
    """The (height, width) that `crop` leaves of frames of `size`."""
    rows, columns = _picture(size, size, bars)
    return rows.stop - rows.start, columns.stop - columns.start


def cut_bars(size: tuple[int, int], bars: Bars) -> Bars:
    """The lines that `crop` takes off frames of `size`."""
    rows, columns = _picture(size, size, bars)
    return Bars(rows.start, size[0] - rows.stop, columns.start, size[1] - columns.stop)


def turned_bars(bars: Bars, turns: int) -> Bars:
    """The bars after `np.rot90`."""
    for _ in range(turns % 4):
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


def _picture(shape: tuple[int, ...], size: tuple[int, ...], bars: Bars, align: int = 2) -> tuple[slice, slice]:
    def span(before: int, after: int, full: int, length: int) -> slice:
        factor = round(full / length)
        start, stop = -(-before // align) * align, (full - after) // align * align
        return slice(-(-start // factor), stop // factor if after else length)

    return span(*bars[:2], size[0], shape[0]), span(*bars[2:], size[1], shape[1])


def _dark_lines(lines: np.ndarray, black: float, peak: float) -> int:
    if not len(lines) or lines[0].mean() > black + _MEAN * peak:
        return 0
    lit = (lines.mean(1) > black + _MEAN * peak) | (lines.max(1) > black + _PEAK * peak)
    return int(lit.argmax()) if lit.any() else len(lines)
