"""The default stabiliser. A smooth similarity path removes sway and jitter; on top of it, each point moves
to its own smoothed track, which removes the wobble of parallax and rolling shutter."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np
import scipy

from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.camera import (
    FrameGeometry,
    camera_motion,
    measure_frames,
    missing,
    rim,
    similarity_warp,
)
from ovs_jax.stabilizers.common.solver import (
    LONGEST_SPAN,
    Correction,
    SmoothingScales,
    smooth_within,
)
from ovs_jax.types import FrameMotion, Model, Move

_LASTING = 0.2  # Seconds; the σ of "a few frames" below.
# The share of the picture that may be left to nearest-neighbour fill before smoothing eases off: over a few
# frames, and in any one. A shot's first and last frames have neighbours on one side only, and need the slack.
_UNSEEN, _UNSEEN_AT_ONCE = 0.004, 0.04
_EASED = 4 * math.log(2)  # The ease that halves the smoothing.


def dense(steps: Iterable[FrameMotion], canvas: Canvas, model: Model) -> Iterator[Move]:
    """A warp for each step. The path is planned a few seconds ahead, and its first part kept."""
    frames, typical = measure_frames(steps, canvas, model.config)
    spans = SmoothingScales(
        *(min(seconds / typical, LONGEST_SPAN) for seconds in model.config.stabilizer.by_axis())
    )
    keep, horizon = max(math.ceil(max(spans)), 16), math.ceil(4 * max(spans)) + 16
    ahead: list[FrameGeometry] = []
    settled, ease = Correction.none(), np.zeros(0)
    while True:
        done = len(settled.offset)
        ahead += map(
            _without_flows, itertools.islice(frames, max(done + keep + horizon - len(ahead), 0))
        )
        if len(ahead) == done:
            return
        stop = len(ahead) if len(ahead) < done + keep + horizon else done + keep
        correction, ease = _plan(
            ahead, typical, spans, np.pad(ease, (0, len(ahead) - len(ease))), settled, canvas
        )
        for t in range(done, stop):
            yield Move(
                similarity_warp(
                    ahead[t].wobble, correction.log_scale_rotation[t], correction.offset[t], canvas
                ),
                ease[t] > _EASED,
            )
        if stop == len(ahead):
            return
        # The last two frames stay in the next plan, which has to continue from their place and speed.
        settled = Correction(*(part[stop - 2 : stop] for part in correction))
        ahead, ease = ahead[stop - 2 :], ease[stop - 2 :] / 2


def _without_flows(frame: FrameGeometry) -> FrameGeometry:
    """Drops what planning does not read, since thousands of frames may be planned ahead."""
    link = frame.step.link._replace(flows=np.zeros(0), overlay=None)
    return frame._replace(step=frame.step._replace(link=link))


def _plan(
    frames: list[FrameGeometry],
    typical: float,
    spans: SmoothingScales,
    ease: np.ndarray,
    settled: Correction,
    canvas: Canvas,
) -> tuple[Correction, np.ndarray]:
    interval = np.maximum(np.array([frame.step.interval for frame in frames], float) / typical, 0.1)
    # Containers round timestamps; taken literally, 33 ms then 34 ms would shake a steady pan.
    interval = np.where(
        np.abs(interval / np.maximum(interval.round(), 1) - 1) < 0.1, interval.round(), interval
    )
    motion = camera_motion((frame.step.link for frame in frames), canvas)._replace(
        interval=interval
    )
    coverage, edge = np.array([frame.coverage for frame in frames]), rim(canvas)
    perimeter_per_area = 2 * (canvas.width + canvas.height) / (canvas.width * canvas.height)

    def excess(correction: Correction) -> np.ndarray:
        shown = np.exp(correction.log_scale_rotation)[:, None] * edge + correction.offset[:, None]
        unseen = missing(shown, coverage, canvas).mean(1) * perimeter_per_area
        lasting = scipy.ndimage.gaussian_filter1d(unseen, _LASTING / typical, mode="constant")
        return np.maximum(np.minimum(lasting, unseen) / _UNSEEN, unseen / _UNSEEN_AT_ONCE)

    return smooth_within(motion, spans, ease, settled, excess)
