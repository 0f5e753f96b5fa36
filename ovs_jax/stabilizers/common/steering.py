"""Steers a smoothed path away from the doubtful parts of the border.

Steering is a small, slow similarity on top of each frame's `Correction`. Its axes are x, y, roll
and zoom, each counted in the analysis pixels by which it moves the frame's edge. It minimises the
same energy of size and acceleration as smoothing does, plus a penalty on the faults to expect.
That is done by reweighted least squares: a spring on each doubtful ray pulls the output's edge in.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from ovs_jax.config import StabilizerConfig
from ovs_jax.geometry import Canvas
from ovs_jax.motion.detail import unit_length
from ovs_jax.stabilizers.common.rays import Rays, border_rays, doubt_at, expected_faults
from ovs_jax.stabilizers.common.solver import (
    FEWEST_FRAMES,
    CameraMotion,
    Correction,
    offset_equations,
)

AXES = 4
_ZOOM = 3  # Its index among the axes. It is positive inward.
_SPAN = 1.0  # Seconds. Steering changes about this slowly.
_COSTS = (1.0, 1.0, 1.0, 45.0)  # Of each axis. Zoom costs picture, so it is the last resort.
_ZOOM_BARRIER = 2.0  # That cost is added this many times over at the greatest zoom,
_ZOOM_BARRIER_POWER = 6  # and falls with this power of a smaller one.
_PENALTY = 600.0  # Of doubt, against those costs.
# A frame's expected faults, as shares of its pixels. The penalty begins at the first, and is whole
# at the second. At the third it is halved, since so bad a frame is unlikely to be saved.
_HARMLESS_FAULTS = 0.001
_HARMFUL_FAULTS = 0.003
_HOPELESS_FAULTS = 0.0045
_SLACK = 0.5  # `unit_length`s, which keep a spring finite where the border is thin.
_ROUNDS = 8


class UnsteeredPath(NamedTuple):
    """The smoothed path of a sequence of frames, with what it risks showing."""

    camera: CameraMotion
    correction: Correction
    doubt: np.ndarray  # (frames, rays, SAMPLES)


def find_steering(
    path: UnsteeredPath,
    settled: np.ndarray,
    settings: StabilizerConfig,
    frame_interval: float,
    canvas: Canvas,
) -> np.ndarray:
    """Finds the steering that trades steadiness and picture against the faults to expect.

    Args:
        path: The frames.
        settled: (frames, AXES), the steering of the first frames, which is kept as it is.
        settings: They limit the zoom. An axis that they leave as filmed is not steered either.
        frame_interval: The clip's usual interval between frames, in seconds.
        canvas: The canvas that the frames were measured on.

    Returns:
        (frames, AXES), the settled ones included. It is exactly 0 if nothing is doubtful.
    """
    start = len(settled)
    steering = np.pad(settled, [(0, len(path.doubt) - start), (0, 0)])
    if len(steering) < FEWEST_FRAMES:
        return steering
    rays = border_rays(canvas)
    most_zoom = math.log(settings.max_zoom) * rays.radius
    is_free = np.array(settings.by_axis()) > 0
    is_free[_ZOOM] &= most_zoom > 0
    slopes = _depth_slopes(rays) * is_free
    slope_products = (slopes[:, :, None] * slopes[:, None]).reshape(-1, AXES**2)
    bands, right_side = _smoothness_equations(path.camera, settled, _SPAN / frame_interval)
    unsteered_depth = rays.along(path.correction.apply(rays.origins) - rays.origins)[start:]

    unsettled = steering[start:]
    springs = np.zeros_like(unsteered_depth)
    barrier = np.zeros(len(unsettled))
    for index in range(_ROUNDS):
        damping = 2 / (2 + index)  # A spring that has pulled its ray in lets go, so they oscillate.
        depth = unsteered_depth + unsettled @ slopes.T
        springs += damping * (_springs(path.doubt[start:], depth, canvas) - springs)
        if is_free[_ZOOM]:
            barrier += damping * (_zoom_barrier(unsettled[:, _ZOOM] / most_zoom) - barrier)
        blocks = (springs @ slope_products).reshape(-1, AXES, AXES)
        blocks[:, _ZOOM, _ZOOM] += barrier
        pull = (springs * unsteered_depth) @ slopes
        unsettled = _solve(bands, blocks, right_side - pull)
    unsettled[:, _ZOOM] = unsettled[:, _ZOOM].clip(0, most_zoom)
    return np.concatenate([settled, unsettled])


def apply_steering(
    correction: Correction, steering: np.ndarray, canvas: Canvas
) -> tuple[Correction, np.ndarray]:
    """Returns a correction with steering (frames, AXES) in it, and that one's zoom (frames,)."""
    x, y, roll, zoom = steering.T
    radius = border_rays(canvas).radius
    log_scale_rotation = correction.log_scale_rotation + (1j * roll - zoom) / radius
    offset = correction.offset + np.exp(correction.log_scale_rotation) * (x + 1j * y)
    return Correction(log_scale_rotation, offset), np.exp(zoom / radius)


def _depth_slopes(rays: Rays) -> np.ndarray:
    """Returns how much further (rays, AXES) the output looks for one pixel of steering."""
    outward = rays.origins / rays.radius
    displacements = np.stack(np.broadcast_arrays(1, 1j, 1j * outward, -outward))
    return rays.along(displacements).T


def _springs(doubt: np.ndarray, depth: np.ndarray, canvas: Canvas) -> np.ndarray:
    """Returns the weights on each squared depth (frames, rays) that have the penalty's gradient."""
    faults = expected_faults(doubt, depth, canvas)
    harm = np.interp(faults, [_HARMLESS_FAULTS, _HARMFUL_FAULTS], [0, 1])
    urgency = _PENALTY * harm / (1 + faults / _HOPELESS_FAULTS)
    gradient = urgency[:, None] * doubt_at(doubt, depth, canvas) * (depth > 0)
    return gradient / (np.abs(depth) / unit_length(canvas) + _SLACK)


def _zoom_barrier(share: np.ndarray) -> np.ndarray:
    """Returns the added weight on a squared zoom that is this share (frames,) of the greatest."""
    return _COSTS[_ZOOM] * _ZOOM_BARRIER * share.clip(0, 1.3) ** _ZOOM_BARRIER_POWER


def _smoothness_equations(
    camera: CameraMotion, settled: np.ndarray, span: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the system for the steering's size and acceleration, with the axes interleaved.

    Args:
        camera: Gives the frames' intervals and cuts.
        settled: (settled frames, AXES).
        span: The smoothing, in frames.

    Returns:
        The matrix's lower bands (2 AXES + 1, unsettled frames, AXES), and the right-hand side
        (unsettled frames, AXES).
    """
    ones = np.ones(len(camera.shift))
    zeros = np.zeros(len(camera.shift))
    still = camera._replace(scale_rotation=ones, shift=zeros)
    right_side = np.zeros((len(ones) - len(settled), AXES))
    bands = np.zeros((2 * AXES + 1, *right_side.shape))
    for axis in range(AXES):
        equations = offset_equations(still, ones, span, zeros, settled[:, axis])
        bands[::AXES, :, axis], right_side[:, axis] = equations
    return bands * _COSTS, right_side * _COSTS


def _solve(bands: np.ndarray, blocks: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    """Solves `_smoothness_equations` with blocks (frames, AXES, AXES) added on the diagonal."""
    bands = bands.copy()
    for below in range(AXES):
        bands[below, :, : AXES - below] += blocks.diagonal(-below, 1, 2)
    flat_bands = bands.reshape(len(bands), -1)
    return scipy.linalg.solveh_banded(flat_bands, right_side.ravel(), lower=True).reshape(-1, AXES)
