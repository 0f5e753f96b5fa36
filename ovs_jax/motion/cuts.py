"""Tells a cut from a pair of frames that is merely hard to track."""

import cv2
import numpy as np


def well_tracked(agreeing: int, detected: int) -> bool:
    """Whether enough of the detected keypoints agree on one motion to rule out chance."""
    return agreeing >= max(0.2 * detected, 6)


def look_alike(reference: np.ndarray, neighbor: np.ndarray, ref_to_neighbor: np.ndarray) -> bool:
    """Whether two grey pictures, aligned by a homography, show the same broad shapes.

    Blur, fog and bare walls defeat tracking but pass this; two different shots fail it.
    """
    aligned = cv2.warpPerspective(
        neighbor.astype(np.float32) + 1, ref_to_neighbor, reference.shape[::-1], flags=cv2.WARP_INVERSE_MAP
    )
    shared = aligned >= 1
    if shared.mean() < 0.3:
        return False
    first, second = (cv2.blur(np.where(shared, image, 0), (5, 5))[shared] for image in (reference + 1.0, aligned))
    cover = cv2.blur(shared.astype(np.float32), (5, 5))[shared]
    first, second = first / cover, second / cover
    if max(first.std(), second.std()) < 3:
        return bool(abs(first.mean() - second.mean()) < 8)
    covariance = np.mean((first - first.mean()) * (second - second.mean()))
    return bool(covariance > 0.8 * first.std() * second.std() + 1e-6)
