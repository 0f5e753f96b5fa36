"""Reads what a decoded frame says beside its pixels: orientation, projection and HDR metadata."""

import math
import struct
from typing import NamedTuple

import av
from av.sidedata.sidedata import Type

from ovs_jax.orientation import Orientation

_VIEW_ID = Type(29)  # Marks the views of multi-view HEVC. PyAV has no name for it.
_RECTILINEAR = 4  # Of FFmpeg's projections.
_SINGLE_VIEW = (0, 8)  # Of FFmpeg's stereoscopic packings: 2D, and unspecified.
# What a frame may carry that a re-encoded one does not, unless it is passed on by hand.
_EXTRAS = {
    Type.MASTERING_DISPLAY_METADATA: "HDR10 metadata",
    Type.CONTENT_LIGHT_LEVEL: "HDR10 metadata",
    Type.DOVI_RPU_BUFFER: "Dolby Vision metadata",
    Type.DOVI_METADATA: "Dolby Vision metadata",
    Type.DYNAMIC_HDR_PLUS: "HDR10+ metadata",
    Type.DYNAMIC_HDR_VIVID: "HDR Vivid metadata",
    Type.AMBIENT_VIEWING_ENVIRONMENT: "HDR viewing conditions",
    Type.A53_CC: "closed captions",
    Type.ICC_PROFILE: "colour profile",
    _VIEW_ID: "second eye's view",
}


class MasteringDisplay(NamedTuple):
    """The display that HDR10 video was graded on. Colours are CIE 1931 (x, y)."""

    red: tuple[float, float]
    green: tuple[float, float]
    blue: tuple[float, float]
    white: tuple[float, float]
    darkest: float  # In cd/m².
    brightest: float


class LightLevel(NamedTuple):
    """HDR10's MaxCLL and MaxFALL, in cd/m²."""

    brightest_pixel: int
    brightest_frame: int


def display_matrix(frame: av.VideoFrame) -> tuple[int, ...] | None:
    """Returns the nine fixed-point numbers that tell a player how to turn the frame."""
    return _unpack(frame, Type.DISPLAYMATRIX, "9i")


def orientation(frame: av.VideoFrame) -> Orientation:
    """Returns the display matrix, to the nearest quarter turn."""
    # The top left of the 3x3 matrix, which takes a row vector (x, y) to the screen.
    xx, xy, _, yx, yy, *_ = display_matrix(frame) or (1, 0, 0, 0, 1)
    mirrored = xx * yy - xy * yx < 0
    angle = math.atan2(xy, -xx) if mirrored else math.atan2(-xy, xx)
    return Orientation(round(angle / (math.pi / 2)) % 4, mirrored)


def mastering_display(frame: av.VideoFrame) -> MasteringDisplay | None:
    """Returns HDR10's mastering display."""
    numbers = _unpack(frame, Type.MASTERING_DISPLAY_METADATA, "20i")
    if numbers is None:
        return None
    values = [top / (bottom or 1) for top, bottom in zip(numbers[::2], numbers[1::2], strict=True)]
    red, green, blue, white = zip(values[0:8:2], values[1:8:2], strict=True)
    return MasteringDisplay(red, green, blue, white, darkest=values[8], brightest=values[9])


def light_level(frame: av.VideoFrame) -> LightLevel | None:
    """Returns HDR10's light levels."""
    numbers = _unpack(frame, Type.CONTENT_LIGHT_LEVEL, "2I")
    return LightLevel(*numbers) if numbers else None


def immersive_kind(frame: av.VideoFrame) -> str | None:
    """Names the kind of video, if the frame is not one flat picture."""
    projection = _unpack(frame, Type.SPHERICAL, "i")
    if projection and projection[0] != _RECTILINEAR:
        return "360° or panoramic"
    packing = _unpack(frame, Type.STEREO3D, "i")
    # Multi-view HEVC decodes to its base view, which is an ordinary picture.
    if packing and packing[0] not in _SINGLE_VIEW and _VIEW_ID not in set(frame.side_data):
        return "stereoscopic 3D"
    return None


def lost_extras(original: av.VideoFrame, written: av.VideoFrame) -> list[str]:
    """Names, in the user's words, what one frame carries and the other does not."""
    lost = set(original.side_data) - set(written.side_data)
    return list(dict.fromkeys(name for kind, name in _EXTRAS.items() if kind in lost))


def _unpack(frame: av.VideoFrame, kind: Type, layout: str) -> tuple[int, ...] | None:
    data = frame.side_data.get(kind)
    return None if data is None else struct.unpack_from(layout, bytes(data))
