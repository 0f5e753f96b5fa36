"""Measures one output frame against its input frame and its two neighbours."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.metrics import tracking
from ovs_jax.metrics.registration import register_frames

WIDTH = 640  # Lengths are reported in pixels at this width.


class FramePair(NamedTuple):
    """An input frame and its output frame, ready to be measured."""

    original: np.ndarray  # (height, width), 8-bit grey.
    result: np.ndarray  # (height, width), 8-bit grey, resized to the original's size.
    holes: float  # The result's share of pure black pixels, beyond the original's.


class FrameMeasures(NamedTuple):
    """The measures of one output frame. NaN marks those that could not be taken."""

    scale: float  # The zoom from the input frame, at the centre.
    distortion: float  # The smaller stretch from the input frame over the larger, at the centre.
    jitter: float  # The corners' median acceleration, in pixels per frame squared.
    shift_x: float  # The centre's motion to the next frame, in pixels.
    shift_y: float
    rotation: float  # To the next frame, in radians.
    holes: float  # The share of pure black pixels, beyond the input frame's.
    detail: float  # The mean absolute Laplacian, in 8-bit levels.
    input_detail: float  # The same, of the input frame.


def pair_frames(original: np.ndarray, result: np.ndarray) -> FramePair:
    """Prepares an 8-bit RGB input frame and its output frame, which may differ in size."""
    original_gray = cv2.cvtColor(original, cv2.COLOR_RGB2GRAY)
    result_gray = cv2.cvtColor(result, cv2.COLOR_RGB2GRAY)
    if result_gray.shape != original_gray.shape:
        height, width = original_gray.shape
        shrinking = result_gray.size > original_gray.size
        interpolation = cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC
        result_gray = cv2.resize(result_gray, (width, height), interpolation=interpolation)
    holes = max(_black_share(result) - _black_share(original), 0)
    return FramePair(original_gray, result_gray, holes)


def measure_frame(
    previous: FramePair | None, current: FramePair, following: FramePair | None
) -> FrameMeasures:
    """Measures `current`. A neighbour is None at the clip's start or end."""
    height, width = current.result.shape
    center = np.array([(width - 1) / 2, (height - 1) / 2, 1])
    length_scale = WIDTH / width
    corners = tracking.find_corners(current.result)
    scale = distortion = jitter = shift_x = shift_y = rotation = math.nan

    homography = register_frames(current.original, current.result, corners)
    if homography is not None:
        larger, smaller = _principal_stretches(homography, center)
        scale = math.sqrt(larger * smaller)
        distortion = smaller / larger

    if following is not None:
        in_following, valid = tracking.track_points(current.result, following.result, corners)
        corners = corners[valid]
        in_following = in_following[valid]
        similarity = tracking.fit_similarity(corners, in_following)
        if similarity is not None:
            shift_x, shift_y = (similarity @ center - center)[:2] * length_scale
            rotation = math.atan2(similarity[1, 0], similarity[0, 0])
        if previous is not None:
            in_previous, valid = tracking.track_points(current.result, previous.result, corners)
            acceleration = in_following + in_previous - 2 * corners
            jitter = _median_length(acceleration[valid]) * length_scale

    return FrameMeasures(
        scale=scale,
        distortion=distortion,
        jitter=jitter,
        shift_x=shift_x,
        shift_y=shift_y,
        rotation=rotation,
        holes=current.holes,
        detail=_mean_detail(current.result),
        input_detail=_mean_detail(current.original),
    )


def absolute_laplacian(gray: np.ndarray) -> np.ndarray:
    """Returns the fine detail at each pixel of an 8-bit grey picture, as int16."""
    return np.abs(cv2.Laplacian(gray, cv2.CV_16S))


def _mean_detail(gray: np.ndarray) -> float:
    return cv2.mean(absolute_laplacian(gray))[0]


def _black_share(rgb: np.ndarray) -> float:
    black = np.zeros(3)
    height, width = rgb.shape[:2]
    return cv2.countNonZero(cv2.inRange(rgb, black, black)) / (height * width)


def _principal_stretches(homography: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Returns the singular values of a homography's Jacobian at (x, y, 1), the larger first."""
    mapped = homography @ point
    perspective = np.outer(mapped[:2] / mapped[2], homography[2, :2])
    jacobian = (homography[:2, :2] - perspective) / mapped[2]
    return np.linalg.svd(jacobian, compute_uv=False)


def _median_length(vectors: np.ndarray) -> float:
    """Returns the median length of (vectors, 2), or NaN if there are none."""
    if not len(vectors):
        return math.nan
    return float(np.median(np.linalg.norm(vectors, axis=1)))
