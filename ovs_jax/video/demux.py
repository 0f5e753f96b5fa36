"""Opens an input file, and reads its packets."""

import itertools
import statistics
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition, Stream

from ovs_jax.errors import InputError

DEFAULT_RATE = Fraction(30)  # Frames a second, for images and for files that state none.


def open_input(path: Path) -> InputContainer:
    """Opens a file's container. An `InputError` names what is wrong with it."""
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
        if path.stat().st_size == 0:
            raise InputError(f"{path}: the file is empty")
        # An absolute path and no pattern: FFmpeg must not read a name as a protocol or a sequence.
        name = str(path.absolute())
        return av.open(name, metadata_errors="replace", options={"pattern_type": "none"})
    except (av.InvalidDataError, av.EOFError) as error:
        raise InputError(f"{path}: not a video, or too damaged to open") from error
    except (av.FFmpegError, OSError) as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def picture_stream(container: InputContainer, path: Path) -> av.VideoStream:
    """Returns the first video track, passing over cover art."""
    for stream in container.streams.video:
        if not is_cover(stream) and container.format.name != "tty":
            if stream.codec_context is None:
                raise InputError(f"{path}: there is no decoder for its video")
            return stream
    raise InputError(f"{path}: holds no video")


def is_cover(stream: Stream) -> bool:
    """Tells whether a track is cover art, which FFmpeg presents as a video of one frame."""
    return bool(stream.disposition & Disposition.attached_pic)


def codec_name(stream: Stream) -> str | None:
    """Returns FFmpeg's name for a track's codec, whichever decoder or encoder serves it."""
    if stream.codec_context:
        return stream.codec_context.codec.canonical_name
    return getattr(stream, "name", None)


def frame_rate(stream: av.VideoStream) -> Fraction:
    """Returns the nominal frame rate.

    The average stands in where the nominal rate is only a common multiple of uneven intervals.
    """
    is_raw = Flags.no_timestamps in Flags(stream.container.format.flags)
    if is_raw and stream.codec_context.framerate:
        return stream.codec_context.framerate  # A raw stream's demuxer would assume 25.
    nominal = stream.guessed_rate
    average = stream.average_rate
    if average and (not nominal or (nominal > 1.9 * average and not _is_usual(nominal, stream))):
        return average
    return nominal or DEFAULT_RATE


def stated_frames(stream: av.VideoStream) -> int:
    """Returns the header's count of frames, or 0 for the placeholder that a piped file has."""
    return stream.frames if stream.frames < 2**30 else 0


def is_spliced(stream: Stream) -> bool:
    """Tells whether a track's container is made to be cut and joined, as MPEG's streams are."""
    return Flags.ts_discont in Flags(stream.container.format.flags)


def lacks_presentation_times(stream: Stream) -> bool:
    """Tells whether a track's container stores only the times at which its frames are decoded."""
    return stream.container.format.name in ("avi", "asf")


def seek_before(stream: av.VideoStream, seconds: float) -> None:
    """Moves to a keyframe somewhat before this time, in the containers that have an exact index."""
    container = stream.container
    assert isinstance(container, InputContainer)
    has_index = container.format.name.startswith(("mov", "matroska"))
    if seconds > 1 and has_index and stream.time_base and not _has_cuts(stream):
        container.seek(int((seconds - 1) / stream.time_base), stream=stream)


def readable_packets(
    container: InputContainer, on_failure: Callable[[], None] = lambda: None
) -> Iterator[av.Packet]:
    """Yields every track's packets in the file's order, up to any damage that stops the demuxer."""
    try:
        for packet in container.demux():
            if packet.stream.type == "video" and lacks_presentation_times(packet.stream):
                packet.pts = packet.dts  # The frames get them back in rising order.
            if packet.size:
                yield packet
    except (av.FFmpegError, IndexError):  # Damage can read as a track that the header did not list.
        on_failure()


def presentation_time(packet: av.Packet) -> float | None:
    """Returns when a packet is shown or heard, in seconds, if the file says."""
    return _seconds(packet.dts if packet.pts is None else packet.pts, packet)


def decoding_time(packet: av.Packet) -> float | None:
    """Returns when a packet is decoded, in seconds, if the file says."""
    return _seconds(packet.pts if packet.dts is None else packet.dts, packet)


def duration(packet: av.Packet) -> float:
    """Returns how many seconds a packet lasts, or 0 if the file does not say."""
    return _seconds(packet.duration, packet) or 0.0


def shift(packet: av.Packet, seconds: float) -> None:
    """Makes a packet this much later."""
    ticks = round(seconds / packet.time_base) if seconds and packet.time_base else 0
    if ticks and packet.pts is not None:
        packet.pts += ticks
    if ticks and packet.dts is not None:
        packet.dts += ticks


def _is_usual(rate: Fraction, stream: av.VideoStream) -> bool:
    """Tells whether most of the first indexed frames follow each other at this rate."""
    stamps = [entry.timestamp for entry in stream.index_entries[:200]]
    tick = stream.time_base or 0
    steps = [(later - earlier) * tick * rate for earlier, later in itertools.pairwise(stamps)]
    return bool(steps) and abs(statistics.median(steps) - 1) < 0.1


def _has_cuts(stream: av.VideoStream) -> bool:
    """Tells whether an edit list hides frames in the middle.

    Mending such a cut needs every packet before it.
    """
    hidden = (entry.is_discard for entry in stream.index_entries)
    stretches = [is_hidden for is_hidden, _ in itertools.groupby(hidden)]
    return stretches.count(False) > 1


def _seconds(ticks: int | None, packet: av.Packet) -> float | None:
    tick = packet.time_base
    return None if ticks is None or not tick else ticks * tick.numerator / tick.denominator
