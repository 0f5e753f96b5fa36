"""Reads and amends the picture's entry in a Matroska header.

PyAV 18 can neither give a muxer the pixel aspect ratio or HDR10 metadata, nor tell a track's
chroma siting or clean aperture. Matroska states all four in plain elements (RFC 9559). So the first
two are written into a finished file, and the others are read from a header that is made in memory.
"""

import contextlib
import io
import math
import struct
from collections.abc import Iterator
from fractions import Fraction
from typing import BinaryIO, NamedTuple

import av

from ovs_jax.video.side_data import LightLevel, MasteringDisplay

# Appended to the track's title while the file is written, to keep room for the amendments.
PADDING = "#" * 256

# The identifiers of elements.
_SEGMENT = 0x18538067
_TRACKS = 0x1654AE6B
_TRACK_ENTRY = 0xAE
_NAME = 0x536E
_VIDEO = 0xE0
_VOID = 0xEC
_DISPLAY_WIDTH = 0x54B0
_DISPLAY_HEIGHT = 0x54BA
_DISPLAY_UNIT = 0x54B2
_PIXEL_CROPS = (0x54AA, 0x54BB, 0x54CC, 0x54DD)
_COLOUR = 0x55B0
_SITING_ACROSS = 0x55B7
_SITING_DOWN = 0x55B8
_MAX_CLL = 0x55BC
_MAX_FALL = 0x55BD
_MASTERING = 0x55D0  # Its ten children have the identifiers that follow.

# FFmpeg's name for each siting (across, down).
_SITINGS = {(1, 2): "left", (2, 2): "center", (1, 1): "topleft", (2, 1): "top"}
_HEADER_BYTES = 2**20

Elements = list[tuple[int, bytes]]  # Each one's identifier and body.


class Sampling(NamedTuple):
    """Where a track's samples lie."""

    chroma_siting: str | None = None  # FFmpeg's name for it.
    has_clean_aperture: bool = False  # Whether players are told to hide some lines at the edges.


def sampling_of(stream: av.VideoStream) -> Sampling:
    """Returns what FFmpeg knows of an input track's sampling, whatever its container."""
    header = io.BytesIO()
    with contextlib.suppress(av.FFmpegError, ValueError):  # Matroska holds nearly every codec.
        with av.open(header, "w", "matroska") as output:
            output.add_stream_from_template(stream, opaque=True)
            output.start_encoding()
        _, entry = _first_track(header.getvalue())
        track = dict(_children(entry))
        video = dict(_children(track[_VIDEO]))
        colour = dict(_children(video.get(_COLOUR, b"")))
        across = int.from_bytes(colour.get(_SITING_ACROSS, b""))
        down = int.from_bytes(colour.get(_SITING_DOWN, b""))
        is_cropped = any(int.from_bytes(video.get(key, b"")) for key in _PIXEL_CROPS)
        return Sampling(_SITINGS.get((across, down)), is_cropped)
    return Sampling()


def amend(
    file: BinaryIO,
    size: tuple[int, int],
    pixel_aspect: Fraction,
    display: MasteringDisplay | None,
    light: LightLevel | None,
) -> None:
    """Writes the aspect and HDR10 metadata into the first track's entry, in place of `PADDING`.

    The entry keeps its length, so no offset in the file changes.

    Args:
        file: A finished file without checksums, open for reading and writing.
        size: The picture's (height, width).
        pixel_aspect: A pixel's width over its height.
        display: HDR10's mastering display, if there is one.
        light: HDR10's light levels, if there are any.
    """
    file.seek(0)
    position, entry = _first_track(file.read(_HEADER_BYTES))
    elements = []
    for key, body in _children(entry):
        if key == _NAME:
            body = body.removesuffix(PADDING.encode())
        if key == _VIDEO:
            body = _serialize(_amended_video(_children(body), size, pixel_aspect, display, light))
        if body or key != _NAME:
            elements.append((key, body))
    spare = len(entry) - len(_serialize([*elements, (_VOID, b"")]))
    file.seek(position)
    file.write(_serialize([*elements, (_VOID, bytes(spare))]))


def _amended_video(
    video: Elements,
    size: tuple[int, int],
    pixel_aspect: Fraction,
    display: MasteringDisplay | None,
    light: LightLevel | None,
) -> Elements:
    colour = _children(dict(video).get(_COLOUR, b""))
    if light:
        colour += [
            (_MAX_CLL, light.brightest_pixel.to_bytes(4)),
            (_MAX_FALL, light.brightest_frame.to_bytes(4)),
        ]
    if display:
        chromaticities = (*display.red, *display.green, *display.blue, *display.white)
        values = (*chromaticities, display.brightest, display.darkest)
        fields = [
            (key, struct.pack(">f", value)) for key, value in enumerate(values, _MASTERING + 1)
        ]
        colour.append((_MASTERING, _serialize(fields)))
    # Some players show the picture at the display size, so that is the smallest size that has the
    # exact shape and at least the picture's height.
    height, width = size
    shape = (pixel_aspect * width / height).limit_denominator(2**14)
    scale = math.ceil(height / shape.denominator)
    replaced = (_DISPLAY_WIDTH, _DISPLAY_HEIGHT, _DISPLAY_UNIT, _COLOUR)
    return [
        *(element for element in video if element[0] not in replaced),
        (_DISPLAY_WIDTH, (scale * shape.numerator).to_bytes(4)),
        (_DISPLAY_HEIGHT, (scale * shape.denominator).to_bytes(4)),
        (_COLOUR, _serialize(colour)),
    ]


def _first_track(header: bytes) -> tuple[int, bytes]:
    """Returns the position and the body of the first track's entry."""
    position = 0
    body = header
    for wanted in (_SEGMENT, _TRACKS, _TRACK_ENTRY):
        start, body = next((start, child) for key, start, child in _parse(body) if key == wanted)
        position += start
    return position, body


def _children(body: bytes) -> Elements:
    return [(key, child) for key, _, child in _parse(body)]


def _parse(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yields the identifier, the body's position and the body of each EBML element in `data`."""
    position = 0
    while position < len(data):
        # The leading zeros of an identifier or a size tell its length in bytes.
        size_at = position + 9 - data[position].bit_length()
        start = size_at + 9 - data[size_at].bit_length()
        size = int.from_bytes(data[size_at:start]) - (1 << 7 * (start - size_at))
        yield int.from_bytes(data[position:size_at]), start, data[start : start + size]
        position = start + size


def _serialize(elements: Elements) -> bytes:
    """Writes elements in a row. Padding takes the long form of size, so that it can be fitted."""
    parts = []
    for key, body in elements:
        length = 1 if len(body) < 127 and key != _VOID else 4
        size = (1 << 7 * length) + len(body)
        parts += [key.to_bytes((key.bit_length() + 7) // 8), size.to_bytes(length), body]
    return b"".join(parts)
