"""Tells a cut from a pair of frames that is merely hard to track."""

import cv2
import numpy as np


def well_tracked(agreeing: int, detected: int) -> bool:
    """Whether enough of the detected keypoints agree on one motion to rule out chance."""
    return agreeing >= max(0.2 * detected, 6)


def look_alike(reference: np.ndarray, neighbor: np.ndarray, ref_to_neighbor: np.ndarray) -> bool:
    """Whether two flattened pictures, aligned by a homography, show the same shapes.

    Blur and noise defeat tracking but pass this. Two shots fail it even if both have sky above and ground
    below, since flattening has removed that.
    """
    first, second = (
        cv2.blur(image.astype(np.float32) - 128, (5, 5)) for image in (reference, neighbor)
    )
    aligned = cv2.warpPerspective(
        second, ref_to_neighbor, reference.shape[::-1], flags=cv2.WARP_INVERSE_MAP
    )
    return bool(
        np.sum(first * aligned) > 0.35 * np.linalg.norm(first) * np.linalg.norm(aligned) + 1
    )
