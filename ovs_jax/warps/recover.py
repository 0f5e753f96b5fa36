"""Finds the warps that another stabiliser used, from its input and its result."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
import scipy

from ovs_jax.errors import InputError
from ovs_jax.metrics.tracking import match_sift
from ovs_jax.motion import keypoints
from ovs_jax.warps.meshes import centers, resample

AREA = 640 * 360  # Pixels in the grey pictures that are matched.
_CELLS = 32  # Along the mesh's longer side.
_MIN_POINTS = 12
_MAX_MISMATCH = 12  # Over a tracked window, in levels of the normalised picture.
_RESIDUAL_SIGMAS = (6, 2.5, 1.2, 1.2)  # Cells. Each pass fits what those before it left.
_BLACK = 20  # The highest 8-bit level of a black border.
# Frames. Slower changes of scale are the other program's zoom; quicker ones are stabilising.
_ZOOM_SIGMA = 90
_MAX_LOST_SHARE = 0.3  # A frame is lost if it has detail and yet matches nothing.
_MIN_LOST_TO_STOP = 24  # With this many lost frames, videos are refused without reading on.


class _Fit(NamedTuple):
    """A homography from a result to its original, and the matches that it was fitted to."""

    homography: np.ndarray  # (3, 3)
    points: np.ndarray  # (N, 2), in the result's pixels.
    targets: np.ndarray  # (N, 2), in the original's pixels.


def recover(originals: Iterable[np.ndarray], results: Iterable[np.ndarray]) -> np.ndarray:
    """Finds the warps that give the results' camera path at the originals' scale.

    Args:
        originals: The other stabiliser's input frames, each (H, W) and 8-bit grey.
        results: The output frame that it made of each, of the same size and type.

    Returns:
        Meshes (T, rows, columns, 2), as `meshes.py` describes them.

    Raises:
        InputError: If too many of the frames do not match.
    """
    meshes, lost = _match_frames(originals, results)
    matched = np.isfinite(meshes[:, 0, 0, 0])
    if lost > _MAX_LOST_SHARE * len(meshes) or not matched.any():
        raise InputError(
            f"the videos do not correspond: {(~matched).sum()} of {len(meshes)} frames match no "
            "part of their original"
        )
    if not matched.all():
        times = np.arange(len(meshes))
        for trajectory in meshes.reshape(len(meshes), -1).T:
            trajectory[:] = np.interp(times, times[matched], trajectory[matched])
    _remove_zoom(meshes)
    return meshes


def _match_frames(
    originals: Iterable[np.ndarray], results: Iterable[np.ndarray]
) -> tuple[np.ndarray, int]:
    """Returns a mesh for each frame, of NaN where nothing matches, and the count of lost frames."""
    meshes = []
    lost = 0
    homography = np.eye(3)
    for original, result in zip(originals, results, strict=True):
        shape = tuple(max(round(_CELLS * side / max(result.shape)), 2) for side in result.shape)
        fit = _match_frame(original, result, homography)
        if fit is None:
            meshes.append(np.full((*shape, 2), np.nan))
            if _has_detail(original) and _has_detail(result):
                lost += 1
        else:
            meshes.append(_fit_mesh(fit, shape, result.shape))
            homography = fit.homography
        if lost >= _MIN_LOST_TO_STOP and lost > _MAX_LOST_SHARE * len(meshes):
            break
    return np.array(meshes, np.float32), lost


def _has_detail(gray: np.ndarray) -> bool:
    """Tells whether a picture has enough corners that it ought to match."""
    return len(keypoints.detect(gray, 200, np.ones_like(gray))) >= 2 * _MIN_POINTS


def _match_frame(original: np.ndarray, result: np.ndarray, previous: np.ndarray) -> _Fit | None:
    """Tracks from the previous frame's homography and, if that fails, from SIFT's slower guess."""
    fit = _track(original, result, previous)
    if fit is not None:
        return fit
    guess = _guess_by_sift(original, result)
    return None if guess is None else _track(original, result, guess)


def _guess_by_sift(original: np.ndarray, result: np.ndarray) -> np.ndarray | None:
    """Returns a rough affine matrix (3, 3) from the result to the original, if there is one."""
    matches = match_sift(result, original, count=800)
    if matches is None or len(matches[0]) < _MIN_POINTS:
        return None
    points, targets = matches
    affine, _ = cv2.estimateAffine2D(points, targets)
    if affine is not None and np.linalg.det(affine[:, :2]) > 0.02:  # Not mirrored or collapsed.
        return np.vstack([affine, (0, 0, 1)])
    return None


def _track(original: np.ndarray, result: np.ndarray, homography: np.ndarray) -> _Fit | None:
    """Refines a rough homography from the result to the original, if tracking bears it out."""
    points = keypoints.detect(result, 600, _scene_mask(result))
    normalized = keypoints.normalize_contrast(result)
    # Tracking is exact only once the two have the same scale and roll, so it is done twice.
    for pyramid_levels, interpolation in ((3, cv2.INTER_LINEAR), (1, cv2.INTER_CUBIC)):
        if len(points) < _MIN_POINTS:
            return None
        flags = interpolation | cv2.WARP_INVERSE_MAP
        aligned = cv2.warpPerspective(
            original, homography, result.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        aligned = keypoints.normalize_contrast(aligned)
        tracked, found, mismatch = cv2.calcOpticalFlowPyrLK(
            normalized, aligned, points, None, winSize=(16, 16), maxLevel=pyramid_levels
        )
        followed = (found[:, 0] == 1) & (mismatch[:, 0] < _MAX_MISMATCH)
        if followed.sum() < max(0.5 * len(points), _MIN_POINTS):
            return None
        points = points[followed]
        targets = cv2.perspectiveTransform(tracked[None, followed], homography)[0]
        homography, inliers = cv2.findHomography(points, targets, cv2.RANSAC, 5.0)
        if homography is None or inliers.mean() < 0.5:
            return None
    return _Fit(homography, points, targets)


def _scene_mask(gray: np.ndarray) -> np.ndarray:
    """Returns an 8-bit mask that is 0 on and near a black border, whose corners are not scenery."""
    is_black = (gray <= _BLACK).astype(np.uint8)
    # A black frame around the picture joins all black that reaches its edge, for one flood fill.
    labels = cv2.copyMakeBorder(is_black, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(1,))
    border_label = 2
    cv2.floodFill(labels, None, (0, 0), (border_label,))
    is_scene = labels[1:-1, 1:-1] != border_label
    return cv2.erode(is_scene.astype(np.uint8), np.ones((15, 15), np.uint8))


def _fit_mesh(fit: _Fit, shape: tuple[int, ...], size: tuple[int, ...]) -> np.ndarray:
    """Returns the mesh of this shape that follows the homography and what the matches add to it."""
    extent = size[::-1]
    vertices = centers(shape) * extent - 0.5
    residuals = fit.targets - cv2.perspectiveTransform(fit.points[None], fit.homography)[0]
    bend = _spread_residuals(fit.points, residuals, vertices.reshape(-1, 2), max(size) / _CELLS)
    shown = cv2.perspectiveTransform(vertices, fit.homography) + bend.reshape(vertices.shape)
    return (shown - vertices) / extent


def _spread_residuals(
    points: np.ndarray, residuals: np.ndarray, vertices: np.ndarray, cell: float
) -> np.ndarray:
    """Interpolates residuals by a robust mean of those nearby, at the finest scale with points.

    Args:
        points: (N, 2), in pixels.
        residuals: (N, 2), the displacement of each, in pixels.
        vertices: (M, 2), where to interpolate, in pixels.
        cell: The side of the mesh's cells, in pixels.

    Returns:
        (M, 2), in pixels.
    """
    # The field is kept at the points too, so that each pass knows what is left to fit.
    queries = np.concatenate([points, vertices]).astype(np.float32)
    field = np.zeros_like(queries)
    ones = np.ones((len(points), 1), np.float32)
    squared_distance = sum((queries[:, None, axis] - points[:, axis]) ** 2 for axis in (0, 1))
    for sigma in _RESIDUAL_SIGMAS:
        error = residuals - field[: len(points)]
        length = np.linalg.norm(error, axis=1, keepdims=True)
        outlier_length = 4 * np.median(length) + 0.05
        weighted = np.hstack([error, ones]) / (1 + (length / outlier_length) ** 2)
        # The floor keeps the Gaussian off the denormal numbers that a processor is slow with.
        exponent = np.maximum(squared_distance * (-0.5 / (sigma * cell) ** 2), -30)
        sums = np.exp(exponent) @ weighted  # (queries, 3): the errors' x and y, and the weights.
        field += sums[:, :2] / (sums[:, 2:] + 0.3)
    return field[len(points) :]


def _remove_zoom(meshes: np.ndarray) -> None:
    """Takes the lasting zoom of each axis, and the crop's offset, out of the meshes, in place."""
    frames, rows, columns, _ = meshes.shape
    cells = (columns, rows)
    vertices = centers((rows, columns)) - 0.5  # About the frame's centre, as is `shown`.
    shown = meshes + vertices
    homogeneous = np.insert(vertices.reshape(-1, 2), 2, 1, axis=1)
    affine = np.linalg.pinv(homogeneous) @ shown.reshape(frames, -1, 2)  # (T, 3, 2)
    # An axis's length does not change with roll. It is measured in cells, which are square.
    scales = np.linalg.norm(affine[:, :2] * cells, axis=-1) / cells
    zooms = scipy.ndimage.gaussian_filter1d(scales, _ZOOM_SIGMA, axis=0, mode="reflect")
    offset = affine[:, 2].mean(axis=0)
    for t, zoom in enumerate(zooms):
        indices = ((vertices - offset) / zoom + 0.5) * cells - 0.5  # Of (column, row).
        meshes[t] = resample(shown[t], indices[:, 0, 1], indices[0, :, 0]) - vertices
