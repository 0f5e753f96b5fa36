"""The public functions on arrays of frames."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.pipeline.bars import find_bars
from ovs_jax.pipeline.clips import Output, check_pad, expand_clip, render_clip, stabilize_clip
from ovs_jax.types import MAX_SIDE, Clip, Frame, Levels
from ovs_jax.weights.load import Preset, load_model


def stabilize(
    frames: Iterable[Any],
    *,
    preset: Preset = None,
    weights: str | Path | None = None,
    fps: float = 30,
    stabilizer: str | None = None,
    smoothing: float | None = None,
) -> np.ndarray:
    """Steady a clip without cropping it.

    `frames` is (T, H, W, 3) RGB or (T, H, W) grey: uint8, uint16, or float in 0..1, as one array or a sequence
    of frames. The result has the same shape and type. `smoothing` is in seconds.
    """
    model = load_model(preset, weights, {"stabilizer.name": stabilizer, "stabilizer.smoothing": smoothing})
    array = as_frames(frames)
    clip = as_clip(array, fps)
    return _collect(stabilize_clip(clip, find_bars(clip), model), array, clip.levels)[0]


def render(
    frames: Iterable[Any], warps: Any, *, preset: Preset = None, weights: str | Path | None = None, fps: float = 30
) -> np.ndarray:
    """Apply any stabiliser's warps, and fill what they expose from the neighbouring frames.

    `warps` is (T, H, W, 2): output pixel [t, y, x] shows the point `warps[t, y, x] = (x', y')` of frame t, in
    pixels with centres at integers, as in `cv2.remap`. It may point outside the frame.
    """
    model, array = load_model(preset, weights), as_frames(frames)
    clip, maps = as_clip(array, fps), _as_array(warps, "warps")
    if maps.shape != (*array.shape[:3], 2) or maps.dtype.kind not in "fiu":
        raise InputError(f"warps must be numbers of shape {(*array.shape[:3], 2)}, not {maps.dtype} {maps.shape}")
    for index, each in enumerate(maps):
        if not np.isfinite(each).all():
            raise InputError(f"the warp of frame {index} holds NaN or infinity")
    height, width = clip.size
    pixels = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    scale = np.broadcast_to(np.array([width, height], np.float32), pixels.shape).copy()
    moves = ((each.astype(np.float32) - pixels) / scale for each in maps)
    return _collect(render_clip(clip, moves, model), array, clip.levels)[0]


def expand(
    frames: Iterable[Any], pad: int = 80, *, preset: Preset = None, weights: str | Path | None = None, fps: float = 30
) -> tuple[np.ndarray, np.ndarray]:
    """The out-of-boundary view: every frame with `pad` more pixels on each side, (T, H + 2 pad, W + 2 pad, ...),
    and a boolean mask (T, H + 2 pad, W + 2 pad) that is true where some frame saw the pixel."""
    model, array = load_model(preset, weights), as_frames(frames)
    clip = as_clip(array, fps)
    check_pad(pad, clip.size)
    return _collect(expand_clip(clip, int(pad), model), array, clip.levels, int(pad), masks=True)


def as_frames(frames: Iterable[Any]) -> np.ndarray:
    """One checked array of frames."""
    array = _as_array(frames, "frames")
    if array.ndim not in (3, 4) or array.shape[3:] not in ((), (1,), (3,), (4,)) or array.size == 0:
        raise InputError(f"frames must have shape (T, H, W, 3) or (T, H, W), not {array.shape}")
    if array.ndim == 3 and array.shape[2] <= 4:
        raise InputError(f"frames of shape {array.shape} look like one picture; a clip is (T, H, W, 3)")
    if array.dtype not in (np.uint8, np.uint16) and array.dtype.kind != "f":
        raise InputError(f"frames must be uint8, uint16 or float, not {array.dtype}")
    if max(array.shape[1:3]) > MAX_SIDE:
        raise InputError(f"frames of {array.shape[2]}x{array.shape[1]} are over the limit of {MAX_SIDE} pixels a side")
    if array.dtype.kind == "f" and not all(np.isfinite(frame).all() for frame in array):
        raise InputError("frames hold NaN or infinity")
    return array


def as_clip(array: np.ndarray, fps: float) -> Clip:
    """A clip over an array from `as_frames`."""
    if not 0 < fps < math.inf:
        raise InputError(f"fps must be a positive number, not {fps}")
    is_float = array.dtype.kind == "f"
    # The data's own range, for floats in 0..255 and for 10 or 12 bits held in 16.
    highest = 255 if array.dtype == np.uint8 else float(array.max())
    peaks = (1, 255, 65535) if is_float else (255, 1023, 4095, 65535)
    peak = next((peak for peak in peaks if highest <= peak * (1.5 if is_float else 1)), highest)

    def frames() -> Iterator[Frame]:
        for index, frame in enumerate(array):
            planes = np.moveaxis(np.atleast_3d(frame), -1, 0)
            yield Frame(index / fps, tuple(np.ascontiguousarray(planes, np.float32 if is_float else None)))

    return Clip(frames, (array.shape[1], array.shape[2]), Levels(peak, (0, 0, 0, 0)))


def _as_array(items: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(items if hasattr(items, "__array__") else list(items))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array, or a sequence of arrays of one shape") from error


def _collect(
    output: Output, like: np.ndarray, levels: Levels, pad: int = 0, *, masks: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    shape = (len(like), like.shape[1] + 2 * pad, like.shape[2] + 2 * pad)
    result, seen = np.empty(shape + like.shape[3:], like.dtype), np.empty(shape if masks else 0, bool)
    for index, (frame, unseen) in enumerate(output):
        for channel, plane in enumerate(frame.planes):
            np.atleast_3d(result[index])[..., channel] = plane
        if masks:
            seen[index] = ~unseen
    if like.dtype.kind == "f":  # Bicubic sampling overshoots.
        np.clip(result, min(like.min(), 0), max(like.max(), levels.peak), out=result)
    return result, seen
