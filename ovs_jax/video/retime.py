"""Times an output that shows only some of its input's frames, so that the sound stays in step."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ovs_jax.frames import Frame
from ovs_jax.video.source import Source


def retime(source: Source, indices: np.ndarray) -> tuple[Source, np.ndarray]:
    """Gives each chosen frame its own time, and lets it last until the next.

    Args:
        source: The whole input.
        indices: (frames,), never decreasing. The copies of a repeated frame share its time out.

    Returns:
        The input with the span and the rate that the output has; and (frames, 2), each frame's
        timestamp and duration in the input's ticks.
    """
    step = max(int(np.median(np.diff(indices))), 1) if len(indices) > 1 else 1
    stop = int(indices[-1]) + step
    frames = itertools.islice(source.decoded(), stop + 1)
    stamps = np.array([(frame.pts or 0, frame.duration) for frame in frames])
    if np.array_equal(indices, np.arange(len(stamps))):
        return source, stamps

    tick = source.first.time_base
    assert tick
    last_duration = stamps[-1, 1] or round(1 / (source.rate * tick))
    boundaries = np.append(stamps[:, 0], stamps[-1, 0] + last_duration)
    positions = np.append(_spread_repeats(indices), stop)
    ticks = np.interp(positions, np.arange(len(boundaries)), boundaries).round().astype(np.int64)
    order = np.arange(len(ticks))
    ticks = np.maximum.accumulate(ticks - order) + order  # No two frames share a tick.

    start = float(int(ticks[0]) * tick) if indices[0] else -math.inf
    end = float(int(ticks[-1]) * tick) if stop < len(stamps) else math.inf
    zero = start if indices[0] else source.zero
    part = replace(source, span=(start, end), zero=zero, rate=source.rate / step)
    return part, np.stack([ticks[:-1], np.diff(ticks)], axis=1)


def with_stamps(frames: Iterable[Frame], stamps: np.ndarray, source: Source) -> Iterator[Frame]:
    """Gives frames the timestamps and durations (frames, 2) that `retime` found."""
    tick = source.first.time_base
    assert tick
    for frame, (stamp, duration) in zip(frames, stamps.tolist(), strict=True):
        yield Frame(float(stamp * tick), frame.planes, (stamp, duration))


def _spread_repeats(indices: np.ndarray) -> np.ndarray:
    """Returns indices with their repeats moved apart, such as 4, 4.5, 5 for 4, 4, 5."""
    first = np.searchsorted(indices, indices, side="left")
    copies = np.searchsorted(indices, indices, side="right") - first
    return indices + (np.arange(len(indices)) - first) / copies
