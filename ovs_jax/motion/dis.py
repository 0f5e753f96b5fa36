"""Dense flow without a network: DIS on what a homography leaves, held to what the pixels support.

A chain adds up the errors of many flows, and DIS (Kroeger et al., 2016) invents motion on bare
walls and along straight edges. So its result stands only where it explains the pixels better than
the homography does. One Lucas-Kanade step then keeps, at each place, just the directions of motion
that the texture there can show.

Pictures are (H, W). Statistics are (rows, columns), one for each cell of `stride` pixels a side.
"""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.geometry import pixel_grid

_NOISE_VARIANCE = 4.0  # Of a perfect match, in squared 8-bit levels.
_OUTLIER_VARIANCE = 100  # A cell with this squared error counts half in the exposure's estimate.
_EXPOSURE_SIGMA = 3  # Cells over which a change of exposure is taken as constant.
_MIN_IMPROVEMENT = 1.2  # DIS must divide a cell's variance by this much to be kept.
_MISALIGNMENT_VARIANCE = 0.1  # Squared pixels. It caps the weight of strongly textured cells.
_WINDOW_SIGMAS = (6, 2, 0.6)  # Of the Lucas-Kanade windows, in cells, from coarse to fine.
_PRIOR_WEIGHT = 0.3  # Over σ, this is the pull towards the coarser window's solution.

_cached_pixel_grid = functools.lru_cache(4)(pixel_grid)


class GridFlow(NamedTuple):
    """The flow that a homography leaves: pixel p matches the neighbour at H(p + residual)."""

    residual: np.ndarray  # (rows, columns, 2), as (x, y) in pixels.
    confidence: np.ndarray  # (rows, columns, 1), in 0..1.


class Gray(NamedTuple):
    """A grey picture with its derivatives."""

    image: np.ndarray  # (H, W), 8-bit.
    mask: np.ndarray  # (H, W), 8-bit: 1 where it and its derivatives hold the scene, else 0.
    dx: np.ndarray  # (H, W), in levels a pixel.
    dy: np.ndarray


class _Texture(NamedTuple):
    """The reference's gradient where it overlaps the neighbour, and its moments in each cell."""

    overlap: np.ndarray  # (H, W): 1 where both pictures hold the scene, else 0.
    dx: np.ndarray  # (H, W), zero outside the overlap.
    dy: np.ndarray
    coverage: np.ndarray  # (rows, columns): the mean of `overlap`.
    mean_dx: np.ndarray  # (rows, columns)
    mean_dy: np.ndarray
    xx: np.ndarray  # (rows, columns). The structure tensor is [[xx, xy], [xy, yy]].
    xy: np.ndarray
    yy: np.ndarray


class _Mismatch(NamedTuple):
    """The moments of the brightness error in each cell, once a change of exposure is removed."""

    variance: np.ndarray  # (rows, columns), in squared levels.
    error_dx: np.ndarray  # (rows, columns): the mean of the error times the gradient.
    error_dy: np.ndarray


def prepare_gray(image: np.ndarray, mask: np.ndarray) -> Gray:
    """Differentiates an 8-bit picture (H, W), whose real pixels are 1 in the 8-bit `mask`."""
    kernel = np.ones((3, 3), np.uint8)
    interior = cv2.erode(mask, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    dx = cv2.Sobel(image, cv2.CV_32F, 1, 0, scale=1 / 8)
    dy = cv2.Sobel(image, cv2.CV_32F, 0, 1, scale=1 / 8)
    return Gray(image, interior, dx, dy)


def dense_flow(
    reference: Gray,
    neighbor: Gray,
    homography: np.ndarray,
    stride: int,
    on_plane: np.ndarray | None = None,
) -> GridFlow:
    """Estimates the flow from the reference to its neighbour that a homography leaves.

    Args:
        reference: A picture (H, W).
        neighbor: A picture of the same size.
        homography: (3, 3), from the reference's pixels to the neighbour's.
        stride: The side of a cell, in pixels. It divides H and W.
        on_plane: (H / stride, W / stride), true where keypoints follow the homography. Unless DIS
            does better there, no flow is left, so a large subject's cannot spread over them.

    Returns:
        The flow on (H / stride, W / stride) cells.
    """
    height, width = reference.image.shape
    levels = neighbor.image.astype(np.float32)

    def warp_neighbor(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Samples the neighbour at (H, W, 2) points, and marks where both hold the scene."""
        warped = cv2.remap(levels, points, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        overlap = cv2.remap(neighbor.mask, points, None, cv2.INTER_NEAREST) & reference.mask
        return warped, overlap

    # "planar" is the neighbour under the homography alone, and "flowed" adds DIS's flow to that.
    planar_points = cv2.perspectiveTransform(_cached_pixel_grid(height, width), homography)
    planar_image, planar_overlap = warp_neighbor(planar_points)

    dis_flow = _dis_flow(reference.image, planar_image, planar_overlap)
    residual = cv2.resize(dis_flow, (width // stride, height // stride))
    offsets = cv2.transform(residual, homography[:2, :2])  # In the neighbour's pixels.
    flowed_points = planar_points + cv2.resize(offsets, (width, height))
    flowed_image, flowed_overlap = warp_neighbor(flowed_points)

    texture = _measure_texture(reference, planar_overlap & flowed_overlap, stride)
    planar = _measure_mismatch(planar_image, reference.image, texture, stride)
    flowed = _measure_mismatch(flowed_image, reference.image, texture, stride)
    improved = _is_improved(planar, flowed, stride)
    mismatch = _Mismatch(*np.where(improved, flowed, planar))
    flow = _lucas_kanade_step(residual * improved[..., None], texture, mismatch, stride)
    if on_plane is None:
        return flow
    is_planar = (on_plane & ~improved & (texture.coverage > 0))[..., None]
    return GridFlow(flow.residual * ~is_planar, np.maximum(flow.confidence, is_planar))


def _dis_flow(reference: np.ndarray, aligned: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """Returns DIS's flow (H, W, 2) from the reference to the aligned neighbour."""
    # The reference stands in where the neighbour has nothing, so no false edge pulls at the flow.
    neighbor = cv2.copyTo(cv2.convertScaleAbs(aligned), overlap, reference.copy())
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    dis.setFinestScale(1)
    dis.setGradientDescentIterations(8)
    return dis.calc(reference, neighbor, None)


def _measure_texture(reference: Gray, overlap: np.ndarray, stride: int) -> _Texture:
    """Computes the structure tensor and the mean gradient of the overlap in each cell."""
    overlap = overlap.astype(np.float32)
    dx = reference.dx * overlap
    dy = reference.dy * overlap
    return _Texture(
        overlap,
        dx,
        dy,
        coverage=_mean_product(overlap, overlap, stride),
        mean_dx=_mean_product(dx, overlap, stride),
        mean_dy=_mean_product(dy, overlap, stride),
        xx=_mean_product(dx, dx, stride),
        xy=_mean_product(dx, dy, stride),
        yy=_mean_product(dy, dy, stride),
    )


def _measure_mismatch(
    warped: np.ndarray, reference: np.ndarray, texture: _Texture, stride: int
) -> _Mismatch:
    """Computes the moments of `warped - reference - exposure`, for a smooth `exposure`."""
    error = (warped - reference) * texture.overlap
    mean_error = _mean_product(error, texture.overlap, stride)
    mean_square = _mean_product(error, error, stride)

    # The change of exposure is the mean error of the nearby cells that match well.
    weight = 1 / (1 + mean_square / _OUTLIER_VARIANCE)
    total_weight = _blur(texture.coverage * weight, _EXPOSURE_SIGMA, stride)
    exposure = _blur(mean_error * weight, _EXPOSURE_SIGMA, stride) / (total_weight + 1e-3)

    # Expanding the products removes it without another pass over the pixels.
    centered_square = mean_square - 2 * exposure * mean_error + exposure**2 * texture.coverage
    return _Mismatch(
        variance=np.maximum(centered_square, 0) / (texture.coverage + 1e-3),
        error_dx=_mean_product(error, texture.dx, stride) - exposure * texture.mean_dx,
        error_dy=_mean_product(error, texture.dy, stride) - exposure * texture.mean_dy,
    )


def _is_improved(before: _Mismatch, after: _Mismatch, stride: int) -> np.ndarray:
    """Marks the cells around which the error fell by more than noise would explain."""
    variance_before = _blur(before.variance, 1, stride)
    variance_after = _blur(after.variance, 1, stride)
    return _MIN_IMPROVEMENT * variance_after + _NOISE_VARIANCE / 2 < variance_before


def _lucas_kanade_step(
    start: np.ndarray, texture: _Texture, mismatch: _Mismatch, stride: int
) -> GridFlow:
    """Refines the flow `start` (rows, columns, 2), at which `mismatch` was measured.

    With the structure tensor S, the gradient g and the error e, a cell's normal equations for the
    flow (u, v) are S (u, v) = S start - mean(g e). They are weighted by the inverse of the error's
    variance, and summed over ever smaller windows. Where S is singular, as on a bare wall or along
    an edge, the flow stays at the larger window's solution, and failing that at zero.
    """
    gradient_energy = texture.xx + texture.yy
    variance = mismatch.variance + _NOISE_VARIANCE
    weight = 1 / (variance + _MISALIGNMENT_VARIANCE * gradient_energy)

    start_u, start_v = np.moveaxis(start, -1, 0)
    rhs_x = texture.xx * start_u + texture.xy * start_v - mismatch.error_dx
    rhs_y = texture.xy * start_u + texture.yy * start_v - mismatch.error_dy
    equations = [term * weight for term in (texture.xx, texture.xy, texture.yy, rhs_x, rhs_y)]

    u = v = np.zeros_like(gradient_energy)
    for sigma in _WINDOW_SIGMAS:
        xx, xy, yy, rhs_x, rhs_y = (_blur(term, sigma, stride) for term in equations)
        prior = _PRIOR_WEIGHT / sigma
        u, v = _solve_symmetric(xx + prior, xy, yy + prior, rhs_x + prior * u, rhs_y + prior * v)

    confidence = (gradient_energy / (gradient_energy + 4 * variance)) ** 2
    return GridFlow(np.dstack([u, v]), confidence[..., None])


def _solve_symmetric(
    xx: np.ndarray, xy: np.ndarray, yy: np.ndarray, rhs_x: np.ndarray, rhs_y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solves [[xx, xy], [xy, yy]] (u, v) = (rhs_x, rhs_y) in every cell, by Cramer's rule."""
    determinant = xx * yy - xy * xy
    u = (yy * rhs_x - xy * rhs_y) / determinant
    v = (xx * rhs_y - xy * rhs_x) / determinant
    return u, v


def _mean_product(first: np.ndarray, second: np.ndarray, stride: int) -> np.ndarray:
    """Returns the mean of the product of two pictures (H, W) over each cell, (rows, columns)."""
    height, width = first.shape
    rows = height // stride
    bands = (rows, stride, width)  # Axes: the row of cells, the line within it, and x.
    line_sums = np.einsum("rlx,rlx->rx", first.reshape(bands), second.reshape(bands))
    means = line_sums.reshape(-1, stride) @ np.full(stride, stride**-2, np.float32)
    return means.reshape(rows, -1)


def _blur(statistic: np.ndarray, cells: float, stride: int) -> np.ndarray:
    """Blurs (rows, columns) by a Gaussian with a σ of `cells`, each counted as 4 pixels or more."""
    sigma = cells * max(4 / stride, 1)
    side = 2 * round(2.5 * sigma) + 1
    return cv2.GaussianBlur(statistic, (side, side), sigma, borderType=cv2.BORDER_CONSTANT)
