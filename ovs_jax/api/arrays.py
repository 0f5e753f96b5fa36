"""The public functions on arrays of frames."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ovs_jax.errors import InputError, check_number
from ovs_jax.frames import MAX_SIDE, Clip, Frame, Levels
from ovs_jax.pipeline.clips import Output, check_pad, expand_clip, plan_stabilized, stabilize_clip
from ovs_jax.pipeline.controls import Options, read_options
from ovs_jax.pipeline.exchange import export_warps, refill_clip, render_given
from ovs_jax.pipeline.framing import find_framing
from ovs_jax.warps.file import Warps
from ovs_jax.weights.load import Preset, load_model


def stabilize(frames: Iterable[Any], *, fps: float = 30, **options: Unpack[Options]) -> np.ndarray:
    """Steady a clip without cropping it.

    `frames` is (T, H, W, 3) RGB or (T, H, W) grey: uint8, uint16, or float in 0..1, as one array or a sequence
    of frames. The result has the same shape and type. `smoothing` is in seconds.
    """
    controls, array = read_options(options), as_frames(frames)
    clip = as_clip(array, fps)
    return _collect(stabilize_clip(clip, find_framing(clip), controls), array, clip.levels)[0]


def find_warps(frames: Iterable[Any], *, fps: float = 30, **options: Unpack[Options]) -> Warps:
    """What `stabilize` would do to each frame: for `render`, to map points, or to save."""
    controls, clip = read_options(options), as_clip(as_frames(frames), fps)
    parts = plan_stabilized(clip, find_framing(clip), controls)
    return export_warps([(bars, move.warp) for bars, plan in parts for _, move in plan], clip)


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
    """Apply any stabiliser's warps, and fill what they expose from the neighbouring frames.

    `warps` is (T, H, W, 2): output pixel [t, y, x] shows the point `warps[t, y, x] = (x', y')` of frame t, in
    pixels with centres at integers, as in `cv2.remap`. It may point outside the frame. It can also be matrices
    as `cv2.warpPerspective` takes them, a `Warps`, or in another `convention` (docs/warps.md). `made_at` is the
    (height, width) of the picture whose pixels it counts in, if that is not the frames'.
    """
    model, array = load_model(preset, weights), as_frames(frames)
    clip, given = (
        as_clip(array, fps),
        warps if isinstance(warps, Warps) else as_array(warps, "warps"),
    )
    if (shape := (given.meshes if isinstance(given, Warps) else given).shape)[:1] != (len(array),):
        raise InputError(f"{len(array)} frames need as many warps, not an array of shape {shape}")
    return _collect(render_given(clip, given, model, convention, made_at), array, clip.levels)[0]


def refill(
    frames: Iterable[Any],
    stabilized: Iterable[Any],
    *,
    preset: Preset = None,
    weights: str | Path | None = None,
    fps: float = 30,
) -> np.ndarray:
    """The camera path of `stabilized`, another program's cropped or black-bordered result, at the full frame."""
    model, array = load_model(preset, weights), as_frames(frames)
    clip = as_clip(array, fps)
    return _collect(
        refill_clip(clip, as_clip(as_frames(stabilized), fps), model), array, clip.levels
    )[0]


def expand(
    frames: Iterable[Any],
    pad: int = 80,
    *,
    preset: Preset = None,
    weights: str | Path | None = None,
    fps: float = 30,
) -> tuple[np.ndarray, np.ndarray]:
    """The out-of-boundary view: every frame with `pad` more pixels on each side, (T, H + 2 pad, W + 2 pad, ...),
    and a boolean mask (T, H + 2 pad, W + 2 pad) that is true where some frame saw the pixel."""
    model, array = load_model(preset, weights), as_frames(frames)
    clip = as_clip(array, fps)
    return _collect(
        expand_clip(clip, check_pad(pad, clip.size), model), array, clip.levels, masks=True
    )


def as_frames(frames: Iterable[Any]) -> np.ndarray:
    """One checked array of frames."""
    array = as_array(frames, "frames")
    if array.ndim not in (3, 4) or array.shape[3:] not in ((), (1,), (3,), (4,)) or array.size == 0:
        raise InputError(f"frames must have shape (T, H, W, 3) or (T, H, W), not {array.shape}")
    if array.ndim == 3 and array.shape[2] <= 4:
        raise InputError(
            f"frames of shape {array.shape} look like one picture; a clip is (T, H, W, 3)"
        )
    if array.dtype not in (np.uint8, np.uint16) and array.dtype.kind != "f":
        raise InputError(f"frames must be uint8, uint16 or float, not {array.dtype}")
    if max(array.shape[1:3]) > MAX_SIDE:
        raise InputError(
            f"frames of {array.shape[2]}x{array.shape[1]} are over the limit of {MAX_SIDE} pixels a side"
        )
    if array.dtype.kind == "f" and not all(np.isfinite(frame).all() for frame in array):
        raise InputError("frames hold NaN or infinity")
    return array


def as_clip(array: np.ndarray, fps: float) -> Clip:
    """A clip over an array from `as_frames`."""
    if check_number("fps", fps) <= 0:
        raise InputError(f"fps must be a positive number, not {fps}")
    is_float = array.dtype.kind == "f"

    def frames() -> Iterator[Frame]:
        for index, frame in enumerate(array):
            planes = np.moveaxis(np.atleast_3d(frame), -1, 0)
            yield Frame(
                index / fps, tuple(np.ascontiguousarray(planes, np.float32 if is_float else None))
            )

    return Clip(frames, (array.shape[1], array.shape[2]), Levels(_white_level(array), (0, 0, 0, 0)))


def _white_level(frames: np.ndarray) -> float:
    """Guesses the level of white, for floats in 0..1 or 0..255, and for 10 or 12 bits held in 16."""
    if frames.dtype == np.uint8:
        return 255
    if frames.dtype == np.uint16:
        highest = frames.max()
        return next(peak for peak in (255, 1023, 4095, 65535) if highest <= peak)
    # Floats may hold highlights far above white, so the bulk of the picture decides.
    step = max(round((frames.size / 1e6) ** (1 / 3)), 1)
    bright = float(np.quantile(frames[::step, ::step, ::step].astype(np.float32), 0.99))
    if bright <= 1.5:
        return 1
    return next((peak for peak in (255, 65535) if peak / 4 < bright <= 1.5 * peak), bright)


def as_array(items: Any, name: str) -> np.ndarray:
    """One array, from any array or sequence of them."""
    try:
        return np.asarray(items if hasattr(items, "__array__") else list(items))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be an array, or a sequence of arrays of one shape"
        ) from error


def _collect(
    output: Output, like: np.ndarray, levels: Levels, *, masks: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    for index, (frame, unseen) in enumerate(output):
        if index == 0:
            shape = (len(like), *frame.planes[0].shape)
            result, seen = (
                np.empty(shape + like.shape[3:], like.dtype),
                np.empty(shape if masks else 0, bool),
            )
        for channel, plane in enumerate(frame.planes):
            np.atleast_3d(result[index])[..., channel] = plane
        if masks:
            seen[index] = ~unseen
    if like.dtype.kind == "f":  # Bicubic sampling overshoots.
        np.clip(result, min(like.min(), 0), max(like.max(), levels.peak), out=result)
    return result, seen
