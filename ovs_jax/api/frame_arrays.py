"""Turns a user's array of frames into a clip, and finished frames back into an array."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ovs_jax.errors import InputError, check_number
from ovs_jax.frames import MAX_SIDE, Clip, Frame, Levels
from ovs_jax.pipeline.record import Records

_MOST_HIGHLIGHT = 1.5  # How far above white the bulk of a float picture may lie.


def as_array(items: Any, name: str) -> np.ndarray:
    """Returns one array, from any array or any sequence of them. `name` is for messages."""
    try:
        return np.asarray(items if hasattr(items, "__array__") else list(items))
    except (TypeError, ValueError) as error:
        expected = "an array, or a sequence of arrays of one shape"
        raise InputError(f"{name} must be {expected}") from error


def as_frames(frames: Iterable[Any]) -> np.ndarray:
    """Returns frames as one checked array, (T, H, W) or (T, H, W, channels)."""
    array = as_array(frames, "frames")
    shape = array.shape
    if array.ndim not in (3, 4) or shape[3:] not in ((), (1,), (3,), (4,)) or array.size == 0:
        raise InputError(f"frames must have shape (T, H, W, 3) or (T, H, W), not {shape}")
    if array.ndim == 3 and shape[2] <= 4:
        raise InputError(f"frames of shape {shape} look like one picture; a clip is (T, H, W, 3)")
    if array.dtype not in (np.uint8, np.uint16) and array.dtype.kind != "f":
        raise InputError(f"frames must be uint8, uint16 or float, not {array.dtype}")
    if max(shape[1:3]) > MAX_SIDE:
        limit = f"the limit of {MAX_SIDE} pixels a side"
        raise InputError(f"frames of {shape[2]}x{shape[1]} are over {limit}")
    if array.dtype.kind == "f" and not all(np.isfinite(frame).all() for frame in array):
        raise InputError("frames hold NaN or infinity")
    return array


def as_clip(array: np.ndarray, fps: float) -> Clip:
    """Returns a clip that reads an array from `as_frames`."""
    if check_number("fps", fps) <= 0:
        raise InputError(f"fps must be a positive number, not {fps}")
    dtype = np.float32 if array.dtype.kind == "f" else array.dtype

    def frames() -> Iterator[Frame]:
        for index, frame in enumerate(array):
            planes = np.moveaxis(np.atleast_3d(frame), -1, 0)
            yield Frame(index / fps, tuple(np.ascontiguousarray(planes, dtype)))

    levels = Levels(_white_level(array), black=(0, 0, 0, 0))
    return Clip(frames, (array.shape[1], array.shape[2]), levels)


def collect(
    records: Records, like: np.ndarray, levels: Levels, count: int | None = None
) -> np.ndarray:
    """Gathers `count` finished frames, or as many as the input has, in its channels and type."""
    count = count or len(like)
    for index, record in enumerate(records):
        planes = record.frame.planes
        if index == 0:
            result = np.empty((count, *planes[0].shape, *like.shape[3:]), like.dtype)
        for channel, plane in enumerate(planes):
            np.atleast_3d(result[index])[..., channel] = plane
    if like.dtype.kind == "f":  # Bicubic sampling overshoots.
        np.clip(result, min(like.min(), 0), max(like.max(), levels.peak), out=result)
    return result


def _white_level(frames: np.ndarray) -> float:
    """Guesses the level of white, for floats in 0..1 or 0..255, and for 10 or 12 bits in 16."""
    if frames.dtype == np.uint8:
        return 255
    if frames.dtype == np.uint16:
        highest = frames.max()
        return next(peak for peak in (255, 1023, 4095, 65535) if highest <= peak)
    # Floats may hold highlights far above white, so the bulk of a million samples decides.
    step = max(round((frames.size / 1e6) ** (1 / 3)), 1)
    bright = float(np.quantile(frames[::step, ::step, ::step].astype(np.float32), 0.99))
    if bright <= _MOST_HIGHLIGHT:
        return 1
    for peak in (255, 65535):
        if peak / 4 < bright <= _MOST_HIGHLIGHT * peak:
            return peak
    return bright
