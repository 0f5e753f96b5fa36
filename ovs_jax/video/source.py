"""An input video: what it is, and its frames as planes or as RGB."""

import contextlib
import itertools
import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.types import MAX_SIDE, Clip, Frame
from ovs_jax.video import decode, pixels

MAX_HOURS = 48


@dataclass(frozen=True)
class Source:
    """A video file or a folder of images that has been found readable."""

    path: Path
    first: av.VideoFrame  # As decoded; it carries the size, colour tags and side data.
    codec: str | None  # None for a folder.
    rate: Fraction
    pixel_aspect: Fraction
    count: int | None  # Frames, as far as the header tells.
    span: tuple[float, float] | None = None  # The part that is wanted, on the file's own clock.
    damage: set[float] = field(default_factory=set)  # Grows as reading meets broken places; seconds.

    @property
    def format(self) -> str:
        """The planar pixel format that frames are worked on in."""
        return pixels.planar_format(self.first.format.name)

    @property
    def turns(self) -> int:
        """A player shows the frames after `np.rot90` this many times."""
        return round(self.first.rotation / 90) % 4

    def decoded(self) -> Iterator[av.VideoFrame]:
        """Progressive frames of one size and format, even where the stream changes its own midway."""
        with contextlib.closing(_decode(self.path, self.damage, self.span)) as stream:
            frames = (frame.reformat(self.first.width, self.first.height, self.format) for frame in stream)
            yield from decode.deinterlace(frames) if self.first.interlaced_frame else frames

    def clip(self) -> Clip:
        """The frames as planes, for the pipeline."""
        levels = pixels.levels_of(self.first.reformat(format=self.format))

        def frames() -> Iterator[Frame]:
            for frame in self.decoded():
                yield Frame(frame.time, pixels.planes_of(frame), (frame.pts or 0, frame.duration))

        return Clip(frames, (self.first.height, self.first.width), levels, float(self.pixel_aspect), self.turns)

    def rgb(self, max_frames: int | None = None, max_width: int | None = None) -> Iterator[np.ndarray]:
        """The frames as 8-bit RGB, the way up that a player shows them, shrunk to at most `max_width`."""
        for frame in itertools.islice(self.decoded(), max_frames):
            image = np.rot90(frame.to_ndarray(format="rgb24"), self.turns)
            height, width = image.shape[:2]
            if max_width and width > max_width:
                size = (max_width, max(2 * round(height * max_width / width / 2), 2))
                image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
            yield np.ascontiguousarray(image)


def open_source(path: str | Path, start: float | None = None, end: float | None = None) -> Source:
    """Check that `path` holds video that can be worked on, and describe it; or its part from `start` to `end`,
    in seconds from its first frame."""
    source = _describe(Path(path))
    if start is not None or end is not None:
        start, end = start or 0, math.inf if end is None else end
        if not 0 <= start < end:
            raise InputError(f"the time range must start at 0 or later and before it ends, not {start:g} to {end:g}")
        span = (source.first.time + start - 1e-4, source.first.time + end - 1e-4)
        count = source.count and round(min(source.count, end * source.rate) - start * source.rate)
        with contextlib.closing(_decode(source.path, set(), span)) as frames:
            if start > MAX_HOURS * 3600 or (first := next(frames, None)) is None:
                raise InputError(f"{path}: has no frames in that time range")
        source = replace(source, span=(first.time, span[1]), count=count and max(count, 1))
    if (source.count or 0) > MAX_HOURS * 3600 * source.rate:
        raise InputError(f"{path}: is over the limit of {MAX_HOURS} hours; choose a part with --start and --end")
    return source


def _describe(path: Path) -> Source:
    with contextlib.closing(_decode(path, set())) as frames:
        first = next(frames, None)
    if first is None:
        raise InputError(f"{path}: none of its frames can be decoded")
    if max(first.width, first.height) > MAX_SIDE:
        raise InputError(f"{path}: {first.width}x{first.height} is over the limit of {MAX_SIDE} pixels a side")
    if path.is_dir():
        return Source(path, first, None, decode.IMAGE_RATE, Fraction(1), len(decode.image_files(path)))
    with decode.open_input(path) as container:
        stream = decode.video_stream(container, path)
        rate = decode.frame_rate(stream)
        count = stream.frames or round((container.duration or 0) / av.time_base * rate) or None
        return Source(path, first, stream.codec.canonical_name, rate, stream.sample_aspect_ratio or Fraction(1), count)


def _decode(
    path: Path, damage: set[float], span: tuple[float, float] | None = None
) -> Generator[av.VideoFrame, None, None]:
    start, end = span or (-math.inf, math.inf)
    with contextlib.closing(
        decode.decode_images(path) if path.is_dir() else decode.decode_file(path, damage, start)
    ) as frames:
        for index, frame in enumerate(frame for frame in frames if frame.time >= start):
            if frame.time >= end:
                return
            if span and not index:
                damage.clear()  # What lies before the part does not concern it.
            yield frame
