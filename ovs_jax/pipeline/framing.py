"""Finds a clip's black bars, and the frames at which they come, go or change.

Those frames split the clip into parts. A part's bars are the edge lines that are black in all of
its frames, so a dark scene is never mistaken for a bar.
"""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ovs_jax.frames import Clip, Frame, Levels
from ovs_jax.pipeline.bars import Bars

# How far above black a bar's line may lie, as shares of the peak. Compression rings beside the picture.
_MEAN, _PEAK = 6 / 255, 48 / 255
_THINNEST = 0.02  # Of the frame's side, for a pair of bars that starts a new part.
_STEADY_FRAMES = 6  # Such a pair must keep its thickness for this long,
_TOLERANCE = 3  # to within this many pixels.

# Gives the bars of each frame. It is called with the frames' indices and the frames, in order.
Framing = Callable[[int, Frame], Bars]


class _Edges(NamedTuple):
    """What one frame shows at its edges. Axis 0 is top and bottom, and axis 1 is left and right."""

    dark: np.ndarray  # (axes, 2): the number of black lines at each edge.
    paired: (
        np.ndarray
    )  # (axes,): the thickness of two equal bars with a sharp inner edge, or else 0.


def no_bars(index: int, frame: Frame) -> Bars:
    """The framing that treats all of every frame as picture."""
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
    least, pair, undecided = all_dark, np.zeros(2, int), 0  # Of the part so far.
    for window in _with_following(_measure_edges(frame, clip.levels) for frame in clip.frames()):
        edges = window[0]
        is_steady = np.ptp([each.paired for each in window], axis=0) <= _TOLERANCE
        steady_pair = edges.paired * is_steady * (len(window) == _STEADY_FRAMES)
        # Both bars must change: a subtitle lights only one.
        have_gone = edges.dark.max(1) < pair - _TOLERANCE
        have_come = least.max(1) < steady_pair - _TOLERANCE
        if have_gone.any() or have_come.any():
            yield from itertools.repeat(_as_bars(least, clip.size), undecided)
            least, pair, undecided = all_dark, np.zeros(2, int), 0
        least, pair, undecided = (
            np.minimum(least, edges.dark),
            np.maximum(pair, steady_pair),
            undecided + 1,
        )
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
    black, dark = levels.black[0], np.full((2, 2), max(planes[0].shape))
    for plane in planes:
        counts = [
            [_count_dark(lines, black, levels.peak) for lines in (axis, axis[::-1])]
            for axis in (plane, plane.T)
        ]
        dark = np.minimum(dark, counts)

    paired = np.zeros(2, int)
    for axis, (first, second) in enumerate(dark):
        side, length = planes[0].shape[axis], planes[0].shape[1 - axis]
        if (
            _THINNEST * side < min(first, second)
            and first + second < 0.9 * side
            and abs(first - second) <= _TOLERANCE
        ):
            # Just inside a true bar, much of the picture is clearly brighter than black.
            inner = np.max(
                [plane.take([first + 1, side - second - 2], axis) for plane in planes], 0
            )
            lit = np.count_nonzero(inner > black + 3 * _MEAN * levels.peak)
            paired[axis] = min(first, second) * (lit > 0.8 * (length - dark[1 - axis].sum()))
    return _Edges(dark, paired)


def _count_dark(lines: np.ndarray, black: float, peak: float) -> int:
    """Counts the black lines at the start of (lines, pixels). Most often the first line settles it."""
    start = 0
    while start < len(lines):
        some = lines[start : start + min(start + 1, 64)]
        lit = (some.mean(1) > black + _MEAN * peak) | (some.max(1) > black + _PEAK * peak)
        if lit.any():
            return start + int(lit.argmax())
        start += len(some)
    return len(lines)
