"""Registers each frame against a clean plate of its shot, so that errors do not add up.

A point p of the plate lies at u + bend(u) in a frame, where u = scale_rotation p + shift. The
*bend* is a cubic polynomial, which takes up perspective, lens distortion and rolling shutter.
Points are complex, as in coordinates.py.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.geometry import Canvas
from ovs_jax.motion import keypoints
from ovs_jax.motion.background import MIN_POINTS, widest_motion
from ovs_jax.motion.homographies import geman_mcclure
from ovs_jax.motion.plate import Plate, add_frame
from ovs_jax.stabilizers.common.camera import camera_motion
from ovs_jax.stabilizers.common.coordinates import (
    as_complex,
    as_pairs,
    edge_points,
    frame_center,
    vertices,
)
from ovs_jax.types import FrameMotion, View

# The powers of u and of its conjugate. The first two are the similarity's, and the rest the bend's.
_POWERS = np.array([(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (3, 0), (2, 1), (1, 2), (0, 3)])
# How many keypoints' worth each term is pulled to its value in the frame before, and to zero. The
# second is for terms of one pixel. Smaller ones are pulled harder, since they are probably noise.
_PULL_TO_LAST = np.array([0.01, 0.01, 1, 3, 3, 3, 10, 10, 10, 10])
_PULL_TO_ZERO = np.array([0, 0, 0.02, 0.02, 0.02, 0.02, 0.08, 0.08, 0.08, 0.08])
_LEAST_BEND = 0.02  # Pixels.
_FIT_TOLERANCES = (4, 3, 2, 2)  # In each round of the fit, in those of the background's motion.
_MAX_BEND = 0.03  # Along the frame's edge, as a share of its longer side.
_BEND_REACH = 0.7  # From the centre, as a share of each side. Beyond that the bend is constant.
_CORNERS = 500  # Over the whole plate.
_TRUSTED_AGE = 30  # Frames. A corner counts by its age on the plate, up to this.
_MIN_INLIERS = 12
_MAX_TOLERANCE = 1.5  # Pixels. Tracks that scatter more have not found the scenery.
# A new plate starts once the camera has shifted by this share of the frame's shorter side, or has
# zoomed and rolled by this much, in the log of the zoom and in radians.
_MAX_STRAY = 0.6
_SMOOTHING = 0.8  # Pixels. Without this blur, aliasing would make tracks depend on subpixel shifts.
_MAP_STEP = 4  # Pixels between the points at which a warp of the plate is computed.


class Pose(NamedTuple):
    """Where a shot's plate lies in one frame."""

    scale_rotation: complex = 1
    shift: complex = 0
    bend: np.ndarray = np.zeros(len(_POWERS) - 2, complex)  # Its coefficients, in pixels.


class Registered(NamedTuple):
    """A frame's motion from the frame before, without drift."""

    shot: int  # It changes at each cut.
    scale_rotation: complex
    shift: complex
    bend: np.ndarray  # As in `Pose`.
    # If a new plate starts here, the bend that the frame had against the old one. Otherwise None.
    dropped_bend: np.ndarray | None


def register(motions: Iterable[FrameMotion], canvas: Canvas) -> Iterator[Registered]:
    """Yields each frame's motion. Where it cannot be registered, its link's similarity stands."""
    shot = 0
    pose = last_found = Pose()
    plate: Plate | None = None
    for motion in motions:
        if not motion.link.connected:
            shot += 1
            pose = last_found = Pose()
            plate = None
        before = pose
        camera = camera_motion([motion.link], canvas)
        pose = _moved(pose, camera.scale_rotation[0], camera.shift[0])
        if motion.picture is not None and plate is not None:
            found = _find_pose(plate, motion.picture, pose, canvas)
            # The link may have followed something that hid most of the scenery.
            found = found or _find_pose(plate, motion.picture, last_found, canvas)
            if found:
                pose = last_found = found

        scale_rotation = pose.scale_rotation / before.scale_rotation
        shift = pose.shift - scale_rotation * before.shift
        dropped_bend = None
        if _has_strayed(pose, canvas):
            dropped_bend = pose.bend
            pose = last_found = Pose()
            plate = None
        if motion.picture is not None:
            picture, depth = _on_plate(motion.picture, pose, canvas)
            plate, _ = add_frame(plate or Plate.empty(picture), picture, depth)
        yield Registered(shot, scale_rotation, shift, pose.bend, dropped_bend)


def bend_at(bend: np.ndarray, points: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Returns a bend's complex displacements (...) at complex points (...), in pixels."""
    return _basis(points, canvas)[..., 2:] @ bend


def _moved(pose: Pose, scale_rotation: complex, shift: complex) -> Pose:
    """Returns a pose, followed by a similarity."""
    return Pose(
        scale_rotation * pose.scale_rotation, scale_rotation * pose.shift + shift, pose.bend
    )


def _has_strayed(pose: Pose, canvas: Canvas) -> bool:
    """Tells whether a frame shows too little of the plate for it to be kept."""
    return max(abs(pose.shift) / min(canvas.size), abs(np.log(pose.scale_rotation))) > _MAX_STRAY


def _in_frame(pose: Pose, points: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Returns where complex points (...) of the plate lie in a frame."""
    unbent = pose.scale_rotation * points + pose.shift
    return unbent + bend_at(pose.bend, unbent, canvas)


def _on_plate(picture: View, pose: Pose, canvas: Canvas) -> tuple[np.ndarray, np.ndarray]:
    """Warps a frame to the plate, which covers the padded canvas, as `add_frame` takes it."""
    height, width = canvas.padded_size
    nodes = canvas.vertices((height // _MAP_STEP, width // _MAP_STEP))
    center = frame_center(canvas)
    shown = as_pairs(_in_frame(pose, as_complex(nodes) - center, canvas) + center)
    shown = cv2.resize(shown, (width, height))
    gray = cv2.GaussianBlur(np.asarray(picture.image, np.float32) / 255, (5, 5), _SMOOTHING)
    warped = cv2.remap(gray, shown, None, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE)
    is_usable = cv2.remap(np.asarray(picture.mask), shown, None, cv2.INTER_NEAREST)
    return warped[..., None], cv2.distanceTransform(is_usable, cv2.DIST_C, 3)


def _find_pose(plate: Plate, picture: View, guess: Pose, canvas: Canvas) -> Pose | None:
    """Tracks the plate's corners into a frame, and fits its pose if enough of them agree."""
    warped, depth = _on_plate(picture, guess, canvas)
    is_shared = (depth > 0) & (plate.age > 0)
    scenery = cv2.convertScaleAbs(plate.image, alpha=255)
    corners = keypoints.find_corners(scenery, _CORNERS, is_shared.view(np.uint8))
    tracks = keypoints.track(
        _standardized(plate.image, is_shared),
        _standardized(warped, is_shared),
        corners,
        [np.zeros(2)],
    )
    if len(tracks.points) < MIN_POINTS:
        return None

    column, row = tracks.points.astype(int).T
    age = np.minimum(plate.age[row, column], _TRUSTED_AGE)
    trust = (age / age.max()) ** 2
    origin = frame_center(canvas) + complex(canvas.pad, canvas.pad)
    points = as_complex(tracks.points) - origin
    targets = as_complex(tracks.targets) - origin
    background = widest_motion(points, targets, trust, np.eye(3))
    inliers = trust @ (background.errors < 2 * background.tolerance)
    if inliers < _MIN_INLIERS or background.tolerance > _MAX_TOLERANCE:
        return None
    pose = guess._replace(
        scale_rotation=guess.scale_rotation * background.scale_rotation,
        shift=guess.shift + guess.scale_rotation * background.shift,
    )
    in_frame = _in_frame(guess, targets, canvas)
    return _fit_pose(pose, points, in_frame, trust, background.tolerance, canvas)


def _fit_pose(
    start: Pose,
    points: np.ndarray,
    targets: np.ndarray,
    trust: np.ndarray,
    tolerance: float,
    canvas: Canvas,
) -> Pose:
    """Fits a pose near `start`, by reweighted least squares.

    Args:
        start: The first guess. Its bend is that of the frame before.
        points: (N,), complex, on the plate.
        targets: (N,), complex, in the frame.
        trust: (N,), how much each point counts.
        tolerance: The error, in pixels, that the background's points lie within.
        canvas: The canvas.
    """
    pose = start
    last = np.append([0, 0], start.bend)
    for factor in _FIT_TOLERANCES:
        unbent = pose.scale_rotation * points + pose.shift
        basis = _basis(unbent, canvas)
        errors = np.abs(_in_frame(pose, points, canvas) - targets)
        weighted = basis.conj().T * trust * geman_mcclure(errors, factor * tolerance)
        pull_to_zero = _PULL_TO_ZERO / (np.mean(np.abs(pose.bend) ** 2) + _LEAST_BEND**2)
        normal_matrix = weighted @ basis + np.diag(pull_to_zero + _PULL_TO_LAST)
        terms = np.linalg.solve(normal_matrix, weighted @ (targets - unbent) + _PULL_TO_LAST * last)
        at_center, at_one = _basis(np.array([0, 1]), canvas)[:, :2] @ terms[:2]
        pose = _moved(pose, 1 + at_one - at_center, at_center)._replace(bend=terms[2:])
    largest = np.abs(bend_at(pose.bend, edge_points(canvas), canvas)).max()
    return pose._replace(bend=pose.bend / max(largest / (_MAX_BEND * max(canvas.size)), 1))


def _standardized(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Returns the detail of a grey picture (H, W, 1) inside a mask, at one contrast everywhere.

    A gain for the whole picture, as in `keypoints.normalize_contrast`, would differ between a frame
    and the plate as soon as something passes.
    """
    weight = mask.astype(np.float32)

    def local_mean(values: np.ndarray, side: int) -> np.ndarray:
        return cv2.blur(values * weight, (side, side)) / (cv2.blur(weight, (side, side)) + 1e-6)

    detail = (picture[..., 0] - local_mean(picture[..., 0], 9)) * weight
    contrast = local_mean(np.abs(detail), 15) + 1 / 255
    return cv2.convertScaleAbs(np.maximum(128 + 24 * detail / contrast, 0))


def _basis(points: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Returns the polynomials (..., terms) at complex points. Over a frame they are orthonormal."""
    return _monomials(points, canvas) @ _orthonormalizer(canvas)


def _monomials(points: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Returns the products (..., terms) of `_POWERS`, at complex points (...)."""
    x = np.clip(points.real, -_BEND_REACH * canvas.width, _BEND_REACH * canvas.width)
    y = np.clip(points.imag, -_BEND_REACH * canvas.height, _BEND_REACH * canvas.height)
    powers = np.polynomial.polynomial.polyvander((x + 1j * y) / max(canvas.size), _POWERS.max())
    return powers[..., _POWERS[:, 0]] * powers[..., _POWERS[:, 1]].conj()


@functools.lru_cache(4)
def _orthonormalizer(canvas: Canvas) -> np.ndarray:
    """Returns the upper triangular matrix (terms, terms) from the monomials to `_basis`."""
    monomials = _monomials(vertices((16, 16), canvas).ravel(), canvas)
    return np.linalg.inv(np.linalg.qr(monomials / np.sqrt(len(monomials)), mode="r"))
