"""Smooths the camera's path, and eases off where the border could not be filled.

Points are complex numbers about the frame's centre. From frame t-1 to frame t the camera maps z to
a z + b. Output point y shows frame point g y + e; the correction (g, e) is what this module finds.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from ovs_jax.config import StabilizerConfig

_TIME_CONSTANT = (
    0.85  # Puts the filter's half-power point where a Gaussian's is, for the same smoothing.
)
_LONGEST = 600  # Frames; a longer time constant would exhaust float64 in the solver.
LONGEST_SPAN = _LONGEST / _TIME_CONSTANT  # Frames. Longer smoothing gives the same path.


class Motion(NamedTuple):
    """The camera's motion into each of a run of frames."""

    scale_rotation: np.ndarray
    shift: np.ndarray
    interval: np.ndarray  # In typical frame intervals.
    connected: np.ndarray


class Correction(NamedTuple):
    """For each frame, the similarity from output to input."""

    log_scale_rotation: np.ndarray  # Real part: zoom. Imaginary part: roll.
    offset: np.ndarray

    @classmethod
    def none(cls) -> "Correction":
        """Of no frames."""
        return cls(np.zeros(0, complex), np.zeros(0, complex))


class SmoothingScales(NamedTuple):
    """About how many frames each part of the camera's motion is smoothed over."""

    x: float
    y: float
    roll: float
    zoom: float

    @classmethod
    def alike(cls, frames: float) -> "SmoothingScales":
        """The spans for one figure of smoothing."""
        return cls(*StabilizerConfig(smoothing=frames).by_axis())


def smooth(
    motion: Motion, spans: SmoothingScales, ease: np.ndarray, settled: Correction
) -> Correction:
    """The correction that trades its own size against the output's acceleration, smoothing over
    `spans` where `ease` is 0 and less where it is higher. The first frames keep `settled`.

    A steady pan has no acceleration, so it stays, right up to a shot's ends.
    """
    one, turn, pull = np.ones(len(ease)), np.log(motion.scale_rotation), np.exp(ease / 2)

    def solve(
        a: np.ndarray, g: np.ndarray, b: np.ndarray, span: float, known: np.ndarray
    ) -> np.ndarray:
        return _solve(
            motion, a, g, b, min(_TIME_CONSTANT * span, _LONGEST) ** 4 / pull, pull, known
        )

    log_scale_rotation = solve(one, one, turn.real, spans.zoom, settled.log_scale_rotation.real)
    log_scale_rotation = log_scale_rotation + 1j * solve(
        one, one, turn.imag, spans.roll, settled.log_scale_rotation.imag
    )
    shifts = {
        span: solve(
            motion.scale_rotation, np.exp(log_scale_rotation), motion.shift, span, settled.offset
        )
        for span in {spans.x, spans.y}
    }
    return Correction(log_scale_rotation, shifts[spans.x].real + 1j * shifts[spans.y].imag)


def smooth_within(
    motion: Motion,
    spans: SmoothingScales,
    ease: np.ndarray,
    settled: Correction,
    excess: Callable[[Correction], np.ndarray],
) -> tuple[Correction, np.ndarray]:
    """`smooth`, raising `ease` around the frames whose `excess` is above 1 until none is; also the final `ease`."""
    width = max(max(spans) / 5, 1.0)
    offsets = np.arange(-int(3 * width), int(3 * width) + 1)
    bell = np.exp(-0.5 * (offsets / width) ** 2)
    most = 4 * np.log(max(_TIME_CONSTANT * max(spans), 1))  # Leaves a time constant of one frame.
    for _ in range(30):
        correction = smooth(motion, spans, ease, settled)
        over = np.log(np.maximum(excess(correction), 1))
        over = np.where((ease < most) & (over > 0), np.minimum(over * 0.3 + 0.1, 0.7), 0)
        over[: len(settled.offset)] = 0
        if not over.any():
            break
        around = np.lib.stride_tricks.sliding_window_view(np.pad(over, offsets[-1]), len(offsets))
        ease = np.minimum(ease + (around * bell).max(1), most)
    return correction, ease


def _solve(
    motion: Motion,
    a: np.ndarray,
    g: np.ndarray,
    b: np.ndarray,
    stiffness: np.ndarray,
    pull: np.ndarray,
    settled: np.ndarray,
) -> np.ndarray:
    """Minimise Σ pull |e|² + stiffness |change of v|² over time, where the output's velocity into frame t is
    v = (a e[t-1] + b - e[t]) / (g interval). The normal equations have five diagonals."""
    count, fixed = len(b), len(settled)
    if count < 3:
        return np.concatenate([settled, np.zeros(count - fixed)])
    interval, rate = motion.interval, 1 / (g * motion.interval)
    span = (interval[1:-1] + interval[2:]) / 2
    scale = np.sqrt(stiffness[1:-1] / span) * (motion.connected[1:-1] & motion.connected[2:])
    taps = scale * np.stack([-(a * rate)[1:-1], (a * rate)[2:] + rate[1:-1], -rate[2:]])
    constant = scale * np.diff((b * rate)[1:])
    known = np.concatenate([settled, np.zeros(count - fixed)])
    constant = constant + sum(taps[i] * known[i : count - 2 + i] for i in range(3))
    bands, right = np.zeros((3, count), constant.dtype), np.zeros(count, constant.dtype)
    bands[0] = pull * np.concatenate([interval[1:2], span, interval[-1:]]).clip(max=4)
    for i in range(3):
        right[i : count - 2 + i] -= taps[i].conj() * constant
        for j in range(i + 1):
            bands[i - j, j : count - 2 + j] += taps[i].conj() * taps[j]
    return np.concatenate(
        [settled, scipy.linalg.solveh_banded(bands[:, fixed:], right[fixed:], lower=True)]
    )
