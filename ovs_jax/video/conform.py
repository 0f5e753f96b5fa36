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
    """Yields progressive frames of one size and coding, however the stream changes.

    Args:
        decoded: The frames in display order.
        size: The (height, width) to give them. Frames of another aspect ratio get black bars.
        coding: The planar coding to give them.
        findings: Records whether any frames were interlaced or reshaped.
    """

    def shape(item: Decoded) -> tuple[int, int, str, Fraction]:
        return item.frame.height, item.frame.width, item.frame.format.name, item.stretch

    for (height, width, _, stretch), alike in itertools.groupby(decoded, shape):
        fitted_size = _fit_inside(size, float(stretch) * width / height)
        findings.reshaped |= (height, width) != size or fitted_size != size
        frames = (item.frame for item in alike)
        for frame in _progressive(frames, findings):
            converted = pixels.convert(frame, coding, fitted_size)
            yield converted if fitted_size == size else _with_bars(converted, size, coding)


def filtered(frames: Iterable[av.VideoFrame], *filters: tuple[str, str]) -> Iterator[av.VideoFrame]:
    """Runs frames through FFmpeg's filters, and keeps their timestamps.

    Args:
        frames: Frames of one size and pixel format.
        *filters: Each filter's name and arguments. It must give one frame for each that it takes.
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
    """Deinterlaces from the first interlaced frame on. Progressive frames pass unchanged."""
    for frame in frames:
        if frame.interlaced_frame:
            findings.interlaced = True
            remaining = itertools.chain([frame], frames)
            yield from filtered(remaining, ("bwdif", "mode=send_frame:deint=interlaced"))
        else:
            yield frame


def _fit_inside(size: tuple[int, int], aspect: float) -> tuple[int, int]:
    """Returns the largest (height, width) of this aspect ratio that leaves even bars in `size`."""
    height, width = size
    narrowing = aspect * height / width
    if abs(narrowing - 1) < _SAME_SHAPE:
        return size
    if narrowing < 1:
        return height, _between_bars(width, narrowing)
    return _between_bars(height, 1 / narrowing), width


def _between_bars(side: int, share: float) -> int:
    """Returns about this share of a side, leaving an even number of pixels at either end."""
    return side - 4 * min(round(side * (1 - share) / 4), (side - 1) // 4)


def _with_bars(frame: av.VideoFrame, size: tuple[int, int], coding: pixels.Coding) -> av.VideoFrame:
    """Centres a frame on a black one of `size`."""
    framed = pixels.black_frame(size, coding)
    for target, plane in zip(pixels.planes_of(framed), pixels.planes_of(frame), strict=True):
        top, left = (np.array(target.shape) - plane.shape) // 2
        target[top : top + plane.shape[0], left : left + plane.shape[1]] = plane
    framed.pts, framed.time_base, framed.duration = frame.pts, frame.time_base, frame.duration
    return framed
