"""Finds the warps that another stabiliser used, from its input and its result."""

import itertools
from collections.abc import Iterable, Iterator

import cv2
import numpy as np
import scipy

from ovs_jax.errors import InputError
from ovs_jax.motion import keypoints
from ovs_jax.warps.conventions import centers, resample

AREA = 640 * 360  # Of the grey pictures that are matched.
_CELLS = 32  # Along the mesh's longer side.
_LEAST_POINTS = 12
_ZOOM_SIGMA = 90  # Frames. Slower changes of scale are the other program's zoom; quicker ones are stabilising.
_FIRST_LOOK = 24  # Frames with detail, after which videos that do not correspond are refused.


def recover(originals: Iterable[np.ndarray], results: Iterable[np.ndarray]) -> np.ndarray:
    """The warps (T, rows, columns, 2) that give the results' camera path at the originals' scale.
    Both are 8-bit grey, and of one size."""
    warps, lost, guess = [], 0, np.eye(3)
    for index, (original, result) in enumerate(itertools.zip_longest(originals, results)):
        if original is None or result is None:
            longer = "stabilised" if original is None else "original"
            raise InputError(
                f"the videos do not correspond: after {index} frames, only the {longer} one goes on"
            )
        shape = tuple(max(round(_CELLS * side / max(result.shape)), 2) for side in result.shape)
        found = next(
            filter(
                None,
                (
                    _match(original, result, each, shape)
                    for each in _guesses(original, result, guess)
                ),
            ),
            None,
        )
        guess, warp = found or (guess, np.full((*shape, 2), np.nan))
        lost += found is None and _has_detail(original) and _has_detail(result)
        warps.append(warp)
        if lost >= _FIRST_LOOK and lost > 0.3 * len(warps):
            break
    meshes = np.array(warps, np.float32)
    known = np.isfinite(meshes[:, 0, 0, 0])
    if lost > 0.3 * len(warps) or not known.any():
        raise InputError(
            f"the videos do not correspond: {(~known).sum()} of {len(warps)} frames match no part of their original"
        )
    for path in meshes.reshape(len(meshes), -1).T if not known.all() else ():
        path[:] = np.interp(np.arange(len(path)), np.flatnonzero(known), path[known])
    return _unzoomed(meshes)


def _has_detail(gray: np.ndarray) -> bool:
    return len(keypoints.detect(gray, 200, np.ones_like(gray))) >= 2 * _LEAST_POINTS


def _guesses(original: np.ndarray, result: np.ndarray, last: np.ndarray) -> Iterator[np.ndarray]:
    """Rough homographies from the result to the original, cheapest first."""
    yield last
    (first, described), (second, against) = (
        cv2.SIFT.create(800).detectAndCompute(each, None) for each in (result, original)
    )
    if first and second:
        pairs = cv2.BFMatcher(cv2.NORM_L2, crossCheck=True).match(described, against)
        ends = np.array(
            [(first[pair.queryIdx].pt, second[pair.trainIdx].pt) for pair in pairs]
        ).reshape(-1, 2, 2)
        fit = (
            cv2.estimateAffine2D(ends[:, 0].copy(), ends[:, 1].copy())[0]
            if len(ends) >= _LEAST_POINTS
            else None
        )
        if fit is not None and np.linalg.det(fit[:, :2]) > 0.02:
            yield np.vstack([fit, (0, 0, 1)])


def _match(
    original: np.ndarray, result: np.ndarray, homography: np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray] | None:
    """The homography and the warp from the result to the original, if tracking bears the rough `homography` out."""
    size = result.shape[::-1]
    points, flat = keypoints.detect(result, 600, _lit(result)), keypoints.normalize_contrast(result)
    # Tracking is exact only once the two have the same scale and roll.
    for levels, kernel in ((3, cv2.INTER_LINEAR), (1, cv2.INTER_CUBIC)):
        if len(points) < _LEAST_POINTS:
            return None
        flags = kernel | cv2.WARP_INVERSE_MAP
        aligned = cv2.warpPerspective(
            original, homography, size, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        moved, found, mismatch = cv2.calcOpticalFlowPyrLK(
            flat,
            keypoints.normalize_contrast(aligned),
            points,
            None,
            winSize=(16, 16),
            maxLevel=levels,
        )
        good = (found[:, 0] == 1) & (mismatch[:, 0] < 12)
        if good.sum() < max(0.5 * len(points), _LEAST_POINTS):
            return None
        points, targets = points[good], cv2.perspectiveTransform(moved[None, good], homography)[0]
        homography, inliers = cv2.findHomography(points, targets, cv2.RANSAC, 5.0)
        if homography is None or inliers.mean() < 0.5:
            return None
    # What a mesh warp leaves of the homography: the mean nearby, at the finest scale that has points.
    left = targets - cv2.perspectiveTransform(points[None], homography)[0]
    vertices = centers(shape) * size - 0.5
    places = np.concatenate([points, vertices.reshape(-1, 2)]).astype(np.float32)
    bend, ones = np.zeros_like(places), np.ones((len(points), 1), np.float32)
    distance2 = sum((places[:, None, axis] - points[:, axis]) ** 2 for axis in (0, 1))
    for cells in (6, 2.5, 1.2, 1.2):
        miss = left - bend[: len(points)]
        length = np.linalg.norm(miss, axis=1, keepdims=True)
        trusted = np.hstack([miss, ones]) / (1 + (length / (4 * np.median(length) + 0.05)) ** 2)
        # Held off the tiny numbers that a processor is slow with.
        sums = (
            np.exp(np.maximum(distance2 * (-0.5 / (cells * max(size) / _CELLS) ** 2), -30))
            @ trusted
        )
        bend += sums[:, :2] / (sums[:, 2:] + 0.3)
    shown = cv2.perspectiveTransform(vertices, homography) + bend[len(points) :].reshape(
        vertices.shape
    )
    return homography, (shown - vertices) / size


def _lit(gray: np.ndarray) -> np.ndarray:
    """0 on and near the black that reaches the picture's edge: its corners belong to the border, not the scene."""
    dark = cv2.copyMakeBorder(
        (gray <= 20).astype(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(1,)
    )
    cv2.floodFill(dark, None, (0, 0), (2,))
    return cv2.erode((dark[1:-1, 1:-1] != 2).astype(np.uint8), np.ones((15, 15), np.uint8))


def _unzoomed(meshes: np.ndarray) -> np.ndarray:
    """The same warps with the lasting zoom of each axis, and the crop's offset, taken out."""
    rows, columns = meshes.shape[1:3]
    about = centers((rows, columns)) - 0.5
    shown = meshes + about
    slopes = np.linalg.pinv(np.insert(about.reshape(-1, 2), 2, 1, 1)) @ shown.reshape(
        len(meshes), -1, 2
    )
    # The columns' lengths, so that roll does not read as zoom; the mesh's cells are square.
    scale = np.linalg.norm(slopes[:, :2] * (columns, rows), axis=-1) / (columns, rows)
    scale, offset = (
        scipy.ndimage.gaussian_filter1d(scale, _ZOOM_SIGMA, 0, mode="reflect"),
        slopes[:, 2].mean(0),
    )
    for mesh, whole, zoom in zip(meshes, shown, scale, strict=True):
        place = ((about - offset) / zoom + 0.5) * (columns, rows) - 0.5
        mesh[:] = resample(whole, place[:, 0, 1], place[0, :, 0]) - about
    return meshes
