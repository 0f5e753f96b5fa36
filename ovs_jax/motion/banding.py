"""Finds the bands that flickering lamps leave under a rolling shutter, and hides them from tracking.

Each of the sensor's lines gets its own gain. The bands cross the whole picture and do not move with
the scene, so a tracker follows them in place of the camera. Bands run along rows, or along columns
in a clip that was turned. The functions here take the axis that the gain varies along.
"""

import cv2
import numpy as np

_STRIPS = 8  # A band must show in all of this many strips across the picture.
_FAINTEST = 0.006  # The weakest ripple that matters, as a share of the brightness.
_DARK = 8.0  # Levels added before dividing, so that noise in the shadows is not amplified.
_WINDOW = 31  # Pixels along a line over which its gain is measured.


def suspected_axis(gray: np.ndarray) -> int | None:
    """Returns the axis along which an 8-bit picture (H, W) ripples from edge to edge, if it does.

    Blinds and fences do too. Only a second picture can tell them from bands.
    """
    ripples = [_ripple(np.log(_strip_means(gray, axis) + _DARK)) for axis in (0, 1)]
    return int(np.argmax(ripples)) if max(ripples) > _FAINTEST else None


def is_banded(
    reference: np.ndarray, neighbor: np.ndarray, ref_to_neighbor: np.ndarray, axis: int
) -> bool:
    """Tells whether two 8-bit pictures still differ by a ripple once a homography (3, 3) aligns them."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    # Where the neighbour saw nothing, the reference stands in for it.
    aligned = cv2.warpPerspective(
        neighbor,
        ref_to_neighbor,
        reference.shape[::-1],
        reference.copy(),
        flags,
        cv2.BORDER_TRANSPARENT,
    )
    ratio = (_strip_means(aligned, axis) + _DARK) / (_strip_means(reference, axis) + _DARK)
    # Still bands differ by as much as the scene moved, which a roll makes another amount in each strip.
    return float(np.median(np.abs(_detail(np.log(ratio))))) > _FAINTEST / 3


def without_bands(gray: np.ndarray, axis: int) -> np.ndarray:
    """Divides each pixel of an 8-bit picture by its line's local mean, which cancels that line's gain."""
    levels = gray.astype(np.float32) + _DARK
    local_mean = cv2.blur(levels, (_WINDOW, 1) if axis == 0 else (1, _WINDOW))
    return cv2.convertScaleAbs(levels / local_mean, alpha=128)


def _strip_means(gray: np.ndarray, axis: int) -> np.ndarray:
    """Returns each line's mean within each strip, (lines, strips)."""
    lines = np.moveaxis(gray, axis, 0)
    width = lines.shape[1] // _STRIPS
    return lines[:, : width * _STRIPS].reshape(len(lines), _STRIPS, width).mean(2, dtype=np.float32)


def _detail(profiles: np.ndarray) -> np.ndarray:
    """Keeps the variation of (lines, strips) that is as fine as bands are."""
    return cv2.blur(profiles, (1, 3)) - cv2.blur(profiles, (1, len(profiles) // 8 | 1))


def _ripple(profiles: np.ndarray) -> float:
    """Measures the variation of (lines, strips) that nearly all strips share, over most of the lines."""
    ranked = np.sort(_detail(profiles), 1)
    # One strip may disagree on each side, for a subject or a lamp in it.
    shared = np.maximum(np.maximum(ranked[:, 1], -ranked[:, -2]), 0)
    return float(np.median(shared))
