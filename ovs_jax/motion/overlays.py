"""Finds what is burnt into the picture, such as a clock or a logo: corners that stay put while the scene moves."""

import cv2
import numpy as np

_EDGE = 8  # Levels a pixel.
_MOST_STILL = 0.3  # Of the edges. If more stay put, so does the camera, and nothing can be told.
_LARGEST = 0.15  # Of the picture.


def find_overlays(dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """The boolean mask (H, W) of boxes around them, from the derivatives (frames, H, W) of some nearby frames."""
    x, y, strength = dx.mean(0), dy.mean(0), np.sqrt(dx * dx + dy * dy).mean(0)
    lasting = np.hypot(x, y) > np.maximum(0.9 * strength, _EDGE)
    mask = np.zeros(lasting.shape, bool)
    if len(dx) < 4 or lasting.sum() > _MOST_STILL * (np.hypot(dx[0], dy[0]) > _EDGE).sum():
        return mask
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(
        cv2.dilate(lasting.astype(np.uint8), np.ones((7, 7), np.uint8))
    )
    for label, (left, top, width, height, area) in enumerate(boxes):
        if label and area > 150 and width * height < _LARGEST * mask.size:
            box = np.s_[top : top + height, left : left + width]
            edges = np.stack([each[box][lasting[box] & (labels[box] == label)] for each in (x, y)])
            # A straight edge also stays put when the camera moves along it.
            across, along = np.linalg.eigvalsh(edges @ edges.T)
            mask[box] |= edges.shape[1] >= 30 and across > 0.1 * along
    return mask
