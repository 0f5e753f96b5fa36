"""Between FFmpeg's frames and plain planes, without a round trip through RGB."""

import functools

import av
import numpy as np
from av.video.reformatter import ColorRange

from ovs_jax.types import Levels, Planes

_DEPTHS = (8, 9, 10, 12, 14, 16)


@functools.cache
def bit_depth(name: str) -> int:
    """Bits in one sample of a pixel format."""
    return max(component.bits for component in av.VideoFormat(name).components)


def has_alpha(name: str) -> bool:
    """Whether a pixel format holds transparency."""
    layout = av.VideoFormat(name)
    return not layout.has_palette and len(layout.components) in (2, 4)


@functools.cache
def planar_format(name: str) -> str:
    """The format with one plane a channel that holds `name`'s pictures; for most video, `name` itself."""
    layout, alpha = av.VideoFormat(name), has_alpha(name)
    depth = next((depth for depth in _DEPTHS if depth >= bit_depth(name)), 16)
    if alpha and depth in (9, 12, 14):
        depth = 16
    if layout.is_rgb or layout.has_palette or len(layout.components) == 2:
        family = "gbrap" if alpha else "gbrp"
    elif len(layout.components) == 1:
        family = "gray"
    else:
        chroma = "444" if layout.chroma_width(4) == 4 else "422" if layout.chroma_height(4) == 4 else "420"
        family = f"yuv{'a' if alpha else 'j' if name.startswith('yuvj') else ''}{chroma}p"
    return family if depth == 8 else f"{family}{depth}le"


def is_full_range(frame: av.VideoFrame) -> bool:
    """Whether black is 0, as opposed to 16 in 255."""
    by_default = not frame.format.name.startswith("yuv") or frame.format.name.startswith("yuvj")
    return frame.color_range == ColorRange.JPEG or (frame.color_range != ColorRange.MPEG and by_default)


def levels_of(frame: av.VideoFrame) -> Levels:
    """What the numbers mean in a frame of a planar format."""
    unit, yuv = 2 ** (bit_depth(frame.format.name) - 8), frame.format.name.startswith("yuv")
    dark = 0 if is_full_range(frame) else 16 * unit
    black = (dark, 128 * unit, 128 * unit, 0) if yuv else (dark, dark, dark, 0)
    return Levels(256 * unit - 1, black[: len(frame.planes)], yuv)


def planes_of(frame: av.VideoFrame) -> Planes:
    """Views of a planar frame's own memory, as Y, U, V or R, G, B, then any alpha."""
    dtype = np.dtype(np.uint8 if bit_depth(frame.format.name) == 8 else np.uint16)
    planes = [
        np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width]  # type: ignore[call-overload]
        for plane in frame.planes
    ]
    return (planes[2], planes[0], planes[1], *planes[3:]) if frame.format.is_rgb else tuple(planes)


def frame_of(planes: Planes, name: str) -> av.VideoFrame:
    """A new frame of planar format `name` with these planes."""
    frame = av.VideoFrame(planes[0].shape[1], planes[0].shape[0], name)
    for target, plane in zip(planes_of(frame), planes, strict=True):
        target[...] = plane
    return frame
