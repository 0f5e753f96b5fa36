"""Keypoints and their motion: Shi-Tomasi corners, tracked by Lucas-Kanade."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

# The smallest eigenvalue, in OpenCV's units, that stands out from 8-bit noise.
_MIN_STRENGTH = 3e-5
# As a share of the strong corners'. Fainter ones can be compression noise, which stands still.
_MIN_RELATIVE_STRENGTH = 0.04
# The mean absolute difference over a tracked window, in levels of the normalised picture.
_MAX_MISMATCH = 14.0
_MARGIN = 3  # Pixels along the picture's edge in which no corner is taken.


class Corners(NamedTuple):
    """A picture's corners, at most one in each cell of a grid."""

    points: np.ndarray  # (N, 2), as (x, y) in pixels.
    strength: np.ndarray  # (N,), as a share of the picture's strong corners'.


class Tracks(NamedTuple):
    """The corners of a reference that could be followed into its neighbour."""

    points: np.ndarray  # (N, 2), as (x, y) in the reference's pixels.
    targets: np.ndarray  # (N, 2), in the neighbour's.
    strength: np.ndarray  # (N,), as in `Corners`.

    def where(self, keep: np.ndarray) -> "Tracks":
        """Returns the tracks that a mask (N,) marks."""
        return Tracks(*(field[keep] for field in self))


def is_strong(corners: Corners | Tracks) -> np.ndarray:
    """Returns the mask (N,) of the corners that are not faint beside the picture's best."""
    return corners.strength > _MIN_RELATIVE_STRENGTH


def normalize_contrast(gray: np.ndarray) -> np.ndarray:
    """Removes the slow part of a picture's brightness, and evens out its contrast.

    Flashes, fades and vignetting then do not read as motion.

    Args:
        gray: (H, W), 8-bit.

    Returns:
        (H, W), 8-bit, centred on 128, from which it deviates by up to 16 levels on average.
    """
    levels = gray.astype(np.float32)
    detail = levels - cv2.blur(levels, (15, 15))
    contrast = cv2.mean(np.abs(detail))[0]
    gain = 16 / max(contrast, 2.0)
    return cv2.convertScaleAbs(np.maximum(detail * gain + 128, 0))


def detect(gray: np.ndarray, count: int, mask: np.ndarray) -> np.ndarray:
    """Returns the strong points (N, 2) among those of `find_corners`."""
    corners = find_corners(gray, count, mask)
    return corners.points[is_strong(corners)]


def find_corners(gray: np.ndarray, count: int, mask: np.ndarray) -> Corners:
    """Finds the best corner in each cell of a grid, so that a region counts by its area.

    Args:
        gray: (H, W), 8-bit.
        count: The most corners to return.
        mask: (H, W), 8-bit: 1 where corners may lie.

    Returns:
        The corners. Cells whose best one does not stand out from noise are left out.
    """
    # Harris's response is negative along an edge, where only one direction of motion shows.
    is_corner = cv2.cornerHarris(gray, blockSize=5, ksize=3, k=0.04) > 0
    strength = cv2.cornerMinEigenVal(gray, blockSize=5) * is_corner
    strength *= cv2.erode(mask, np.ones((9, 9), np.uint8))
    points, peaks = _cell_maxima(strength, count)
    kept = np.flatnonzero(peaks > _MIN_STRENGTH)[:count]
    return Corners(points[kept], peaks[kept] / max(np.quantile(peaks, 0.95), _MIN_STRENGTH))


def track(
    reference: np.ndarray, neighbor: np.ndarray, corners: Corners, shifts: Sequence[np.ndarray]
) -> Tracks:
    """Follows corners from one picture into another.

    Args:
        reference: (H, W), from `normalize_contrast`.
        neighbor: (H, W), likewise.
        corners: The reference's.
        shifts: Guesses (2,) of the motion. A point is searched for from all, and keeps its best.

    Returns:
        The corners that could be followed, and where they lie in the neighbour.
    """
    points, strength = corners
    if not len(points):
        return Tracks(points, points, strength)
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
    last_pixel = np.array(neighbor.shape[::-1]) - 1
    inside = np.all((targets >= 0) & (targets <= last_pixel), axis=1)
    mismatch = np.where((found[:, 0] == 1) & inside, mismatch[:, 0], np.inf)

    mismatch = mismatch.reshape(len(shifts), len(points))
    targets = targets.reshape(len(shifts), len(points), 2)
    best_targets = targets[mismatch.argmin(axis=0), np.arange(len(points))]
    followed = mismatch.min(axis=0) < _MAX_MISMATCH
    return Tracks(points, best_targets, strength).where(followed)


def overall_shift(reference: np.ndarray, neighbor: np.ndarray) -> np.ndarray:
    """Returns the (x, y) shift between pictures by phase correlation, which finds long jumps."""
    shift, _ = cv2.phaseCorrelate(reference.astype(np.float32), neighbor.astype(np.float32))
    return np.array(shift)


def _cell_maxima(strength: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Cuts (H, W) into about `count` cells, and returns their maxima's positions and values."""
    height, width = (side - 2 * _MARGIN for side in strength.shape)
    side = math.ceil(math.sqrt(height * width / count))
    rows = max(height // side, 1)
    columns = max(width // side, 1)
    cell_height = height // rows
    cell_width = width // columns
    top = _MARGIN + (height - rows * cell_height) // 2
    left = _MARGIN + (width - columns * cell_width) // 2

    covered = strength[top : top + rows * cell_height, left : left + columns * cell_width]
    blocks = covered.reshape(rows, cell_height, columns, cell_width).transpose(0, 2, 1, 3)
    cells = blocks.reshape(rows * columns, cell_height * cell_width)

    row, column = np.divmod(np.arange(rows * columns), columns)
    y_in_cell, x_in_cell = np.divmod(cells.argmax(axis=1), cell_width)
    xs = left + column * cell_width + x_in_cell
    ys = top + row * cell_height + y_in_cell
    return np.stack([xs, ys], axis=-1).astype(np.float32), cells.max(axis=1)
