"""Chooses the picture's encoder, its options and its pixel format."""

from dataclasses import dataclass

import av
from av.codec.codec import UnknownCodecError

from ovs_jax.errors import InputError, check_number
from ovs_jax.video import pixels, side_data
from ovs_jax.video.containers import MP4, Container
from ovs_jax.video.source import Source

_ENCODERS = {
    "h264": "libx264",
    "hevc": "libx265",
    "h265": "libx265",
    "vp9": "libvpx-vp9",
    "av1": "libsvtav1",
    "prores": "prores_ks",
}
# The codecs that browsers and phones play, with their default options.
DELIVERY_OPTIONS = {
    "libx264": {"crf": "17", "preset": "veryfast"},
    "libx265": {"crf": "17", "preset": "veryfast"},
    "libvpx-vp9": {"crf": "20", "b": "0", "cpu-used": "4", "row-mt": "1"},
    "libsvtav1": {"crf": "22", "preset": "8"},
}
_H26X_ENCODERS = ("libx264", "libx265")
_PRESETS = (
    "ultrafast",
    "superfast",
    "veryfast",
    "faster",
    "fast",
    "medium",
    "slow",
    "slower",
    "veryslow",
    "placebo",
)
_PLAYABLE_DEPTH = 10  # Bits. Phones decode no deeper video.


@dataclass(frozen=True)
class Encoding:
    """The user's choices. None picks what suits the source and the container."""

    codec: str | None = None
    crf: float | None = None  # The constant rate factor. A lower one gives a better picture.
    preset: str | None = None  # The encoder's trade of speed against size.


def choose_encoder(
    source: Source, size: tuple[int, int], container: Container, encoding: Encoding
) -> av.Codec:
    """Returns the encoder that was asked for, or else the default for this source and container."""
    wanted = encoding.codec or _default_encoder(source, size, container, encoding)
    try:
        encoder = av.Codec(_ENCODERS.get(wanted, str(wanted)), "w")
    except UnknownCodecError:
        encoder = None
    if encoder is None or encoder.type != "video":
        raise InputError(
            f"there is no video encoder {wanted!r}; try h264, hevc, vp9, av1, prores or ffv1"
        )
    if container.video_codecs and encoder.canonical_name not in container.video_codecs:
        raise InputError(f"{container.name} cannot hold {encoder.canonical_name} video")
    return encoder


def choose_coding(
    encoder: av.Codec, source: Source, size: tuple[int, int], encoding: Encoding
) -> pixels.Coding:
    """Returns the coding closest to the source's that the encoder takes, and that players do."""
    name = _choose_format(encoder, source, size, encoding)
    layout = av.VideoFormat(name)
    if layout.is_rgb or layout.has_palette:
        return pixels.Coding(name, full_range=True, matrix=pixels.RGB)
    if encoder.name == "mjpeg":  # JPEG has one range and one matrix, BT.601.
        return pixels.Coding(name, full_range=True, matrix=pixels.BT601_PAL)
    original = source.coding
    is_newly_yuv = name.startswith("yuv") and not original.is_yuv
    matrix = pixels.BT709 if original.matrix == pixels.RGB else original.matrix
    return pixels.Coding(name, original.full_range and not is_newly_yuv, matrix)


def choose_options(encoder: av.Codec, source: Source, encoding: Encoding) -> dict[str, str]:
    """Returns the encoder's options: its defaults, the user's choices, and any HDR10 metadata."""
    options = dict(DELIVERY_OPTIONS.get(encoder.name, {}))
    crf = None
    if encoding.crf is not None:
        checked = check_number("crf", encoding.crf, 0, _worst_crf(encoder))
        crf = f"{checked:g}"
    for key, value in (("crf", crf), ("preset", encoding.preset)):
        if value is not None:
            if key not in options:
                raise InputError(f"the {encoder.name} encoder has no {key} setting")
            options[key] = str(value)
    if encoder.name in _H26X_ENCODERS and options["preset"] not in _PRESETS:
        raise InputError(
            f"there is no encoder preset {options['preset']!r}; choose from {', '.join(_PRESETS)}"
        )

    hdr = _hdr_parameters(encoder.name, source.first)
    if encoder.name == "libx264":
        # Its AVX-512 rate control gives other bytes from run to run, by what its memory held.
        options["x264-params"] = ":".join([*hdr, "cpu-independent=1"])
    elif encoder.name == "libx265":
        options["x265-params"] = ":".join([*hdr, "log-level=none"])
    elif hdr:
        options["svtav1-params"] = ":".join(hdr)
    return options


def _default_encoder(
    source: Source, size: tuple[int, int], container: Container, encoding: Encoding
) -> str:
    shallow, deep, transparent = container.encoders
    if source.codec in container.editing_codecs:
        return source.codec
    if transparent and pixels.may_be_transparent(source.coding.format):
        return transparent
    if container == MP4 and _is_odd(size) and encoding.preset is None:
        return "libvpx-vp9"  # H.264 and HEVC would need 4:4:4, which phones do not play.
    return deep if pixels.bit_depth(source.coding.format) > 8 else shallow


def _choose_format(
    encoder: av.Codec, source: Source, size: tuple[int, int], encoding: Encoding
) -> str:
    """Returns FFmpeg's name for the pixel format of `choose_coding`."""
    original = source.coding.format
    formats = [layout.name for layout in encoder.video_formats or ()] or [original]
    formats = [name for name in formats if not name.startswith("yuvj")] or formats
    if encoder.name in DELIVERY_OPTIONS:
        formats = [name for name in formats if name.startswith(("yuv4", "yuva420"))]
        if encoder.name in _H26X_ENCODERS and _is_odd(size):  # They cannot halve an odd side.
            formats = [name for name in formats if "444" in name]
        elif not _keeps_full_chroma(source, encoding):
            formats = [name for name in formats if "420" in name]
    # An encoder may take alpha only as another layer of the stream, which few players read.
    keeps_alpha = pixels.may_be_transparent(original) and encoder.name != "libx265"
    if not keeps_alpha:
        formats = [name for name in formats if not pixels.may_be_transparent(name)] or formats
    nearest, _ = av.codec.find_best_pix_fmt_of_list(formats, original, keeps_alpha)
    return original if original in formats or nearest is None else nearest.name


def _keeps_full_chroma(source: Source, encoding: Encoding) -> bool:
    """Tells whether chroma finer than 4:2:0 matters more than playing everywhere."""
    if pixels.bit_depth(source.coding.format) > _PLAYABLE_DEPTH:
        return True
    has_fine_chroma = source.coding.is_yuv and pixels.chroma_share(source.first.format.name) > 1 / 4
    return has_fine_chroma and encoding.codec is not None


def _is_odd(size: tuple[int, int]) -> bool:
    return size[0] % 2 == 1 or size[1] % 2 == 1


def _worst_crf(encoder: av.Codec) -> int:
    return 51 if encoder.name in _H26X_ENCODERS else 63


def _hdr_parameters(encoder: str, first: av.VideoFrame) -> list[str]:
    """Returns HDR10's mastering display and light levels, for the encoders that write them."""
    # Their names for the two, and their units for a chromaticity of 1 and for one cd/m².
    dialects = {
        "libx264": ("mastering-display", "cll", 50_000, 10_000),
        "libx265": ("master-display", "max-cll", 50_000, 10_000),
        "libsvtav1": ("mastering-display", "content-light", 1, 1),
    }
    if encoder not in dialects:
        return []
    display_key, light_key, chromaticity_unit, luminance_unit = dialects[encoder]

    def pair(values: tuple[float, float], unit: int) -> str:
        texts = [str(round(value * unit)) if unit > 1 else f"{value:.5f}" for value in values]
        return f"({','.join(texts)})"

    parameters = []
    if display := side_data.mastering_display(first):
        colours = {"G": display.green, "B": display.blue, "R": display.red, "WP": display.white}
        gamut = "".join(name + pair(colour, chromaticity_unit) for name, colour in colours.items())
        luminance = pair((display.brightest, display.darkest), luminance_unit)
        parameters.append(f"{display_key}={gamut}L{luminance}")
    if light := side_data.light_level(first):
        parameters.append(f"{light_key}={light.brightest_pixel},{light.brightest_frame}")
    return parameters
