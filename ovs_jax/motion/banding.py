"""Finds the bands that flickering lamps leave under a rolling shutter, and removes them.

Each of the sensor's lines gets a different gain. The bands cross the whole picture and do not move
with the scene, so a tracker follows them in place of the camera. Bands run along rows, or along
columns in a clip that was turned. The functions here take the axis that the gain varies along.
"""

import cv2
import numpy as np

_STRIPS = 8  # A band must show in all of this many strips across the picture.
_MIN_RIPPLE = 0.006  # The weakest ripple that matters, as a share of the brightness.
_DARK_OFFSET = 8.0  # Levels added before dividing, so that noise in the shadows is not amplified.
_GAIN_WINDOW = 31  # Pixels along a line over which its gain is measured.


def suspected_axis(gray: np.ndarray) -> int | None:
    """Returns the axis along which an 8-bit picture (H, W) ripples from edge to edge, if it does.

    Blinds and fences do too. Only a second picture can tell them from bands.
    """
    ripples = [_shared_ripple(np.log(_line_brightness(gray, axis))) for axis in (0, 1)]
    return int(np.argmax(ripples)) if max(ripples) > _MIN_RIPPLE else None


def is_banded(
    reference: np.ndarray, neighbor: np.ndarray, ref_to_neighbor: np.ndarray, axis: int
) -> bool:
    """Tells whether two pictures still differ by a ripple once they are aligned.

    Args:
        reference: (H, W), 8-bit.
        neighbor: (H, W), 8-bit.
        ref_to_neighbor: (3, 3), the homography that aligns them.
        axis: The axis that the gain varies along.
    """
    # Where the neighbour saw nothing, the reference stands in for it.
    aligned = cv2.warpPerspective(
        neighbor,
        ref_to_neighbor,
        reference.shape[::-1],
        dst=reference.copy(),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_TRANSPARENT,
    )
    gain = _line_brightness(aligned, axis) / _line_brightness(reference, axis)
    # Still bands differ by as much as the scene moved, and under a roll that varies from strip to
    # strip. So the strips need not agree here.
    ripple = np.median(np.abs(_band_pass(np.log(gain))))
    return float(ripple) > _MIN_RIPPLE / 3


def without_bands(gray: np.ndarray, axis: int) -> np.ndarray:
    """Cancels the lines' gains in an 8-bit picture (H, W), by dividing by a mean along the line."""
    levels = gray.astype(np.float32) + _DARK_OFFSET
    window = (_GAIN_WINDOW, 1) if axis == 0 else (1, _GAIN_WINDOW)
    return cv2.convertScaleAbs(levels / cv2.blur(levels, window), alpha=128)


def _line_brightness(gray: np.ndarray, axis: int) -> np.ndarray:
    """Returns each line's mean within each strip, plus `_DARK_OFFSET`, as (lines, strips)."""
    lines = np.moveaxis(gray, axis, 0)
    strip_width = lines.shape[1] // _STRIPS
    strips = lines[:, : strip_width * _STRIPS].reshape(len(lines), _STRIPS, strip_width)
    return strips.mean(axis=2, dtype=np.float32) + _DARK_OFFSET


def _band_pass(profiles: np.ndarray) -> np.ndarray:
    """Keeps the variation of (lines, strips) that is as fine as bands are."""
    trend_lines = len(profiles) // 8 | 1  # An odd count, so that the window has a centre.
    return cv2.blur(profiles, (1, 3)) - cv2.blur(profiles, (1, trend_lines))


def _shared_ripple(profiles: np.ndarray) -> float:
    """Measures the variation of (lines, strips) that nearly all strips share, on a typical line."""
    ranked = np.sort(_band_pass(profiles), axis=1)
    # One strip may disagree on each side, for a subject or a lamp in it.
    brighter = ranked[:, 1]
    darker = -ranked[:, -2]
    shared = np.maximum(np.maximum(brighter, darker), 0)
    return float(np.median(shared))
