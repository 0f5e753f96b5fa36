"""The default stabiliser.

A smooth similarity path removes sway and jitter, and is steered away from a doubtful border. On top
of it, each point moves to its smoothed trajectory, which removes the wobble of parallax and rolling
shutter.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import scipy

from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.camera import (
    FrameGeometry,
    camera_motion,
    measure_frames,
    similarity_warp,
    unseen_depth,
)
from ovs_jax.stabilizers.common.coordinates import edge_points
from ovs_jax.stabilizers.common.solver import (
    LONGEST_SPAN,
    CameraMotion,
    Correction,
    SmoothingScales,
    smooth_within_limit,
)
from ovs_jax.stabilizers.common.steering import AXES, UnsteeredPath, apply_steering, find_steering
from ovs_jax.types import FrameMotion, Model, Move

# The share of the picture that may be left to nearest-neighbour fill before smoothing eases off.
# A shot's first and last frames have neighbours on one side only, and need the second limit.
_MOST_UNSEEN_SUSTAINED = 0.004  # Over a few frames.
_MOST_UNSEEN_AT_ONCE = 0.04  # In any one frame.
_SUSTAINED_SIGMA = 0.2  # Seconds: the σ of those few frames.
_REPORTED_EASE = 4 * math.log(2)  # The ease that halves the span. Above it, a move is `eased`.
_OVERLAP = 2  # Frames that a plan takes from the last one, to continue its position and velocity.


def stabilize(motions: Iterable[FrameMotion], canvas: Canvas, model: Model) -> Iterator[Move]:
    """Yields a move for each frame. It plans a few seconds ahead, and keeps each plan's start.

    One plan covers the frames of `planned`. The next begins just before `stop`, with them settled:

        0         start           stop                          full_length
        | settled | kept_frames    | lookahead, planned again    |
    """
    frames, frame_interval = measure_frames(motions, canvas, model.config)
    frames = map(_without_flows, frames)
    settings = model.config.stabilizer
    spans = SmoothingScales._make(
        min(seconds / frame_interval, LONGEST_SPAN) for seconds in settings.by_axis()
    )
    kept_frames = max(math.ceil(max(spans)), 16)
    lookahead = math.ceil(4 * max(spans)) + 16

    planned: list[FrameGeometry] = []
    settled = Correction.none()
    settled_steering = np.zeros((0, AXES))
    ease = np.zeros(0)
    while True:
        start = len(settled.offset)
        full_length = start + kept_frames + lookahead
        planned += itertools.islice(frames, max(full_length - len(planned), 0))
        if len(planned) == start:
            return
        ease = np.pad(ease, (0, len(planned) - len(ease)))
        camera = _camera(planned, frame_interval, canvas)
        excess = _unseen_excess(planned, frame_interval, canvas)
        correction, ease = smooth_within_limit(camera, spans, ease, settled, excess)
        steering = np.zeros((len(planned), AXES))
        if settings.steering and planned[0].doubt is not None:
            path = UnsteeredPath(camera, correction, np.array([frame.doubt for frame in planned]))
            steering = find_steering(path, settled_steering, settings, frame_interval, canvas)

        is_last_plan = len(planned) < full_length
        stop = len(planned) if is_last_plan else start + kept_frames
        (log_scale_rotation, offset), zoom = apply_steering(correction, steering, canvas)
        for index in range(start, stop):
            frame = planned[index]
            warp = similarity_warp(frame.wobble, log_scale_rotation[index], offset[index], canvas)
            yield Move(warp, ease[index] > _REPORTED_EASE, frame.doubt, float(zoom[index]))
        if is_last_plan:
            return

        restart = stop - _OVERLAP
        settled = Correction._make(values[restart:stop] for values in correction)
        settled_steering = steering[restart:stop]
        planned = planned[restart:]
        ease = ease[restart:] / 2  # Planning only raises it, and the next plan may need less.


def _without_flows(frame: FrameGeometry) -> FrameGeometry:
    """Drops what planning does not read, since thousands of frames may be planned ahead."""
    return frame._replace(motion=frame.motion.camera_only())


def _camera(frames: list[FrameGeometry], frame_interval: float, canvas: Canvas) -> CameraMotion:
    """Returns the camera's motion into each frame, with its true interval."""
    links = [frame.motion.link for frame in frames]
    intervals = _relative_intervals(frames, frame_interval)
    return camera_motion(links, canvas)._replace(interval=intervals)


def _unseen_excess(
    frames: list[FrameGeometry], frame_interval: float, canvas: Canvas
) -> Callable[[Correction], np.ndarray]:
    """Returns the `excess` for `smooth_within_limit`, which limits what no frame saw."""
    coverage = np.array([frame.coverage for frame in frames])
    edge = edge_points(canvas)
    sigma = _SUSTAINED_SIGMA / frame_interval

    def excess(correction: Correction) -> np.ndarray:
        depth = unseen_depth(correction.apply(edge), coverage, canvas)
        unseen_share = depth.mean(1) * canvas.perimeter_per_area
        blurred = scipy.ndimage.gaussian_filter1d(unseen_share, sigma, mode="constant")
        sustained = np.minimum(blurred, unseen_share)
        return np.maximum(sustained / _MOST_UNSEEN_SUSTAINED, unseen_share / _MOST_UNSEEN_AT_ONCE)

    return excess


def _relative_intervals(frames: list[FrameGeometry], frame_interval: float) -> np.ndarray:
    """Returns the time before each frame (frames,), in units of `frame_interval`.

    Times within 10% of a whole number are snapped to it. Containers round timestamps, and 33 ms
    then 34 ms, taken literally, would shake a steady pan.
    """
    seconds = np.array([frame.motion.interval for frame in frames], float)
    intervals = np.maximum(seconds / frame_interval, 0.1)
    rounded = intervals.round()
    is_close = np.abs(intervals / np.maximum(rounded, 1) - 1) < 0.1
    return np.where(is_close, rounded, intervals)
