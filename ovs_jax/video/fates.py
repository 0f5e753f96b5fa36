"""Decides what becomes of each track beside the picture: it is copied, converted or left out."""

import fnmatch
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import av
from av.container import InputContainer, OutputContainer
from av.stream import AttachmentStream, Stream

from ovs_jax.video import demux, tags
from ovs_jax.video.containers import MATROSKA, MOV, MP4, TS, WEBM, Container
from ovs_jax.video.conversion import (
    Conversion,
    add_sound_encoder,
    describe_conversion,
    encode_silence,
    possible_conversions,
)
from ovs_jax.video.header import Header, Track, is_same_codec, kind_of, run_trial
from ovs_jax.video.side_tracks import Survey, survey_tracks
from ovs_jax.video.source import Source

_TRIM_TOLERANCE = 0.05  # Seconds by which whole packets may miss the ends of a trim.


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


def decide_fates(
    original: InputContainer, source: Source, container: Container, scratch: Path
) -> list[Fate]:
    """Returns the fate of each track beside the picture.

    Args:
        original: The source's file, newly opened.
        source: The input, with its wanted part.
        container: The output's container.
        scratch: Where trial files are written.
    """
    picture = demux.picture_stream(original, source.path)
    surveys = survey_tracks(original, source, container)
    fates = []
    for stream in original.streams:
        if stream.index == picture.index or _is_written_from_labels(stream, original):
            continue
        survey = surveys[stream.index]
        if isinstance(stream, av.AudioStream):
            fates.append(_sound_fate(stream, survey, source, container, scratch))
        elif (
            survey.first_packets or demux.codec_name(stream) is None or stream.type == "attachment"
        ):
            fates.append(_other_fate(stream, survey, source, container, scratch))
    return fates


def add_side_stream(output: OutputContainer, stream: Stream, fate: Fate) -> Stream:
    """Adds the output's track for a stream that is not left out."""
    if fate.action == "attach":
        is_png = demux.codec_name(stream) == "png"
        name = stream.metadata.get("filename", "cover.png" if is_png else "cover.jpg")
        mimetype = stream.metadata.get("mimetype", "image/png" if is_png else "image/jpeg")
        return output.add_attachment(name, mimetype, fate.attachment)
    if fate.conversion:
        target: Stream = add_sound_encoder(output, fate.conversion)
    else:
        target = output.add_stream_from_template(stream, opaque=True)
    target.metadata.update(tags.lasting_tags(stream.metadata))
    target.disposition = stream.disposition
    return target


def _sound_fate(
    stream: av.AudioStream, survey: Survey, source: Source, container: Container, scratch: Path
) -> Fate:
    sound = survey.sound
    codec = demux.codec_name(stream)
    if not sound.channels or codec is None:
        state = "cannot be decoded" if survey.first_packets or survey.unreadable else "is empty"
        return Fate(stream.index, "sound", "leave out", note=f"left out a sound track that {state}")

    reason = _reason_to_convert(stream, survey, source, container)
    if reason is None:
        channels = None if sound.changes else sound.channels
        start = max(survey.start, 0)
        expected = Track("sound", "audio", codec, channels, start=start, end=survey.end)
        fate = Fate(stream.index, "sound", "copy", expected, unreadable=survey.unreadable)
        if trial := _try_out(stream, fate, lambda _: survey.first_packets, container, scratch):
            return _with_lost_tags(fate, stream, trial)
        reason = f"because {container.name} does not take it as it is stored"

    end = min(sound.end, source.length)
    for conversion in possible_conversions(codec, sound, container):
        new_codec = av.Codec(conversion.encoder, "w").canonical_name
        channels = av.AudioLayout(conversion.layout).nb_channels
        expected = Track("sound", "audio", new_codec, channels, start=0, end=end)
        mix = sound.layout if channels == sound.channels else conversion.layout
        fate = Fate(stream.index, "sound", "convert", expected, conversion, mix)
        if trial := _try_out(stream, fate, encode_silence, container, scratch):
            words = describe_conversion(codec, sound, conversion, trial.tracks[0].layout)
            fate = replace(fate, note=f"converted the sound {words} {reason}")
            return _with_lost_tags(fate, stream, trial)
    return Fate(stream.index, "sound", "leave out")


def _reason_to_convert(
    stream: av.AudioStream, survey: Survey, source: Source, container: Container
) -> str | None:
    """Says why a copy of the sound would not play, or not in step with the picture."""
    sound = survey.sound
    codec = demux.codec_name(stream) or ""
    if not any(fnmatch.fnmatch(codec, pattern) for pattern in container.copied_sound):
        return f"for {container.name} players"
    if sound.changes and container.demuxer not in ("mpeg", "mpegts"):
        return "because its channels or its rate change midway"
    # Phones write AAC with small gaps. A copy into the same container plays as the input does.
    plays_as_before = codec == "aac" and _is_stored_in(stream, container)
    loses_gaps = sound.has_gaps and not (container.keeps_gaps or plays_as_before)
    starts_too_late = survey.start > container.latest_sound
    if survey.steps_back or sound.has_overlaps or loses_gaps or starts_too_late:
        return "to keep it in step with the picture"
    missing_at_start = survey.start - max(sound.start, 0)
    extra_at_end = survey.end - source.length
    if missing_at_start > _TRIM_TOLERANCE or extra_at_end > _TRIM_TOLERANCE:
        return "to trim it exactly"
    return None


def _other_fate(
    stream: Stream, survey: Survey, source: Source, container: Container, scratch: Path
) -> Fate:
    name = _name_of(stream)
    kind = kind_of(stream)
    if kind in ("cover", "attachment") and container == MATROSKA:
        if isinstance(stream, AttachmentStream):
            data = stream.data
        else:
            data = bytes(survey.first_packets[0])
        # FFmpeg reads an attached picture back as cover art.
        return Fate(stream.index, name, "attach", Track(name, kind), attachment=data)
    if _may_be_copied(stream, container):
        note = None
        if kind == "video" and source.is_trimmed and survey.start > _TRIM_TOLERANCE:
            note = f"started the {name} at its next keyframe, {survey.start:.2f} s in"
        expected = Track(name, kind, demux.codec_name(stream))
        fate = Fate(stream.index, name, "copy", expected, note=note)
        if trial := _try_out(stream, fate, lambda _: survey.first_packets, container, scratch):
            return _with_lost_tags(fate, stream, trial)
    return Fate(stream.index, name, "leave out")


def _may_be_copied(stream: Stream, container: Container) -> bool:
    """Tells whether a container has a place for a track that is not sound."""
    kind = kind_of(stream)
    if kind == "data":  # It means something only where it came from, and if FFmpeg knows its kind.
        return bool(demux.codec_name(stream)) and _is_stored_in(stream, container)
    if kind == "video":
        return container in (MP4, MOV, MATROSKA, WEBM, TS)
    return kind != "attachment"


def _is_stored_in(stream: Stream, container: Container) -> bool:
    """Tells whether a track comes from this kind of container."""
    return stream.container.format.name.startswith(container.demuxer)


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
    """Tells whether a track only holds the timecode or chapters, which the muxer writes anew."""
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
    """Writes the start of one track by itself, and returns the trial's header if it reads back."""

    def write() -> None:
        options = dict(container.options)
        with av.open(str(scratch), "w", container.muxer, container_options=options) as output:
            target = add_side_stream(output, stream, fate)
            output.start_encoding()
            for packet in packets_for(target):
                packet.stream = target
                output.mux(packet)

    assert fate.expected
    trial = run_trial(write, scratch, container)
    if trial and any(_reads_back(track, fate.expected) for track in trial.tracks):
        return trial
    return None


def _reads_back(track: Track, expected: Track) -> bool:
    """Tells whether a trial's track has packets of the expected kind, codec and channels."""
    if track.kind != expected.kind or not is_same_codec(track, expected) or not track.packets:
        return False
    if expected.kind != "audio":
        return True
    return bool(track.channels) and expected.channels in (None, track.channels)


def _with_lost_tags(fate: Fate, stream: Stream, trial: Header) -> Fate:
    lost = tags.lost_tags(tags.lasting_tags(stream.metadata), trial.tag_values)
    names = tuple(f"{fate.name} {tag}" for tag in lost if tag != "creation time")
    return replace(fate, lost_tags=names)
