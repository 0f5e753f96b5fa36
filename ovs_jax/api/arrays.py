"""The public functions on arrays of frames. docs/api.md is their manual."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ovs_jax.api.frame_arrays import as_array, as_clip, as_frames, collect
from ovs_jax.errors import InputError
from ovs_jax.pipeline.analyze import analyze
from ovs_jax.pipeline.controls import Controls, Options, check_pad, read_options
from ovs_jax.pipeline.decode import decode
from ovs_jax.pipeline.exchange import export_warps, render_given, run_with_warps
from ovs_jax.pipeline.framing import find_framing, no_bars
from ovs_jax.pipeline.record import Records
from ovs_jax.pipeline.refill import find_shown_frames, recover_warps, with_frames
from ovs_jax.pipeline.run import run_pipeline
from ovs_jax.pipeline.stabilize import leave_unmoved, smooth_camera
from ovs_jax.warps.file import Warps
from ovs_jax.weights.load import Preset, load_model


def stabilize(frames: Iterable[Any], *, fps: float = 30, **options: Unpack[Options]) -> np.ndarray:
    """Steadies a clip without cropping it.

    Args:
        frames: (T, H, W, 3) RGB or (T, H, W) grey, as one array or a sequence of frames. They may
            be uint8, uint16, or floats that run to 1 or to 255.
        fps: Frames a second.
        **options: `preset`, `weights`, `smoothing` in seconds, and the command's other controls.

    Returns:
        The steadied frames, in the same shape and type.
    """
    controls = read_options(options)
    array = as_frames(frames)
    clip = as_clip(array, fps)
    stage = partial(smooth_camera, clip=clip, controls=controls)
    encode = partial(collect, like=array, levels=clip.levels)
    return run_pipeline(clip, find_framing(clip), stage, encode, controls)


def find_warps(frames: Iterable[Any], *, fps: float = 30, **options: Unpack[Options]) -> Warps:
    """Returns what `stabilize` would do to each frame, given the same arguments."""
    controls = read_options(options)
    clip = as_clip(as_frames(frames), fps)
    analyzed = analyze(decode(clip, find_framing(clip)), clip, controls)
    stabilized = smooth_camera(analyzed, clip, controls)
    return export_warps([(record.bars, record.move.warp) for record in stabilized], clip)


def render(
    frames: Iterable[Any],
    warps: Any,
    *,
    convention: str | None = None,
    made_at: tuple[int, int] | None = None,
    preset: Preset = None,
    weights: str | Path | None = None,
    fps: float = 30,
) -> np.ndarray:
    """Applies any stabiliser's warps, and fills what they expose from the neighbouring frames.

    Args:
        frames: As for `stabilize`.
        warps: (T, H, W, 2). Output pixel [t, y, x] shows the point `warps[t, y, x]` of frame t, as
            (x, y) in pixels, as in `cv2.remap`. It may lie outside the frame. Matrices as
            `cv2.warpPerspective` takes them will do too, and so will `Warps`.
        convention: Names one of the other forms of docs/warps.md.
        made_at: The (height, width) that the warps count pixels in, if it is not the frames'.
        preset: A preset's name, or a model from `load_model`.
        weights: A training workdir, or an exported weights file.
        fps: Frames a second.

    Returns:
        The warped frames, in the same shape and type.
    """
    model = load_model(preset, weights)
    array = as_frames(frames)
    clip = as_clip(array, fps)
    if not isinstance(warps, Warps):
        warps = as_array(warps, "warps")
    shape = (warps.meshes if isinstance(warps, Warps) else warps).shape
    if shape[:1] != (len(array),):
        raise InputError(f"{len(array)} frames need as many warps, not an array of shape {shape}")
    encode = partial(collect, like=array, levels=clip.levels)
    return render_given(clip, warps, model, convention, made_at, encode)


def refill(
    frames: Iterable[Any],
    stabilized: Iterable[Any],
    *,
    preset: Preset = None,
    weights: str | Path | None = None,
    fps: float = 30,
) -> np.ndarray:
    """Makes another stabiliser's result full-frame.

    Args:
        frames: The original, as for `stabilize`.
        stabilized: The other program's cropped or black-bordered result, at any size. It may be
            trimmed, and may lack frames.
        preset: As for `render`.
        weights: Likewise.
        fps: Frames a second.

    Returns:
        A frame for each of the result's, along its camera path, in the original's size and type.
    """
    model = load_model(preset, weights)
    array = as_frames(frames)
    clip = as_clip(array, fps)
    other = as_clip(as_frames(stabilized), fps)
    indices = find_shown_frames(clip, other)
    shown = with_frames(clip, indices)
    encode = partial(collect, like=array, levels=clip.levels, count=len(indices))
    return run_with_warps(recover_warps(shown, other), shown, no_bars, model, encode)


def expand(
    frames: Iterable[Any],
    pad: int = 80,
    *,
    preset: Preset = None,
    weights: str | Path | None = None,
    fps: float = 30,
) -> tuple[np.ndarray, np.ndarray]:
    """Synthesises the out-of-boundary view of every frame, and moves none of them.

    Args:
        frames: As for `stabilize`.
        pad: The pixels to add on every side.
        preset: As for `render`.
        weights: Likewise.
        fps: Frames a second.

    Returns:
        The frames (T, H + 2 pad, W + 2 pad, ...), and a boolean mask (T, H + 2 pad, W + 2 pad) that
        is true where some frame saw the pixel.
    """
    model = load_model(preset, weights)
    array = as_frames(frames)
    clip = as_clip(array, fps)
    pad = check_pad(pad, clip.size)
    seen = np.empty((len(array), clip.size[0] + 2 * pad, clip.size[1] + 2 * pad), bool)

    def noting_masks(records: Records) -> Records:
        for index, record in enumerate(records):
            seen[index] = ~record.unseen
            yield record

    def encode(records: Records) -> np.ndarray:
        return collect(noting_masks(records), array, clip.levels)

    return run_pipeline(clip, no_bars, leave_unmoved, encode, Controls(model, pad=pad)), seen
