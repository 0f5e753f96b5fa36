"""Writes a planned file: it encodes the picture, and interleaves the other tracks with it."""

import contextlib
import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from ovs_jax.frames import Frame
from ovs_jax.video import demux, matroska, pixels, side_data
from ovs_jax.video.containers import Container
from ovs_jax.video.fates import Fate, add_side_stream
from ovs_jax.video.picture import PicturePlan, add_picture_stream, prepare_frames
from ovs_jax.video.side_tracks import CopyFilter, side_packets
from ovs_jax.video.sound import SoundConverter
from ovs_jax.video.source import Source
from ovs_jax.video.tags import Labels


@dataclass(frozen=True)
class Layout:
    """Everything that a file is to hold, and how."""

    container: Container
    picture: PicturePlan
    labels: Labels
    fates: tuple[Fate, ...] = ()
    free_form_tags: bool = False  # Whether MP4 or MOV takes any key, as phones write them.


def write_file(path: Path, layout: Layout, source: Source, frames: Iterable[Frame]) -> None:
    """Writes `frames` in place of the source's picture.

    The header is written before the first frame is asked for.
    """
    container = layout.container
    plan = layout.picture
    display = side_data.mastering_display(source.first)
    light = side_data.light_level(source.first)
    has_amendments = bool(plan.pixel_aspect != 1 or display or light)
    is_amended = container.demuxer == "matroska" and has_amendments
    options = dict(container.options)
    if layout.free_form_tags:
        options["movflags"] = "use_metadata_tags"
    if is_amended:
        options["write_crc32"] = "0"

    with contextlib.ExitStack() as stack:
        output = av.open(str(path), "w", container.muxer, container_options=options)
        stack.enter_context(output)
        stream = add_picture_stream(output, plan, source, container)
        output.metadata.update(layout.labels.file)
        output.set_chapters(layout.labels.chapters)
        stream.metadata.update(layout.labels.picture)
        if is_amended:
            key = next((key for key in stream.metadata if key.lower() == "title"), "title")
            stream.metadata[key] = stream.metadata.get(key, "") + matroska.PADDING
        others: Iterator[av.Packet] = iter(())
        if layout.fates:
            original = stack.enter_context(demux.open_input(source.path))
            others = _add_side_tracks(output, original, layout, source)
        output.start_encoding()
        pictures = _encoded(stream, prepare_frames(frames, plan, source))
        for packet in heapq.merge(others, pictures, key=_due):
            output.mux(packet)

    if is_amended:
        with path.open("r+b") as file:
            matroska.amend(file, plan.size, plan.pixel_aspect, display, light)


def write_trial(path: Path, layout: Layout, source: Source) -> None:
    """Writes a file with the planned picture track and labels, and one black frame."""
    size = layout.picture.turn.size(layout.picture.size)
    tick = source.first.time_base
    assert tick
    stamp = (round(source.zero / tick), round(1 / (source.rate * tick)))
    planes = pixels.planes_of(pixels.black_frame(size, source.coding))
    black = Frame(source.zero, planes, stamp)
    write_file(path, replace(layout, fates=()), source, [black])


def _encoded(stream: av.VideoStream, pictures: Iterable[av.VideoFrame]) -> Iterator[av.Packet]:
    count = 0
    for picture in pictures:
        count += 1
        yield from stream.encode(picture)
    for packet in stream.encode(None):
        if count <= 2:  # x265 leaves the decoding times of so short a clip uninitialised.
            packet.dts = packet.pts
        yield packet


def _due(packet: av.Packet) -> float:
    time = demux.decoding_time(packet)
    return -math.inf if time is None else time


def _add_side_tracks(
    output: OutputContainer, original: InputContainer, layout: Layout, source: Source
) -> Iterator[av.Packet]:
    """Adds the other tracks to the output at once, and returns their packets, to be read lazily."""
    copies: dict[int, tuple[Stream, CopyFilter]] = {}
    converters: dict[int, SoundConverter] = {}
    # Matroska numbers its tracks without the attachments, so those must come last.
    for fate in sorted(layout.fates, key=lambda fate: fate.action == "attach"):
        if fate.action == "leave out":
            continue
        stream = original.streams[fate.index]
        target = add_side_stream(output, stream, fate)
        if fate.action == "copy":
            copies[fate.index] = (target, CopyFilter(source, layout.container, fate.unreadable))
        elif isinstance(stream, av.AudioStream) and isinstance(target, av.AudioStream):
            converters[fate.index] = SoundConverter(stream, target, fate.mix, source.length)

    def packets() -> Iterator[av.Packet]:
        if not (copies or converters):
            return
        for packet in side_packets(original, source):
            index = packet.stream.index
            if index in converters:
                yield from converters[index].convert(packet)
            elif index in copies:
                copy, copy_filter = copies[index]
                if copy_filter.takes(packet):
                    packet.stream = copy
                    yield packet
        for converter in converters.values():
            yield from converter.convert(None)

    return packets()
