"""Labels for real frames, which have no true flow."""

import cv2
import numpy as np


def teacher_flow(reference: np.ndarray, neighbor: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """DIS with its refinement, down to half the size, on what the homography `guess` leaves."""
    first, second = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (reference, neighbor))
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpPerspective(
        second, guess, first.shape[::-1], first.copy(), flags, cv2.BORDER_TRANSPARENT
    )
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(1)
    pixels = np.dstack(
        np.meshgrid(*(np.arange(side, dtype=np.float32) for side in first.shape[::-1]))
    )
    return cv2.perspectiveTransform(pixels + dis.calc(first, aligned, None), guess) - pixels
