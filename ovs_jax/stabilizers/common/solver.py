"""Smooths the camera's path, and eases off where the border could not be filled.

Points are complex, as in coordinates.py. From one frame to the next, `CameraMotion` takes
the point z to `scale_rotation * z + shift`. This module finds each frame's `Correction`, by which
the output's point z shows the input's point `exp(log_scale_rotation) * z + offset`.

A span is a length of smoothing in frames, about a Gaussian's σ. A frame's ease shortens the span
around it, by the factor exp(-ease / 4).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from ovs_jax.config import StabilizerConfig

_TIME_CONSTANT_PER_SPAN = 0.85  # Puts the filter's half-power point where the Gaussian's is.
_LONGEST_TIME_CONSTANT = 600  # Frames. A longer one would exhaust float64 in the solver.
LONGEST_SPAN = _LONGEST_TIME_CONSTANT / _TIME_CONSTANT_PER_SPAN  # Longer ones give the same path.
_LONGEST_DURATION = 4  # Frame intervals. A frame that is shown for longer weighs no more.
_EASING_ROUNDS = 30
FEWEST_FRAMES = 3  # Fewer have no acceleration.


class CameraMotion(NamedTuple):
    """The camera's similarity into each of a sequence of frames, from the frame before."""

    scale_rotation: np.ndarray  # (frames,), complex.
    shift: np.ndarray  # (frames,), complex, in analysis pixels.
    interval: np.ndarray  # (frames,), in units of the clip's usual interval.
    connected: np.ndarray  # (frames,), false where a shot starts.


class Correction(NamedTuple):
    """The similarity from output to input, for each of a sequence of frames."""

    log_scale_rotation: np.ndarray  # (frames,): the log of the zoom + i × the roll in radians.
    offset: np.ndarray  # (frames,), complex, in analysis pixels.

    @classmethod
    def none(cls) -> "Correction":
        """Returns a correction with no frames in it."""
        return cls(np.zeros(0, complex), np.zeros(0, complex))

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Returns what complex points (points,) of the output show, as (frames, points)."""
        return np.exp(self.log_scale_rotation)[:, None] * points + self.offset[:, None]


class SmoothingScales(NamedTuple):
    """The span, in frames, over which each part of the camera's motion is smoothed."""

    x: float
    y: float
    roll: float
    zoom: float

    @classmethod
    def from_smoothing(cls, frames: float) -> "SmoothingScales":
        """Returns the spans that a smoothing of `frames` gives when no axis is set separately."""
        return cls(*StabilizerConfig(smoothing=frames).by_axis())


def smooth(
    motion: CameraMotion, spans: SmoothingScales, ease: np.ndarray, settled: Correction
) -> Correction:
    """Finds the correction that trades its size against the output's acceleration.

    A steady pan has no acceleration, so it stays, right up to a shot's ends.

    Args:
        motion: The camera's motion into each frame.
        spans: The smoothing of each axis where `ease` is 0.
        ease: (frames,), at least 0. The path is smoothed less where it is higher.
        settled: The correction of the first frames, which is kept as it is. It may have none.

    Returns:
        The correction of every frame, the settled ones included.
    """
    ones = np.ones(len(ease))

    def smooth_additive(changes: np.ndarray, span: float, known: np.ndarray) -> np.ndarray:
        as_shifts = motion._replace(scale_rotation=ones, shift=changes)
        return _solve_offsets(as_shifts, ones, span, ease, known)

    # Log zoom and roll add up from frame to frame, as shifts do for a camera that never turns.
    log_motion = np.log(motion.scale_rotation)
    zoom = smooth_additive(log_motion.real, spans.zoom, settled.log_scale_rotation.real)
    roll = smooth_additive(log_motion.imag, spans.roll, settled.log_scale_rotation.imag)
    log_scale_rotation = zoom + 1j * roll

    offsets_by_span = {
        span: _solve_offsets(motion, np.exp(log_scale_rotation), span, ease, settled.offset)
        for span in {spans.x, spans.y}
    }
    offset = offsets_by_span[spans.x].real + 1j * offsets_by_span[spans.y].imag
    return Correction(log_scale_rotation, offset)


def smooth_within_limit(
    motion: CameraMotion,
    spans: SmoothingScales,
    ease: np.ndarray,
    settled: Correction,
    excess: Callable[[Correction], np.ndarray],
) -> tuple[Correction, np.ndarray]:
    """Repeats `smooth`, raising the ease around the frames that pass a limit until none does.

    Args:
        motion: As for `smooth`.
        spans: As for `smooth`.
        ease: (frames,), the ease to start from.
        settled: As for `smooth`.
        excess: Maps a correction to (frames,), each frame's cost as a multiple of the limit.

    Returns:
        The correction, and the final ease (frames,).
    """
    longest = max(spans)
    most_ease = 4 * np.log(max(_TIME_CONSTANT_PER_SPAN * longest, 1))  # A time constant of 1 frame.
    for _ in range(_EASING_ROUNDS):
        correction = smooth(motion, spans, ease, settled)
        log_excess = np.log(np.maximum(excess(correction), 1))
        needs_easing = (log_excess > 0) & (ease < most_ease)
        needs_easing[: len(settled.offset)] = False
        if not needs_easing.any():
            break
        increase = np.where(needs_easing, np.minimum(0.1 + 0.3 * log_excess, 0.7), 0)
        increase = _dilate(increase, sigma=max(longest / 5, 1.0))
        ease = np.minimum(ease + increase, most_ease)
    return correction, ease


def _dilate(values: np.ndarray, sigma: float) -> np.ndarray:
    """Widens each of the values (frames,) to a Gaussian bell, and returns their upper envelope."""
    radius = int(3 * sigma)
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, radius), len(bell))
    return (windows * bell).max(1)


def _solve_offsets(
    motion: CameraMotion,
    output_scale_rotation: np.ndarray,
    span: float,
    ease: np.ndarray,
    settled: np.ndarray,
) -> np.ndarray:
    """Returns the offsets (frames,) that solve `offset_equations`, the settled ones included."""
    count = len(motion.shift)
    if count < FEWEST_FRAMES:
        return np.pad(settled, (0, count - len(settled)))
    bands, right_side = offset_equations(motion, output_scale_rotation, span, ease, settled)
    return np.concatenate([settled, scipy.linalg.solveh_banded(bands, right_side, lower=True)])


def offset_equations(
    motion: CameraMotion,
    output_scale_rotation: np.ndarray,
    span: float,
    ease: np.ndarray,
    settled: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the system that minimises Σ size_weight |offset|² + stiffness |acceleration|².

    The sum is over time, and the acceleration is the output's. Its velocity into frame t is

        (scale_rotation[t] offset[t-1] + shift[t] - offset[t])
        / (output_scale_rotation[t] interval[t]).

    Args:
        motion: The camera's motion into each of at least `FEWEST_FRAMES` frames.
        output_scale_rotation: (frames,), the zoom and roll of the correction.
        span: The smoothing in frames, where `ease` is 0.
        ease: (frames,).
        settled: The offsets of the first frames, which are kept as they are.

    Returns:
        The matrix's lower bands (3, unsettled frames), and the right-hand side. They are real if
        the arguments are.
    """
    known = np.pad(settled, (0, len(motion.shift) - len(settled)))
    size_weight = np.exp(ease / 2)
    stiffness = min(_TIME_CONSTANT_PER_SPAN * span, _LONGEST_TIME_CONSTANT) ** 4 / size_weight

    # Each frame but the first and last has a weighted acceleration, unless it is next to a cut.
    # It is `taps` times the unknown offsets of that frame and its two neighbours, plus `constant`.
    interval = motion.interval
    duration = (interval[1:-1] + interval[2:]) / 2
    within_shot = motion.connected[1:-1] & motion.connected[2:]
    weight = np.sqrt(stiffness[1:-1] / duration) * within_shot
    rate = 1 / (output_scale_rotation * interval)
    carried_rate = motion.scale_rotation * rate
    taps = weight * np.stack([-carried_rate[1:-1], carried_rate[2:] + rate[1:-1], -rate[2:]])
    from_camera = weight * np.diff((motion.shift * rate)[1:])
    from_settled = taps[0] * known[:-2] + taps[1] * known[1:-1] + taps[2] * known[2:]
    constant = from_camera + from_settled

    duration = np.concatenate([interval[1:2], duration, interval[-1:]])
    diagonal = size_weight * duration.clip(max=_LONGEST_DURATION)
    bands, right_side = _normal_equations(diagonal, taps, constant)
    return bands[:, len(settled) :], right_side[len(settled) :]


def _normal_equations(
    diagonal: np.ndarray, taps: np.ndarray, constant: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the system whose solution x minimises a sum of squares over neighbouring frames.

    The sum is Σₜ diagonal[t] |x[t]|² + Σₜ |constant[t] + Σᵢ taps[i, t] x[t + i]|².

    Args:
        diagonal: (frames,).
        taps: (3, frames - 2).
        constant: (frames - 2,).

    Returns:
        The Hermitian matrix's lower bands (3, frames), and the right-hand side (frames,).
    """
    terms = len(constant)
    bands = np.zeros((3, len(diagonal)), constant.dtype)
    right_side = np.zeros(len(diagonal), constant.dtype)
    bands[0] = diagonal
    for row in range(3):
        right_side[row : row + terms] -= taps[row].conj() * constant
        for column in range(row + 1):
            bands[row - column, column : column + terms] += taps[row].conj() * taps[column]
    return bands, right_side
