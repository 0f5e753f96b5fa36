"""Scores a stabilised clip against its input. docs/evaluation.md defines the measures."""

import array
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ovs_jax.errors import InputError
from ovs_jax.metrics.per_frame import WIDTH, FrameMeasures, FramePair, measure_frame, pair_frames
from ovs_jax.metrics.timing import Timing
from ovs_jax.runtime.streams import parallel_map, with_neighbors

_SWAY_SIGMA = 8  # Frames.
_SWAY_MARGIN = 16  # Frames left out at each end, where the smoothing is one-sided.
_LOW_FREQUENCIES = 5  # How many of a path's lowest non-zero frequencies count as stable motion.
# Pixels. A path that moves less has a spectrum of tracking noise, and counts as stable.
_MIN_PATH_DEVIATION = 0.25

Scores = dict[str, float | None]  # None where a clip is too short or too bare for a measure.


class ClipMeasures(NamedTuple):
    """The measures of every frame of a clip."""

    per_frame: np.ndarray  # (frames, fields), with a column for each field of `FrameMeasures`.
    unpaired: int  # Frames of either stream that the other lacks.

    def column(self, field: str) -> np.ndarray:
        """Returns one field of `FrameMeasures` for every frame, with shape (frames,)."""
        return self.per_frame[:, FrameMeasures._fields.index(field)]

    def camera_path(self) -> np.ndarray:
        """Returns the output's accumulated motion, (frames, 3): x and y in pixels, then radians."""
        columns = [self.column(field) for field in ("shift_x", "shift_y", "rotation")]
        motions = np.nan_to_num(np.stack(columns, axis=1)[:-1])
        return np.cumsum(np.vstack([np.zeros(3), motions]), axis=0)


def score(
    originals: Iterable[np.ndarray], results: Iterable[np.ndarray], timing: Timing | None = None
) -> Scores:
    """Scores a stream of output frames against its input frames, as `measure_clip` takes them."""
    return summarize(measure_clip(originals, results, timing))


def measure_clip(
    originals: Iterable[np.ndarray], results: Iterable[np.ndarray], timing: Timing | None = None
) -> ClipMeasures:
    """Measures every frame that both streams have, holding only a few frames at a time.

    Args:
        originals: The input frames, (height, width, 3) in 8-bit RGB.
        results: The output frames in 8-bit RGB. They may have any size, and are resized to match.
        timing: Which input frame each output frame shows. Without it, they pair off in order.

    Returns:
        The measures of the frames, for `summarize`.
    """
    unpaired = 0
    pair_up = timing.pair_up if timing else itertools.zip_longest

    def pairs() -> Iterator[FramePair]:
        nonlocal unpaired
        for original, result in pair_up(originals, results):
            if original is None or result is None:
                unpaired += 1
            else:
                yield pair_frames(original, result)

    values = array.array("d")
    for measures in parallel_map(lambda window: measure_frame(*window), with_neighbors(pairs())):
        values.extend(measures)
    per_frame = np.reshape(values, (-1, len(FrameMeasures._fields)))
    return ClipMeasures(per_frame, unpaired)


def summarize(clip: ClipMeasures) -> Scores:
    """Reduces the measures of a clip's frames to its scores."""
    frames = len(clip.per_frame)
    if not frames:
        raise InputError("there are no frames to score")
    scale = clip.column("scale")
    jitter = clip.column("jitter")
    matched = np.isfinite(scale)
    tracked = np.isfinite(jitter)
    has_path = np.isfinite(clip.column("shift_x")).any()
    path = clip.camera_path()
    stabilities = _stabilities(path)
    scores = {
        "cropping": np.mean(1 / scale[matched]) if matched.any() else None,
        "distortion": np.min(clip.column("distortion")[matched]) if matched.any() else None,
        "stability": min(stabilities) if has_path else None,
        "stability_mean": np.mean(stabilities) if has_path else None,
        "jitter": np.mean(jitter[tracked]) if tracked.any() else None,
        "sway": _sway(path) if has_path else None,
        "holes": np.mean(clip.column("holes")),
        "unmatched": 1 - matched.mean(),
        "untracked": 1 - tracked[1:-1].mean() if frames > 2 else None,
        "sharpness": _sharpness(clip),
    }
    as_floats = {name: None if value is None else float(value) for name, value in scores.items()}
    return {"frames": frames, "unpaired": clip.unpaired, **as_floats}


def _stabilities(path: np.ndarray) -> tuple[float, float]:
    """Returns the stability of a camera path's translation, and that of its rotation."""
    translation = path[:, :2]
    rotation = path[:, 2:] * WIDTH / 2  # As the pixels that it moves the frame's side by.
    return _low_frequency_share(translation), _low_frequency_share(rotation)


def _low_frequency_share(signals: np.ndarray) -> float:
    """Returns the share of the energy of (frames, axes) in the lowest non-zero frequencies."""
    deviation = np.sqrt(signals.var(axis=0).sum())
    if deviation < _MIN_PATH_DEVIATION:
        return 1.0
    spectrum = np.fft.rfft(signals, axis=0)[1:]
    energy = (np.abs(spectrum) ** 2).sum(axis=1)
    return float(energy[:_LOW_FREQUENCIES].sum() / energy.sum())


def _sway(path: np.ndarray) -> float | None:
    """Returns the RMS distance of a camera path from its smoothed self, in pixels."""
    smoothed = gaussian_filter1d(path, _SWAY_SIGMA, axis=0, mode="nearest")
    offsets = (path - smoothed)[_SWAY_MARGIN:-_SWAY_MARGIN, :2]
    if not len(offsets):
        return None
    return np.sqrt(np.mean(np.sum(offsets**2, axis=1)))


def _sharpness(clip: ClipMeasures) -> float | None:
    """Returns the output's detail over the input's, or None if the input has none."""
    input_detail = clip.column("input_detail")
    if not input_detail.any():
        return None
    return clip.column("detail").sum() / input_detail.sum()
