"""Robust fits to keypoint motion: the camera's similarity, and the homographies of two planes.

Throughout, `points` (N, 2) are keypoints of the reference and `targets` (N, 2) are where they went
in its neighbour, as (x, y) in pixels. `size` is the pictures' (height, width).
"""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np

from ovs_jax.geometry import Size
from ovs_jax.types import Matches

_MIN_POINTS = 6
_MIN_SCALE, _MAX_SCALE = 0.7, 1.4  # No camera zooms more than this between two frames.
_CORNER_WEIGHT = 0.05  # Of a frame's corner in a homography's fit, where an inlier has 1.
_SECOND_PLANE_SHARE = 0.2  # Of the points.
_SECOND_PLANE_GAP = 2 / 640  # DUT's two pixels, as a share of the frame's longer side.


class _Consensus(NamedTuple):
    """A similarity that RANSAC found."""

    matrix: np.ndarray  # (2, 3)
    inliers: np.ndarray  # (N,), boolean.


def transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Maps points (N, 2) through a homography (3, 3), keeping them clear of its horizon."""
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return mapped[:, :2] / np.maximum(mapped[:, 2:], 0.1)


def fit_similarity(points: np.ndarray, targets: np.ndarray, size: Size) -> tuple[np.ndarray, int]:
    """Fits the similarity that the background follows.

    RANSAC finds it and reweighted least squares settles it, so that it does not jump between near
    and far parts of a scene from one frame to the next. In complex numbers it is
    w = scale_rotation z + shift, for the points z and the targets w.

    Returns:
        The matrix (3, 3) and the number of its inliers, or the identity and 0 if there is no fit.
    """
    background = _widest_consensus(points, targets, size)
    if background is None:
        return np.eye(3), 0
    z = points @ (1, 1j)
    w = targets @ (1, 1j)
    scale_rotation = complex(*background.matrix[:, 0])
    shift = complex(*background.matrix[:, 2])
    # Points huddled together cannot show rotation or zoom, so a prior pulls towards neither.
    prior = (max(size) / 20) ** 2
    for _ in range(5):
        error = np.abs(scale_rotation * z + shift - w)
        weight = _robust_weights(error, error[background.inliers])
        scale_rotation, shift = fit_weighted_similarity(z, w, weight, prior)
    if not _MIN_SCALE < abs(scale_rotation) < _MAX_SCALE:
        return np.eye(3), 0
    return as_matrix(scale_rotation, shift), int(background.inliers.sum())


def fit_weighted_similarity(
    z: np.ndarray, w: np.ndarray, weights: np.ndarray, prior: float
) -> tuple[Any, Any]:
    """Solves w = scale_rotation z + shift by weighted least squares.

    Args:
        z: (N,), complex points.
        w: (N,), their complex targets.
        weights: (..., N), for any number of fits.
        prior: The pull towards no rotation and no zoom, in squared pixels.

    Returns:
        The complex `scale_rotation` and `shift`, both (...).
    """
    total = weights.sum(axis=-1)
    z_mean = weights @ z / total
    w_mean = weights @ w / total
    covariance = weights @ (w * z.conj()) - total * w_mean * z_mean.conj()
    variance = weights @ np.abs(z) ** 2 - total * np.abs(z_mean) ** 2
    scale_rotation = (covariance + prior) / (variance + prior)
    return scale_rotation, w_mean - scale_rotation * z_mean


def fit_homography(
    points: np.ndarray, targets: np.ndarray, start: np.ndarray, size: Size
) -> np.ndarray:
    """Fits a homography (3, 3) near `start`, by a reweighted direct linear transform.

    The frame's corners are held lightly where `start` puts them. That keeps the fit tame far from
    its points, as it has to hold outside the frame.
    """
    if len(points) < _MIN_POINTS:
        return start
    height, width = size
    corners = np.array([[0, 0], [width, 0], [0, height], [width, height]], float)
    to_unit = np.array([[2, 0, -width], [0, 2, -height], [0, 0, max(size)]]) / max(size)
    from_unit = np.linalg.inv(to_unit)
    design, observed = _linear_system(
        transform(to_unit, np.concatenate([points, corners])),
        transform(to_unit, np.concatenate([targets, transform(start, corners)])),
    )
    matrix = start
    for _ in range(4):
        error = np.linalg.norm(transform(matrix, points) - targets, axis=1)
        weight = np.concatenate([_robust_weights(error, error), np.full(4, _CORNER_WEIGHT)])
        weighted = design * np.tile(weight, 2)
        entries = np.linalg.solve(weighted @ design.T, weighted @ observed)
        matrix = from_unit @ np.append(entries, 1).reshape(3, 3) @ to_unit
    return matrix / matrix[2, 2]


def fit_planes(
    points: np.ndarray,
    targets: np.ndarray,
    similarity: np.ndarray,
    size: Size,
    planes: int,
    slots: int,
    background: np.ndarray | None = None,
) -> Matches:
    """Fits DUT's multi-plane motion model.

    2-means splits the motion that the camera's similarity leaves. The smaller part becomes a second
    plane if it holds over 20% of the points, and the first misses them by two pixels in 640.

    Args:
        points: (N, 2).
        targets: (N, 2).
        similarity: (3, 3), the camera's motion.
        size: The pictures' (height, width).
        planes: The most planes to fit, 1 or 2.
        slots: The number of keypoints to pad to, so that the result's shapes never change.
        background: (N,), true for the points that are known to lie on the dominant plane. The
            others then take the place of the smaller part, however many they are.

    Returns:
        The matches. Without a second plane, both homographies are the dominant one.
    """
    on_first = np.ones(len(points), bool) if background is None else background
    dominant = second = fit_homography(points[on_first], targets[on_first], similarity, size)
    on_second = np.zeros(len(points), bool)
    if planes > 1 and len(points) * _SECOND_PLANE_SHARE >= _MIN_POINTS:
        residuals = targets - transform(similarity, points)
        minority = _smaller_cluster(residuals) if background is None else ~background
        if minority.mean() > _SECOND_PLANE_SHARE:
            gap = np.median(targets[minority] - transform(dominant, points[minority]), axis=0)
            if math.hypot(*gap) > _SECOND_PLANE_GAP * max(size):
                on_second = minority
                shifted = translation(gap) @ dominant
                second = fit_homography(points[minority], targets[minority], shifted, size)
                dominant = fit_homography(points[~minority], targets[~minority], dominant, size)

    def padded(array: np.ndarray) -> np.ndarray:
        return np.concatenate([array, np.zeros((slots - len(array), 2))], dtype=np.float32)

    membership = np.stack([~on_second, on_second], axis=-1)
    homographies = np.stack([dominant, second], dtype=np.float32)
    return Matches(padded(points), padded(targets), padded(membership), homographies)


def translation(shift: np.ndarray) -> np.ndarray:
    """Returns the homography (3, 3) that adds an (x, y) shift."""
    return np.array([[1, 0, shift[0]], [0, 1, shift[1]], [0, 0, 1]])


def as_matrix(scale_rotation: complex, shift: complex) -> np.ndarray:
    """Returns the homography (3, 3) of the similarity w = scale_rotation z + shift."""
    cos, sin = scale_rotation.real, scale_rotation.imag
    return np.array([[cos, -sin, shift.real], [sin, cos, shift.imag], [0, 0, 1]])


def geman_mcclure(error: np.ndarray, scale: float) -> np.ndarray:
    """Returns a robust weight for each error, which is 1 at 0 and a quarter at `scale`."""
    return 1 / (1 + (error / scale) ** 2) ** 2


def _widest_consensus(points: np.ndarray, targets: np.ndarray, size: Size) -> _Consensus | None:
    """Returns RANSAC's similarity, or that of its outliers if they cover more of the picture."""
    first = _ransac(points, targets, np.ones(len(points), bool), size)
    if first is None:
        return None
    outliers = ~first.inliers
    if outliers.sum() <= first.inliers.sum() / 2:
        return first
    rival = _ransac(points, targets, outliers, size)
    if rival is None:
        return first

    def support(consensus: _Consensus) -> float:
        # A large subject can hold the most points, but the background's lie further apart.
        return consensus.inliers.sum() * points[consensus.inliers].std(axis=0).prod()

    return max(first, rival, key=support)


def _ransac(
    points: np.ndarray, targets: np.ndarray, among: np.ndarray, size: Size
) -> _Consensus | None:
    """Fits a similarity to the points that the mask `among` (N,) marks, if enough agree on one."""
    if among.sum() < _MIN_POINTS:
        return None
    threshold = max(size) / 200  # Pixels.
    matrix, agrees = cv2.estimateAffinePartial2D(
        points[among], targets[among], ransacReprojThreshold=threshold, maxIters=200, refineIters=0
    )
    if matrix is None or agrees.sum() < _MIN_POINTS:
        return None
    inliers = among.copy()
    inliers[among] = agrees[:, 0]
    return _Consensus(matrix, inliers)


def _linear_system(points: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the linear equations of the homography that takes each (x, y) to its (u, v).

    Returns:
        `design` (8, 2N) and `observed` (2N,), such that the homography's first eight entries solve
        entries @ design = observed. The ninth is 1.
    """
    x, y = points.T
    u, v = targets.T
    zero = np.zeros_like(x)
    one = np.ones_like(x)
    for_u = [x, y, one, zero, zero, zero, -u * x, -u * y]
    for_v = [zero, zero, zero, x, y, one, -v * x, -v * y]
    return np.concatenate([for_u, for_v], axis=1), np.concatenate([u, v])


def _robust_weights(error: np.ndarray, typical_errors: np.ndarray) -> np.ndarray:
    """Returns Geman-McClure weights, on the scale of the median of the typical errors."""
    return geman_mcclure(error, max(4 * _quantile(typical_errors, 0.5), 0.1))


def _quantile(values: np.ndarray, share: float) -> float:
    """Returns the value that `share` of them lie below. `np.quantile` is 20 times slower here."""
    return float(np.sort(values, axis=None)[int(share * values.size)])


def _smaller_cluster(motion: np.ndarray) -> np.ndarray:
    """Splits motions (N, 2) by 2-means, and returns the mask (N,) of the smaller cluster."""
    length = np.linalg.norm(motion, axis=1, keepdims=True)
    # Clipping the longest tenth keeps stray matches from taking a cluster for themselves.
    motion = motion * np.minimum(1, _quantile(length, 0.9) / np.maximum(length, 1e-9))
    in_second = length[:, 0] > _quantile(length, 0.5)
    for _ in range(5):
        if in_second.all() or not in_second.any():
            break
        first_mean = ~in_second @ motion / np.count_nonzero(~in_second)
        second_mean = in_second @ motion / np.count_nonzero(in_second)
        midpoint = (first_mean + second_mean) / 2
        in_second = (motion - midpoint) @ (second_mean - first_mean) > 0
    return in_second if in_second.mean() <= 0.5 else ~in_second
