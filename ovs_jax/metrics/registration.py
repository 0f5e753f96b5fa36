"""Registers an input frame to its stabilised frame, for the cropping and distortion measures."""

from collections.abc import Iterator

import cv2
import numpy as np

from ovs_jax.metrics import tracking

_MAX_CORNERS = 260
_MAX_PHOTOMETRIC_ERROR = 25  # Mean absolute difference over a tracked window, in 8-bit levels.
_MAX_REPROJECTION_ERROR = 3  # Pixels.

_COARSE_FACTOR = 4  # The first guess is tracked two pyramid levels down.
_MAX_COARSE_CORNERS = 90
_SIFT_FEATURES = 600

# The share of the corners that must agree with a homography refined from each guess.
_FIRST_GUESS_INLIERS = 0.7
_LAST_GUESS_INLIERS = 0.35


def register_frames(
    original: np.ndarray, result: np.ndarray, corners: np.ndarray
) -> np.ndarray | None:
    """Finds the homography from an input frame to its output frame.

    A rough affine guess takes out the zoom, and tracking then refines it.

    Args:
        original: (height, width), the 8-bit grey input frame.
        result: (height, width), the 8-bit grey output frame.
        corners: (corners, 2), in the pixels of `result`.

    Returns:
        (3, 3), or None if the two frames do not show the same thing.
    """
    corners = _subsample(corners, _MAX_CORNERS).copy()
    if len(corners) < tracking.MIN_MATCHES:
        return None
    for guess, min_inlier_share in _guesses(original, result, corners):
        homography = _refine(guess, original, result, corners, min_inlier_share)
        if homography is not None:
            return homography
    return None


def register_from_guess(
    guess: np.ndarray, original: np.ndarray, result: np.ndarray, corners: np.ndarray
) -> np.ndarray | None:
    """Does what `register_frames` does without SIFT, given a homography (3, 3) that is near."""
    size = result.shape[::-1]
    aligned = cv2.warpPerspective(original, guess, size, borderMode=cv2.BORDER_REPLICATE)
    tracked = _guess_by_tracking(aligned, result, corners)
    if tracked is None:
        return None
    return _refine(tracked @ guess, original, result, corners, _LAST_GUESS_INLIERS)


def _guesses(
    original: np.ndarray, result: np.ndarray, corners: np.ndarray
) -> Iterator[tuple[np.ndarray, float]]:
    """Yields rough maps (3, 3), cheapest first, with the inlier share that each must reach."""
    tracked = _guess_by_tracking(original, result, corners)
    if tracked is not None:
        yield tracked, _FIRST_GUESS_INLIERS
    matched = _guess_by_sift(original, result)
    if matched is not None:
        yield matched, _LAST_GUESS_INLIERS
    elif tracked is not None:
        yield tracked, _LAST_GUESS_INLIERS
    else:
        yield np.eye(3), _LAST_GUESS_INLIERS


def _guess_by_tracking(
    original: np.ndarray, result: np.ndarray, corners: np.ndarray
) -> np.ndarray | None:
    """Fits an affine map to a few corners, tracked at a quarter of the size."""
    small_original = cv2.pyrDown(cv2.pyrDown(original))
    small_result = cv2.pyrDown(cv2.pyrDown(result))
    in_result = _subsample(corners, _MAX_COARSE_CORNERS) / _COARSE_FACTOR
    in_original, valid = tracking.track_points(small_result, small_original, in_result, window=8)
    in_original = in_original[valid] * _COARSE_FACTOR
    in_result = in_result[valid] * _COARSE_FACTOR
    return tracking.fit_affine(in_original, in_result)


def _guess_by_sift(original: np.ndarray, result: np.ndarray) -> np.ndarray | None:
    """Fits an affine map to SIFT matches, which survive a zoom or a turn that tracking does not."""
    matches = tracking.match_sift(original, result, _SIFT_FEATURES)
    if matches is None:
        return None
    in_original, in_result = matches
    return tracking.fit_affine(in_original, in_result)


def _refine(
    guess: np.ndarray,
    original: np.ndarray,
    result: np.ndarray,
    corners: np.ndarray,
    min_inlier_share: float,
) -> np.ndarray | None:
    """Refines a guess by tracking what motion it leaves. Returns None if too few corners agree."""
    height, width = result.shape
    aligned = cv2.warpPerspective(original, guess, (width, height), borderMode=cv2.BORDER_REPLICATE)
    in_aligned, found, photometric_error = cv2.calcOpticalFlowPyrLK(
        result, aligned, corners, None, winSize=(16, 16), maxLevel=2
    )
    valid = (found[:, 0] == 1) & (photometric_error[:, 0] < _MAX_PHOTOMETRIC_ERROR)
    correction = tracking.fit_homography(in_aligned[valid], corners[valid])
    if correction is None:
        return None
    reprojected = cv2.perspectiveTransform(in_aligned[None], correction)[0]
    reprojection_error = np.linalg.norm(reprojected - corners, axis=1)
    inliers = valid & (reprojection_error < _MAX_REPROJECTION_ERROR)
    return correction @ guess if inliers.mean() > min_inlier_share else None


def _subsample(points: np.ndarray, limit: int) -> np.ndarray:
    """Returns at most `limit` of the points, evenly spaced in their order."""
    stride = 1 + len(points) // limit
    return points[::stride]
