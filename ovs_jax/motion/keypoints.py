"""Keypoints and their motion: Shi-Tomasi corners, tracked by Lucas-Kanade."""

import math

import cv2
import numpy as np

_LEAST_CORNER = 3e-5  # Smallest eigenvalue, in OpenCV's units, that stands out from 8-bit noise.
_LEAST_SHARE = 0.04  # Of the strong corners' strength; fainter ones are mostly compression noise, which stands still.
_MOST_MISMATCH = (
    14.0  # Mean absolute difference over a tracked window, in levels of the flattened picture.
)


def normalize_contrast(gray: np.ndarray) -> np.ndarray:
    """Remove the slow part of the brightness and even out the contrast, so that flashes, fades and
    vignetting do not read as motion."""
    detail = gray.astype(np.float32) - cv2.blur(gray.astype(np.float32), (15, 15))
    gain = 16 / max(cv2.mean(np.abs(detail))[0], 2.0)
    return cv2.convertScaleAbs(np.maximum(detail * gain + 128, 0))


def detect(gray: np.ndarray, count: int, mask: np.ndarray) -> np.ndarray:
    """At most `count` corners, (N, 2): the best of each cell of a grid, so that a region's vote goes by
    its area and not by its contrast."""
    # Harris's response is negative along an edge, where only one direction of motion can be measured.
    strength = cv2.cornerMinEigenVal(gray, 5) * (cv2.cornerHarris(gray, 5, 3, 0.04) > 0)
    strength *= cv2.erode(mask, np.ones((9, 9), np.uint8))
    margin = 3
    height, width = (side - 2 * margin for side in gray.shape)
    cell = math.ceil(math.sqrt(height * width / count))
    rows, columns = max(height // cell, 1), max(width // cell, 1)
    tall, wide = height // rows, width // columns
    top, left = margin + (height - rows * tall) // 2, margin + (width - columns * wide) // 2
    cells = strength[top : top + rows * tall, left : left + columns * wide].reshape(
        rows, tall, columns, wide
    )
    cells = cells.transpose(0, 2, 1, 3).reshape(rows * columns, -1)
    row, column = np.divmod(np.arange(rows * columns), columns)
    y, x = np.divmod(cells.argmax(1), wide)
    points = np.stack([left + column * wide + x, top + row * tall + y], -1).astype(np.float32)
    best = cells.max(1)
    return points[best > max(_LEAST_CORNER, _LEAST_SHARE * np.quantile(best, 0.95))][:count]


def track(
    reference: np.ndarray, neighbor: np.ndarray, points: np.ndarray, shifts: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The points that could be followed from one flattened picture to the other, and where they went.
    Each is searched for from every one of `shifts` away, and its best match stands."""
    if not len(points):
        return points, points
    targets, found, mismatch = cv2.calcOpticalFlowPyrLK(
        reference,
        neighbor,
        np.tile(points, (len(shifts), 1)),
        np.concatenate([points + shift for shift in shifts], dtype=np.float32),
        winSize=(11, 11),
        maxLevel=3,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    inside = np.all((targets >= 0) & (targets <= np.array(neighbor.shape[::-1]) - 1), 1)
    mismatch = np.where((found[:, 0] == 1) & inside, mismatch[:, 0], np.inf).reshape(
        len(shifts), -1
    )
    keep = mismatch.min(0) < _MOST_MISMATCH
    return points[keep], targets.reshape(len(shifts), -1, 2)[
        mismatch.argmin(0), np.arange(len(points))
    ][keep]


def overall_shift(reference: np.ndarray, neighbor: np.ndarray) -> np.ndarray:
    """The translation between two pictures by phase correlation, which finds jumps too long to track."""
    return np.array(
        cv2.phaseCorrelate(reference.astype(np.float32), neighbor.astype(np.float32))[0]
    )
