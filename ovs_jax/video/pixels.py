"""Converts between FFmpeg's frames and plain planes, without a round trip through RGB."""

import functools
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation

from ovs_jax.frames import Levels, Planes

# The matrix codes of H.273.
RGB = 0
BT709 = 1
UNSPECIFIED = 2  # It serves the other colour tags too.
BT601_PAL = 5
BT601_NTSC = 6
BT2020 = 9

_SWSCALE_MATRICES = {
    BT709: Colorspace.ITU709,
    BT601_PAL: Colorspace.ITU601,
    BT601_NTSC: Colorspace.ITU601,
    BT2020: Colorspace.BT2020,
}
_DEPTHS = (8, 9, 10, 12, 14, 16)
_CAREFUL = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INP


class Coding(NamedTuple):
    """How a frame's numbers stand for colours."""

    format: str  # FFmpeg's name for the pixel format.
    full_range: bool  # Whether black is 0, as opposed to 16 in 255.
    matrix: int  # From RGB to YUV, as H.273 numbers them.

    @property
    def is_yuv(self) -> bool:
        """Whether there are planes of chroma."""
        return self.format.startswith("yuv")

    @property
    def color_range(self) -> ColorRange:
        """FFmpeg's name for the range."""
        return ColorRange.JPEG if self.full_range else ColorRange.MPEG

    def levels(self) -> Levels:
        """Returns what the numbers mean in the planes of a planar format."""
        unit = 2 ** (bit_depth(self.format) - 8)
        dark = 0 if self.full_range else 16 * unit
        black = (dark, 128 * unit, 128 * unit, 0) if self.is_yuv else (dark, dark, dark, 0)
        channels = len(av.VideoFormat(self.format).components)
        return Levels(256 * unit - 1, black[:channels], self.is_yuv)


@functools.cache
def bit_depth(name: str) -> int:
    """Returns the bits in one sample of a pixel format."""
    return max(component.bits for component in av.VideoFormat(name).components)


def may_be_transparent(name: str) -> bool:
    """Tells whether a pixel format has an alpha channel, or a palette, whose colours have one."""
    layout = av.VideoFormat(name)
    return layout.has_palette or len(layout.components) in (2, 4)


def chroma_share(name: str) -> float:
    """Returns a pixel format's chroma samples for each pixel: 1/4 for 4:2:0, and 0 for grey."""
    layout = av.VideoFormat(name)
    is_gray = len(layout.components) < 3 and not layout.has_palette
    return 0 if is_gray else layout.chroma_width(4) * layout.chroma_height(4) / 16


@functools.cache
def planar_format(name: str, *, alpha: bool) -> str:
    """Returns the format with one plane a channel that holds another's pictures.

    Args:
        name: FFmpeg's name for a pixel format. Most formats are returned unchanged.
        alpha: Whether the result has a plane for transparency.
    """
    layout = av.VideoFormat(name)
    depth = next((depth for depth in _DEPTHS if depth >= bit_depth(name)), 16)
    if alpha and depth in (9, 12, 14):
        depth = 16
    if layout.is_rgb or layout.has_palette or (alpha and not chroma_share(name)):
        family = "gbrap" if alpha else "gbrp"
    elif not chroma_share(name):
        family = "gray"
    else:
        family = f"{'yuva' if alpha else 'yuv'}{_subsampling(layout)}p"
    return family if depth == 8 else f"{family}{depth}le"


def _subsampling(layout: av.VideoFormat) -> str:
    """Returns the usual subsampling that holds all of a format's chroma, as FFmpeg spells it."""
    if layout.chroma_width(4) == 4:
        return "444"
    return "422" if layout.chroma_height(4) == 4 else "420"


def coding_of(frame: av.VideoFrame) -> Coding:
    """Returns a frame's coding, with FFmpeg's assumptions for what is not tagged."""
    name = frame.format.name
    is_rgb = frame.format.is_rgb or frame.format.has_palette
    if frame.color_range == ColorRange.UNSPECIFIED:
        full_range = name.startswith("yuvj") or not chroma_share(name)
    else:
        full_range = frame.color_range == ColorRange.JPEG
    if is_rgb:
        return Coding(name, full_range=True, matrix=RGB)
    return Coding(name, full_range, frame.colorspace or UNSPECIFIED)


def convert(
    frame: av.VideoFrame, coding: Coding, size: tuple[int, int] | None = None
) -> av.VideoFrame:
    """Returns the frame in a coding and at a (height, width), without a copy if nothing differs."""
    height, width = size or (frame.height, frame.width)
    current = coding_of(frame)
    # The yuvj formats are only FFmpeg's old names for full-range YUV.
    renamed = current._replace(format=current.format.replace("yuvj", "yuv"))
    if renamed == coding and (height, width) == (frame.height, frame.width):
        return frame
    new_matrix = None if current.matrix == coding.matrix else _SWSCALE_MATRICES.get(coding.matrix)
    return frame.reformat(
        width,
        height,
        coding.format,
        dst_colorspace=new_matrix,
        interpolation=_CAREFUL,
        src_color_range=current.color_range,
        dst_color_range=coding.color_range,
    )


def planes_of(frame: av.VideoFrame) -> Planes:
    """Returns views of a planar frame's own memory, as Y, U, V or R, G, B, then any alpha."""
    dtype = np.dtype(np.uint8 if bit_depth(frame.format.name) == 8 else np.uint16)
    planes = []
    for plane in frame.planes:
        padded = np.frombuffer(plane, dtype)  # type: ignore[call-overload]
        planes.append(padded.reshape(plane.height, -1)[:, : plane.width])
    if frame.format.is_rgb:
        green, blue, red, *alpha = planes
        return (red, green, blue, *alpha)
    return tuple(planes)


def frame_of(planes: Planes, coding: Coding) -> av.VideoFrame:
    """Returns a new frame with a copy of these planes."""
    return _filled_frame(planes[0].shape, coding, planes)


def black_frame(size: tuple[int, int], coding: Coding) -> av.VideoFrame:
    """Returns a new black frame of this (height, width)."""
    return _filled_frame(size, coding, coding.levels().black)


def _filled_frame(
    size: tuple[int, ...], coding: Coding, values: Planes | tuple[float, ...]
) -> av.VideoFrame:
    frame = av.VideoFrame(size[1], size[0], coding.format)
    frame.colorspace = coding.matrix
    frame.color_range = coding.color_range
    for plane, value in zip(planes_of(frame), values, strict=True):
        plane[...] = value
    return frame
