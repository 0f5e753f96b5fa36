"""Warps into and out of the pipeline. Outside it they lie as a player shows the clip; inside, as it is stored."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.pipeline.bars import Bars, cut_bars, turned_bars
from ovs_jax.pipeline.clips import Output, render_clip
from ovs_jax.pipeline.streams import noting, prefetch
from ovs_jax.pipeline.thumbnails import thumbnail, to_rgb
from ovs_jax.types import Clip, Frame, Model
from ovs_jax.warps import recover
from ovs_jax.warps.conventions import Size, convert, turned
from ovs_jax.warps.file import Warps, signature


def export_warps(meshes: list[np.ndarray], clip: Clip, bars: Bars) -> Warps:
    """The warps that were used on `clip`. It is read once more, for its signatures."""
    upright = np.stack([turned(mesh, clip.turns) for mesh in meshes])
    signatures = np.stack([_signature(frame, clip) for frame in clip.frames()])
    return Warps(upright, clip.shown_size, turned_bars(cut_bars(clip.size, bars), clip.turns), signatures)


def render_given(clip: Clip, warps: Any, model: Model, convention: str | None, made_at: Size | None) -> Output:
    """The clip moved by our own `Warps`, or by an array in another program's convention."""
    if not isinstance(warps, Warps):
        meshes = convert(warps, clip.shown_size, convention, made_at)
        return render_clip(clip, Bars(), (turned(mesh, -clip.turns) for mesh in meshes), model)
    if convention or made_at:
        raise InputError("an ovs-jax warp file has its own convention and size")
    if warps.size != clip.shown_size:
        raise InputError(f"these warps were made for another clip, of {warps.size[1]}x{warps.size[0]}")

    def checked() -> Iterator[Frame]:
        frames, signatures = noting(clip.frames(), lambda frame: _signature(frame, clip))
        checks = itertools.chain(warps.checked(signatures), itertools.repeat(None))
        return (frame for frame, _ in zip(frames, checks, strict=False))

    bars = turned_bars(Bars(*warps.bars), -clip.turns)
    stored = (turned(mesh, -clip.turns) for mesh in warps.meshes)
    return render_clip(dataclasses.replace(clip, frames=checked), bars, stored, model)


def refill_clip(clip: Clip, stabilized: Clip, model: Model) -> Output:
    """The clip along the camera path of another program's result."""
    height, width = clip.shown_size
    scale = min((recover.AREA / (height * width)) ** 0.5, 1)
    size = (max(round(height * scale), 32), max(round(width * scale), 32))

    def grays(each: Clip) -> Iterator[np.ndarray]:
        return prefetch(_gray(frame, each, size) for frame in each.frames())

    meshes = recover.recover(grays(clip), grays(stabilized))
    yield from render_clip(clip, Bars(), (turned(mesh, -clip.turns) for mesh in meshes), model)


def _gray(frame: Frame, clip: Clip, size: Size) -> np.ndarray:
    """Upright, and of `size`."""
    planes = frame.planes[:1] if clip.levels.yuv else frame.planes
    small = to_rgb(thumbnail(planes, size[::-1] if clip.turns % 2 else size), clip.levels)
    return np.ascontiguousarray(np.rot90(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), clip.turns))


def _signature(frame: Frame, clip: Clip) -> np.ndarray:
    return signature(_gray(frame, clip, (64, 64)))
