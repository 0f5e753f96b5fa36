"""Tells a cut from a pair of frames that is merely hard to track."""

import cv2
import numpy as np

_MIN_INLIERS = 6
_MIN_INLIER_SHARE = 0.2  # Of the detected keypoints.
_MIN_CORRELATION = 0.35  # Normalised, between two aligned pictures of one shot.


def well_tracked(inliers: int, detected: int) -> bool:
    """Tells whether enough of the detected keypoints agree on one motion to rule out chance."""
    return inliers >= max(_MIN_INLIER_SHARE * detected, _MIN_INLIERS)


def look_alike(reference: np.ndarray, neighbor: np.ndarray, ref_to_neighbor: np.ndarray) -> bool:
    """Tells whether two pictures show the same shapes once they are aligned.

    Blur and noise defeat tracking but pass this test. Two shots fail it even if both have sky above
    and ground below, since normalising the contrast has removed that.

    Args:
        reference: (H, W), from `keypoints.normalize_contrast`.
        neighbor: (H, W), likewise.
        ref_to_neighbor: (3, 3), the homography that aligns them.
    """
    shapes = _smooth_detail(reference)
    aligned = cv2.warpPerspective(
        _smooth_detail(neighbor), ref_to_neighbor, reference.shape[::-1], flags=cv2.WARP_INVERSE_MAP
    )
    # The 1 makes blank pictures fail.
    threshold = _MIN_CORRELATION * np.linalg.norm(shapes) * np.linalg.norm(aligned) + 1
    return bool(np.sum(shapes * aligned) > threshold)


def _smooth_detail(normalized: np.ndarray) -> np.ndarray:
    """Centres a contrast-normalised picture on zero, and blurs away its noise."""
    return cv2.blur(normalized.astype(np.float32) - 128, (5, 5))
