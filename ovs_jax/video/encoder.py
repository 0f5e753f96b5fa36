"""Chooses the output's codec and pixel format, and carries the source's colour and orientation over."""

import struct
from dataclasses import dataclass

import av
import cv2
from av.codec.codec import UnknownCodecError
from av.container import OutputContainer
from av.sidedata.sidedata import Type
from av.video.reformatter import ColorRange

from ovs_jax.errors import InputError
from ovs_jax.video import pixels
from ovs_jax.video.source import Source

_ENCODERS = {"h264": "libx264", "hevc": "libx265", "h265": "libx265", "vp9": "libvpx-vp9", "av1": "libsvtav1"}
_EDITING_CODECS = {"prores": "prores_ks", "ffv1": "ffv1"}  # A source in one of these stays in it.
_PRESETS = ("ultrafast", "superfast", "veryfast", "faster", "fast", "medium", "slow", "slower", "veryslow", "placebo")
_DEFAULTS = {
    "libx264": {"crf": "17", "preset": "veryfast"},
    "libx265": {"crf": "17", "preset": "veryfast"},
    "libvpx-vp9": {"crf": "20", "b": "0", "cpu-used": "4", "row-mt": "1"},
    "libsvtav1": {"crf": "22", "preset": "8"},
}
_BT709, _UNSPECIFIED = 1, 2  # Matrix codes of H.273.


@dataclass(frozen=True)
class Encoding:
    """The user's choices; None picks what suits the source and the container."""

    codec: str | None = None
    crf: float | None = None
    preset: str | None = None


def add_video_stream(
    container: OutputContainer, source: Source, size: tuple[int, int], encoding: Encoding
) -> av.VideoStream:
    """An opened encoder for frames of `size` that are otherwise like the source's."""
    codec = _choose_codec(container, source, encoding.codec)
    options = _options(codec.name, encoding, source.first)
    try:
        stream = container.add_stream(codec.name, rate=source.rate, options=options)
    except ValueError as error:
        raise InputError(f"the {container.format.name} container cannot hold {codec.canonical_name} video") from error
    assert isinstance(stream, av.VideoStream)
    context, first = stream.codec_context, source.first
    context.height, context.width = size
    context.pix_fmt = _choose_format(codec, source, size)
    # AVI and the MPEG codecs count in frames, and cannot hold a fine clock.
    counts_frames = container.format.name == "avi" or codec.name.startswith("mpeg")
    context.time_base = stream.time_base = (not counts_frames and first.time_base) or 1 / source.rate
    context.sample_aspect_ratio = source.pixel_aspect
    context.thread_type = "AUTO"
    if codec.name == "libx264":  # Its own choice is half as many again, which only adds work beside the other stages.
        context.thread_count = min(cv2.getNumberOfCPUs(), 32)
    context.color_primaries, context.color_trc = first.color_primaries, first.color_trc
    context.colorspace, context.color_range = first.colorspace, first.color_range
    if source.format.startswith("gbr") and context.pix_fmt.startswith("yuv"):
        context.colorspace, context.color_range = _BT709, ColorRange.MPEG
    elif pixels.is_full_range(first.reformat(format=source.format)):
        context.color_range = ColorRange.JPEG
    if context.pix_fmt.startswith("yuv") and context.colorspace == 0:
        context.colorspace = _UNSPECIFIED
    if codec.name not in _DEFAULTS:
        context.bit_rate = min(round(size[0] * size[1] * source.rate), 10**9)  # A bit a pixel.
        context.bit_rate_tolerance = context.bit_rate
    if codec.name == "libx265" and container.format.name in ("mp4", "mov"):
        context.codec_tag = "hvc1"  # Apple's players refuse the other tag.
    if (matrix := first.side_data.get(Type.DISPLAYMATRIX)) is not None:
        stream.set_display_matrix(struct.unpack("9i", bytes(matrix)))
    try:
        context.open()
    except av.FFmpegError as error:
        what = f"{size[1]}x{size[0]} {context.pix_fmt}"
        raise InputError(f"the {codec.name} encoder refuses {what} with these settings") from error
    return stream


def _choose_codec(container: OutputContainer, source: Source, wanted: str | None) -> av.Codec:
    held = container.supported_codecs
    if wanted is None:
        names = [
            _EDITING_CODECS.get(source.codec or ""),
            *(_EDITING_CODECS.values() if source.codec and pixels.has_alpha(source.format) else ()),
            "libx265" if pixels.bit_depth(source.format) > 8 else None,
            "libx264",
            "libvpx-vp9",
        ]
        wanted = next((name for name in names if name in held), None)
        wanted = wanted or ("libx264" if container.format.name == "mpegts" else container.default_video_codec)
    try:
        codec = av.Codec(_ENCODERS.get(wanted, wanted), "w")
    except UnknownCodecError:
        codec = None
    if codec is None or codec.type != "video":
        raise InputError(f"there is no video encoder {wanted!r}; try h264, hevc, vp9, av1, prores or ffv1")
    return codec


def _choose_format(codec: av.Codec, source: Source, size: tuple[int, int]) -> str:
    wanted = source.format
    if source.codec is None and pixels.bit_depth(wanted) == 8 and codec.name in _DEFAULTS:
        wanted = "yuv420p"  # Images become a video that plays anywhere.
    formats = [layout.name for layout in codec.video_formats or ()] or [wanted]
    if codec.name in ("libx264", "libx265") and (size[0] % 2 or size[1] % 2):  # They need whole chroma samples.
        formats = [name for name in formats if "444" in name or "gray" in name]
    if not wanted.startswith("yuvj") and any(not name.startswith("yuvj") for name in formats):
        formats = [name for name in formats if not name.startswith("yuvj")]
    if codec.name in _DEFAULTS:  # Players expect YUV from these.
        formats = [name for name in formats if not name.startswith("gbr")]
    nearest, _ = av.codec.find_best_pix_fmt_of_list(formats, wanted, pixels.has_alpha(wanted))
    return wanted if wanted in formats or nearest is None else nearest.name


def _options(codec: str, encoding: Encoding, first: av.VideoFrame) -> dict[str, str]:
    options = dict(_DEFAULTS.get(codec, {}))
    for key, value in (("crf", encoding.crf), ("preset", encoding.preset)):
        if value is not None:
            if key not in options:
                raise InputError(f"the {codec} encoder has no {key} setting")
            options[key] = value if isinstance(value, str) else f"{value:g}"
    if codec in ("libx264", "libx265"):
        if options["preset"] not in _PRESETS:
            raise InputError(f"there is no encoder preset {options['preset']!r}; choose from {', '.join(_PRESETS)}")
        if not 0 <= float(options["crf"]) <= 51:
            raise InputError(f"crf must be between 0 and 51, not {options['crf']}")
        # x264's AVX-512 rate control gives other bytes from run to run, by what its memory held before.
        own = "log-level=none" if codec == "libx265" else "cpu-independent=1"
        options[f"{codec[3:]}-params"] = ":".join([*_hdr_parameters(codec, first), own])
    return options


def _hdr_parameters(codec: str, first: av.VideoFrame) -> list[str]:
    """HDR10's mastering display and light levels, as x264 and x265 take them."""
    parameters = []
    if (display := first.side_data.get(Type.MASTERING_DISPLAY_METADATA)) is not None:
        numbers = struct.unpack_from("20i", bytes(display))
        *points, darkest, brightest = (n / (d or 1) for n, d in zip(numbers[::2], numbers[1::2], strict=True))
        r, g, b, white = (f"({round(points[k] * 50000)},{round(points[k + 1] * 50000)})" for k in (0, 2, 4, 6))
        key = "master-display" if codec == "libx265" else "mastering-display"
        parameters.append(f"{key}=G{g}B{b}R{r}WP{white}L({round(brightest * 1e4)},{round(darkest * 1e4)})")
    if (light := first.side_data.get(Type.CONTENT_LIGHT_LEVEL)) is not None:
        content, average = struct.unpack_from("2I", bytes(light))
        parameters.append(f"{'max-cll' if codec == 'libx265' else 'cll'}={content},{average}")
    return parameters
