"""Finds what is burnt into the picture, such as a clock or a logo.

An overlay is a cluster of corners that stay put while the scene moves. The scene shows through a
translucent one, and beside the strokes of bare text, so the gradients there vary. But they keep
their direction. An edge's *persistence* is the least part of its gradient, over time, that points
the way of its mean, as a share of that mean.
"""

import cv2
import numpy as np

_MIN_FRAMES = 4
_EDGE = 6  # Levels a pixel.
# The persistence of a burnt-in edge. A low one finds faint overlays in a lively scene, and a high
# one opaque overlays in a quiet scene, so all are tried.
_PERSISTENCES = (0.3, 0.5, 0.75, 0.95)
_MAX_SCENE_SHARE = 0.3  # Of the edges. Where more persist, the scene is too still to tell.
_MIN_STATIC_PIXELS = 30
_MIN_STATIC_SHARE = 0.25  # Of the edges in an overlay's box.
_MAX_AREA = 0.15  # Of an overlay's box, as a share of the picture.
_MIN_EIGENVALUE_RATIO = 0.03  # Of an overlay's structure tensor.


def find_overlays(dx: np.ndarray, dy: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Finds the boxes around the overlays of the first of some nearby frames.

    Args:
        dx: (frames, H, W), the frames' horizontal derivatives, in levels a pixel.
        dy: (frames, H, W), their vertical derivatives.
        known: (H, W), the boxes that were found last. They stay while the scene is too still.

    Returns:
        (H, W), true inside the boxes.
    """
    overlays = np.zeros(dx.shape[1:], bool)
    is_edge = np.hypot(dx[0], dy[0]) > _EDGE
    if len(dx) < _MIN_FRAMES:
        return overlays
    persistence = _persistence(dx, dy, is_edge)
    for least in _PERSISTENCES:
        is_static = persistence > least
        if is_static.sum() < _MAX_SCENE_SHARE * is_edge.sum():
            overlays |= _boxes(is_static, is_edge, dx[0], dy[0])
        elif known.any():
            overlays |= known & _boxes(is_static & known, is_edge, dx[0], dy[0])
    return overlays


def _persistence(dx: np.ndarray, dy: np.ndarray, is_edge: np.ndarray) -> np.ndarray:
    """Returns the persistence (H, W) of the edges that a mask marks, and 0 elsewhere."""
    gradients = dx[:, is_edge] + 1j * dy[:, is_edge]  # (frames, edges)
    mean = gradients.mean(axis=0)
    least_along_mean = (gradients * mean.conj()).real.min(axis=0)
    persistence = np.zeros(is_edge.shape, np.float32)
    persistence[is_edge] = least_along_mean / np.maximum(np.abs(mean), _EDGE) ** 2
    return persistence


def _boxes(
    is_static: np.ndarray, is_edge: np.ndarray, dx: np.ndarray, dy: np.ndarray
) -> np.ndarray:
    """Marks the boxes around the small, dense clusters of static corners. All arrays are (H, W)."""
    overlays = np.zeros_like(is_static)
    clusters = cv2.dilate(is_static.astype(np.uint8), np.ones((13, 13), np.uint8))
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(clusters)
    for label, (left, top, width, height, _) in enumerate(boxes):
        box = np.s_[top : top + height, left : left + width]
        members = is_static[box] & (labels[box] == label)
        is_dense = members.sum() >= max(_MIN_STATIC_PIXELS, _MIN_STATIC_SHARE * is_edge[box].sum())
        is_small = width * height < _MAX_AREA * overlays.size
        if is_dense and is_small and _has_corners(dx[box][members], dy[box][members]):
            overlays[box] = True
    return overlays


def _has_corners(dx: np.ndarray, dy: np.ndarray) -> bool:
    """Tells whether gradients (N,) point in more than one direction.

    Those of a straight edge do not, and it also stays put when the camera moves along it.
    """
    gradients = np.stack([dx, dy])
    smaller, larger = np.linalg.eigvalsh(gradients @ gradients.T)
    return bool(smaller > _MIN_EIGENVALUE_RATIO * larger)
