"""Makes all of a clip's frames alike: progressive, and of one size, pixel format and range."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
import numpy as np

from ovs_jax.video import pixels
from ovs_jax.video.damage import Findings
from ovs_jax.video.decode import Decoded

_SAME_SHAPE = 0.02  # Aspect ratios within this share of each other are scaled, not fitted.


def conform(
    decoded: Iterable[Decoded], size: tuple[int, int], coding: pixels.Coding, findings: Findings
) -> Iterator[av.VideoFrame]:
    """Yields progressive frames of this (height, width) and coding, however the stream changes."""

    def shape(item: Decoded) -> tuple[int, int, str, Fraction]:
        return item.frame.height, item.frame.width, item.frame.format.name, item.stretch

    for (height, width, _, stretch), run in itertools.groupby(decoded, shape):
        fitted_size = _fit_inside(size, float(stretch) * width / height)
        findings.reshaped |= (height, width) != size or fitted_size != size
        for frame in _progressive((item.frame for item in run), findings):
            converted = pixels.convert(frame, coding, fitted_size)
            yield converted if fitted_size == size else _with_bars(converted, size, coding)


def filtered(frames: Iterable[av.VideoFrame], *filters: tuple[str, str]) -> Iterator[av.VideoFrame]:
    """Runs frames through FFmpeg's filters, each a name and its arguments, and keeps their timestamps.

    The filters must give one frame for each that they take.
    """
    graph = av.filter.Graph()
    stamps: collections.deque[tuple[int | None, Fraction | None, int]] = collections.deque()

    def ready() -> Iterator[av.VideoFrame]:
        while True:
            try:
                frame = graph.vpull()
            except (av.BlockingIOError, av.EOFError):
                return
            frame.pts, frame.time_base, frame.duration = stamps.popleft()
            yield frame

    for index, frame in enumerate(frames):
        if index == 0:
            source = graph.add(
                "buffer",
                video_size=f"{frame.width}x{frame.height}",
                pix_fmt=frame.format.name,
                time_base=str(frame.time_base),
                colorspace=str(frame.colorspace),
                range=str(frame.color_range),
            )
            steps = [graph.add(name, arguments) for name, arguments in filters]
            graph.link_nodes(source, *steps, graph.add("buffersink")).configure()
        stamps.append((frame.pts, frame.time_base, frame.duration))
        graph.vpush(frame)
        yield from ready()
    if stamps:
        graph.vpush(None)
        yield from ready()


def _progressive(frames: Iterator[av.VideoFrame], findings: Findings) -> Iterator[av.VideoFrame]:
    """Deinterlaces from the first interlaced frame on. The filter passes progressive frames as they are."""
    for frame in frames:
        if frame.interlaced_frame:
            findings.interlaced = True
            yield from filtered(
                itertools.chain([frame], frames), ("bwdif", "mode=send_frame:deint=interlaced")
            )
        else:
            yield frame


def _fit_inside(size: tuple[int, int], aspect: float) -> tuple[int, int]:
    """Returns the largest (height, width) of this aspect ratio that leaves even bars in `size`."""
    height, width = size
    narrowing = aspect * height / width
    if abs(narrowing - 1) < _SAME_SHAPE:
        return size
    if narrowing < 1:
        return height, width - 4 * min(round(width * (1 - narrowing) / 4), (width - 1) // 4)
    return height - 4 * min(round(height * (1 - 1 / narrowing) / 4), (height - 1) // 4), width


def _with_bars(frame: av.VideoFrame, size: tuple[int, int], coding: pixels.Coding) -> av.VideoFrame:
    """Centres a frame on a black one of `size`."""
    framed = pixels.black_frame(size, coding)
    for target, plane in zip(pixels.planes_of(framed), pixels.planes_of(frame), strict=True):
        top, left = (np.array(target.shape) - plane.shape) // 2
        target[top : top + plane.shape[0], left : left + plane.shape[1]] = plane
    framed.pts, framed.time_base, framed.duration = frame.pts, frame.time_base, frame.duration
    return framed
