"""Decodes a file or a folder of images into frames in display order, with rising timestamps."""

import collections
import heapq
from collections.abc import Callable, Generator, Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import cv2

from ovs_jax.errors import InputError
from ovs_jax.video import demux
from ovs_jax.video.clock import on_one_clock
from ovs_jax.video.damage import DamageWatch, Findings
from ovs_jax.video.folders import find_images

_REORDERED = 16  # The most frames by which decoding times are out of step with the pictures.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own ignore WebM's transparency.


class Decoded(NamedTuple):
    """A frame, and the shape of its pixels, which PyAV's frames do not tell."""

    frame: av.VideoFrame
    stretch: Fraction = Fraction(1)  # Its pixel aspect ratio, over that of the file's first frame.


def decode_images(folder: Path, findings: Findings) -> Generator[Decoded, None, None]:
    """Yields a folder's images at 30 frames a second. An unreadable one counts as damage."""
    size = None
    for index, file in enumerate(find_images(folder)):
        frame = _decode_image(file)
        if frame is None:
            findings.damage[float(index / demux.DEFAULT_RATE)] = file.name
            continue
        size = size or (frame.width, frame.height)
        if size != (frame.width, frame.height):
            raise InputError(
                f"{file}: {frame.width}x{frame.height}, but the first image is {size[0]}x{size[1]}"
            )
        frame.pts = index
        frame.duration = 1
        frame.time_base = 1 / demux.DEFAULT_RATE
        yield Decoded(frame)


def decode_file(
    path: Path, findings: Findings, start: float = 0, *, alpha: bool = False
) -> Generator[Decoded, None, None]:
    """Yields a file's readable frames in display order.

    Args:
        path: The video file.
        findings: Records the damage and the leaps that reading meets.
        start: Seconds on the file's clock. Frames before this time may be skipped.
        alpha: Whether frames include transparency that is stored beside the picture.
    """
    with demux.open_input(path) as container:
        stream = demux.picture_stream(container, path)
        decoder = stream.codec_context
        if alpha and has_separate_alpha(stream):
            name = _ALPHA_DECODERS[decoder.name]
            decoder = av.VideoCodecContext.create(name, "r")  # type: ignore[assignment]
        decoder.thread_type = "AUTO"
        decoder.thread_count = min(max(cv2.getNumberOfCPUs() // 2, 1), 16)  # Two readings run.
        stretch_of = _stretch_tracker(decoder)
        demux.seek_before(stream, start)

        watch = DamageWatch(container, stream, findings)
        packets = watch.stored(demux.readable_packets(container, watch.failed))
        packets = on_one_clock(packets, stream, on_leap=findings.leaps.__setitem__)
        frames = _decode_packets(decoder, watch.timed(packets), watch.failed)
        frames = _in_time_order(frames, stream)
        for frame in watch.decoded(frames):
            yield Decoded(frame, stretch_of(frame))


def has_separate_alpha(stream: av.VideoStream) -> bool:
    """Tells whether a track has WebM's transparency, which lies beside each packet."""
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    return tags.get("alpha_mode") == "1" and stream.codec_context.name in _ALPHA_DECODERS


def _decode_image(file: Path) -> av.VideoFrame | None:
    try:
        with demux.open_input(file) as container:
            return next(container.decode(demux.picture_stream(container, file)), None)
    except (InputError, av.FFmpegError):
        return None


def _decode_packets(
    decoder: av.VideoCodecContext, packets: Iterable[av.Packet], on_failure: Callable[[], None]
) -> Iterator[av.VideoFrame]:
    def decoded(packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            return decoder.decode(packet)
        except av.FFmpegError:
            on_failure()
            return []

    for packet in packets:
        yield from decoded(packet)
    yield from decoded(None)


def _in_time_order(
    frames: Iterable[av.VideoFrame], stream: av.VideoStream
) -> Iterator[av.VideoFrame]:
    """Gives the frames rising timestamps.

    Decoders give pictures in order, but AVI shuffles their times and raw streams have none.
    """
    assert stream.time_base
    interval = 1 / (demux.frame_rate(stream) * stream.time_base)  # In ticks.
    is_shuffled = demux.lacks_presentation_times(stream) and stream.codec_context.has_b_frames
    window = _REORDERED if is_shuffled else _REORDERED // 4  # Careless muxers shuffle a few, too.
    is_guessed = stream.container.format.name == "mpeg"
    waiting: collections.deque[av.VideoFrame] = collections.deque()
    stamps: list[Fraction | int] = []
    latest: Fraction | int | None = None
    released: int | None = None

    def release() -> av.VideoFrame:
        nonlocal released
        frame = waiting.popleft()
        stamp = round(heapq.heappop(stamps))
        if released is not None:
            # Most of a program stream's times are guessed, at times wrongly. Between two that
            # agree, the rate is even.
            if is_guessed and _keeps_even_rate(released, stamps, interval):
                stamp = round(released + interval)
            stamp = max(stamp, released + 1)
        frame.time_base = stream.time_base
        frame.pts = released = stamp
        return frame

    for frame in frames:
        following = 0 if latest is None else latest + interval
        stamp = following if frame.pts is None else frame.pts
        latest = stamp if latest is None else max(latest, stamp)
        heapq.heappush(stamps, stamp)
        waiting.append(frame)
        if len(waiting) > window:
            yield release()
    while waiting:
        yield release()


def _keeps_even_rate(previous: int, later: Iterable[Fraction | int], interval: Fraction) -> bool:
    """Tells whether any later frame is due where an even rate would put it.

    Args:
        previous: The timestamp of the frame before the current one, in ticks.
        later: The timestamps of the frames after the current one, in any order.
        interval: The ticks from one frame to the next.
    """
    return any(
        abs(stamp - previous - count * interval) < interval / 10
        for count, stamp in enumerate(sorted(later), 2)
    )


def _stretch_tracker(decoder: av.VideoCodecContext) -> Callable[[av.VideoFrame], Fraction]:
    """Returns a function that gives each frame's `Decoded.stretch`, to be called in order.

    The decoder tells only the aspect of the frames that it has reached, a few ahead. Aspect changes
    at keyframes, so it is read there.
    """
    first = decoder.sample_aspect_ratio
    stretch = Fraction(1)

    def stretch_of(frame: av.VideoFrame) -> Fraction:
        nonlocal first, stretch
        aspect = decoder.sample_aspect_ratio
        has_same_size = (decoder.width, decoder.height) == (frame.width, frame.height)
        if frame.key_frame and aspect and has_same_size:
            first = first or aspect
            stretch = aspect / first
        return stretch

    return stretch_of
