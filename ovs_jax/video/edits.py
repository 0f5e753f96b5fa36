"""Mends the picture's timestamps after a cut in a QuickTime edit list.

FFmpeg applies the list itself, and flags the packets that are decoded but not shown. Where a cut
falls among B-frames, it counts some of those as shown, so the picture resumes a few frames late.
"""

import math
from collections.abc import Iterable, Iterator

import av

from ovs_jax.video import demux

_LOOK_AHEAD = 16  # Shown packets, among which an edit's first frame must be.
_LATEST = 5  # Frames. A longer pause between two edits is meant.


def closing_cuts(packets: Iterable[av.Packet], picture: av.VideoStream) -> Iterator[av.Packet]:
    """Yields all tracks' packets, with each edit's picture following on from the edit before."""
    interval = 1 / float(demux.frame_rate(picture))
    end = -math.inf  # Seconds. Where the shown picture has ended.
    offset = 0.0  # Seconds. The mend for the current edit.
    held: list[av.Packet] = []  # The picture's packets since a cut.

    def release(new_packets: list[av.Packet]) -> Iterator[av.Packet]:
        nonlocal end
        for packet in new_packets:
            demux.shift(packet, offset)
            if not packet.is_discard:
                time = demux.presentation_time(packet) or 0
                duration = demux.duration(packet) or interval
                end = max(end, time + duration)
            yield packet

    def shown_times() -> list[float]:
        return [demux.presentation_time(packet) or 0 for packet in held if not packet.is_discard]

    def settle() -> Iterator[av.Packet]:
        nonlocal held, offset
        resumes = min(shown_times(), default=end)
        late = round((resumes - end) / interval)  # In frames.
        offset = -late * interval if 0 < late <= _LATEST else 0
        settled = held
        held = []
        return release(settled)

    for packet in packets:
        if packet.stream.index != picture.index:
            yield packet
        elif held or (packet.is_discard and packet.is_keyframe and end > -math.inf):
            held.append(packet)
            if not packet.is_discard and len(shown_times()) == _LOOK_AHEAD:
                yield from settle()
        else:
            yield from release([packet])
    if held:
        yield from settle()
