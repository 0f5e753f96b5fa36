"""Opens an input video, describes it, and reads its frames as planes or as RGB."""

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

from ovs_jax.errors import InputError, check_number
from ovs_jax.frames import MAX_SIDE, Clip, Frame
from ovs_jax.orientation import Orientation
from ovs_jax.video import decode, demux, pixels, side_data
from ovs_jax.video.conform import conform
from ovs_jax.video.damage import Findings
from ovs_jax.video.folders import find_images

MAX_HOURS = 48
_WHOLE = (-math.inf, math.inf)
PRIMING = 0.05  # Seconds. Sound that leads the picture by less is only its encoder warming up.


@dataclass(frozen=True)
class Source:
    """A video file or a folder of images that has been found readable.

    Times are in seconds on the file's own clock, with its joins closed.
    """

    path: Path
    first: av.VideoFrame  # The file's first frame. It carries the size, colour tags and side data.
    coding: pixels.Coding  # The planar coding that frames are worked on in.
    codec: str | None  # None for a folder.
    rate: Fraction  # Frames a second.
    pixel_aspect: Fraction
    count: int | None  # Frames, as far as the header tells.
    zero: float  # The time that becomes 0 in an output.
    span: tuple[float, float] = _WHOLE  # The part that is wanted.
    findings: Findings = field(default_factory=Findings)  # They grow as the file is read.

    @property
    def size(self) -> tuple[int, int]:
        """The stored frames' (height, width)."""
        return self.first.height, self.first.width

    @property
    def orientation(self) -> Orientation:
        """How a player shows the stored frames."""
        return side_data.orientation(self.first)

    @property
    def is_trimmed(self) -> bool:
        """Whether the wanted part starts after the file does."""
        return self.span[0] > -math.inf

    @property
    def length(self) -> float:
        """How long an output may last, which is infinite unless the end is trimmed."""
        return self.span[1] - self.zero

    def damage(self) -> str | None:
        """Says where the wanted part is broken, as far as it has been read."""
        times = list(self.findings.damage)  # A copy, since a reading may be adding to them.
        wanted = [time for time in times if self.span[0] <= time < self.span[1]]
        if not wanted:
            return None
        earliest = min(wanted)
        start = self.first.time if self.is_trimmed else self.zero
        place = f"broken at {max(earliest - start, 0):.2f} s"
        what = self.findings.damage[earliest]
        return f"{place} ({what})" if what else place

    def decoded(self) -> Iterator[av.VideoFrame]:
        """Yields progressive frames of one size and coding, however the stream changes."""
        alpha = pixels.may_be_transparent(self.coding.format)
        frames = _decode(self.path, self.findings, self.span, alpha=alpha)
        with contextlib.closing(frames):
            yield from conform(frames, self.size, self.coding, self.findings)

    def clip(self) -> Clip:
        """Returns the frames as planes, for the pipeline."""

        def frames() -> Iterator[Frame]:
            for frame in self.decoded():
                yield Frame(frame.time, pixels.planes_of(frame), (frame.pts or 0, frame.duration))

        levels = self.coding.levels()
        return Clip(frames, self.size, levels, float(self.pixel_aspect), self.orientation)

    def rgb(
        self, max_frames: int | None = None, max_width: int | None = None
    ) -> Iterator[np.ndarray]:
        """Yields 8-bit RGB frames (H, W, 3), turned as a player shows them.

        Args:
            max_frames: The most frames to yield.
            max_width: Wider frames are shrunk to this many pixels, and to an even height.
        """
        orientation = self.orientation
        for frame in itertools.islice(self.decoded(), max_frames):
            image = orientation.image(frame.to_ndarray(format="rgb24"))
            height, width = image.shape[:2]
            if max_width and width > max_width:
                even_height = max(2 * round(height * max_width / width / 2), 2)
                image = cv2.resize(image, (max_width, even_height), interpolation=cv2.INTER_AREA)
            yield np.ascontiguousarray(image)


def open_source(path: str | Path, start: float | None = None, end: float | None = None) -> Source:
    """Checks that `path` holds readable video, and describes it.

    Args:
        path: A video file, or a folder of images.
        start: Where the wanted part starts, in seconds from the first frame.
        end: Where it ends, likewise.
    """
    source = _describe(Path(path))
    if start is not None or end is not None:
        end = math.inf if end in (None, math.inf) else check_number("end", end)
        start = check_number("start", start or 0)
        source = _trim(source, start, end)
    if (source.count or 0) > MAX_HOURS * 3600 * source.rate:
        raise InputError(
            f"{path}: is over the limit of {MAX_HOURS} hours; choose a part with --start and --end"
        )
    return source


def open_for_warping(
    path: str | Path, start: float | None = None, end: float | None = None
) -> Source:
    """Opens a source like `open_source`, but refuses one that warping would ruin.

    An alpha channel that is opaque throughout is dropped.
    """
    source = open_source(path, start, end)
    if kind := side_data.immersive_kind(source.first):
        raise InputError(
            f"{path}: is {kind} video, which would be ruined if it were warped as one flat picture"
        )
    if pixels.may_be_transparent(source.coding.format) and _is_opaque(source):
        opaque = pixels.planar_format(source.first.format.name, alpha=False)
        return replace(source, coding=source.coding._replace(format=opaque))
    return source


def _describe(path: Path) -> Source:
    first = _first_frame(path, _WHOLE)
    if first is None:
        raise InputError(f"{path}: none of its frames can be decoded")
    if max(first.width, first.height) > MAX_SIDE:
        raise InputError(
            f"{path}: {first.width}x{first.height} is over the limit of {MAX_SIDE} pixels a side"
        )

    def planar_coding(*, separate_alpha: bool) -> pixels.Coding:
        alpha = separate_alpha or pixels.may_be_transparent(first.format.name)
        planar = pixels.planar_format(first.format.name, alpha=alpha)
        return pixels.coding_of(first)._replace(format=planar)

    if path.is_dir():
        return Source(
            path,
            first,
            planar_coding(separate_alpha=False),
            codec=None,
            rate=demux.DEFAULT_RATE,
            pixel_aspect=Fraction(1),
            count=len(find_images(path)),
            zero=first.time,
        )
    with demux.open_input(path) as container:
        stream = demux.picture_stream(container, path)
        rate = demux.frame_rate(stream)
        if stream.frames:
            count = demux.stated_frames(stream)
        else:
            count = round((container.duration or 0) / av.time_base * rate)
        return Source(
            path,
            first,
            planar_coding(separate_alpha=decode.has_separate_alpha(stream)),
            codec=demux.codec_name(stream),
            rate=rate,
            pixel_aspect=stream.sample_aspect_ratio or Fraction(1),
            count=count or None,
            zero=_zero(container, first.time),
        )


def _zero(container: av.container.InputContainer, first_frame: float) -> float:
    """Returns the time that becomes 0 in an output.

    A file that starts near 0 keeps its timestamps. Another starts with its picture, or with its
    sound if that is earlier.
    """
    starts = [first_frame]
    for stream in container.streams.audio:
        if stream.start_time is not None and stream.time_base:
            starts.append(float(stream.start_time * stream.time_base))
    if 0 <= min(starts) <= 2 * PRIMING:
        return 0
    return min(starts) if first_frame - min(starts) > PRIMING else first_frame


def _trim(source: Source, start: float, end: float) -> Source:
    """Narrows a source to the frames from `start` to `end` seconds after its first."""
    if not 0 <= start < end:
        raise InputError(
            f"the time range must start at 0 or later and before it ends, not {start:g} to {end:g}"
        )
    # Containers round their timestamps, so a frame due just at either end counts as after it.
    rounding = min(max(float(source.first.time_base or 0), 1e-4), 1e-3)
    span = (source.first.time + start - rounding, source.first.time + end - rounding)
    first = _first_frame(source.path, span) if start <= MAX_HOURS * 3600 else None
    if first is None:
        raise InputError(f"{source.path}: has no frames in that time range")
    count = source.count
    if count:
        end_frame = min(count, end * source.rate)
        count = max(round(end_frame - start * source.rate), 1)
    if start == 0:
        return replace(source, span=(-math.inf, span[1]), count=count)
    return replace(source, span=(first.time, span[1]), zero=first.time, count=count)


def _is_opaque(source: Source) -> bool:
    # Conversion between depths can leave the highest level just short of the peak.
    opaque = 0.995 * source.coding.levels().peak
    return all(pixels.planes_of(frame)[-1].min() >= opaque for frame in source.decoded())


def _first_frame(path: Path, span: tuple[float, float]) -> av.VideoFrame | None:
    with contextlib.closing(_decode(path, Findings(), span)) as frames:
        return next((item.frame for item in frames), None)


def _decode(
    path: Path, findings: Findings, span: tuple[float, float], *, alpha: bool = False
) -> Generator[decode.Decoded, None, None]:
    start, end = span
    if path.is_dir():
        frames = decode.decode_images(path, findings)
    else:
        frames = decode.decode_file(path, findings, start, alpha=alpha)
    with contextlib.closing(frames):
        for item in frames:
            if item.frame.time >= end:
                return
            if item.frame.time >= start:
                yield item
