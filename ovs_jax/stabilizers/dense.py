"""The default stabiliser. A smooth similarity path removes sway and jitter; on top of it, each point moves
to its own smoothed track, which removes the wobble of parallax and rolling shutter."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, map_coordinates

from ovs_jax.config import Config
from ovs_jax.stabilizers.path import Correction, Motion, smooth_within
from ovs_jax.stabilizers.tracks import survey
from ovs_jax.synthesis.window import slide
from ovs_jax.types import Canvas, Step

_LASTING = 0.2  # Seconds; the σ of "a few frames" below.
_WOBBLE_SIGMA = 0.08  # Seconds. Slower bending is taken as parallax, and left.
# The share of the picture that may be left to nearest-neighbour fill before smoothing eases off: over a few
# frames, and in any one. A shot's first and last frames have neighbours on one side only, and need the slack.
_UNSEEN, _UNSEEN_AT_ONCE = 0.004, 0.04


class _Surveyed(NamedTuple):
    """One frame, with points as complex numbers about its centre."""

    a: complex
    b: complex
    interval: float
    connected: bool
    wobble: np.ndarray
    coverage: np.ndarray


def dense(steps: Iterable[Step], canvas: Canvas, config: Config) -> Iterator[np.ndarray]:
    """A warp for each step. The path is planned a few seconds ahead, and its first part kept."""
    smoothing = config.stabilizer.smoothing
    frames = _survey_all(steps, canvas, config)
    ahead = list(itertools.islice(frames, 16))
    typical = float(np.median([frame.interval for frame in ahead[1:] if frame.interval > 0] or [1 / 30]))
    typical = max(typical, 1e-3)
    length = smoothing / typical
    keep, horizon = max(math.ceil(length), 16), math.ceil(4 * length) + 16
    settled, ease = Correction(np.zeros(0, complex), np.zeros(0, complex)), np.zeros(0)
    while True:
        done = len(settled.e)
        ahead += itertools.islice(frames, max(done + keep + horizon - len(ahead), 0))
        if len(ahead) == done:
            return
        stop = len(ahead) if len(ahead) < done + keep + horizon else done + keep
        correction, ease = _plan(ahead, typical, length, np.pad(ease, (0, len(ahead) - len(ease))), settled, canvas)
        for t in range(done, stop):
            yield _warp(ahead[t].wobble, correction.log_g[t], correction.e[t], canvas)
        if stop == len(ahead):
            return
        # The last two frames stay in the next plan, which has to continue from their place and speed.
        settled = Correction(*(part[stop - 2 : stop] for part in correction))
        ahead, ease = ahead[stop - 2 :], ease[stop - 2 :] / 2


def _survey_all(steps: Iterable[Step], canvas: Canvas, config: Config) -> Iterator[_Surveyed]:
    steps, own = itertools.tee(steps)
    reach, center = config.synthesis.reach, complex(canvas.width - 1, canvas.height - 1) / 2
    sigma = np.float32(max(min(config.stabilizer.smoothing / 2, _WOBBLE_SIGMA), 1e-6))
    for (ring, slot), step in zip(slide(steps, reach), own, strict=True):
        wobble, coverage = map(np.asarray, survey(ring, slot, sigma, canvas, reach))
        a, b = (complex(*step.link.similarities[0, :2, column]) for column in (0, 2))
        connected = bool(step.link.connected)
        yield _Surveyed(a, b + (a - 1) * center, float(step.interval), connected, wobble @ (1, 1j), coverage)


def _plan(
    frames: list[_Surveyed], typical: float, length: float, ease: np.ndarray, settled: Correction, canvas: Canvas
) -> tuple[Correction, np.ndarray]:
    a, b, interval, connected, _, coverage = (np.array(column) for column in zip(*frames, strict=True))
    interval = np.maximum(interval / typical, 0.1)
    # Containers round timestamps; taken literally, 33 ms then 34 ms would shake a steady pan.
    interval = np.where(np.abs(interval / np.maximum(interval.round(), 1) - 1) < 0.1, interval.round(), interval)
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j, -1 - 1j])
    rim = np.interp(np.arange(64) / 16, np.arange(5), corners)
    rim = (rim.real * canvas.width + 1j * rim.imag * canvas.height) / 2
    perimeter_per_area = 2 * (canvas.width + canvas.height) / (canvas.width * canvas.height)

    def excess(correction: Correction) -> np.ndarray:
        shown = np.exp(correction.log_g)[:, None] * rim + correction.e[:, None]
        row, column = _cells(shown, coverage.shape[1:], canvas)
        frame = np.broadcast_to(np.arange(len(frames))[:, None], row.shape)
        depth = map_coordinates(coverage, [frame, row, column], order=1, mode="nearest")
        outside = np.maximum(np.abs(shown.real) - canvas.width / 2, np.abs(shown.imag) - canvas.height / 2)
        missing = np.maximum(np.maximum(-depth, outside - 0.9 * canvas.pad), 0)
        unseen = missing.mean(1) * perimeter_per_area
        lasting = gaussian_filter1d(unseen, _LASTING / typical, mode="constant")
        return np.maximum(np.minimum(lasting, unseen) / _UNSEEN, unseen / _UNSEEN_AT_ONCE)

    return smooth_within(Motion(a, b, interval, connected), length, ease, settled, excess)


def _warp(wobble: np.ndarray, log_g: complex, e: complex, canvas: Canvas) -> np.ndarray:
    rows, columns = (max(side // canvas.cell, 2) for side in canvas.size)
    ys, xs = (
        ((np.arange(rows) + 0.5) / rows - 0.5) * canvas.height,
        ((np.arange(columns) + 0.5) / columns - 0.5) * canvas.width,
    )
    output = xs + 1j * ys[:, None]
    shown = np.exp(log_g) * output + e
    move = shown - map_coordinates(wobble, _cells(shown, wobble.shape, canvas), order=1, mode="nearest") - output
    return np.stack([move.real / canvas.width, move.imag / canvas.height], -1, dtype=np.float32)


def _cells(points: np.ndarray, shape: tuple[int, ...], canvas: Canvas) -> tuple[np.ndarray, np.ndarray]:
    """The (row, column) of points in a mesh of `shape` over the padded canvas."""
    height, width = canvas.padded_size
    return (points.imag / height + 0.5) * shape[0] - 0.5, (points.real / width + 0.5) * shape[1] - 0.5
