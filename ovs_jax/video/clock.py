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
_WRAPPED = 2**32 / 90_000  # FFmpeg reads a long step back as a wrap of the 33-bit clock, so as this far ahead.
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
        previous, self.latest = self.latest, time
        return 0.0 if previous is None else time - previous

    def release(self, picture_end: float) -> Iterator[av.Packet]:
        """Yields the waiting packets, but for sound that a broken timestamp puts far past the picture."""
        packets, self.waiting = self.waiting, []
        for packet in packets:
            demux.shift(packet, self.offset)
            if packet.stream.type != "audio" or (demux.decoding_time(packet) or 0) < picture_end + _LEAP:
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
        on_leap: Hears the time and the length, in seconds, of each leap ahead that is closed.
    """
    interval = 1 / float(demux.frame_rate(picture))
    is_spliced = demux.is_spliced(picture)  # Elsewhere a leap is a real pause.
    shortest_step = 0.0 if is_spliced else -max(_REORDERING, 16 * interval)
    longest_step = max(_LEAP, 10 * interval) if is_spliced else math.inf
    tracks: dict[int, _Track] = collections.defaultdict(_Track)
    master = tracks[picture.index]
    picture_end = sound_end = last_join = -math.inf

    for packet in closing_cuts(packets, picture):
        track = tracks[packet.stream.index]
        if abs((demux.presentation_time(packet) or 0) - (demux.decoding_time(packet) or 0)) > longest_step:
            packet.pts = packet.dts  # It is broken.
        step = track.step_to(packet)
        if track is master:
            is_held = step > 0 and sound_end > picture_end + step / 2  # The sound has run on under a still.
            is_join = not (shortest_step <= step <= longest_step or is_held)
            if is_join:
                master.offset = _closing_offset(packet, master.offset - step + interval, picture_end)
                last_join = picture_end
                if 0 < step < _WRAPPED:
                    on_leap(picture_end, step)
            demux.shift(packet, master.offset)
            if (time := demux.presentation_time(packet)) is not None and not packet.is_discard:
                picture_end = max(picture_end, time + (demux.duration(packet) or interval))
            for other in tracks.values():
                if other.waiting and (is_join or picture_end > other.deadline):
                    other.offset = master.offset
                    yield from other.release(picture_end)
            yield packet
            continue

        has_jumped = not shortest_step <= step <= _LEAP
        is_behind = track.offset != master.offset
        if is_behind and (has_jumped or step == 0 or picture_end > last_join + _INTERLEAVING):
            # The picture met a join first. This track now meets it, or starts after it, or had no packets near it.
            track.offset = master.offset
        elif has_jumped or track.waiting:
            # This track may have met a join first, and cannot know the offset until the picture does.
            if not track.waiting:
                track.deadline = picture_end + _INTERLEAVING
            track.waiting.append(packet)
            continue
        demux.shift(packet, track.offset)
        if packet.stream.type == "audio":
            sound_end = demux.decoding_time(packet) or sound_end
        yield packet

    for track in tracks.values():
        yield from track.release(picture_end)


def _closing_offset(first: av.Packet, by_decoding_time: float, picture_end: float) -> float:
    """Returns the offset that makes the first packet after a join follow the picture before it."""
    if first.is_keyframe and first.pts is not None:  # The parts may reorder frames to other depths.
        return picture_end - float(first.pts * first.time_base)
    return by_decoding_time
