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


def track(source: np.ndarray, target: np.ndarray, points: np.ndarray, levels: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """Where points go from one grey picture to another, and which of them track back to within 0.5 px."""
    if not len(points):
        return points, np.zeros(0, bool)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(source, target, points, None, maxLevel=levels)
    back, found_back, _ = cv2.calcOpticalFlowPyrLK(target, source, moved, None, maxLevel=levels)
    return moved, (found & found_back)[:, 0].astype(bool) & (np.linalg.norm(back - points, axis=1) < _ROUND_TRIP)


def fit_similarity(points: np.ndarray, moved: np.ndarray) -> np.ndarray | None:
    """The robust similarity (3, 3) that takes `points` to `moved`, if they hold one."""
    fit = cv2.estimateAffinePartial2D(points, moved)[0] if len(points) >= _LEAST_MATCHES // 2 else None
    return None if fit is None else np.vstack([fit, (0, 0, 1)])


def fit_homography(points: np.ndarray, moved: np.ndarray) -> np.ndarray | None:
    """The RANSAC homography that takes `points` to `moved`, if enough of them agree on one."""
    if len(points) < _LEAST_MATCHES:
        return None
    fit, inliers = cv2.findHomography(points, moved, cv2.RANSAC, 2.0)
    return fit if fit is not None and inliers.sum() >= _LEAST_MATCHES else None


def match_frames(original: np.ndarray, result: np.ndarray, corners: np.ndarray) -> np.ndarray | None:
    """The homography from a grey input frame to its output frame, whose `corners` are given; None if they
    do not show the same thing. Descriptors find it whatever the zoom, and tracking makes it exact."""
    size = result.shape[::-1]
    for guess in _guesses(original, result):
        aligned = cv2.warpPerspective(original, guess, size, borderMode=cv2.BORDER_REPLICATE)
        some = corners[:: 1 + len(corners) // 260].copy()
        if not len(some):
            break
        moved, found, mismatch = cv2.calcOpticalFlowPyrLK(result, aligned, some, None, winSize=(15, 15), maxLevel=2)
        good = (found[:, 0] == 1) & (mismatch[:, 0] < _MOST_MISMATCH)
        fit = fit_homography(moved[good], some[good])
        if fit is not None:
            miss = np.linalg.norm(cv2.perspectiveTransform(moved[None], fit)[0] - some, axis=1)
            if np.mean(good & (miss < 3)) > 0.4:
                return fit @ guess
    return None


def _guesses(original: np.ndarray, result: np.ndarray) -> Iterator[np.ndarray]:
    """Rough homographies, cheapest first."""
    for detector, norm, shrink in (
        (cv2.ORB.create(300, 1.2, 5, 16, fastThreshold=10), cv2.NORM_HAMMING, 2),
        (cv2.SIFT.create(800), cv2.NORM_L2, 1),
    ):
        small = (
            cv2.resize(gray, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
            for gray in (original, result)
        )
        (first, described), (second, against) = (detector.detectAndCompute(gray, None) for gray in small)
        if min(len(first), len(second)) >= _LEAST_MATCHES:
            pairs = cv2.BFMatcher(norm, crossCheck=True).match(described, against)
            ends = (
                np.array([(first[pair.queryIdx].pt, second[pair.trainIdx].pt) for pair in pairs]).reshape(-1, 2, 2)
                * shrink
            )
            if len(ends) >= _LEAST_MATCHES:
                fit, inliers = cv2.estimateAffine2D(ends[:, 0].copy(), ends[:, 1].copy(), ransacReprojThreshold=4)
                if fit is not None and inliers.sum() >= _LEAST_MATCHES and np.linalg.det(fit[:, :2]) > 0.05:
                    yield np.vstack([fit, (0, 0, 1)])
    yield np.eye(3)
