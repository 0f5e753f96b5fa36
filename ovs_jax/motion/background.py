"""Keeps the camera's motion on the background, when a large subject holds most of the keypoints.

A subject with more contrast than its background takes the strong corners, and a slow one hides
within RANSAC's threshold. So each pair gets a second look, with the faint corners too, and with a
tolerance as tight as its tracks allow. The background is the rigid motion whose keypoints are many,
lie far apart, and were background in the frames before.

Points are complex here, x + iy in pixels, so a similarity is w = scale_rotation z + shift.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.geometry import Canvas
from ovs_jax.motion.homographies import as_matrix, fit_weighted_similarity, geman_mcclure, transform
from ovs_jax.motion.keypoints import Tracks, is_strong

MIN_POINTS = 20  # With fewer tracks, no motion can be told from another.
_MIN_SHARE = 0.15  # Of the points, for a motion to be the background's.
_MIN_INLIERS = 6
_MIN_TOLERANCE = 0.12  # Pixels.
_MAX_TOLERANCE = 0.5  # Pixels. A scene that needs more has no rigid background to go by.
_TOLERANCE_FACTOR = 3  # Times the error within which the best motion has `_MIN_SHARE` of them.
# Each hypothesis passes through two points. These are their places in the list, from 0 to 1.
_SAMPLES = np.random.default_rng(0).random((2, 64))
_REFINED = 6  # The best hypotheses are refined, and then compared again.
_REFINEMENTS = 2
_SIMILARITY_PRIOR = 16  # Squared pixels.
_MIN_AGREEMENT = 0.4  # A first fit that explains less of the background has been misled.
_MIN_CONTRAST = 0.4  # As in `_SubjectTest`. A fainter subject misleads no fit.
_SUBJECT_WEIGHT = 0.1  # Of a point that has long been off the background.
_MEMORY_RATE = 0.25  # The weight of the latest pair in a point's history.


class _SubjectTest(NamedTuple):
    """What it takes for the points off the background to be a large subject.

    Parallax leaves points off any one motion too, but they shade into it. A subject leaves a gap,
    or else it shows by its contrast.
    """

    min_share: float  # Of the strong keypoints.
    max_near_misses: float  # Points that are one to two tolerances off, for each inlier.
    min_contrast: float  # The median strength of its corners, over the background's.


_SUBJECT_COMES = _SubjectTest(min_share=0.45, max_near_misses=0.12, min_contrast=4)
_SUBJECT_STAYS = _SubjectTest(min_share=0.3, max_near_misses=0.25, min_contrast=2.5)


class History(NamedTuple):
    """Where the background lay in the latest frame."""

    points: np.ndarray  # (N,), complex: that frame's tracked keypoints.
    belief: np.ndarray  # (N,), in 0..1: a running mean of how well each followed the background.
    has_subject: bool


class RigidMotion(NamedTuple):
    """A similarity, and how well some points follow it."""

    scale_rotation: complex
    shift: complex
    errors: np.ndarray  # (N,), in pixels.
    tolerance: float  # The error that its own points lie within, in pixels.


class Background(NamedTuple):
    """The rigid motion that a pair's background follows."""

    similarity: np.ndarray  # (3, 3)
    inliers: np.ndarray  # (N,), boolean: the tracks that follow it.


def find_background(
    tracks: Tracks, first_fit: np.ndarray, history: History | None
) -> tuple[Background | None, History | None]:
    """Checks whether a fit of the camera's motion has followed the background.

    Args:
        tracks: A pair's strong and faint keypoints.
        first_fit: (3, 3), the similarity to check.
        history: What this function returned for the pair before, or None at a shot's start.

    Returns:
        The background, or None if `first_fit` stands; and the history for the next pair.
    """
    if len(tracks.points) < MIN_POINTS or not is_strong(tracks).any():
        return None, None
    z = tracks.points @ (1, 1j)
    w = tracks.targets @ (1, 1j)
    belief = _recall(history, z)
    trust = _SUBJECT_WEIGHT + (1 - _SUBJECT_WEIGHT) * belief
    scale_rotation, shift, errors, tolerance = widest_motion(z, w, trust, first_fit)

    follows = geman_mcclure(errors, 2 * tolerance)
    belief = belief + _MEMORY_RATE * (follows - belief)
    weights = geman_mcclure(errors, tolerance)
    first_errors = np.linalg.norm(transform(first_fit, tracks.points) - tracks.targets, axis=1)
    explained = np.minimum(geman_mcclure(first_errors, tolerance), weights).sum()
    is_misled = explained < _MIN_AGREEMENT * weights.sum()

    test = _SUBJECT_STAYS if history and history.has_subject else _SUBJECT_COMES
    subject_share = 1 - np.minimum(belief, follows)[is_strong(tracks)].mean()
    has_subject = (
        (is_misled or subject_share > test.min_share)
        and tolerance < _MAX_TOLERANCE
        and _stands_apart(errors / tolerance, tracks.strength, test)
    )
    background = Background(as_matrix(scale_rotation, shift), errors < 2 * tolerance)
    return background if has_subject else None, History(w, belief, bool(has_subject))


def widest_motion(
    z: np.ndarray, w: np.ndarray, trust: np.ndarray, first_fit: np.ndarray
) -> RigidMotion:
    """Finds the similarity whose points are the most, and lie furthest apart.

    Args:
        z: (N,), complex points.
        w: (N,), their complex targets.
        trust: (N,), how much each point counts, above 0.
        first_fit: (3, 3), a similarity to try besides those through pairs of the points.
    """
    errors = _errors(*_hypotheses(z, w, first_fit), z, w)
    rank = max(int(_MIN_SHARE * len(z)), _MIN_INLIERS)
    least_error = float(np.sort(errors, axis=1)[:, rank].min())
    tolerance = max(_TOLERANCE_FACTOR * least_error, _MIN_TOLERANCE)
    weights = geman_mcclure(errors, tolerance)

    weights = weights[np.argsort(_support(weights, trust, z))[-_REFINED:]]
    for _ in range(_REFINEMENTS):
        scale_rotation, shift = fit_weighted_similarity(z, w, weights * trust, _SIMILARITY_PRIOR)
        errors = _errors(scale_rotation, shift, z, w)
        weights = geman_mcclure(errors, tolerance)
    best = _support(weights, trust, z).argmax()
    return RigidMotion(scale_rotation[best], shift[best], errors[best], tolerance)


def subject_cells(points: np.ndarray, inliers: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Marks the cells of the picture whose nearest keypoint lies off the background.

    Args:
        points: (N, 2), as (x, y) in pixels.
        inliers: (N,), from `Background`.
        canvas: Gives the picture's size and its cells'.

    Returns:
        (H / stride, W / stride), boolean.
    """
    shape = (canvas.height // canvas.stride, canvas.width // canvas.stride)
    column, row = (points // canvas.stride).astype(int).T

    def distance_to(chosen: np.ndarray) -> np.ndarray:
        is_empty = np.ones(shape, np.uint8)
        is_empty[row[chosen], column[chosen]] = 0
        return cv2.distanceTransform(is_empty, cv2.DIST_L2, 3)

    return distance_to(~inliers) <= distance_to(inliers)


def _stands_apart(errors: np.ndarray, strength: np.ndarray, test: _SubjectTest) -> bool:
    """Tells a subject from parallax, by the points' errors (N,), in tolerances, and strengths."""
    is_inlier = errors < 1
    if is_inlier.all() or not is_inlier.any():
        return False
    contrast = np.median(strength[~is_inlier]) / np.median(strength[is_inlier])
    near_misses = np.count_nonzero(~is_inlier & (errors < 2)) / np.count_nonzero(is_inlier)
    has_gap = near_misses < test.max_near_misses
    return bool(contrast > (_MIN_CONTRAST if has_gap else test.min_contrast))


def _recall(history: History | None, z: np.ndarray) -> np.ndarray:
    """Returns the belief (N,) of the remembered point nearest to each, or 1 without a history."""
    if history is None:
        return np.ones(len(z))
    offsets = z.astype(np.complex64)[:, None] - history.points.astype(np.complex64)
    return history.belief[np.abs(offsets).argmin(axis=1)]


def _hypotheses(
    z: np.ndarray, w: np.ndarray, first_fit: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the scale-rotations and shifts (hypotheses,) to try, with the first fit's first."""
    first, second = (_SAMPLES * len(z)).astype(int)
    z_step = z[second] - z[first]
    w_step = w[second] - w[first]
    # The 1 makes a point that is drawn twice give a translation.
    scale_rotation = (w_step * z_step.conj() + 1) / (np.abs(z_step) ** 2 + 1)
    shift = w[first] - scale_rotation * z[first]
    return (
        np.append(complex(*first_fit[:2, 0]), scale_rotation),
        np.append(complex(*first_fit[:2, 2]), shift),
    )


def _errors(
    scale_rotation: np.ndarray, shift: np.ndarray, z: np.ndarray, w: np.ndarray
) -> np.ndarray:
    """Returns how far each similarity misses each target, as float32 (hypotheses, N), in pixels."""
    coefficients = np.stack([scale_rotation, shift, -np.ones_like(shift)], 1, dtype=np.complex64)
    return np.abs(coefficients @ np.stack([z, np.ones_like(z), w], dtype=np.complex64))


def _support(weights: np.ndarray, trust: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Scores hypotheses by their inliers' number, times the determinant of their covariance.

    Args:
        weights: (hypotheses, N), how well each point follows each hypothesis, in 0..1.
        trust: (N,), how much each point counts.
        z: (N,), the points.

    Returns:
        (hypotheses,). It is 0 for a few points, however far apart, such as logos in the corners.
    """
    x, y = z.real, z.imag
    count = weights.sum(axis=1)
    moments = np.stack([x, y, x * x, x * y, y * y]) @ weights.T / (count + 1e-9)
    mean_x, mean_y, xx, xy, yy = moments
    determinant = (xx - mean_x**2) * (yy - mean_y**2) - (xy - mean_x * mean_y) ** 2
    is_large = count >= min(_MIN_SHARE * len(z), count.max())
    return is_large * (weights @ trust) * determinant
