"""Reads the tracks beside the picture on the output's clock, and surveys what each holds."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import av
from av.container import InputContainer

from ovs_jax.video import demux
from ovs_jax.video.clock import on_one_clock
from ovs_jax.video.containers import Container
from ovs_jax.video.sound import SoundDecoder, SoundSurvey
from ovs_jax.video.source import PRIMING, Source

_MARGIN = 3.0  # Seconds read around the wanted part, for interleaving and for decoders to settle.
_TRIAL_PACKETS = 24
# Seconds of unreadable sound that count as damage. A cut or a join breaks a packet or two.
_AUDIBLE = 0.1


def side_packets(original: InputContainer, source: Source) -> Iterator[av.Packet]:
    """Yields the other tracks' packets in and around the wanted part, on the output's clock."""
    picture = demux.picture_stream(original, source.path)
    # A subtitle that is still showing may have begun at any time.
    if not original.streams.subtitles:
        demux.seek_before(picture, source.span[0])
    for packet in on_one_clock(demux.readable_packets(original), picture):
        demux.shift(packet, -source.zero)
        time = demux.decoding_time(packet) or 0
        if packet.stream.index == picture.index:
            if time > source.length + _MARGIN and not packet.is_discard:
                return
        elif time + demux.duration(packet) > -_MARGIN or demux.is_cover(packet.stream):
            yield packet


class CopyFilter:
    """Picks the packets of one track that a copy of it takes, and keeps their times rising."""

    def __init__(self, source: Source, container: Container, unreadable: Collection[int]) -> None:
        """Prepares the filter.

        Args:
            source: The input, with its wanted part.
            container: The output's container.
            unreadable: The packets that do not decode, by their number in the track.
        """
        self._length = source.length
        self._unreadable = unreadable
        # Sound's first packets prime its decoder, and lie before time 0 where the container allows.
        self._keeps_priming = not source.is_trimmed and container.latest_sound > PRIMING
        # In ticks. One of Matroska's milliseconds may hold two packets.
        self._least_step = 0 if container.demuxer == "matroska" else 1
        self._count = 0
        self._has_met_shown = False  # Whether a packet has come that no edit list hides.
        self._has_taken = False
        self._latest: int | None = None  # The last decoding timestamp that was taken.
        self.stepped_back = False

    def takes(self, packet: av.Packet) -> bool:
        """Tells whether to copy this packet. It must be asked about each one, in order."""
        number = self._count
        self._count += 1
        if packet.stream.type == "subtitle":
            _trim_to_start(packet)
        is_edited_out = packet.is_discard and self._has_met_shown
        self._has_met_shown |= not packet.is_discard
        if number in self._unreadable or is_edited_out or not self._is_wanted(packet):
            return False
        self._keep_rising(packet)
        self._has_taken = True
        self._latest = packet.dts
        return True

    def _keep_rising(self, packet: av.Packet) -> None:
        """Moves a packet to just after the last one taken, if it is due too early."""
        if packet.dts is None or self._latest is None:
            return
        if packet.dts < self._latest + self._least_step:
            self.stepped_back = True
            packet.dts = self._latest + 1
            packet.pts = max(packet.pts or 0, packet.dts)

    def _is_wanted(self, packet: av.Packet) -> bool:
        time = demux.presentation_time(packet)
        kind = packet.stream.type
        if demux.is_cover(packet.stream):
            return not self._has_taken  # Seeking delivers it again.
        if time is None:
            return self._has_taken
        if kind == "video" and not (self._has_taken or packet.is_keyframe):
            return False
        end = time + demux.duration(packet)
        is_priming = self._keeps_priming and kind == "audio" and end > -PRIMING
        return time < self._length and (time >= 0 or is_priming)


def _trim_to_start(subtitle: av.Packet) -> None:
    """Makes a subtitle that is already showing at time 0 start there."""
    if subtitle.pts is None:
        return
    end = subtitle.pts + (subtitle.duration or 0)
    if subtitle.pts < 0 < end:
        subtitle.pts = subtitle.dts = 0
        subtitle.duration = end


@dataclass
class Survey:
    """What a copy of one track would hold. Times are in seconds of the output."""

    first_packets: list[av.Packet] = field(default_factory=list)  # Enough for a trial.
    start: float = math.inf
    end: float = -math.inf
    steps_back: bool = False
    unreadable: Collection[int] = ()  # For `CopyFilter`.
    sound: SoundSurvey = field(default_factory=SoundSurvey)  # Of all its sound, copied or not.

    def add(self, packet: av.Packet) -> None:
        """Takes note of a packet that a copy would take."""
        time = demux.presentation_time(packet) or 0
        self.start = min(self.start, time)
        self.end = max(self.end, time + demux.duration(packet))
        if len(self.first_packets) < _TRIAL_PACKETS:
            self.first_packets.append(packet)


def survey_tracks(
    original: InputContainer, source: Source, container: Container
) -> dict[int, Survey]:
    """Returns a survey for each track's index. It reads the wanted part once, decoding only sound.

    Sound that cannot be decoded is added to the source's findings.
    """
    surveys = {stream.index: Survey() for stream in original.streams}
    decoders = {
        stream.index: SoundDecoder(stream)
        for stream in original.streams.audio
        if stream.codec_context
    }
    for index, decoder in decoders.items():
        surveys[index].unreadable = decoder.failures  # It grows as the track is read.
    filters = {
        index: CopyFilter(source, container, survey.unreadable) for index, survey in surveys.items()
    }

    def listen(index: int, packet: av.Packet | None) -> None:
        for placed in decoders[index].decode(packet):
            if placed.end > 0 and placed.start < source.length:
                surveys[index].sound.add(placed)

    has_side_tracks = len(surveys) > 1
    packets = side_packets(original, source) if has_side_tracks else ()
    for packet in packets:
        index = packet.stream.index
        if index in decoders:
            listen(index, packet)
        if filters[index].takes(packet):
            surveys[index].add(packet)
            surveys[index].steps_back = filters[index].stepped_back
    for index, decoder in decoders.items():
        listen(index, None)
        if surveys[index].sound.channels:
            _note_damage(decoder, source)
    return surveys


def _note_damage(decoder: SoundDecoder, source: Source) -> None:
    """Adds a track's unreadable sound to the findings, if the wanted part has enough to hear."""
    failures = [
        (time, length) for time, length in decoder.failures.values() if 0 <= time < source.length
    ]
    if sum(length for _, length in failures) > _AUDIBLE:
        first_time, _ = failures[0]
        source.findings.damage[source.zero + first_time] = "the sound"
