"""Robust fits to keypoint motion: the camera's similarity, and one homography for each of two planes."""

import math

import cv2
import numpy as np

from ovs_jax.types import Matches

LEAST_POINTS = 6
_SECOND_PLANE_SHARE = 0.2
_SECOND_PLANE_GAP = 2 / 640  # DUT's two pixels, as a share of the frame's length.


def transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (N, 2) through a 3×3 matrix."""
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return mapped[:, :2] / np.maximum(mapped[:, 2:], 0.1)


def fit_similarity(
    points: np.ndarray, targets: np.ndarray, size: tuple[int, int]
) -> tuple[np.ndarray, int]:
    """The similarity that the background follows, and how many points do; the identity and 0 if there is none.

    RANSAC finds it and soft weights settle it, so that it does not jump between near and far parts of
    a scene from one frame to the next.
    """
    everything = np.ones(len(points), bool)
    if (found := _consensus(points, targets, everything, size)) is None:
        return np.eye(3), 0
    start, inliers = found
    # A large subject can hold the most points, but the background's lie further apart.
    if (~inliers).sum() > inliers.sum() / 2 and (
        rival := _consensus(points, targets, ~inliers, size)
    ):
        start, inliers = max(
            found, rival, key=lambda each: each[1].sum() * points[each[1]].std(0).prod()
        )
    z, w = points @ (1, 1j), targets @ (1, 1j)
    a, b = complex(*start[:, 0]), complex(*start[:, 2])
    for _ in range(5):
        error = np.abs(a * z + b - w)
        weight = _soft_inliers(error, error[inliers])
        z_mean, w_mean = weight @ z / weight.sum(), weight @ w / weight.sum()
        prior = (max(size) / 20) ** 2  # Points huddled together say nothing of rotation or zoom.
        a = (weight @ ((w - w_mean) * (z - z_mean).conj()) + prior) / (
            weight @ np.abs(z - z_mean) ** 2 + prior
        )
        b = w_mean - a * z_mean
    if not 0.7 < abs(a) < 1.4:
        return np.eye(3), 0
    return np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag], [0, 0, 1]]), int(
        inliers.sum()
    )


def fit_homography(
    points: np.ndarray, targets: np.ndarray, start: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """A robust homography near `start`. The frame's corners are held lightly where `start` puts them,
    which keeps the fit tame far from its points: it has to hold outside the frame."""
    if len(points) < LEAST_POINTS:
        return start
    height, width = size
    corners = np.array([[0, 0], [width, 0], [0, height], [width, height]], float)
    to_unit = np.array([[2, 0, -width], [0, 2, -height], [0, 0, max(size)]]) / max(size)
    x, y = transform(to_unit, np.concatenate([points, corners])).T
    u, v = transform(to_unit, np.concatenate([targets, transform(start, corners)])).T
    zero, one = np.zeros_like(x), np.ones_like(x)
    rows = np.concatenate(
        [
            [x, y, one, zero, zero, zero, -u * x, -u * y],
            [zero, zero, zero, x, y, one, -v * x, -v * y],
        ],
        1,
    )
    from_unit, wanted = np.linalg.inv(to_unit), np.concatenate([u, v])
    matrix = start
    for _ in range(4):
        error = np.linalg.norm(transform(matrix, points) - targets, axis=1)
        weight = np.concatenate([_soft_inliers(error, error), np.full(4, 0.05)])
        weighted = rows * np.tile(weight, 2)
        solution = np.linalg.solve(weighted @ rows.T, weighted @ wanted)
        matrix = from_unit @ np.append(solution, 1).reshape(3, 3) @ to_unit
    return matrix / matrix[2, 2]


def fit_planes(
    points: np.ndarray,
    targets: np.ndarray,
    similarity: np.ndarray,
    size: tuple[int, int],
    planes: int,
    slots: int,
) -> Matches:
    """DUT's multi-plane estimate, padded to `slots` keypoints so that its shapes never change.

    2-means splits the motion that the camera's similarity leaves. The smaller part gets a homography of
    its own if it holds over 20% of the points and the dominant one misses them by two pixels in 640.
    """
    dominant = second = fit_homography(points, targets, similarity, size)
    on_second = np.zeros(len(points), bool)
    if planes > 1 and len(points) * _SECOND_PLANE_SHARE >= LEAST_POINTS:
        minority = _smaller_cluster(targets - transform(similarity, points))
        if minority.mean() > _SECOND_PLANE_SHARE:
            miss = np.median(targets[minority] - transform(dominant, points[minority]), 0)
            if math.hypot(*miss) > _SECOND_PLANE_GAP * max(size):
                on_second = minority
                shifted = np.array([[1, 0, miss[0]], [0, 1, miss[1]], [0, 0, 1]]) @ dominant
                second = fit_homography(points[minority], targets[minority], shifted, size)
                dominant = fit_homography(points[~minority], targets[~minority], dominant, size)

    def padded(array: np.ndarray) -> np.ndarray:
        return np.concatenate([array, np.zeros((slots - len(array), 2))], dtype=np.float32)

    membership = np.stack([~on_second, on_second], -1)
    return Matches(
        padded(points),
        padded(targets),
        padded(membership),
        np.stack([dominant, second], dtype="f4"),
    )


def _consensus(
    points: np.ndarray, targets: np.ndarray, among: np.ndarray, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray] | None:
    """RANSAC's similarity for the points that `among` marks, and the mask of its inliers."""
    if among.sum() < LEAST_POINTS:
        return None
    fit, agree = cv2.estimateAffinePartial2D(
        points[among],
        targets[among],
        ransacReprojThreshold=max(size) / 200,
        maxIters=200,
        refineIters=0,
    )
    if fit is None or agree.sum() < LEAST_POINTS:
        return None
    inliers = among.copy()
    inliers[among] = agree[:, 0]
    return fit, inliers


def _soft_inliers(error: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Geman-McClure weights, on the scale of the `typical` errors."""
    scale = max(4 * _ranked(typical, 0.5), 0.1)
    return 1 / (1 + (error / scale) ** 2) ** 2


def _ranked(values: np.ndarray, share: float) -> float:
    """The value that `share` of them lie below. `np.quantile` takes twenty times as long on so few."""
    return float(np.sort(values, None)[int(share * values.size)])


def _smaller_cluster(motion: np.ndarray) -> np.ndarray:
    """2-means, started from the half of the points that move most, and deaf to stray long motions."""
    length = np.linalg.norm(motion, axis=1, keepdims=True)
    motion = motion * np.minimum(1, _ranked(length, 0.9) / np.maximum(length, 1e-9))
    label = length[:, 0] > _ranked(length, 0.5)
    for _ in range(5):
        if label.all() or not label.any():
            break
        first, second = (each @ motion / np.count_nonzero(each) for each in (~label, label))
        label = (motion - (first + second) / 2) @ (second - first) > 0
    return label if label.mean() <= 0.5 else ~label
