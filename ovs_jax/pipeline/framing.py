"""Finds a clip's black bars, and the frames at which they come, go or change.

Those frames split the clip into parts. A part's bars are the edge lines that are black in all of
its frames, so a dark scene is never mistaken for a bar.
"""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ovs_jax.frames import Clip, Frame, Levels, Planes
from ovs_jax.pipeline.bars import Bars

# How far above black the mean of a bar's line may lie, and its brightest pixel, as shares of the
# peak. Compression makes it ring beside the picture.
_MOST_MEAN = 6 / 255
_MOST_PIXEL = 48 / 255
_THINNEST = 0.02  # Of the frame's side, for a pair of bars that starts a new part.
_STEADY_FRAMES = 6  # Such a pair must keep its thickness for this long,
_TOLERANCE = 3  # to within this many pixels.

# Gives the bars of each frame. It is called with the frames' indices and the frames, in order.
Framing = Callable[[int, Frame], Bars]


class _Edges(NamedTuple):
    """What one frame shows at its edges. The axes are top and bottom, then left and right."""

    dark: np.ndarray  # (axes, 2): the number of black lines at each edge.
    paired: np.ndarray  # (axes,): the thickness of two equal bars with a sharp inner edge, or 0.


def no_bars(index: int, frame: Frame) -> Bars:
    """Is the framing that takes all of every frame as picture."""
    return Bars()


def find_framing(clip: Clip) -> Framing:
    """Returns the framing of a clip, for one pass over it.

    A part's bars are known only at its end, so this reads the clip once more for itself. It does
    so only when a frame suggests bars; most clips never do.
    """
    scouted = enumerate(_bars_of_each(clip))
    bars = Bars()

    def framing(index: int, frame: Frame) -> Bars:
        nonlocal bars
        edges = None if any(bars) else _measure_edges(frame, clip.levels)
        if edges is None or edges.paired.any() or (index == 0 and edges.dark.any()):
            bars = next(found for number, found in scouted if number == index)
        return bars

    return framing


def common_bars(clip: Clip) -> Bars:
    """Returns the edge lines that are black in every frame of the clip."""
    least = np.full((2, 2), max(clip.size))
    for frame in clip.frames():
        least = np.minimum(least, _measure_edges(frame, clip.levels).dark)
        if not least.any():
            break
    return _as_bars(least, clip.size)


def _bars_of_each(clip: Clip) -> Iterator[Bars]:
    """Yields each frame's bars, as soon as they are certain."""
    all_dark = np.full((2, 2), max(clip.size))
    # Of the part so far: the lines that are black in all frames, the thickest steady pair of bars,
    # and the frames that wait for its bars.
    least, pair, undecided = all_dark, np.zeros(2, int), 0
    for window in _with_following(_measure_edges(frame, clip.levels) for frame in clip.frames()):
        edges = window[0]
        is_steady = np.ptp([later.paired for later in window], axis=0) <= _TOLERANCE
        steady_pair = edges.paired * is_steady * (len(window) == _STEADY_FRAMES)
        # Both bars must change: a subtitle lights only one.
        have_gone = edges.dark.max(1) < pair - _TOLERANCE
        have_come = least.max(1) < steady_pair - _TOLERANCE
        if have_gone.any() or have_come.any():
            yield from itertools.repeat(_as_bars(least, clip.size), undecided)
            least, pair, undecided = all_dark, np.zeros(2, int), 0
        least = np.minimum(least, edges.dark)
        pair = np.maximum(pair, steady_pair)
        undecided += 1
        if not least.any():
            yield from itertools.repeat(Bars(), undecided)
            undecided = 0
    yield from itertools.repeat(_as_bars(least, clip.size), undecided)


def _with_following(items: Iterable[_Edges]) -> Iterator[list[_Edges]]:
    """Yields each item with those after it, `_STEADY_FRAMES` in all, or fewer at the end."""
    window: collections.deque[_Edges] = collections.deque()
    for item in items:
        window.append(item)
        if len(window) == _STEADY_FRAMES:
            yield list(window)
            window.popleft()
    while window:
        yield list(window)
        window.popleft()


def _as_bars(dark: np.ndarray, size: tuple[int, int]) -> Bars:
    """Returns these black lines as bars, unless they leave too little picture to steady."""
    picture = np.array(size) - dark.sum(1)
    return Bars(*dark.ravel().tolist()) if (picture > np.array(size) // 8 + 8).all() else Bars()


def _measure_edges(frame: Frame, levels: Levels) -> _Edges:
    planes = frame.planes[:1] if levels.yuv else frame.planes[:3]
    dark = np.full((2, 2), max(planes[0].shape))
    for plane in planes:
        for axis, lines in enumerate((plane, plane.T)):
            counts = [_count_dark(lines, levels), _count_dark(lines[::-1], levels)]
            dark[axis] = np.minimum(dark[axis], counts)
    paired = [_paired_thickness(planes, dark, axis, levels) for axis in (0, 1)]
    return _Edges(dark, np.array(paired))


def _paired_thickness(planes: Planes, dark: np.ndarray, axis: int, levels: Levels) -> int:
    """Returns the thickness of an axis's black lines if they look like a pair of bars, or 0."""
    first, second = dark[axis]
    side = planes[0].shape[axis]
    are_thick = min(first, second) > _THINNEST * side
    if not are_thick or first + second >= 0.9 * side or abs(first - second) > _TOLERANCE:
        return 0
    # Just inside a true bar, much of the picture is clearly brighter than black.
    inner_lines = np.max([plane.take([first + 1, side - second - 2], axis) for plane in planes], 0)
    lit = np.count_nonzero(inner_lines > levels.black[0] + 3 * _MOST_MEAN * levels.peak)
    line_length = planes[0].shape[1 - axis] - dark[1 - axis].sum()
    return int(min(first, second)) if lit > 0.8 * line_length else 0


def _count_dark(lines: np.ndarray, levels: Levels) -> int:
    """Counts the black lines at the start of (lines, pixels), in blocks that grow from one."""
    black = levels.black[0]
    start = 0
    while start < len(lines):
        block = lines[start : start + min(start + 1, 64)]
        is_lit = block.mean(1) > black + _MOST_MEAN * levels.peak
        is_lit |= block.max(1) > black + _MOST_PIXEL * levels.peak
        if is_lit.any():
            return start + int(is_lit.argmax())
        start += len(block)
    return len(lines)
