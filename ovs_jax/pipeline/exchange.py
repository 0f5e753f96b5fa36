"""Warps into and out of the pipeline. Outside it they lie as a player shows the clip; inside, as it is stored."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.frames import Clip, Frame
from ovs_jax.motion.thumbnails import thumbnail, to_rgb
from ovs_jax.pipeline.bars import Bars, cut_bars, reoriented_bars
from ovs_jax.pipeline.clips import Output, render_clip
from ovs_jax.pipeline.framing import no_bars
from ovs_jax.runtime.streams import noting, prefetch
from ovs_jax.types import Model
from ovs_jax.warps import recover
from ovs_jax.warps.conventions import Size, convert
from ovs_jax.warps.file import Warps, signature


def export_warps(used: list[tuple[Bars, np.ndarray]], clip: Clip) -> Warps:
    """The warps of `clip`, from each frame's bars and mesh. The clip is read once more, for its signatures."""
    upright = np.stack([clip.orientation.flow(mesh) for _, mesh in used])
    signatures = np.stack([_signature(frame, clip) for frame in clip.frames()])
    bars = [reoriented_bars(cut_bars(clip.size, bars), clip.orientation) for bars, _ in used]
    changes = tuple((t, bars[t]) for t in range(1, len(bars)) if bars[t] != bars[t - 1])
    return Warps(upright, clip.shown_size, bars[0], signatures, changes)


def render_given(
    clip: Clip, warps: Any, model: Model, convention: str | None, made_at: Size | None
) -> Output:
    """The clip moved by our own `Warps`, or by an array in another program's convention."""
    if not isinstance(warps, Warps):
        meshes = convert(warps, clip.shown_size, convention, made_at)
        return render_clip(clip, no_bars, map(clip.orientation.inverse().flow, meshes), model)
    if convention or made_at:
        raise InputError("an ovs-jax warp file has its own convention and size")
    if warps.size != clip.shown_size:
        raise InputError(
            f"these warps were made for another clip, of {warps.size[1]}x{warps.size[0]}"
        )

    def checked() -> Iterator[Frame]:
        frames, signatures = noting(clip.frames(), lambda frame: _signature(frame, clip))
        checks = itertools.chain(warps.checked(signatures), itertools.repeat(None))
        return (frame for frame, _ in zip(frames, checks, strict=False))

    def framing(index: int, frame: Frame) -> Bars:
        return reoriented_bars(Bars(*warps.bars_at(index)), clip.orientation.inverse())

    stored = map(clip.orientation.inverse().flow, warps.meshes)
    return render_clip(dataclasses.replace(clip, frames=checked), framing, stored, model)


def refill_clip(clip: Clip, stabilized: Clip, model: Model) -> Output:
    """The clip along the camera path of another program's result."""
    height, width = clip.shown_size
    scale = min((recover.AREA / (height * width)) ** 0.5, 1)
    size = (max(round(height * scale), 32), max(round(width * scale), 32))

    def grays(each: Clip) -> Iterator[np.ndarray]:
        return prefetch(_gray(frame, each, size) for frame in each.frames())

    meshes = recover.recover(grays(clip), grays(stabilized))
    yield from render_clip(clip, no_bars, map(clip.orientation.inverse().flow, meshes), model)


def _gray(frame: Frame, clip: Clip, size: Size) -> np.ndarray:
    """Upright, and of `size`."""
    planes = frame.planes[:1] if clip.levels.yuv else frame.planes
    small = to_rgb(thumbnail(planes, clip.orientation.size(size)), clip.levels)
    return np.ascontiguousarray(clip.orientation.image(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)))


def _signature(frame: Frame, clip: Clip) -> np.ndarray:
    return signature(_gray(frame, clip, (64, 64)))
