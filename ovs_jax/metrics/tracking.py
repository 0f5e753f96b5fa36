"""Corner tracking and robust motion fits for the measures.

This shares no code with the pipeline's motion analysis, so that the pipeline cannot hide its errors
from the measures. Points are (x, y) in pixels, and pictures are 8-bit grey.
"""

import cv2
import numpy as np

MIN_MATCHES = 12  # For an affine map or a homography.
_MIN_SIMILARITY_MATCHES = 6
_MAX_ROUND_TRIP_ERROR = 0.5  # Pixels.
_HOMOGRAPHY_THRESHOLD = 2.0  # RANSAC's, in pixels.
_AFFINE_THRESHOLD = 4  # RANSAC's, in pixels.
_MIN_AREA_RATIO = 0.05  # An affine map with a lower determinant has collapsed or mirrored.


def find_corners(gray: np.ndarray) -> np.ndarray:
    """Returns up to 500 Shi-Tomasi corners of a picture, as float32 of shape (corners, 2)."""
    corners = cv2.goodFeaturesToTrack(gray, maxCorners=500, qualityLevel=0.01, minDistance=8)
    if corners is None:
        return np.zeros((0, 2), np.float32)
    return corners.reshape(-1, 2)


def track_points(
    source: np.ndarray, target: np.ndarray, points: np.ndarray, window: int = 16
) -> tuple[np.ndarray, np.ndarray]:
    """Tracks points by pyramidal Lucas-Kanade, with a forward-backward check.

    Args:
        source: (height, width), the picture that the points are in.
        target: (height, width), the picture to find them in.
        points: (points, 2), float32.
        window: The side of the tracking window, in pixels.

    Returns:
        The positions in `target`, (points, 2), and a mask (points,) of those that track back to
        within half a pixel of their start.
    """
    if not len(points):
        return points, np.zeros(0, bool)
    size = (window, window)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(source, target, points, None, winSize=size)
    returned, found_back, _ = cv2.calcOpticalFlowPyrLK(target, source, moved, None, winSize=size)
    found_twice = (found & found_back)[:, 0].astype(bool)
    round_trip_error = np.linalg.norm(returned - points, axis=1)
    return moved, found_twice & (round_trip_error < _MAX_ROUND_TRIP_ERROR)


def fit_similarity(points: np.ndarray, moved: np.ndarray) -> np.ndarray | None:
    """Fits a similarity (3, 3) from `points` to `moved`, both (points, 2), or returns None."""
    if len(points) < _MIN_SIMILARITY_MATCHES:
        return None
    similarity, _ = cv2.estimateAffinePartial2D(points, moved)
    return None if similarity is None else _homogeneous(similarity)


def fit_affine(points: np.ndarray, moved: np.ndarray) -> np.ndarray | None:
    """Fits an affine map (3, 3) from `points` to `moved`, both (points, 2), or returns None."""
    if len(points) < MIN_MATCHES:
        return None
    affine, inliers = cv2.estimateAffine2D(points, moved, ransacReprojThreshold=_AFFINE_THRESHOLD)
    if affine is None or inliers.sum() < MIN_MATCHES:
        return None
    area_ratio = np.linalg.det(affine[:, :2])
    return _homogeneous(affine) if area_ratio > _MIN_AREA_RATIO else None


def fit_homography(points: np.ndarray, moved: np.ndarray) -> np.ndarray | None:
    """Fits a homography (3, 3) from `points` to `moved`, both (points, 2), or returns None."""
    if len(points) < MIN_MATCHES:
        return None
    homography, inliers = cv2.findHomography(points, moved, cv2.RANSAC, _HOMOGRAPHY_THRESHOLD)
    if homography is None or inliers.sum() < MIN_MATCHES:
        return None
    return homography


def _homogeneous(affine: np.ndarray) -> np.ndarray:
    """Returns the (3, 3) form of a (2, 3) map."""
    return np.vstack([affine, (0, 0, 1)])


def match_sift(
    first: np.ndarray, second: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Matches up to `count` SIFT keypoints of two 8-bit grey pictures, where both ways agree.

    Returns:
        The matches' (x, y) in each picture, both (N, 2); or None if either has no keypoints.
    """
    sift = cv2.SIFT.create(count)
    first_keypoints, first_descriptors = sift.detectAndCompute(first, None)
    second_keypoints, second_descriptors = sift.detectAndCompute(second, None)
    if not first_keypoints or not second_keypoints:
        return None
    matcher = cv2.BFMatcher(cv2.NORM_L2, crossCheck=True)
    matches = matcher.match(first_descriptors, second_descriptors)
    in_first = np.array([first_keypoints[match.queryIdx].pt for match in matches])
    in_second = np.array([second_keypoints[match.trainIdx].pt for match in matches])
    return in_first, in_second
