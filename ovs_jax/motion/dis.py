"""Dense flow without a network: DIS on what a homography leaves, held to what the pixels support.

A chain adds up the errors of many flows, and DIS invents motion on bare walls and along straight edges. So
its result stands only where it explains the pixels better than the homography does, and one Lucas-Kanade
step then keeps, at each place, just the directions of motion that the texture there can show.
"""

import functools
import itertools
from typing import NamedTuple

import cv2
import numpy as np

_NOISE = 4.0  # Variance of a perfect match, in squared 8-bit levels.
_SCALES = (6, 2, 0.6)  # Cells. Each blur starts from the one before,
_PRIOR = 0.3  # which counts this much over σ against the evidence.


class GridFlow(NamedTuple):
    """One value for each cell of the reference."""

    residual: (
        np.ndarray
    )  # (rows, columns, 2): pixel p matches the neighbour at homography(p + residual).
    confidence: np.ndarray  # (rows, columns, 1), in 0..1.


class Gray(NamedTuple):
    """A grey picture and what flow needs of it."""

    image: np.ndarray  # 8-bit.
    mask: np.ndarray  # 1 where it and its derivatives hold the scene, else 0.
    dx: np.ndarray
    dy: np.ndarray


def prepare_gray(image: np.ndarray, mask: np.ndarray) -> Gray:
    """From an 8-bit picture and the 8-bit mask of its real pixels."""
    inner = cv2.erode(
        mask, np.ones((3, 3), np.uint8), borderType=cv2.BORDER_CONSTANT, borderValue=(0,)
    )
    return Gray(
        image,
        inner,
        *(cv2.Sobel(image, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1))),
    )


def dense_flow(reference: Gray, neighbor: Gray, homography: np.ndarray, stride: int) -> GridFlow:
    """The flow from the reference to its neighbour, in cells of `stride` pixels."""
    height, width = reference.image.shape
    levels = neighbor.image.astype(np.float32)

    def pool(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The mean of their product over each cell."""
        rows = np.einsum("ijk,ijk->ik", a.reshape(-1, stride, width), b.reshape(-1, stride, width))
        return (rows.reshape(-1, stride) @ np.full(stride, stride**-2, np.float32)).reshape(
            len(rows), -1
        )

    def blur(image: np.ndarray, cells: float) -> np.ndarray:
        sigma = cells * max(4 / stride, 1)
        return cv2.GaussianBlur(
            image, (2 * round(2.5 * sigma) + 1,) * 2, sigma, borderType=cv2.BORDER_CONSTANT
        )

    def match(target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The neighbour at `target`, and where both pictures hold the scene."""
        seen = cv2.remap(neighbor.mask, target, None, cv2.INTER_NEAREST) & reference.mask
        return cv2.remap(
            levels, target, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        ), seen

    def mismatch(matched: np.ndarray) -> np.ndarray:
        """For each cell: the mismatch's variance, and the gradient times the mismatch."""
        error = (matched - reference.image) * inside
        ee, xe, ye, e = (pool(error, each) for each in (error, dx, dy, inside))
        calm = 1 / (1 + ee / 100)
        exposure = blur(e * calm, 3) / (blur(n * calm, 3) + 1e-3)
        variance = np.maximum(ee - 2 * exposure * e + exposure**2 * n, 0) / (n + 1e-3)
        return np.stack([variance, xe - exposure * x, ye - exposure * y])

    target = cv2.perspectiveTransform(_pixels(height, width), homography)
    aligned, seen = match(target)
    # Where the neighbour has nothing, the reference stands in, so that no false edge pulls at the flow.
    flow = _dis(
        reference.image, cv2.copyTo(cv2.convertScaleAbs(aligned), seen, reference.image.copy())
    )
    residual = cv2.resize(flow, (width // stride, height // stride))
    matched, still_seen = match(
        target + cv2.resize(cv2.transform(residual, homography[:2, :2]), (width, height))
    )
    inside = (seen & still_seen).astype(np.float32)
    dx, dy = reference.dx * inside, reference.dy * inside
    xx, xy, yy, x, y, n = itertools.starmap(
        pool, ((dx, dx), (dx, dy), (dy, dy), (dx, inside), (dy, inside), (inside, inside))
    )
    still, moved = mismatch(aligned), mismatch(matched)
    better = 1.2 * blur(moved[0], 1) + _NOISE / 2 < blur(still[0], 1)
    variance, xe, ye = np.where(better, moved, still)
    u, v = residual[..., 0] * better, residual[..., 1] * better

    texture = xx + yy
    weight = 1 / (variance + _NOISE + 0.1 * texture)
    system = [term * weight for term in (xx, xy, yy, xx * u + xy * v - xe, xy * u + yy * v - ye)]
    u = v = np.zeros_like(texture)
    for sigma in _SCALES:
        a, b, c, p, q = (blur(term, sigma) for term in system)
        prior = _PRIOR / sigma
        a, c, p, q = a + prior, c + prior, p + prior * u, q + prior * v
        u, v = (c * p - b * q) / (a * c - b * b), (a * q - b * p) / (a * c - b * b)
    confidence = (texture / (texture + 4 * (variance + _NOISE))) ** 2
    return GridFlow(np.dstack([u, v]), confidence[..., None])


@functools.lru_cache(4)
def _pixels(height: int, width: int) -> np.ndarray:
    return np.dstack(
        np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    )


def _dis(reference: np.ndarray, neighbor: np.ndarray) -> np.ndarray:
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    dis.setFinestScale(1)
    dis.setGradientDescentIterations(8)
    return dis.calc(reference, neighbor, None)
