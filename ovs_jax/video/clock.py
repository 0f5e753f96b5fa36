"""Puts all of a file's tracks on one clock, across the places where recordings were joined.

At a join the timestamps start again, or leap ahead. The picture decides the offset that closes the
join, and every other track takes that same offset, so each part's sound stays with its picture.
The result depends on the packets alone, so separate readings of one file agree.
"""

import collections
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import av

from ovs_jax.video import demux
from ovs_jax.video.edits import closing_cuts

# All in seconds.
_LEAP = 10.0  # A longer step forward is no pause in the recording.
_REORDERING = 0.6  # A container without decoding times seems to step back by up to this much.
# FFmpeg reads a long step back as a wrap of the 33-bit clock, so as at least this far ahead.
_WRAPPED = 2**32 / 90_000
_INTERLEAVING = 2.0  # Tracks meet one join within this much of each other, in the file's order.


@dataclass
class _Track:
    """What is remembered of one track. Times are in seconds."""

    latest: float | None = None  # The last packet's time, as the file gives it.
    offset: float = 0.0
    # After a jump, its packets wait here until `deadline`, to see whether the picture jumps too.
    waiting: list[av.Packet] = field(default_factory=list)
    deadline: float = 0.0

    def step_to(self, packet: av.Packet) -> float:
        """Notes a packet, and returns how long after the one before it comes."""
        time = demux.decoding_time(packet)
        if time is None or packet.is_discard:
            return 0.0
        previous = self.latest
        self.latest = time
        return 0.0 if previous is None else time - previous

    def release(self, picture_end: float) -> Iterator[av.Packet]:
        """Yields the waiting packets, except sound that a bad timestamp puts past the picture."""
        packets = self.waiting
        self.waiting = []
        for packet in packets:
            demux.shift(packet, self.offset)
            time = demux.decoding_time(packet) or 0
            if packet.stream.type != "audio" or time < picture_end + _LEAP:
                yield packet


def on_one_clock(
    packets: Iterable[av.Packet],
    picture: av.VideoStream,
    on_leap: Callable[[float, float], None] = lambda time, length: None,
) -> Iterator[av.Packet]:
    """Yields a file's packets, with timestamps that run on through every join.

    Args:
        packets: Those of all tracks, in the file's order.
        picture: The track that sets the clock.
        on_leap: Is called with the time and the length, in seconds, of each leap that is closed.
    """
    clock = _Clock(picture, on_leap)
    for packet in closing_cuts(packets, picture):
        yield from clock.take(packet)
    yield from clock.finish()


class _Clock:
    """The offsets of all of one reading's tracks. Times are in seconds."""

    def __init__(self, picture: av.VideoStream, on_leap: Callable[[float, float], None]) -> None:
        self._interval = 1 / float(demux.frame_rate(picture))
        self._on_leap = on_leap
        # A step from one packet to the next is a jump unless it lies between these two.
        if demux.is_spliced(picture):
            self._shortest_step = 0.0
            self._longest_step = max(_LEAP, 10 * self._interval)
        else:
            self._shortest_step = -max(_REORDERING, 16 * self._interval)
            self._longest_step = math.inf  # Here a leap is a real pause.
        self._tracks: dict[int, _Track] = collections.defaultdict(_Track)
        self._picture = self._tracks[picture.index]
        self._picture_end = self._sound_end = self._last_join = -math.inf

    def take(self, packet: av.Packet) -> Iterator[av.Packet]:
        """Takes the file's next packet, and yields those whose offset is now known."""
        reordering = (demux.presentation_time(packet) or 0) - (demux.decoding_time(packet) or 0)
        if abs(reordering) > self._longest_step:  # The presentation time is broken.
            packet.pts = packet.dts
        track = self._tracks[packet.stream.index]
        step = track.step_to(packet)
        if track is self._picture:
            return self._take_picture(packet, step)
        return self._take_other(packet, step, track)

    def finish(self) -> Iterator[av.Packet]:
        """Yields the packets that still wait."""
        for track in self._tracks.values():
            yield from track.release(self._picture_end)

    def _take_picture(self, packet: av.Packet, step: float) -> Iterator[av.Packet]:
        # A long step is only a still picture if the sound has run on under it.
        is_still = step > 0 and self._sound_end > self._picture_end + step / 2
        is_join = not (self._shortest_step <= step <= self._longest_step or is_still)
        if is_join:
            self._close_join(packet, step)
        demux.shift(packet, self._picture.offset)
        time = demux.presentation_time(packet)
        if time is not None and not packet.is_discard:
            duration = demux.duration(packet) or self._interval
            self._picture_end = max(self._picture_end, time + duration)
        for track in self._tracks.values():
            if track.waiting and (is_join or self._picture_end > track.deadline):
                track.offset = self._picture.offset
                yield from track.release(self._picture_end)
        yield packet

    def _close_join(self, first: av.Packet, step: float) -> None:
        """Sets the offset that makes the first packet after a join follow the picture before it."""
        if first.is_keyframe and first.pts is not None:
            # The presentation time decides, since the parts may reorder frames to other depths.
            self._picture.offset = self._picture_end - float(first.pts * first.time_base)
        else:
            self._picture.offset += self._interval - step
        self._last_join = self._picture_end
        if 0 < step < _WRAPPED:
            self._on_leap(self._picture_end, step)

    def _take_other(self, packet: av.Packet, step: float, track: _Track) -> Iterator[av.Packet]:
        has_jumped = not self._shortest_step <= step <= _LEAP
        is_join_long_ago = self._picture_end > self._last_join + _INTERLEAVING
        is_past_join = has_jumped or step == 0 or is_join_long_ago
        if track.offset != self._picture.offset and is_past_join:
            # The picture met a join first. This track now meets it, starts after it, or had no
            # packets near it.
            track.offset = self._picture.offset
        elif has_jumped or track.waiting:
            # This track may have met a join first, and must wait for the picture's offset.
            if not track.waiting:
                track.deadline = self._picture_end + _INTERLEAVING
            track.waiting.append(packet)
            return
        demux.shift(packet, track.offset)
        if packet.stream.type == "audio":
            self._sound_end = demux.decoding_time(packet) or self._sound_end
        yield packet
