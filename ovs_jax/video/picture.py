"""Plans the output's picture track, adds its stream, and prepares its frames."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import av
import cv2
from av.codec import Capabilities
from av.container import OutputContainer
from av.stream import Disposition

from ovs_jax.errors import InputError
from ovs_jax.frames import Frame
from ovs_jax.orientation import Orientation
from ovs_jax.video import demux, pixels, side_data
from ovs_jax.video.clock import on_one_clock
from ovs_jax.video.conform import filtered
from ovs_jax.video.containers import AVI, MP4, Container
from ovs_jax.video.encoder import (
    DELIVERY_OPTIONS,
    Encoding,
    choose_coding,
    choose_encoder,
    choose_options,
)
from ovs_jax.video.header import Header, is_same_aspect
from ovs_jax.video.matroska import Sampling
from ovs_jax.video.source import Source

_SHORTEST_FRAME = Fraction(1, 1000)  # Seconds. Several containers count in milliseconds.
_SUBSAMPLINGS = {1 / 2: "4:2:2", 1 / 4: "4:2:0"}  # By `pixels.chroma_share`.


@dataclass(frozen=True)
class PicturePlan:
    """How the picture is to be stored."""

    encoder: av.Codec
    options: dict[str, str]
    coding: pixels.Coding
    size: tuple[int, int]  # (height, width)
    pixel_aspect: Fraction
    rate: Fraction  # Frames a second.
    tick: Fraction  # The unit of its timestamps, in seconds.
    # Applied to the pixels, where the file cannot tell players to.
    turn: Orientation = Orientation()


def plan_picture(
    source: Source,
    size: tuple[int, int],
    sampling: Sampling,
    container: Container,
    encoding: Encoding,
) -> PicturePlan:
    """Plans a track for frames that are like the source's in all but size.

    Args:
        source: The input.
        size: The frames' (height, width).
        sampling: Where the source's samples lie.
        container: The output's container.
        encoding: The user's choices for the encoder.
    """
    encoder = choose_encoder(source, size, container, encoding)
    coding = choose_coding(encoder, source, size, encoding)
    options = choose_options(encoder, source, encoding)
    if sampling.chroma_siting and _has_same_subsampling(coding, source):
        options["chroma_sample_location"] = sampling.chroma_siting
    if not container.reorders:
        options["bf"] = "0"
    rate = source.rate
    tick = source.first.time_base
    assert tick
    if container == AVI or encoder.name.startswith("mpeg"):  # They count in frames.
        rate = _rate_with_room_for_every_frame(source)
        # MPEG-2 knows only some rates.
        known_rates = [
            Fraction(known.numerator, known.denominator) for known in encoder.frame_rates or ()
        ]
        fast_enough = [known for known in known_rates if known > 0.9995 * rate]
        rate = min(fast_enough, default=rate)
        tick = 1 / rate
    return PicturePlan(encoder, options, coding, size, source.pixel_aspect, rate, tick)


def adapt_picture(plan: PicturePlan, source: Source, trial: Header) -> PicturePlan:
    """Moves into the pixels what a trial file failed to state: their range and orientation."""
    assert trial.first
    full_range = pixels.coding_of(trial.first).full_range
    plan = replace(plan, coding=plan.coding._replace(full_range=full_range))
    turn = source.orientation
    if side_data.orientation(trial.first) != turn:
        pixel_aspect = 1 / plan.pixel_aspect if turn.swaps_axes else plan.pixel_aspect
        plan = replace(plan, turn=turn, size=turn.size(plan.size), pixel_aspect=pixel_aspect)
    return plan


def picture_conversions(plan: PicturePlan, source: Source, container: Container) -> list[str]:
    """Says, in the user's words, how the plan changes the pixels beyond encoding them."""
    old = source.coding
    new = plan.coding
    old_depth = pixels.bit_depth(old.format)
    new_depth = pixels.bit_depth(new.format)
    chroma = pixels.chroma_share(new.format)
    notes = []
    if new_depth < old_depth:
        notes.append(f"reduced the bit depth from {old_depth} to {new_depth}")
    if chroma < pixels.chroma_share(source.first.format.name):
        notes.append(f"reduced the colour to {_SUBSAMPLINGS.get(chroma, 'grey')}")
    if old.is_yuv and old.full_range and not new.full_range:
        notes.append("converted the levels from full range to video range")
    if plan.turn != Orientation():
        notes.append(f"turned the pixels upright, since {container.name} cannot state a rotation")
    if container == MP4 and plan.encoder.name == "ffv1" and pixels.may_be_transparent(new.format):
        notes.append(
            "kept the transparency as FFV1, which browsers do not play (--codec h264 drops it)"
        )
    return notes


def picture_losses(
    plan: PicturePlan, source: Source, sampling: Sampling, trial: Header
) -> list[str]:
    """Names, in the user's words, what the source's picture states and a trial file does not."""
    assert trial.first
    first = source.first
    is_transparent = pixels.may_be_transparent(source.coding.format)
    tags = (
        (plan.coding.matrix, pixels.coding_of(trial.first).matrix),
        (first.color_primaries, trial.first.color_primaries),
        (first.color_trc, trial.first.color_trc),
    )
    siting = plan.options.get("chroma_sample_location")
    written_siting = trial.chroma_siting or "left"  # Players assume the left.
    is_lost = {
        "transparency": is_transparent and not pixels.may_be_transparent(plan.coding.format),
        "pixel aspect ratio": not is_same_aspect(trial.pixel_aspect, plan.pixel_aspect),
        "colour tags": any(meant not in (found, pixels.UNSPECIFIED, 0) for meant, found in tags),
        "chroma siting": siting not in (None, written_siting),
        "clean aperture": sampling.has_clean_aperture,
    }
    losses = [name for name, lost in is_lost.items() if lost]
    return losses + side_data.lost_extras(first, trial.first)


def add_picture_stream(
    output: OutputContainer, plan: PicturePlan, source: Source, container: Container
) -> av.VideoStream:
    """Adds the planned track to an output, with its encoder opened."""
    try:
        stream = output.add_stream(plan.encoder.name, rate=plan.rate, options=plan.options)
    except ValueError as error:
        codec = plan.encoder.canonical_name
        raise InputError(f"{container.name} cannot hold {codec} video") from error
    assert isinstance(stream, av.VideoStream)
    stream.disposition = Disposition.default
    stream.time_base = plan.tick
    matrix = side_data.display_matrix(source.first)
    if matrix and plan.turn == Orientation():
        stream.set_display_matrix(matrix)
    _open_encoder(stream.codec_context, plan, source, container)
    return stream


def _open_encoder(
    context: av.VideoCodecContext, plan: PicturePlan, source: Source, container: Container
) -> None:
    """Gives an encoder the planned settings, and opens it."""
    name = plan.encoder.name
    height, width = plan.size
    context.height, context.width = plan.size
    context.pix_fmt = plan.coding.format
    context.time_base = plan.tick
    context.sample_aspect_ratio = plan.pixel_aspect
    context.colorspace = plan.coding.matrix
    context.color_range = plan.coding.color_range
    context.color_primaries = source.first.color_primaries
    context.color_trc = source.first.color_trc
    context.thread_type = "AUTO"
    if name == "libx264":
        # Its default is half as many again, which only adds work beside the other stages.
        context.thread_count = min(cv2.getNumberOfCPUs(), 32)
    if name not in DELIVERY_OPTIONS:
        context.bit_rate = min(round(height * width * plan.rate), 10**9)  # One bit a pixel.
        context.bit_rate_tolerance = context.bit_rate
    if name == "libx265" and container.demuxer == "mov":
        context.codec_tag = "hvc1"  # Apple's players refuse the other tag.
    try:
        context.open()
    except av.FFmpegError as error:
        settings = f"{width}x{height} {plan.coding.format} at {float(plan.rate):g} frames a second"
        if plan.encoder.capabilities & (Capabilities.hardware | Capabilities.hybrid):
            raise InputError(
                f"the {name} encoder found no hardware and driver that can encode {settings}"
            ) from error
        raise InputError(f"the {name} encoder refuses {settings} with these settings") from error


def prepare_frames(
    frames: Iterable[Frame], plan: PicturePlan, source: Source
) -> Iterator[av.VideoFrame]:
    """Yields the pipeline's frames in the planned coding, with timestamps on the output's clock."""
    source_tick = source.first.time_base
    assert source_tick

    def as_decoded(frame: Frame) -> av.VideoFrame:
        picture = pixels.frame_of(frame.planes, source.coding)
        picture.time_base = source_tick
        picture.pts, picture.duration = frame.stamp
        return picture

    pictures: Iterator[av.VideoFrame] = map(as_decoded, frames)
    turning = [("transpose", "cclock")] * plan.turn.turns
    if plan.turn.mirrored:
        turning.insert(0, ("hflip", ""))
    if turning:
        pictures = filtered(pictures, *turning)
    least_step = max(min(_SHORTEST_FRAME, 1 / plan.rate) // plan.tick, 1)  # In ticks.
    earliest = 0
    for picture in pictures:
        stamp = max(round((picture.time - source.zero) / plan.tick), earliest)
        duration = round(picture.duration * source_tick / plan.tick)
        converted = pixels.convert(picture, plan.coding)
        converted.color_primaries = source.first.color_primaries
        converted.color_trc = source.first.color_trc
        converted.time_base = plan.tick
        converted.pts = stamp
        converted.duration = duration
        earliest = stamp + least_step
        yield converted


def _has_same_subsampling(coding: pixels.Coding, source: Source) -> bool:
    return pixels.chroma_share(coding.format) == pixels.chroma_share(source.coding.format) == 1 / 4


def _rate_with_room_for_every_frame(source: Source) -> Fraction:
    """Returns the least multiple of the source's rate at which no two frames fall together."""
    if source.codec is None:
        return source.rate
    with demux.open_input(source.path) as original:
        picture = demux.picture_stream(original, source.path)
        packets = on_one_clock(demux.readable_packets(original), picture)
        shown = (packet for packet in packets if packet.stream is picture and not packet.is_discard)
        stamps = {packet.pts * packet.time_base for packet in shown if packet.pts is not None}
    times = sorted(float(stamp) for stamp in stamps)
    if source.first.interlaced_frame:  # Each field may have a packet of its own.
        return source.rate
    for multiple in (1, 2, 4):
        slots = [round((time - source.zero) * source.rate * multiple) for time in times]
        if all(earlier < later for earlier, later in itertools.pairwise(slots)):
            break
    return multiple * source.rate
