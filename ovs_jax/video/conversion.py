"""Chooses how to encode a sound track anew, and says what that costs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import av
import numpy as np
from av.container import OutputContainer
from av.stream import Stream

from ovs_jax.video.containers import Container
from ovs_jax.video.sound import SoundSurvey

_LOSSY_BIT_RATE = 128_000  # For each channel.
_DVD_BIT_RATE = 448_000  # The most for a whole AC-3 track.
# Layouts for channels that an encoder will not take under their own names. The first of each has no
# LFE channel, of which a lossy encoder would keep only the bass.
_STAND_IN_LAYOUTS = {
    1: ("mono",),
    2: ("stereo",),
    3: ("3.0",),
    4: ("4.0", "quad"),
    5: ("5.0", "5.0(side)"),
    6: ("6.0", "5.1", "5.1(side)"),
    7: ("7.0", "6.1"),
    8: ("octagonal", "7.1"),
}
_CODEC_FAMILIES = ("pcm", "adpcm", "wma", "aac", "amr")  # Users know their variants by one name.
_CODEC_WORDS = {
    "opus": "Opus",
    "vorbis": "Vorbis",
    "ac3": "AC-3",
    "eac3": "E-AC-3",
    "truehd": "TrueHD",
}


class Conversion(NamedTuple):
    """How a sound track is encoded anew."""

    encoder: str
    layout: str
    rate: int  # Samples a second.
    is_16_bit: bool  # For the encoders that also take 24 bits.


def possible_conversions(
    codec: str, sound: SoundSurvey, container: Container
) -> Iterator[Conversion]:
    """Yields the ways to encode a sound, best first. The last mixes it down to stereo.

    Args:
        codec: FFmpeg's name for the codec that the sound is stored in.
        sound: What decoding the track showed.
        container: The output's container.
    """
    encoders = container.stereo_encoders if sound.channels <= 2 else container.surround_encoders
    layouts = (sound.layout, *_STAND_IN_LAYOUTS.get(sound.channels, ()))
    if sound.layout.endswith("channels") and sound.channels <= 2:
        layouts = layouts[1:]
    if sound.layout == "5.1(side)" and encoders[0] == "aac":  # AAC's standard 5.1 has another name.
        layouts = ("5.1",)
    for encoder in encoders:
        if encoder == "flac" and _is_deeper_than_24_bits(codec):
            continue
        name = _pcm_encoder(codec, sound) if encoder == "pcm" else encoder
        # FFmpeg's Blu-ray encoder writes noise for eight channels of 24 bits.
        is_16_bit = sound.bits <= 16 or (name == "pcm_bluray" and sound.channels == 8)
        rate = _rate_for(name, sound)
        for layout in layouts:
            yield Conversion(name, layout, rate, is_16_bit)
    if sound.channels > 2:
        stereo = replace(sound, layout="stereo", channels=2)
        yield from possible_conversions(codec, stereo, container)


def _pcm_encoder(codec: str, sound: SoundSurvey) -> str:
    if _is_deeper_than_24_bits(codec):
        return "pcm_f32le" if codec.startswith("pcm_f") else "pcm_s32le"
    return "pcm_s16le" if sound.bits <= 16 else "pcm_s24le"


def _is_deeper_than_24_bits(codec: str) -> bool:
    return codec.startswith("pcm_") and ("32" in codec or "64" in codec)


def _rate_for(encoder: str, sound: SoundSurvey) -> int:
    rates = av.Codec(encoder, "w").audio_rates
    is_too_low = encoder == "mp2" and sound.rate < 32_000  # DVD players take no lower rate.
    return 48_000 if (rates and sound.rate not in rates) or is_too_low else sound.rate


def add_sound_encoder(output: OutputContainer, conversion: Conversion) -> av.AudioStream:
    """Adds a sound track with this encoder to an output."""
    encoder = av.Codec(conversion.encoder, "w")
    channels = av.AudioLayout(conversion.layout).nb_channels
    options = _opus_options(conversion.layout) if encoder.name == "libopus" else {}
    stream = output.add_stream(
        encoder.name, rate=conversion.rate, options=options, layout=conversion.layout
    )
    assert isinstance(stream, av.AudioStream)
    # Lossless encoders list 16-bit samples first, which would drop a deeper source's low bits.
    formats = {sample_format.name for sample_format in encoder.audio_formats or ()}
    if "s32" in formats and not (conversion.is_16_bit and "s16" in formats):
        stream.format = av.AudioFormat("s32")
    if not encoder.lossless:
        bit_rate = _LOSSY_BIT_RATE * channels
        stream.bit_rate = min(bit_rate, _DVD_BIT_RATE) if encoder.name == "ac3" else bit_rate
    return stream


def _opus_options(layout: str) -> dict[str, str]:
    """Chooses Opus's channel mapping. The default keeps all of an LFE channel, but has limits."""
    channels = av.AudioLayout(layout).nb_channels
    if channels == 5 or layout == "6.1":
        return {"mapping_family": "1"}  # FFmpeg's default puts these channels out of order.
    if channels == 7 or channels > 8:
        return {"mapping_family": "255"}  # It takes any number of channels, without names.
    return {}


def encode_silence(target: Stream) -> list[av.Packet]:
    """Returns a quarter of a second of silence, for a trial of the track."""
    assert isinstance(target, av.AudioStream)
    samples = np.zeros((1, target.rate // 4 * target.channels), np.int16)
    frame = av.AudioFrame.from_ndarray(samples, "s16", target.layout.name)
    frame.rate = target.rate
    frame.pts = 0
    return [*target.encode(frame), *target.encode(None)]


def describe_conversion(
    codec: str, sound: SoundSurvey, conversion: Conversion, written_layout: str
) -> str:
    """Describes a conversion, as in "from PCM to AAC (lossy)".

    Args:
        codec: FFmpeg's name for the codec that the sound is stored in.
        sound: What decoding the track showed.
        conversion: How it is encoded anew.
        written_layout: The name of the channels' layout, as read back from a trial file.
    """
    encoder = av.Codec(conversion.encoder, "w")
    losses = []
    drops_bits = _is_deeper_than_24_bits(codec) and not _is_deeper_than_24_bits(encoder.name)
    if not encoder.lossless or drops_bits or (conversion.is_16_bit and sound.bits > 16):
        losses.append("lossy")
    if av.AudioLayout(conversion.layout).nb_channels < sound.channels:
        losses.append(f"{sound.channels} channels mixed down to stereo")
    elif _is_relabeled(sound.layout, written_layout):
        losses.append(f"its {sound.layout} channels now labelled {written_layout}")
    if conversion.rate != sound.rate:
        losses.append(f"at {conversion.rate / 1000:g} kHz")

    old = _codec_in_words(codec)
    new = _codec_in_words(encoder.canonical_name)
    change = f"from {old} to {new}" if old != new else f"to {new} anew"
    return f"{change} ({', '.join(losses)})" if losses else change


def _codec_in_words(codec: str) -> str:
    family = next((name for name in _CODEC_FAMILIES if codec.startswith(name)), codec)
    return _CODEC_WORDS.get(family, family.upper())


def _is_relabeled(old: str, new: str) -> bool:
    """Tells whether two layouts name different speakers. Players treat side and back alike."""
    are_named = not (old.endswith("channels") or new.endswith("channels"))
    return are_named and old.removesuffix("(side)") != new.removesuffix("(side)")
