"""Writes video files: it plans one, writes it, and checks it before it takes its name."""

import contextlib
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import av
import numpy as np

from ovs_jax.errors import InputError, printable
from ovs_jax.frames import Frame
from ovs_jax.runtime.files import complete_or_absent
from ovs_jax.video.containers import AVI, container_for
from ovs_jax.video.encoder import Encoding
from ovs_jax.video.header import Track, find_mismatch, read_header
from ovs_jax.video.mux import write_file
from ovs_jax.video.pixels import BT601_NTSC
from ovs_jax.video.plan import plan_output
from ovs_jax.video.source import PRIMING, Source

_LOG = logging.getLogger(__name__)


def write_like(
    source: Source, frames: Iterable[Frame], size: tuple[int, int], path: Path, encoding: Encoding
) -> None:
    """Writes frames in place of the source's picture, and keeps the rest.

    Before the first frame is asked for, every problem that can be foreseen is raised, and one line
    is logged that names whatever is converted or left out. A finished file that differs from its
    plan is an error, and is not kept.

    Args:
        source: The input, whose other tracks and labels are kept.
        frames: The new picture, in the source's coding and with its timestamps.
        size: The frames' (height, width).
        path: The output. Its ending picks the container.
        encoding: The user's choices for the picture's encoder.
    """
    container = container_for(path)
    if container == AVI and 0 < source.first.time - source.zero <= PRIMING:
        source = replace(source, zero=source.first.time)  # AVI would start with an empty frame.
    with _writing(path) as partial:
        plan = plan_output(source, size, container, encoding, scratch=partial)
        _tell(source, plan.notes)
        picture = Track("picture", "video", plan.layout.picture.encoder.canonical_name)
        write_file(partial, plan.layout, source, _tallied(frames, picture, source.zero))
        if container == AVI:  # It shows the first frame from time 0, however late that is due.
            picture.start = 0
        side_tracks = [fate.expected for fate in plan.layout.fates if fate.expected]
        written = read_header(partial, container)
        if mismatch := find_mismatch(written, plan.trial, [picture, *side_tracks]):
            raise InputError(
                f"{path}: not saved, because it did not read back as planned: {mismatch}; try .mkv"
            )
    _tell(source, _what_reading_did(source))


def write_rgb(frames: Iterable[np.ndarray], path: Path, fps: int = 30, crf: int = 17) -> None:
    """Writes 8-bit RGB frames (H, W, 3) of an even size as H.264."""
    container = container_for(path)
    options = {"crf": str(crf), "preset": "veryfast"}
    with (
        _writing(path) as partial,
        av.open(str(partial), "w", container.muxer, dict(container.options)) as output,
    ):
        try:
            stream = output.add_stream("libx264", rate=fps, options=options)
        except ValueError as error:
            raise InputError(f"{container.name} cannot hold h264 video") from error
        stream.codec_context.colorspace = BT601_NTSC  # The matrix that the conversion uses.
        for index, frame in enumerate(frames):
            if index == 0:
                stream.height, stream.width = frame.shape[:2]
            picture = av.VideoFrame.from_ndarray(frame, format="rgb24")
            output.mux(stream.encode(picture))
        output.mux(stream.encode(None))


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[Path]:
    """Wraps `complete_or_absent`, and turns FFmpeg's and the system's errors into one line."""
    try:
        with complete_or_absent(path) as partial:
            yield partial
    except InputError:
        raise
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error


def _tallied(frames: Iterable[Frame], picture: Track, zero: float) -> Iterator[Frame]:
    """Passes frames on, and records their number and their times in the expected `picture`."""
    for count, frame in enumerate(frames, 1):
        picture.packets = count
        picture.end = frame.time - zero
        if count == 1:
            picture.start = picture.end
        yield frame


def _what_reading_did(source: Source) -> list[str]:
    """Says what was done to the input's frames that only reading all of them could show."""
    findings = source.findings
    start, end = source.span
    notes = []
    if findings.interlaced:
        notes.append("deinterlaced it, and saved progressive frames")
    if findings.reshaped:
        height, width = source.size
        notes.append(f"fitted the frames of another size or shape into {width}x{height}")
    if findings.undecodable_start and not source.is_trimmed:
        count = findings.undecodable_start
        notes.append(f"left out its first {count} frames, which precede its first whole picture")
    gaps = [time - source.zero for time in findings.gaps if start <= time < end]
    if gaps:
        places = f"at {gaps[0]:.2f} s"
        if len(gaps) > 1:
            places += f" and in {len(gaps) - 1} more places"
        notes.append(f"frames are missing {places}, dropped in recording or lost since")
    for time, length in sorted(findings.leaps.items())[:3]:
        if start <= time < end:
            output_time = time - source.zero
            notes.append(f"closed a gap of {length:.0f} s in the recording at {output_time:.2f} s")
    return notes


def _tell(source: Source, notes: list[str]) -> None:
    if notes:
        _LOG.warning("%s", printable(f"{source.path}: {'; '.join(notes)}"))
