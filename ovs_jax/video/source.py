"""An input video: what it is, and its frames as planes or as RGB."""

import contextlib
import itertools
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.types import MAX_SIDE, Clip, Frame
from ovs_jax.video import decode, pixels


@dataclass(frozen=True)
class Source:
    """A video file or a folder of images that has been found readable."""

    path: Path
    first: av.VideoFrame  # As decoded; it carries the size, colour tags and side data.
    codec: str | None  # None for a folder.
    rate: Fraction
    pixel_aspect: Fraction
    count: int | None  # Frames, as far as the header tells.
    damage: set[float] = field(default_factory=set)  # Grows as reading meets broken places; seconds.

    @property
    def format(self) -> str:
        """The planar pixel format that frames are worked on in."""
        return pixels.planar_format(self.first.format.name)

    def decoded(self) -> Iterator[av.VideoFrame]:
        """Progressive frames of one size and format, even where the stream changes its own midway."""
        with contextlib.closing(_decode(self.path, self.damage)) as stream:
            frames = (frame.reformat(self.first.width, self.first.height, self.format) for frame in stream)
            yield from decode.deinterlace(frames) if self.first.interlaced_frame else frames

    def clip(self) -> Clip:
        """The frames as planes, for the pipeline."""
        levels = pixels.levels_of(self.first.reformat(format=self.format))

        def frames() -> Iterator[Frame]:
            for frame in self.decoded():
                yield Frame(frame.time, pixels.planes_of(frame), (frame.pts or 0, frame.duration))

        return Clip(frames, (self.first.height, self.first.width), levels, float(self.pixel_aspect))

    def rgb(self, max_frames: int | None = None, max_width: int | None = None) -> Iterator[np.ndarray]:
        """The frames as 8-bit RGB, the way up that a player shows them, shrunk to at most `max_width`."""
        for frame in itertools.islice(self.decoded(), max_frames):
            image = np.rot90(frame.to_ndarray(format="rgb24"), round(self.first.rotation / 90))
            height, width = image.shape[:2]
            if max_width and width > max_width:
                size = (max_width, max(2 * round(height * max_width / width / 2), 2))
                image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
            yield np.ascontiguousarray(image)


def open_source(path: str | Path) -> Source:
    """Check that `path` holds video that can be worked on, and describe it."""
    path = Path(path)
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


def _decode(path: Path, damage: set[float]) -> Generator[av.VideoFrame, None, None]:
    return decode.decode_images(path) if path.is_dir() else decode.decode_file(path, damage)
