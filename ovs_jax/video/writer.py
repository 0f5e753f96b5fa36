"""Writes video files."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.sidedata.sidedata import Type

from ovs_jax.errors import InputError
from ovs_jax.files import CONTAINERS, complete_or_absent
from ovs_jax.types import Frame
from ovs_jax.video import pixels, tracks
from ovs_jax.video.decode import open_input
from ovs_jax.video.encoder import Encoding, add_video_stream
from ovs_jax.video.source import Source

_LOG = logging.getLogger(__name__)


def write_like(source: Source, frames: Iterable[Frame], size: tuple[int, int], path: Path, encoding: Encoding) -> None:
    """Write `frames` in place of the source's picture, keeping the rest of the file. Every problem that can
    be known beforehand is raised before the first frame is asked for."""
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(_open_output(path))
        stream = add_video_stream(output, source, size, encoding)
        context = stream.codec_context
        others: Iterator[av.Packet] = iter(())
        if source.codec is not None:
            others = tracks.carry_tracks(
                stack.enter_context(open_input(source.path)), source.path, output, stream, source.span
            )
        if "mp4" in output.format.name and any("." in key for key in output.metadata):
            output.container_options["movflags"] = "use_metadata_tags"  # Phones' own keys, such as the location.
        _name_losses(source, context.pix_fmt or "", output.format.name)
        output.start_encoding()
        like = source.first.reformat(format=source.format)
        assert source.first.time_base and context.time_base
        per_tick = source.first.time_base / context.time_base
        zero = round(source.span[0] / source.first.time_base) if source.span else 0
        other, last = next(others, None), None
        for frame in frames:
            picture = pixels.frame_of(frame.planes, source.format)
            picture.colorspace, picture.color_range = like.colorspace, like.color_range
            picture = picture.reformat(
                format=context.pix_fmt,
                dst_colorspace="ITU709"
                if like.format.is_rgb and context.format and not context.format.is_rgb
                else None,
                dst_color_range=context.color_range,
            )
            picture.color_primaries, picture.color_trc = context.color_primaries, context.color_trc
            stamp, duration = round((frame.stamp[0] - zero) * per_tick), round(frame.stamp[1] * per_tick)
            picture.pts = last = stamp if last is None else max(stamp, last + 1)
            picture.duration, picture.time_base = duration, context.time_base
            for packet in stream.encode(picture):
                while other is not None and tracks.seconds(other) <= tracks.seconds(packet):
                    output.mux(other)
                    other = next(others, None)
                output.mux(packet)
        output.mux(stream.encode(None))
        while other is not None:
            output.mux(other)
            other = next(others, None)


def write_rgb(frames: Iterable[np.ndarray], path: Path, fps: int = 30, crf: int = 17) -> None:
    """Write 8-bit RGB frames of an even size as H.264."""
    with _open_output(path) as output:
        stream = output.add_stream("libx264", rate=fps, options={"crf": str(crf), "preset": "veryfast"})
        stream.codec_context.colorspace = 6  # BT.601, the matrix that the conversion uses.
        for index, frame in enumerate(frames):
            if index == 0:
                stream.height, stream.width = frame.shape[:2]
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        output.mux(stream.encode(None))


@contextlib.contextmanager
def _open_output(path: Path) -> Iterator[OutputContainer]:
    if path.suffix.lower() not in CONTAINERS:
        raise InputError(f"{path}: the name must end in one of {', '.join(sorted(CONTAINERS))}")
    try:
        with complete_or_absent(path) as partial, av.open(str(partial), "w", CONTAINERS[path.suffix.lower()]) as output:
            yield output
    except InputError:
        raise
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error


def _name_losses(source: Source, pixel_format: str, container: str) -> None:
    carried = set(source.first.side_data)
    lost = {
        "transparency": pixels.has_alpha(source.format) and not pixels.has_alpha(pixel_format),
        "full bit depth": pixels.bit_depth(pixel_format) < pixels.bit_depth(source.format),
        "rotation": source.first.rotation and container not in ("mp4", "mov", "matroska", "webm"),
        "Dolby Vision metadata": Type.DOVI_RPU_BUFFER in carried,
        "HDR10+ metadata": Type.DYNAMIC_HDR_PLUS in carried,
    }
    if names := [name for name, is_lost in lost.items() if is_lost]:
        _LOG.warning("%s: the output cannot hold its %s", source.path, " or ".join(names))
