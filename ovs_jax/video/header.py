"""Reads back what was written, and holds it against what was meant."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
from av.stream import Stream

from ovs_jax.errors import InputError
from ovs_jax.video import demux, matroska
from ovs_jax.video.containers import Container

_TIME_TOLERANCE = 0.3  # Seconds. Codecs pad sound to whole packets at both ends.
_ASPECT_TOLERANCE = 0.002


@dataclass
class Track:
    """One track of a file. As an expectation, a None matches anything. Times are in seconds."""

    name: str  # In the user's words.
    kind: str  # "video", "audio", "subtitle", "data", "attachment" or "cover".
    codec: str | None = None
    channels: int | None = None
    packets: int | None = None
    start: float | None = None
    end: float | None = None  # Sound's very end, but the time of a picture's last frame.
    layout: str = ""  # The name of its channels' layout, once it is read back.


class Header(NamedTuple):
    """What a file turns out to hold."""

    tracks: list[Track]
    first: av.VideoFrame | None  # The picture's first frame, if it can be decoded.
    pixel_aspect: Fraction
    chroma_siting: str | None
    # Of the file and all its tracks. Muxers rename tags, but keep their values.
    tag_values: set[str]
    chapters: int


def kind_of(stream: Stream) -> str:
    """Returns a stream's `Track.kind`."""
    return "cover" if demux.is_cover(stream) else stream.type


def read_header(path: Path, container: Container) -> Header:
    """Describes a written file from its packets too, since most headers state no lengths."""
    with av.open(str(path), "r", container.demuxer, metadata_errors="replace") as written:
        tracks = [
            Track(stream.type, kind_of(stream), demux.codec_name(stream), packets=0)
            for stream in written.streams
        ]
        pictures = (stream for stream in written.streams.video if not demux.is_cover(stream))
        picture = next(pictures, None)
        first = None
        for packet in demux.readable_packets(written):
            track = tracks[packet.stream.index]
            _count(packet, track)
            if packet.stream is picture and first is None:
                first = next(iter(picture.decode(packet)), None)
            elif track.kind == "audio" and track.channels is None:
                _note_channels(packet, track)
        if picture and first is None:
            first = next(iter(picture.decode(None)), None)
        tags = [written.metadata, *(stream.metadata for stream in written.streams)]
        stated_aspect = picture.sample_aspect_ratio if picture else None
        return Header(
            tracks,
            first,
            pixel_aspect=stated_aspect or Fraction(1),
            chroma_siting=matroska.sampling_of(picture).chroma_siting if picture else None,
            tag_values={value for group in tags for value in group.values()},
            chapters=len(written.chapters()),
        )


def run_trial(write: Callable[[], None], path: Path, container: Container) -> Header | None:
    """Has a short trial file written, and reads it back.

    Args:
        write: Writes the file.
        path: Where `write` puts it.
        container: The file's container.

    Returns:
        What the file holds, or None if FFmpeg refuses to write or to read it.
    """
    try:
        write()
        return read_header(path, container)
    except (InputError, av.OSError):  # A bad setting or a full disk is no verdict on the container.
        raise
    except (av.FFmpegError, ValueError):
        return None


def find_mismatch(header: Header, trial: Header, tracks: Sequence[Track]) -> str | None:
    """Says how a finished file differs from its plan, if it does.

    Args:
        header: What the file holds.
        trial: What a file of one frame held, on which the plan was settled.
        tracks: The tracks that it should hold, with the picture first.
    """
    assert trial.first
    if header.first is None:
        return "the picture cannot be decoded"
    found = _size_and_format(header.first)
    planned = _size_and_format(trial.first)
    if found != planned:
        return f"the picture is {found}, not {planned}"
    if not is_same_aspect(header.pixel_aspect, trial.pixel_aspect):
        return f"the pixel aspect ratio is {header.pixel_aspect}, not {trial.pixel_aspect}"
    # Some muxers delay all tracks alike, so times count from the picture's start.
    picture = next(track for track in header.tracks if track.kind == "video")
    delay = (picture.start or 0) - (tracks[0].start or 0)
    unmatched = list(header.tracks)
    for expected in tracks:
        # Containers may list tracks in another order.
        candidates = [track for track in unmatched if track.kind == expected.kind]
        differences = [_difference(track, expected, delay) for track in candidates]
        if None not in differences:
            return f"the {expected.name} {differences[0] if differences else 'is missing'}"
        unmatched.remove(candidates[differences.index(None)])
    return None


def is_same_aspect(first: Fraction, second: Fraction) -> bool:
    """Tells whether two aspect ratios differ only by rounding."""
    return math.isclose(first, second, rel_tol=_ASPECT_TOLERANCE)


def is_same_codec(track: Track, expected: Track) -> bool:
    """Tells whether a track has the expected codec. MPEG streams label MP2 and MP3 alike."""
    return expected.codec in (None, track.codec) or {track.codec, expected.codec} == {"mp2", "mp3"}


def _size_and_format(frame: av.VideoFrame) -> str:
    return f"{frame.width}x{frame.height} {frame.format.name}"


def _difference(track: Track, expected: Track, delay: float) -> str | None:
    if not is_same_codec(track, expected):
        return f"is {track.codec}, not {expected.codec}"
    if expected.channels not in (None, track.channels):
        return f"has {track.channels or 0} channels, not {expected.channels}"
    if expected.packets not in (None, track.packets):
        unit = "frames" if track.kind == "video" else "packets"
        return f"has {track.packets} {unit}, not {expected.packets}"
    times = [("starts", track.start, expected.start), ("ends", track.end, expected.end)]
    for verb, found, wanted in times:
        if wanted is not None and (found is None or abs(found - delay - wanted) > _TIME_TOLERANCE):
            return f"{verb} at {(found or 0) - delay:.2f} s, not at {wanted:.2f} s"
    return None


def _count(packet: av.Packet, track: Track) -> None:
    """Adds a packet to a track's count and span, unless an edit list hides it."""
    if packet.is_discard:
        return
    track.packets = (track.packets or 0) + 1
    time = demux.presentation_time(packet)
    if time is not None:
        end = time + demux.duration(packet) if track.kind == "audio" else time
        track.start = time if track.start is None else min(track.start, time)
        track.end = end if track.end is None else max(track.end, end)


def _note_channels(packet: av.Packet, track: Track) -> None:
    """Records the channels that a packet of sound really decodes to."""
    with contextlib.suppress(av.FFmpegError):
        for frame in packet.decode():
            track.channels = frame.layout.nb_channels
            track.layout = frame.layout.name
