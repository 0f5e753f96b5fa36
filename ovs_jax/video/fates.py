"""Decides what becomes of each track beside the picture: it is copied, converted or left out."""

import fnmatch
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.stream import AttachmentStream, Stream

from ovs_jax.video import demux, tags
from ovs_jax.video.containers import MATROSKA, MOV, MP4, TS, WEBM, Container
from ovs_jax.video.header import Header, Track, is_same_codec, kind_of, rehearse
from ovs_jax.video.side_tracks import Survey, survey_tracks
from ovs_jax.video.sound import SoundSurvey
from ovs_jax.video.source import Source

_TRIM_TOLERANCE = 0.05  # Seconds by which whole packets may miss the ends of a trim.
_LOSSY_BIT_RATE = 128_000  # For each channel.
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
_CODEC_WORDS = {"opus": "Opus", "vorbis": "Vorbis", "ac3": "AC-3", "eac3": "E-AC-3", "truehd": "TrueHD"}


class Conversion(NamedTuple):
    """How a sound track is encoded anew."""

    encoder: str
    layout: str
    rate: int
    is_16_bit: bool  # For the encoders that also take 24 bits.


@dataclass(frozen=True)
class Fate:
    """What becomes of one track."""

    index: int  # Of its stream in the input.
    name: str  # In the user's words.
    action: Literal["copy", "convert", "attach", "leave out"]
    expected: Track | None = None  # What reading the output back must show.
    conversion: Conversion | None = None
    mix: str = ""  # For `SoundConverter`.
    note: str | None = None  # What the user is told, unless the container simply cannot hold it.
    lost_tags: tuple[str, ...] = ()
    attachment: bytes = b""
    unreadable: Collection[int] = ()  # For `CopyFilter`.


def decide_fates(original: InputContainer, source: Source, container: Container, scratch: Path) -> list[Fate]:
    """Returns the fate of each track beside the picture. Trial files are written to `scratch`."""
    picture = demux.picture_stream(original, source.path)
    surveys = survey_tracks(original, source, container)
    fates = []
    for stream in original.streams:
        if stream.index == picture.index or _is_written_from_labels(stream, original):
            continue
        if isinstance(stream, av.AudioStream):
            fates.append(_sound_fate(stream, surveys[stream.index], source, container, scratch))
        elif surveys[stream.index].first_packets or demux.codec_name(stream) is None or stream.type == "attachment":
            fates.append(_other_fate(stream, surveys[stream.index], source, container, scratch))
    return fates


def add_side_stream(output: OutputContainer, stream: Stream, fate: Fate) -> Stream:
    """Adds the output's track for a stream that is not left out."""
    if fate.action == "attach":
        is_png = demux.codec_name(stream) == "png"
        name = stream.metadata.get("filename", "cover.png" if is_png else "cover.jpg")
        mimetype = stream.metadata.get("mimetype", "image/png" if is_png else "image/jpeg")
        return output.add_attachment(name, mimetype, fate.attachment)
    if fate.conversion:
        target: Stream = _add_sound_encoder(output, fate.conversion)
    else:
        target = output.add_stream_from_template(stream, opaque=True)
    target.metadata.update(tags.own_tags(stream.metadata))
    target.disposition = stream.disposition
    return target


def _sound_fate(stream: av.AudioStream, survey: Survey, source: Source, container: Container, scratch: Path) -> Fate:
    sound, codec = survey.sound, demux.codec_name(stream)
    if not sound.channels or codec is None:
        state = "cannot be decoded" if survey.first_packets or survey.unreadable else "is empty"
        return Fate(stream.index, "sound", "leave out", note=f"left out a sound track that {state}")

    reason = _reason_to_convert(stream, survey, source, container)
    if reason is None:
        channels = None if sound.changes else sound.channels
        expected = Track("sound", "audio", codec, channels, None, max(survey.start, 0), survey.end)
        fate = Fate(stream.index, "sound", "copy", expected, unreadable=survey.unreadable)
        if trial := _try_out(stream, fate, lambda _: survey.first_packets, container, scratch):
            return _with_lost_tags(fate, stream, trial)
        reason = f"because {container.name} does not take it as it is stored"

    for conversion in _conversions(codec, sound, container):
        encoder, channels = av.Codec(conversion.encoder, "w"), av.AudioLayout(conversion.layout).nb_channels
        fate = Fate(
            stream.index,
            "sound",
            "convert",
            Track("sound", "audio", encoder.canonical_name, channels, None, 0, min(sound.end, source.length)),
            conversion,
            mix=sound.layout if channels == sound.channels else conversion.layout,
        )
        if trial := _try_out(stream, fate, _encode_silence, container, scratch):
            words = _in_words(codec, sound, conversion, trial.tracks[0].layout)
            return _with_lost_tags(replace(fate, note=f"converted the sound {words} {reason}"), stream, trial)
    return Fate(stream.index, "sound", "leave out")


def _reason_to_convert(stream: av.AudioStream, survey: Survey, source: Source, container: Container) -> str | None:
    """Says why a copy of the sound would not play, or not in step with the picture."""
    sound, codec = survey.sound, demux.codec_name(stream) or ""
    if not any(fnmatch.fnmatch(codec, pattern) for pattern in container.copied_sound):
        return f"for {container.name} players"
    if sound.changes and container.demuxer not in ("mpeg", "mpegts"):
        return "because its channels or its rate change midway"
    # Phones write AAC with small gaps. A copy into the same container plays just as the input does.
    plays_as_before = codec == "aac" and stream.container.format.name.startswith(container.demuxer)
    is_uneven = (
        survey.steps_back or sound.has_overlaps or (sound.has_gaps and not (container.keeps_gaps or plays_as_before))
    )
    if is_uneven or survey.start > container.latest_sound:
        return "to keep it in step with the picture"
    if survey.start - max(sound.start, 0) > _TRIM_TOLERANCE or survey.end - source.length > _TRIM_TOLERANCE:
        return "to trim it exactly"
    return None


def _conversions(codec: str, sound: SoundSurvey, container: Container) -> Iterator[Conversion]:
    """Yields the ways to encode a sound, best first. The last mixes it down to stereo."""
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
        yield from (Conversion(name, layout, _rate_for(name, sound), is_16_bit) for layout in layouts)
    if sound.channels > 2:
        yield from _conversions(
            codec, SoundSurvey(layout="stereo", channels=2, rate=sound.rate, bits=sound.bits), container
        )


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


def _add_sound_encoder(output: OutputContainer, conversion: Conversion) -> av.AudioStream:
    encoder = av.Codec(conversion.encoder, "w")
    channels = av.AudioLayout(conversion.layout).nb_channels
    options = _opus_options(conversion.layout) if encoder.name == "libopus" else {}
    stream = output.add_stream(encoder.name, rate=conversion.rate, options=options, layout=conversion.layout)
    assert isinstance(stream, av.AudioStream)
    # Lossless encoders list 16-bit samples first, which would drop a deeper source's low bits.
    formats = {sample_format.name for sample_format in encoder.audio_formats or ()}
    if "s32" in formats and not (conversion.is_16_bit and "s16" in formats):
        stream.format = av.AudioFormat("s32")
    if not encoder.lossless:
        stream.bit_rate = (
            min(_LOSSY_BIT_RATE * channels, 448_000) if encoder.name == "ac3" else _LOSSY_BIT_RATE * channels
        )
    return stream


def _opus_options(layout: str) -> dict[str, str]:
    """Chooses Opus's channel mapping. The default keeps the whole of an LFE channel, but has limits."""
    channels = av.AudioLayout(layout).nb_channels
    if channels == 5 or layout == "6.1":  # FFmpeg's default puts five or seven channels out of order.
        return {"mapping_family": "1"}
    return {"mapping_family": "255"} if channels == 7 or channels > 8 else {}  # Any number, without names.


def _encode_silence(target: Stream) -> list[av.Packet]:
    assert isinstance(target, av.AudioStream)
    samples = np.zeros((1, target.rate // 4 * target.channels), np.int16)
    frame = av.AudioFrame.from_ndarray(samples, "s16", target.layout.name)
    frame.rate, frame.pts = target.rate, 0
    return [*target.encode(frame), *target.encode(None)]


def _in_words(codec: str, sound: SoundSurvey, conversion: Conversion, written_layout: str) -> str:
    """Describes a conversion, as in "from PCM to AAC (lossy)"."""
    encoder = av.Codec(conversion.encoder, "w")
    old, new = _codec_in_words(codec), _codec_in_words(encoder.canonical_name)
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
    return (f"from {old} to {new}" if old != new else f"to {new} anew") + (f" ({', '.join(losses)})" if losses else "")


def _codec_in_words(codec: str) -> str:
    family = next((name for name in ("pcm", "adpcm", "wma", "aac", "amr") if codec.startswith(name)), codec)
    return _CODEC_WORDS.get(family, family.upper())


def _is_relabeled(old: str, new: str) -> bool:
    """Tells whether two layouts name different speakers. Players treat side and back alike."""
    are_named = not (old.endswith("channels") or new.endswith("channels"))
    return are_named and old.removesuffix("(side)") != new.removesuffix("(side)")


def _other_fate(stream: Stream, survey: Survey, source: Source, container: Container, scratch: Path) -> Fate:
    name, kind, codec = _name_of(stream), kind_of(stream), demux.codec_name(stream)
    if kind in ("cover", "attachment") and container == MATROSKA:
        data = stream.data if isinstance(stream, AttachmentStream) else bytes(survey.first_packets[0])
        # FFmpeg reads an attached picture back as cover art.
        return Fate(stream.index, name, "attach", Track(name, kind), attachment=data)
    # A data track means something only in its own kind of container, and only if FFmpeg knows its kind.
    is_foreign = kind == "data" and not (codec and stream.container.format.name.startswith(container.demuxer))
    has_no_place = kind == "attachment" or (kind == "video" and container not in (MP4, MOV, MATROSKA, WEBM, TS))
    if not (is_foreign or has_no_place):
        starts_late = kind == "video" and source.is_trimmed and survey.start > _TRIM_TOLERANCE
        note = f"started the {name} at its next keyframe, {survey.start:.2f} s in" if starts_late else None
        fate = Fate(stream.index, name, "copy", Track(name, kind, codec), note=note)
        if trial := _try_out(stream, fate, lambda _: survey.first_packets, container, scratch):
            return _with_lost_tags(fate, stream, trial)
    return Fate(stream.index, name, "leave out")


def _name_of(stream: Stream) -> str:
    if stream.type == "data" and demux.codec_name(stream) in ("bin_data", "klv"):
        return "telemetry"
    if stream.type == "subtitle":
        return f"subtitles in {demux.codec_name(stream)} format"
    names = {"video": "second video track", "cover": "cover art", "attachment": "attachment"}
    name = names.get(kind_of(stream), "camera data")
    detail = stream.metadata.get("filename" if name == "attachment" else "handler_name", "").strip()
    return f"{name} ({detail})" if detail and name in ("attachment", "camera data") else name


def _is_written_from_labels(stream: Stream, original: InputContainer) -> bool:
    """Tells whether a track only holds the timecode or the chapters, which the muxer writes anew."""
    if stream.type != "data":
        return False
    if demux.codec_name(stream) is None:
        return "timecode" in stream.metadata
    return bool(original.chapters()) and (stream.frames or 0) <= len(original.chapters()) + 1


def _try_out(
    stream: Stream,
    fate: Fate,
    packets_for: Callable[[Stream], list[av.Packet]],
    container: Container,
    scratch: Path,
) -> Header | None:
    """Writes the start of one track by itself. Returns the trial's header if the track reads back."""

    def write() -> None:
        with av.open(str(scratch), "w", container.muxer, container_options=dict(container.options)) as output:
            target = add_side_stream(output, stream, fate)
            output.start_encoding()
            for packet in packets_for(target):
                packet.stream = target
                output.mux(packet)

    trial, expected = rehearse(write, scratch, container), fate.expected
    assert expected
    for track in trial.tracks if trial else ():
        has_channels = expected.kind != "audio" or (track.channels and expected.channels in (None, track.channels))
        if track.kind == expected.kind and is_same_codec(track, expected) and track.packets and has_channels:
            return trial
    return None


def _with_lost_tags(fate: Fate, stream: Stream, trial: Header) -> Fate:
    lost = [tag for tag in tags.lost_tags(tags.own_tags(stream.metadata), trial.tag_values) if tag != "creation time"]
    return replace(fate, lost_tags=tuple(f"{fate.name} {tag}" for tag in lost))
