"""The measures of a stabilised clip, taken from its pixels alone. docs/evaluation.md defines them."""

import array
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from ovs_jax.errors import InputError
from ovs_jax.metrics import tracking
from ovs_jax.runtime.streams import parallel_map, with_neighbors

WIDTH = 640  # Lengths are reported in pixels at this width.
_SWAY_SIGMA, _SWAY_MARGIN = 8, 16  # Frames.
_STILL = (
    0.25  # Pixels. A path that moves less has a spectrum of tracking noise, and counts as stable.
)

Scores = dict[str, float | None]  # None where a clip is too short or too bare for a measure.


class FrameMeasures(NamedTuple):
    """What one output frame adds to the scores. NaN marks what could not be measured."""

    scale: float
    distortion: float
    jitter: float
    dx: float  # The centre's motion to the next frame,
    dy: float
    turn: float  # and the rotation, in radians.
    holes: float
    detail: float
    input_detail: float


class Measured(NamedTuple):
    """A clip's frames, measured."""

    rows: np.ndarray  # One `FrameMeasures` a frame.
    unpaired: int  # Frames at the end of one stream that the other lacks.
    worst: dict[
        str, tuple[int, np.ndarray]
    ]  # By "jitter" and "distortion": the frame's number and its picture.


def score(originals: Iterable[np.ndarray], results: Iterable[np.ndarray]) -> Scores:
    """Score a stream of RGB output frames against the stream of input frames."""
    return summarize(measure(originals, results))


def measure(originals: Iterable[np.ndarray], results: Iterable[np.ndarray]) -> Measured:
    """Measure each frame, holding only a few at a time. The output may have any size; it is resized to the input's."""
    unpaired, rows, worst, badness = (
        0,
        array.array("d"),
        {},
        {"jitter": -math.inf, "distortion": -math.inf},
    )

    def pairs() -> Iterator[_Pair]:
        nonlocal unpaired
        for original, result in itertools.zip_longest(originals, results):
            if original is None or result is None:
                unpaired += 1
            else:
                yield _pair(original, result)

    measured = parallel_map(
        lambda triple: (_measure_frame(*triple), triple[1].picture), with_neighbors(pairs())
    )
    for index, (row, picture) in enumerate(measured):
        rows.extend(row)
        for name, value in (("jitter", row.jitter), ("distortion", -row.distortion)):
            if value > badness[name]:
                badness[name], worst[name] = value, (index, picture)
    return Measured(np.reshape(rows, (-1, len(FrameMeasures._fields))), unpaired, worst)


def summarize(measured: Measured) -> Scores:
    """A clip's scores from the measures of its frames."""
    rows = measured.rows
    if not len(rows):
        raise InputError("there are no frames to score")
    column = dict(zip(FrameMeasures._fields, rows.T, strict=True))
    matched, tracked = np.isfinite(column["scale"]), np.isfinite(column["jitter"])
    path = camera_path(rows)
    moving = np.isfinite(column["dx"]).any()
    translation, rotation = _low_share(path[:, :2]), _low_share(path[:, 2:] * WIDTH / 2)
    off_course = (path - gaussian_filter1d(path, _SWAY_SIGMA, axis=0, mode="nearest"))[
        _SWAY_MARGIN:-_SWAY_MARGIN, :2
    ]
    scores = {
        "cropping": np.mean(1 / column["scale"][matched]) if matched.any() else None,
        "distortion": np.min(column["distortion"][matched]) if matched.any() else None,
        "stability": min(translation, rotation) if moving else None,
        "stability_mean": (translation + rotation) / 2 if moving else None,
        "jitter": np.mean(column["jitter"][tracked]) if tracked.any() else None,
        "sway": np.sqrt(np.mean(np.sum(off_course**2, 1))) if moving and len(off_course) else None,
        "holes": np.mean(column["holes"]),
        "unmatched": 1 - matched.mean(),
        "untracked": 1 - tracked[1:-1].mean() if len(rows) > 2 else None,
        "sharpness": column["detail"].sum() / column["input_detail"].sum()
        if column["input_detail"].any()
        else None,
    }
    return {
        "frames": len(rows),
        "unpaired": measured.unpaired,
        **{name: None if value is None else float(value) for name, value in scores.items()},
    }


def camera_path(rows: np.ndarray) -> np.ndarray:
    """The output's accumulated (x, y, rotation) at each frame."""
    steps = rows[:-1, [FrameMeasures._fields.index(name) for name in ("dx", "dy", "turn")]]
    return np.cumsum(np.vstack([np.zeros(3), np.nan_to_num(steps)]), 0)


def laplacian(gray: np.ndarray) -> np.ndarray:
    """The fine detail at each pixel of an 8-bit grey picture."""
    return np.abs(cv2.Laplacian(gray, cv2.CV_16S))


class _Pair(NamedTuple):
    original: np.ndarray  # Grey.
    result: np.ndarray  # Grey, at the original's size.
    holes: float
    picture: np.ndarray  # The result as it was given.


def _pair(original: np.ndarray, result: np.ndarray) -> _Pair:
    def black(image: np.ndarray) -> float:
        return cv2.countNonZero(cv2.inRange(image, np.zeros(3), np.zeros(3))) / (image.size / 3)

    first, second = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (original, result))
    if second.shape != first.shape:
        method = cv2.INTER_AREA if second.size > first.size else cv2.INTER_CUBIC
        second = cv2.resize(second, first.shape[::-1], interpolation=method)
    return _Pair(first, second, max(black(result) - black(original), 0), result)


def _measure_frame(before: _Pair | None, now: _Pair, after: _Pair | None) -> FrameMeasures:
    height, width = now.result.shape
    center, to_unit = np.array([(width - 1) / 2, (height - 1) / 2, 1]), WIDTH / width
    corners = tracking.find_corners(now.result)
    scale = distortion = jitter = dx = dy = turn = math.nan
    if (homography := tracking.match_frames(now.original, now.result, corners)) is not None:
        mapped = homography @ center
        jacobian = (
            homography[:2, :2] - np.outer(mapped[:2] / mapped[2], homography[2, :2])
        ) / mapped[2]
        larger, smaller = np.linalg.svd(jacobian, compute_uv=False)
        scale, distortion = math.sqrt(larger * smaller), smaller / larger
    if after is not None:
        ahead, kept = tracking.track(now.result, after.result, corners)
        if (motion := tracking.fit_similarity(corners[kept], ahead[kept])) is not None:
            dx, dy = (motion @ center - center)[:2] * to_unit
            turn = math.atan2(motion[1, 0], motion[0, 0])
        if before is not None:
            behind, kept_too = tracking.track(now.result, before.result, corners[kept])
            if kept_too.any():
                bend = (ahead[kept] + behind - 2 * corners[kept])[kept_too]
                jitter = float(np.median(np.linalg.norm(bend, axis=1))) * to_unit
    details = (cv2.mean(laplacian(gray))[0] for gray in (now.result, now.original))
    return FrameMeasures(scale, distortion, jitter, dx, dy, turn, now.holes, *details)


def _low_share(signals: np.ndarray) -> float:
    """The share of the energy in the five lowest non-zero frequencies."""
    if np.sqrt(signals.var(0).sum()) < _STILL:
        return 1.0
    energy = (np.abs(np.fft.rfft(signals, axis=0)[1:]) ** 2).sum(1)
    return float(energy[:5].sum() / energy.sum())
