"""Finds where a file is broken.

Demuxers and decoders skip what they cannot read, mostly without an error. A gap between two frames
proves nothing by itself, since many cameras vary their rate. It counts as damage where there is
also a sign that something was skipped there.
"""

import collections
import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import av
from av.container import InputContainer

from ovs_jax.video import demux
from ovs_jax.video.promises import Reached, ends_early

_GAP = 1.7  # Frame intervals. Pulldown holds a frame for 1.5.
_NEAR = 1.0  # Seconds between a gap and a sign of skipping.
_FRAMING = 100  # The most bytes that Matroska or FLV puts between two packets.
# These demuxers can pass over damage without a sign.
_SKIPS_SILENTLY = ("asf", "flv", "mpeg", "mpegts", "ogg", "matroska,webm")
# With gaps after more than this share of its frames, a clip simply has a variable rate.
_VARIABLE = 0.1
_PLACEHOLDER = 8  # Bytes. A packet no longer than this only says that nothing has changed.


@dataclass
class Findings:
    """What reading has met so far. Times are in seconds on the file's clock."""

    # The time of each broken place, with what broke there if that was not the picture.
    damage: dict[float, str] = field(default_factory=dict)
    # The time of each leap in the file's clock, with its length.
    leaps: dict[float, float] = field(default_factory=dict)
    # The times at which a few frames are missing, for no known reason.
    gaps: list[float] = field(default_factory=list)
    undecodable_start: int = 0  # Frames before the first that can be decoded, in a cut recording.
    interlaced: bool = False
    reshaped: bool = False  # Whether some frames had another size or aspect than the first.


class DamageWatch:
    """Follows one reading of a file, and adds each broken place to the findings."""

    def __init__(
        self, container: InputContainer, picture: av.VideoStream, findings: Findings
    ) -> None:
        self._container = container
        self._picture = picture
        self._findings = findings
        self._interval = 1 / float(demux.frame_rate(picture))
        # In a stream that may be cut and joined anywhere, signs of skipping are usual at both ends.
        self._is_spliced = demux.is_spliced(picture)
        self._start = (container.start_time or 0) / av.time_base
        self._now = self._start  # The time of the picture's latest packet.
        self._reached = Reached()
        self._gaps: list[float] = []
        self._next_byte = math.inf  # Where the next packet should lie in the file.
        self._signs: collections.deque[float] = collections.deque(maxlen=256)
        self._undecoded: list[float] = []  # A heap of the times of packets that await their frames.
        self._first_keyframe: float | None = None
        self._last_frame: float | None = None

    def failed(self) -> None:
        """Notes an error of the demuxer or the decoder. Those before any keyframe are normal."""
        if self._first_keyframe is not None:
            self._broken(self._now)

    def stored(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        """Passes on all tracks' packets as the file stores them, watching for skipped bytes."""
        is_packed = self._container.format.name.startswith(("matroska", "flv"))
        for packet in packets:
            has_skipped = False
            if is_packed and packet.pos is not None:
                has_skipped = packet.pos > self._next_byte + _FRAMING
                is_laced = packet.pos < self._next_byte < math.inf
                side_bytes = sum(extra.data_size for extra in packet.iter_sidedata())
                size = packet.size + side_bytes
                self._next_byte = size + (self._next_byte if is_laced else packet.pos)
            if has_skipped or packet.is_corrupt:
                self._signs.append(self._now)
            yield packet

    def timed(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        """Takes all tracks' packets on one clock, and passes on the picture's."""
        reached = self._reached
        for packet in packets:
            time = demux.presentation_time(packet)
            end = -math.inf if time is None else time + demux.duration(packet)
            reached.file_end = max(reached.file_end, end)
            if packet.pos is not None:
                reached.last_byte = max(reached.last_byte, packet.pos + packet.size)
                if packet.stream.type == "video":
                    reached.first_bytes.setdefault(packet.stream.index, packet.pos)
            if packet.stream.index != self._picture.index:
                continue
            reached.picture_end = max(reached.picture_end, end)
            reached.packets += 1
            reached.last_packet = packet
            if time is not None:
                self._now = time
            if packet.is_keyframe and self._first_keyframe is None:
                self._first_keyframe = self._now
            if packet.pts is not None and not packet.is_discard and packet.size > _PLACEHOLDER:
                heapq.heappush(self._undecoded, self._now)
            yield packet

    def decoded(self, frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        """Passes on the frames in time order, watching for those that are missing or patched up."""
        try:
            for frame in frames:
                if frame.is_corrupt:
                    self._broken(frame.time)
                if self._last_frame is None:
                    self._check_start(frame.time)
                else:
                    self._check_gap(self._last_frame, frame.time)
                self._last_frame = frame.time
                yield frame
            if self._last_frame is not None:
                self._check_end(self._last_frame)
        finally:  # The reading of a trimmed clip stops early.
            if len(self._findings.gaps) < len(self._gaps) < _VARIABLE * self._reached.packets:
                self._findings.gaps = self._gaps

    def _check_start(self, first_frame: float) -> None:
        lost = self._take_undecoded(-math.inf, first_frame)
        starts_late = first_frame > self._start + _GAP * self._interval
        if self._first_keyframe in lost:
            self._broken(lost[0])
        elif self._signs and starts_late and not self._is_spliced:
            self._broken(self._start)
        else:
            self._findings.undecodable_start = len(lost)

    def _check_gap(self, earlier: float, later: float) -> None:
        lost = self._take_undecoded(earlier, later)
        self._reached.last_interval = later - earlier
        if later - earlier < _GAP * self._interval:
            return
        has_sign = any(earlier - _NEAR < time < later + _NEAR for time in self._signs)
        if lost or has_sign or self._container.format.name == "mxf":  # MXF has no variable rate.
            self._broken(earlier + self._interval)
        elif self._container.format.name in _SKIPS_SILENTLY:
            self._gaps.append(earlier + self._interval)

    def _check_end(self, last_frame: float) -> None:
        is_short = ends_early(self._container, self._picture, self._reached)
        has_sign = not self._is_spliced and any(time > last_frame - _NEAR for time in self._signs)
        if is_short or has_sign or self._take_undecoded(last_frame, math.inf):
            self._broken(last_frame + self._interval)

    def _take_undecoded(self, earlier: float, later: float) -> list[float]:
        """Returns the times of the packets between two frames, except those of second fields."""
        margin = 0.75 * self._interval
        times = []
        while self._undecoded and self._undecoded[0] <= later:
            times.append(heapq.heappop(self._undecoded))
        return [time for time in times if earlier + margin < time < later - margin]

    def _broken(self, time: float) -> None:
        self._findings.damage.setdefault(time, "")
