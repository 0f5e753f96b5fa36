"""Point matching for the measures. It shares nothing with the pipeline's own motion analysis."""

from collections.abc import Iterator

import cv2
import numpy as np

_ROUND_TRIP = 0.5  # Pixels.
_LEAST_MATCHES = 12
_MOST_MISMATCH = 25  # Mean absolute difference over a tracked window, in 8-bit levels.


def find_corners(gray: np.ndarray) -> np.ndarray:
    """Up to 500 corners, (N, 2)."""
    corners = cv2.goodFeaturesToTrack(gray, 500, 0.01, 8)
    return np.zeros((0, 2), np.float32) if corners is None else corners.reshape(-1, 2)


def track(
    source: np.ndarray, target: np.ndarray, points: np.ndarray, window: int = 16
) -> tuple[np.ndarray, np.ndarray]:
    """Where points go from one grey picture to another, and which of them track back to within 0.5 px."""
    if not len(points):
        return points, np.zeros(0, bool)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        source, target, points, None, winSize=(window, window)
    )
    back, found_back, _ = cv2.calcOpticalFlowPyrLK(
        target, source, moved, None, winSize=(window, window)
    )
    return moved, (found & found_back)[:, 0].astype(bool) & (
        np.linalg.norm(back - points, axis=1) < _ROUND_TRIP
    )


def fit_similarity(points: np.ndarray, moved: np.ndarray) -> np.ndarray | None:
    """The robust similarity (3, 3) that takes `points` to `moved`, if they hold one."""
    fit = (
        cv2.estimateAffinePartial2D(points, moved)[0]
        if len(points) >= _LEAST_MATCHES // 2
        else None
    )
    return None if fit is None else np.vstack([fit, (0, 0, 1)])


def fit_homography(points: np.ndarray, moved: np.ndarray) -> np.ndarray | None:
    """The RANSAC homography that takes `points` to `moved`, if enough of them agree on one."""
    if len(points) < _LEAST_MATCHES:
        return None
    fit, inliers = cv2.findHomography(points, moved, cv2.RANSAC, 2.0)
    return fit if fit is not None and inliers.sum() >= _LEAST_MATCHES else None


def match_frames(
    original: np.ndarray, result: np.ndarray, corners: np.ndarray
) -> np.ndarray | None:
    """The homography from a grey input frame to its output frame, whose `corners` are given; None if they
    do not show the same thing. A rough guess takes out the zoom, and tracking makes it exact."""
    some = corners[:: 1 + len(corners) // 260].copy()
    if len(some) < _LEAST_MATCHES:
        return None
    for guess, least_share in _guesses(original, result, some):
        aligned = cv2.warpPerspective(
            original, guess, result.shape[::-1], borderMode=cv2.BORDER_REPLICATE
        )
        moved, found, mismatch = cv2.calcOpticalFlowPyrLK(
            result, aligned, some, None, winSize=(16, 16), maxLevel=2
        )
        good = (found[:, 0] == 1) & (mismatch[:, 0] < _MOST_MISMATCH)
        if (fit := fit_homography(moved[good], some[good])) is not None:
            miss = np.linalg.norm(cv2.perspectiveTransform(moved[None], fit)[0] - some, axis=1)
            if np.mean(good & (miss < 3)) > least_share:
                return fit @ guess
    return None


def _guesses(
    original: np.ndarray, result: np.ndarray, corners: np.ndarray
) -> Iterator[tuple[np.ndarray, float]]:
    """Rough maps, cheapest first, each with the share of the corners that must bear it out."""
    small = [cv2.pyrDown(cv2.pyrDown(gray)) for gray in (result, original)]
    few = corners[:: 1 + len(corners) // 90] / 4
    moved, kept = track(small[0], small[1], few, window=8)
    if (guess := _fit_affine(moved[kept] * 4, few[kept] * 4)) is not None:
        yield guess, 0.7
    (first, described), (second, against) = (
        cv2.SIFT.create(600).detectAndCompute(gray, None) for gray in (original, result)
    )
    if first and second:
        pairs = cv2.BFMatcher(cv2.NORM_L2, crossCheck=True).match(described, against)
        ends = np.array(
            [(first[pair.queryIdx].pt, second[pair.trainIdx].pt) for pair in pairs]
        ).reshape(-1, 2, 2)
        if (matched := _fit_affine(ends[:, 0].copy(), ends[:, 1].copy())) is not None:
            guess = matched
    yield np.eye(3) if guess is None else guess, 0.35


def _fit_affine(points: np.ndarray, moved: np.ndarray) -> np.ndarray | None:
    if len(points) < _LEAST_MATCHES:
        return None
    fit, inliers = cv2.estimateAffine2D(points, moved, ransacReprojThreshold=4)
    plausible = (
        fit is not None and inliers.sum() >= _LEAST_MATCHES and np.linalg.det(fit[:, :2]) > 0.05
    )
    return np.vstack([fit, (0, 0, 1)]) if plausible else None
