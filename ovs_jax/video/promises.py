"""Holds a finished reading against what the file's header says of its length."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import av
from av.container import InputContainer

from ovs_jax.video import demux

_TS_PACKET_BYTES = (188, 192, 204)
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


@dataclass
class Reached:
    """How far reading has come. Times are in seconds on the file's clock."""

    packets: int = 0  # Of the picture.
    last_packet: av.Packet | None = None
    picture_end: float = -math.inf
    file_end: float = -math.inf  # Of whichever track has lasted longest.
    last_byte: int = 0  # Of any track that FFmpeg has listed.
    first_bytes: dict[int, int] = field(default_factory=dict)  # Of each video track, by its index.
    last_interval: float = 0.0  # Between the last two frames.


def ends_early(container: InputContainer, picture: av.VideoStream, reached: Reached) -> bool:
    """Tells whether a reading that has ended fell short of the header's promise.

    Args:
        container: The file that was read.
        picture: Its picture track.
        reached: How far the reading came. It must have met a packet of the picture.
    """
    demuxer = container.format.name.split(",")[0]
    tick = float(picture.time_base or 0)
    interval = 1 / float(demux.frame_rate(picture))
    slack = max(0.25, 4 * interval)  # Seconds, for lengths that are stated only roughly.
    size = container.size or 0
    last = reached.last_packet
    assert last is not None
    if demuxer in ("asf", "avi") and size < _stated_size(Path(container.name)):
        return True
    if demuxer == "mov":
        stated_end = ((picture.start_time or 0) + (picture.duration or 0)) * tick
        return last.pos != picture.index_entries[-1].pos or reached.picture_end < stated_end - slack
    if demuxer == "avi":  # Its count includes the empty frames for which the last one is held.
        remaining = (demux.stated_frames(picture) - (last.dts or 0)) * tick
        return remaining > max(interval, reached.last_interval) + tick / 2
    if demuxer == "mxf":
        return reached.packets < round((picture.duration or 0) * tick / interval)
    if demuxer == "dv":
        return size % last.size != 0
    if demuxer == "yuv4mpegpipe":
        return size > (last.pos or 0) + last.size + len("FRAME\n")
    if demuxer == "ogg":
        return not _has_last_ogg_page(Path(container.name))
    if demux.is_spliced(picture) and _goes_on_in_other_tracks(reached, size):
        return True
    if demuxer == "mpegts":  # It states no length, but a cut seldom falls between two packets.
        return last.pos is not None and all((size - last.pos) % unit for unit in _TS_PACKET_BYTES)
    if container.duration is None or demux.is_spliced(picture) or reached.file_end == -math.inf:
        return False  # FFmpeg has only guessed their length.

    duration = container.duration / av.time_base
    picture_duration = min(_tagged_duration(picture), duration)
    if last.duration and reached.picture_end < picture_duration - 0.7 * interval:
        return True
    start = min((container.start_time or 0) / av.time_base, 0)
    return reached.file_end - start < duration - slack


def _goes_on_in_other_tracks(reached: Reached, size: int) -> bool:
    """Tells whether a second recording was joined on under other track numbers, listed or not."""
    assert reached.last_packet is not None
    newest_track_start = max(reached.first_bytes.values(), default=0)
    follows_picture = newest_track_start > (reached.last_packet.pos or size)
    usual_tail = max(2**19, size // 20)  # Bytes that may follow the listed tracks' last packet.
    return follows_picture or 0 < reached.last_byte < size - usual_tail


def _has_last_ogg_page(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2**17, 0))
        _, _, page = file.read().rpartition(b"OggS\0")
    return bool(page and page[0] & 4)  # The flag that ends a stream.


def _tagged_duration(picture: av.VideoStream) -> float:
    """Returns the seconds that a Matroska track says it lasts, or 0."""
    match = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", picture.metadata.get("DURATION", ""))
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3]) if match else 0


def _stated_size(path: Path) -> int:
    """Returns the size in bytes that an AVI or ASF file's header states."""
    with path.open("rb") as file:
        header = file.read(2**16)
    if header.startswith(b"RIFF"):
        return int.from_bytes(header[4:8], "little") % (2**32 - 1)  # All ones stand for "unknown".
    _, _, properties = header.partition(_ASF_FILE_PROPERTIES)
    return int.from_bytes(properties[24:32], "little")
