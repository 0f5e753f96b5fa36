"""The spoiled-frames test: counts the frames with a visible fault in their border.

It hides a rim of a real clip as the true-border test does, but the pipeline chooses its own path.
"""

from functools import partial

import cv2
import numpy as np

from ovs_jax.evaluation.true_border import hide_rim, true_frame
from ovs_jax.frames import rgb_clip
from ovs_jax.metrics.faults import SPOILED_SHARE, faulty_pixels
from ovs_jax.metrics.scores import Scores
from ovs_jax.pipeline.controls import Controls
from ovs_jax.pipeline.doubtful import is_doubtful
from ovs_jax.pipeline.exchange import export_warps
from ovs_jax.pipeline.framing import find_framing
from ovs_jax.pipeline.record import FrameRecord
from ovs_jax.pipeline.run import run_pipeline
from ovs_jax.pipeline.stabilize import smooth_camera
from ovs_jax.types import Model
from ovs_jax.warps.file import Warps

FRAMES = 120  # Callers test at most this many frames of a clip.
_RIM = (64, 40)  # Pixels hidden at the left and right, and at the top and bottom.


def spoiled_frames(frames: np.ndarray, model: Model) -> Scores:
    """Stabilises a clip without its rim, and compares each border with what was hidden.

    Args:
        frames: (frames, height, width, 3), 8-bit RGB.
        model: The pipeline to test.

    Returns:
        Three shares of the frames: "spoiled"; "doubtful", which the summary would list; and
        "unlisted", which are spoiled but not doubtful.
    """
    records, warps = stabilize_without_rim(frames, model)
    is_spoiled = np.zeros(len(frames), bool)
    for index, record in enumerate(records):
        faulty, _ = find_faults(record, frames[index], warps.maps(index))
        is_spoiled[index] = faulty.mean() > SPOILED_SHARE
    is_listed = np.array([is_doubtful(record.move, record.canvas) for record in records])
    return {
        "spoiled": float(is_spoiled.mean()),
        "doubtful": float(is_listed.mean()),
        "unlisted": float(np.mean(is_spoiled & ~is_listed)),
    }


def stabilize_without_rim(frames: np.ndarray, model: Model) -> tuple[list[FrameRecord], Warps]:
    """Hides the rim of frames, and returns the finished records of what is left, and its warps."""
    visible = hide_rim(frames, _RIM)
    clip = rgb_clip(lambda: visible)
    controls = Controls(model)
    stage = partial(smooth_camera, clip=clip, controls=controls)
    records: list[FrameRecord] = run_pipeline(clip, find_framing(clip), stage, list, controls)
    return records, export_warps([(record.bars, record.move.warp) for record in records], clip)


def find_faults(
    record: FrameRecord, whole_frame: np.ndarray, warp: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compares one frame from `stabilize_without_rim` with the truth.

    Args:
        record: The finished frame.
        whole_frame: (whole height, whole width, 3), its input with the rim.
        warp: (height, width, 2), from `Warps.maps`.

    Returns:
        The masks (height, width) of the output's faulty pixels, and of those that were compared.
    """
    truth, scored = true_frame(whole_frame, warp, _RIM)
    return faulty_pixels(cv2.merge(record.frame.planes), truth, scored), scored
