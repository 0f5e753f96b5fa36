"""Finds what is burnt into the picture, such as a clock or a logo: corners that stay put while the scene moves."""

import cv2
import numpy as np

_EDGE = 12  # Levels a pixel.
_STILL = 0.06  # How much a burnt-in edge varies, as a share of its strength. No hand holds a real one so still.
_MOVING = 0.35  # The least that most of the scene's edges must vary, or nothing can be told.
_LARGEST = 0.15  # Of the picture.


def find_overlays(dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """The boolean mask (H, W) of boxes around them, from the derivatives (frames, H, W) of some nearby frames."""
    mask = np.zeros(dx.shape[1:], bool)
    strength = np.hypot(dx[0], dy[0])
    is_edge = strength > _EDGE / 3
    x, y = dx[:, is_edge], dy[:, is_edge]
    varies = np.sqrt(x.var(0) + y.var(0)) / strength[is_edge]
    if len(dx) < 4 or not is_edge.any() or np.median(varies) < _MOVING:
        return mask
    lasting = mask.copy()
    lasting[is_edge] = (varies < _STILL) & (strength[is_edge] > _EDGE)
    joined = cv2.dilate(lasting.astype(np.uint8), np.ones((13, 13), np.uint8))
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(joined)
    for label, (left, top, width, height, _) in enumerate(boxes):
        box = np.s_[top : top + height, left : left + width]
        own = lasting[box] & (labels[box] == label)
        if (
            own.sum() >= max(30, 0.25 * (strength[box] > _EDGE).sum())
            and width * height < _LARGEST * mask.size
        ):
            # A straight edge also stays put when the camera moves along it.
            edges = np.stack([dx[0][box][own], dy[0][box][own]])
            across, along = np.linalg.eigvalsh(edges @ edges.T)
            mask[box] |= across > 0.03 * along
    return mask
