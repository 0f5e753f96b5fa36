"""Decodes sound, places it on the output's clock, and encodes it anew."""

import collections
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np

from ovs_jax.video import demux

# Timestamps jitter, so sound is moved only where they stray far enough in enough frames running.
_STRAY = 0.02  # Seconds.
_PATIENCE = 8  # Frames.
# PCM takes frames of any length, and some containers cannot time very short ones.
_FRAME_SAMPLES = 1024
_SAMPLES = "dbl"  # Interleaved doubles hold every other sample format exactly.


class Placed(NamedTuple):
    """A decoded frame, and when it is to be heard."""

    frame: av.AudioFrame
    start: float  # In seconds of the output.
    moved: float  # How long after the end of the frame before that is; negative for an overlap.

    @property
    def end(self) -> float:
        """When the frame is over."""
        return self.start + self.frame.samples / self.frame.rate


class SoundDecoder:
    """Turns one track's packets into frames that follow on seamlessly, except at real jumps."""

    def __init__(self, stream: av.AudioStream) -> None:
        self._stream = stream
        self._played = 0.0  # Seconds of sound decoded so far.
        self._lag: float | None = None  # By how much the output's clock is ahead of that.
        # Each frame that waits for its place, with the sound before it and its timestamp's own lag.
        self._waiting: collections.deque[tuple[av.AudioFrame, float, float]] = collections.deque()
        self._latest_lag = 0.0
        self._count = 0
        # The time and the length of each packet that did not decode, by its number in the track.
        self.failures: dict[int, tuple[float, float]] = {}

    def decode(self, packet: av.Packet | None) -> Iterator[Placed]:
        """Takes a packet on the output's clock, or None at the end, and yields placed frames."""
        try:
            frames = self._stream.decode(packet)
        except av.FFmpegError:
            frames = []
            if packet is not None:
                time = demux.presentation_time(packet) or 0
                self.failures[self._count] = (time, demux.duration(packet))
        self._count += 1
        for frame in frames:
            if frame.pts is not None and self._stream.time_base:
                self._latest_lag = float(frame.pts * self._stream.time_base) - self._played
            self._waiting.append((frame, self._played, self._latest_lag))
            self._played += frame.samples / frame.rate
        needed = 1 if packet is None else _PATIENCE
        while len(self._waiting) >= needed:
            yield self._place_next()

    def _place_next(self) -> Placed:
        lags = [lag for _, _, lag in self._waiting]
        frame, played, lag = self._waiting.popleft()
        previous = lag if self._lag is None else self._lag
        all_stray = min(lags) > previous + _STRAY or max(lags) < previous - _STRAY
        has_jumped = len(lags) > 1 and all_stray
        self._lag = lag if has_jumped else previous
        return Placed(frame, played + self._lag, self._lag - previous)


@dataclass
class SoundSurvey:
    """What a track holds in the wanted part. Times are in seconds of the output."""

    start: float = math.inf
    end: float = -math.inf
    layout: str = ""  # The one with the most channels.
    channels: int = 0
    rate: int = 0  # The highest, in samples a second.
    bits: int = 0  # Of the decoded samples.
    changes: bool = False  # Whether the layout or the rate does.
    has_gaps: bool = False
    has_overlaps: bool = False

    def add(self, placed: Placed) -> None:
        """Takes note of one frame."""
        frame = placed.frame
        if self.channels:
            self.changes |= (frame.layout.nb_channels, frame.rate) != (self.channels, self.rate)
            self.has_gaps |= placed.moved > 0
            self.has_overlaps |= placed.moved < 0
        if frame.layout.nb_channels > self.channels:
            self.layout = frame.layout.name
            self.channels = frame.layout.nb_channels
        self.rate = max(self.rate, frame.rate)
        self.bits = max(self.bits, frame.format.bits)
        self.start = min(self.start, placed.start)
        self.end = max(self.end, placed.end)


class SoundConverter:
    """Encodes a track as one unbroken sound from time 0. Gaps become silence; overlaps are cut."""

    def __init__(
        self, stream: av.AudioStream, target: av.AudioStream, mix: str, length: float
    ) -> None:
        """Prepares the conversion.

        Args:
            stream: The input track.
            target: The output track, with its encoder.
            mix: The layout to remix to where the input and the target differ in their number of
                channels. Otherwise each channel keeps its place, whatever the target calls it.
            length: The output's length in seconds.
        """
        self._decoder = SoundDecoder(stream)
        self._target = target
        self._mix = mix
        self._length = length
        self._resampler = av.AudioResampler()
        self._resampled_kind = ("", "", 0)  # The format, layout and rate that the resampler takes.
        self._taken = 0.0  # Seconds passed to the resampler.
        self._encoded = 0  # Samples passed to the encoder.

    def convert(self, packet: av.Packet | None) -> Iterator[av.Packet]:
        """Takes a packet on the output's clock, or None at the end, and yields encoded packets."""
        for placed in self._decoder.decode(packet):
            for frame in self._without_gap_or_overlap(placed):
                yield from self._resample(frame)
        if packet is None:
            yield from self._encode(self._resampler.resample(None))
            yield from self._target.encode(None)

    def _without_gap_or_overlap(self, placed: Placed) -> Iterator[av.AudioFrame]:
        frame = placed.frame
        channels = frame.layout.nb_channels
        samples = _interleaved(frame)
        # In samples, and negative for an overlap. It is filled a second at a time.
        gap = round((min(placed.start, self._length) - self._taken) * frame.rate)
        silent_level = 128 if samples.dtype == np.uint8 else 0
        silences = (
            np.full((min(frame.rate, gap - done), channels), silent_level, samples.dtype)
            for done in range(0, gap, frame.rate)
        )
        last = min(frame.samples, (self._length - placed.start) * frame.rate)
        kept = samples[max(-gap, 0) : max(round(last), 0)]
        for piece in itertools.chain(silences, [kept]):
            if len(piece):
                self._taken += len(piece) / frame.rate
                yield _frame_of(piece, frame.format.packed.name, frame.layout.name, frame.rate)

    def _resample(self, frame: av.AudioFrame) -> Iterator[av.Packet]:
        kind = (frame.format.name, frame.layout.name, frame.rate)
        if kind != self._resampled_kind:
            yield from self._encode(self._resampler.resample(None))
            keeps_channels = frame.layout.nb_channels == self._target.channels
            layout = frame.layout.name if keeps_channels else self._mix
            options = {"rematrix_maxval": "1"}  # Limiting the gain keeps a downmix from clipping.
            self._resampler = av.AudioResampler(
                _SAMPLES, layout, self._target.rate, _FRAME_SAMPLES, options=options
            )
            self._resampled_kind = kind
        yield from self._encode(self._resampler.resample(frame))

    def _encode(self, frames: list[av.AudioFrame]) -> Iterator[av.Packet]:
        for frame in frames:
            samples = _interleaved(frame)
            relabeled = _frame_of(samples, _SAMPLES, self._target.layout.name, self._target.rate)
            relabeled.pts = self._encoded
            self._encoded += frame.samples
            yield from self._target.encode(relabeled)


def _interleaved(frame: av.AudioFrame) -> np.ndarray:
    """Returns a frame's samples as (samples, channels)."""
    samples = frame.to_ndarray()
    return samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1)


def _frame_of(samples: np.ndarray, sample_format: str, layout: str, rate: int) -> av.AudioFrame:
    """Returns a frame of interleaved samples (samples, channels)."""
    packed = np.ascontiguousarray(samples).reshape(1, -1)
    frame = av.AudioFrame.from_ndarray(packed, sample_format, layout)
    frame.rate = rate
    frame.time_base = Fraction(1, rate)
    return frame
