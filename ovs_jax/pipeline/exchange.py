"""Takes warps into and out of the pipeline.

Outside it, they lie as a player shows the clip. Inside, they lie as the file stores it.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import cv2
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.frames import Clip, Frame
from ovs_jax.geometry import Size
from ovs_jax.motion.thumbnails import thumbnail, to_rgb
from ovs_jax.pipeline.bars import Bars, cut_bars, reoriented_bars
from ovs_jax.pipeline.controls import Controls
from ovs_jax.pipeline.framing import Framing, no_bars
from ovs_jax.pipeline.record import Records
from ovs_jax.pipeline.run import run_pipeline
from ovs_jax.pipeline.stabilize import apply_warps
from ovs_jax.types import Model
from ovs_jax.warps.conventions import convert
from ovs_jax.warps.file import Warps, signature

T = TypeVar("T")


def export_warps(used: list[tuple[Bars, np.ndarray]], clip: Clip) -> Warps:
    """Makes `Warps` of each frame's bars and warp. It reads the clip again, for the signatures."""
    meshes = np.stack([clip.orientation.flow(warp) for _, warp in used])
    signatures = np.stack([frame_signature(frame, clip) for frame in clip.frames()])
    bars = [reoriented_bars(cut_bars(clip.size, bars), clip.orientation) for bars, _ in used]
    changes = tuple((t, bars[t]) for t in range(1, len(bars)) if bars[t] != bars[t - 1])
    return Warps(meshes, clip.shown_size, bars[0], signatures, changes)


def render_given(
    clip: Clip,
    warps: Any,
    model: Model,
    convention: str | None,
    made_at: Size | None,
    encode: Callable[[Records], T],
) -> T:
    """Runs the pipeline with `Warps`, or with an array in another program's convention."""
    if not isinstance(warps, Warps):
        meshes = convert(warps, clip.shown_size, convention, made_at)
        return run_with_warps(meshes, clip, no_bars, model, encode)
    if convention or made_at:
        raise InputError("an ovs-jax warp file has its own convention and size")
    warps.check_size(clip.shown_size)

    def checked_frames() -> Iterator[Frame]:
        for index, frame in enumerate(clip.frames()):
            warps.check_frame(index, frame_signature(frame, clip))
            yield frame

    def framing(index: int, frame: Frame) -> Bars:
        return reoriented_bars(Bars(*warps.bars_at(index)), clip.orientation.inverse())

    checked = dataclasses.replace(clip, frames=checked_frames)
    return run_with_warps(warps.meshes, checked, framing, model, encode)


def run_with_warps(
    upright_meshes: Iterable[np.ndarray],
    clip: Clip,
    framing: Framing,
    model: Model,
    encode: Callable[[Records], T],
) -> T:
    """Runs the pipeline with a mesh for each frame, the way up that a player shows it."""
    stage = partial(apply_warps, warps=map(clip.orientation.inverse().flow, upright_meshes))
    return run_pipeline(clip, framing, stage, encode, Controls(model), compile_early=False)


def upright_gray(frame: Frame, clip: Clip, size: Size) -> np.ndarray:
    """Returns a frame as an upright, 8-bit grey picture of this size."""
    planes = frame.planes[:1] if clip.levels.yuv else frame.planes
    small = to_rgb(thumbnail(planes, clip.orientation.size(size)), clip.levels)
    return np.ascontiguousarray(clip.orientation.image(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)))


def frame_signature(frame: Frame, clip: Clip) -> np.ndarray:
    """Returns the tiny picture (16, 16) by which `Warps` recognise a frame."""
    return signature(upright_gray(frame, clip, (64, 64)))
