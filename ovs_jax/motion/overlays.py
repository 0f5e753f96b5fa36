"""Finds what is burnt into the picture, such as a clock or a logo.

An overlay is a cluster of corners that stay put while the scene moves. An edge's variation is the
standard deviation of its gradient over time, as a share of the gradient's length.
"""

import cv2
import numpy as np

_MIN_FRAMES = 4
_STRONG_EDGE = 12  # Levels a pixel.
_MAX_STATIC_VARIATION = 0.06  # Of a burnt-in edge. No hand holds a real one so still.
_MIN_SCENE_VARIATION = 0.35  # Of the median edge. In a stiller scene nothing can be told.
_MIN_STATIC_PIXELS = 30
_MIN_STATIC_SHARE = 0.25  # Of the strong edges in an overlay's box.
_MAX_AREA = 0.15  # Of an overlay's box, as a share of the picture.
_MIN_EIGENVALUE_RATIO = 0.03  # Of an overlay's structure tensor.


def find_overlays(dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """Finds the boxes around the overlays of the first of some nearby frames.

    Args:
        dx: (frames, H, W), the frames' horizontal derivatives, in levels a pixel.
        dy: (frames, H, W), their vertical derivatives.

    Returns:
        (H, W), true inside the boxes.
    """
    overlays = np.zeros(dx.shape[1:], bool)
    strength = np.hypot(dx[0], dy[0])
    is_static = _static_edges(dx, dy, strength)
    if is_static is None:
        return overlays
    clusters = cv2.dilate(is_static.astype(np.uint8), np.ones((13, 13), np.uint8))
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(clusters)
    for label, (left, top, width, height, _) in enumerate(boxes):
        box = np.s_[top : top + height, left : left + width]
        members = is_static[box] & (labels[box] == label)
        strong_edges = (strength[box] > _STRONG_EDGE).sum()
        is_dense = members.sum() >= max(_MIN_STATIC_PIXELS, _MIN_STATIC_SHARE * strong_edges)
        is_small = width * height < _MAX_AREA * overlays.size
        if is_dense and is_small and _has_corners(dx[0][box][members], dy[0][box][members]):
            overlays[box] = True
    return overlays


def _static_edges(dx: np.ndarray, dy: np.ndarray, strength: np.ndarray) -> np.ndarray | None:
    """Returns the mask (H, W) of strong edges that stay put, or None if too little moves."""
    is_edge = strength > _STRONG_EDGE / 3
    if len(dx) < _MIN_FRAMES or not is_edge.any():
        return None
    variance = dx[:, is_edge].var(axis=0) + dy[:, is_edge].var(axis=0)
    edge_strength = strength[is_edge]
    variation = np.sqrt(variance) / edge_strength
    if np.median(variation) < _MIN_SCENE_VARIATION:
        return None
    is_static = np.zeros_like(is_edge)
    is_static[is_edge] = (variation < _MAX_STATIC_VARIATION) & (edge_strength > _STRONG_EDGE)
    return is_static


def _has_corners(dx: np.ndarray, dy: np.ndarray) -> bool:
    """Tells whether gradients (N,) point in more than one direction.

    Those of a straight edge do not, and it also stays put when the camera moves along it.
    """
    gradients = np.stack([dx, dy])
    smaller, larger = np.linalg.eigvalsh(gradients @ gradients.T)
    return bool(smaller > _MIN_EIGENVALUE_RATIO * larger)
