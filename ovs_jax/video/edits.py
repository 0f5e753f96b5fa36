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
    end, offset = (
        -math.inf,
        0.0,
    )  # In seconds: where the shown picture has ended, and the current mend.
    held: list[av.Packet] = []  # The picture's packets since a cut.

    def release(new_packets: list[av.Packet]) -> Iterator[av.Packet]:
        nonlocal end
        for packet in new_packets:
            demux.shift(packet, offset)
            if not packet.is_discard:
                end = max(
                    end,
                    (demux.presentation_time(packet) or 0) + (demux.duration(packet) or interval),
                )
            yield packet

    def settle() -> Iterator[av.Packet]:
        nonlocal held, offset
        shown = [demux.presentation_time(packet) or 0 for packet in held if not packet.is_discard]
        late = round((min(shown, default=end) - end) / interval)
        offset = -late * interval if 0 < late <= _LATEST else 0
        settled, held = held, []
        return release(settled)

    for packet in packets:
        if packet.stream.index != picture.index:
            yield packet
        elif held or (packet.is_discard and packet.is_keyframe and end > -math.inf):
            held.append(packet)
            if not packet.is_discard and sum(not each.is_discard for each in held) == _LOOK_AHEAD:
                yield from settle()
        else:
            yield from release([packet])
    if held:
        yield from settle()
