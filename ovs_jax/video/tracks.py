"""Carries everything but the picture to the output: sound, subtitles, chapters and tags."""

import contextlib
import io
import itertools
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from ovs_jax.video.decode import open_input, video_stream

_LOG = logging.getLogger(__name__)
_OF_THE_OLD_FILE = ("major_brand", "minor_version", "compatible_brands", "encoder", "vendor_id", "duration")
_STATISTICS = ("bps", "number_of_", "_statistics")


def carry_tracks(
    original: InputContainer, path: Path, output: OutputContainer, picture: Stream, span: tuple[float, float] | None
) -> Iterator[av.Packet]:
    """Add the original's other tracks to `output`, and return their packets for it, in the file's order.

    A track is copied if the container can hold it. Sound that it cannot is converted; the rest is named.
    With `span`, only that part is carried, and its start becomes time 0.
    """
    video = video_stream(original, path)
    output.metadata.update(_tags(original.metadata))
    output.set_chapters(_chapters(original, span))
    picture.metadata.update(_tags(video.metadata))
    targets: dict[int, Stream] = {}
    converted, left_out = set(), []
    for stream in original.streams:
        if stream.index == video.index or _is_chapter_list(stream, original):
            continue
        if stream.type != "data" and _can_copy(path, stream.index, output.format.name):
            target = output.add_stream_from_template(stream, opaque=True)
        elif isinstance(stream, av.AudioStream) and (encoder := _add_sound_encoder(output, stream)):
            target = encoder
            converted.add(stream.index)
        else:
            left_out.append(f"{stream.index} ({stream.type})")
            continue
        target.metadata.update(_tags(stream.metadata))
        target.disposition = stream.disposition
        targets[stream.index] = target
    if left_out:
        _LOG.warning("%s: left out what the output cannot hold: track %s", path, ", ".join(left_out))
    return _packets(original, targets, converted, span)


def seconds(packet: av.Packet) -> float:
    """When a packet is due."""
    return -math.inf if packet.dts is None or not packet.time_base else float(packet.dts * packet.time_base)


def _packets(
    original: InputContainer, targets: dict[int, Stream], converted: set[int], span: tuple[float, float] | None
) -> Iterator[av.Packet]:
    last: dict[int, int] = {}
    # The picture's reader reports damage; here, what is unreadable is passed over.
    with contextlib.suppress(av.FFmpegError, IndexError):
        for packet in original.demux(*(original.streams[index] for index in targets)) if targets else ():
            index = packet.stream.index
            if span and packet.pts is not None and packet.time_base:
                if not span[0] <= packet.pts * packet.time_base < span[1]:
                    continue
                zero = round(span[0] / packet.time_base)
                packet.pts, packet.dts = packet.pts - zero, None if packet.dts is None else packet.dts - zero
            if index in converted:
                with contextlib.suppress(av.FFmpegError, ValueError):
                    for sound in packet.decode():
                        yield from targets[index].encode(sound)  # type: ignore[attr-defined]
            elif packet.size:
                if packet.dts is not None:
                    if index in last and packet.dts <= last[index] and packet.stream.type == "audio":
                        packet.pts = packet.dts = last[index] + max(packet.duration or 1, 1)
                    last[index] = packet.dts
                packet.stream = targets[index]
                yield packet
    for index in converted:
        yield from targets[index].encode(None)  # type: ignore[attr-defined]


def _chapters(original: InputContainer, span: tuple[float, float] | None) -> list[Any]:
    chapters = []
    for chapter in original.chapters():
        if span and (tick := chapter["time_base"]):
            zero, length = round(span[0] / tick), (span[1] - span[0]) / tick
            ends = (round(min(max(each - zero, 0), length)) for each in (chapter["start"], chapter["end"]))
            chapter["start"], chapter["end"] = ends
        chapters += [chapter] * (not span or chapter["start"] < chapter["end"])
    return chapters


def _tags(tags: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if not key.lower().startswith(_OF_THE_OLD_FILE + _STATISTICS)}


def _is_chapter_list(stream: Stream, original: InputContainer) -> bool:
    """MP4 keeps chapters in a text track, which the muxer writes anew."""
    return stream.type == "data" and stream.name == "bin_data" and bool(original.chapters())


def _can_copy(path: Path, index: int, container: str) -> bool:
    """Try it in memory: muxers refuse some tracks only at the header or the first packet."""
    try:
        with open_input(path) as original, av.open(io.BytesIO(), "w", format=container) as trial:
            stream = original.streams[index]
            if container == "mp4" and stream.type == "audio" and (stream.name or "").startswith("pcm_"):
                return False  # FFmpeg can write it, but few players read it.
            copy = trial.add_stream_from_template(stream, opaque=True)
            trial.start_encoding()
            for packet in itertools.islice(original.demux(stream), int(stream.type == "audio")):
                packet.stream = copy
                trial.mux(packet)
    except (av.FFmpegError, ValueError):
        return False
    return True


def _add_sound_encoder(output: OutputContainer, stream: av.AudioStream) -> Stream | None:
    codec = next((name for name in ("aac", "libopus", "mp2") if name in output.supported_codecs), None)
    if codec is None or stream.codec_context is None:
        return None
    rate = stream.rate if stream.rate in (av.Codec(codec, "w").audio_rates or ()) else 48000
    try:  # A track may have no channels that are known, or more than the encoder takes.
        layout = av.AudioLayout(f"{stream.channels}c")
        with av.open(io.BytesIO(), "w", format="matroska") as trial:
            trial.add_stream(codec, rate=rate, layout=layout).codec_context.open()
    except (av.FFmpegError, ValueError):
        return None
    return output.add_stream(codec, rate=rate, layout=layout, bit_rate=128_000 * stream.channels)
