"""Carries a file's tags, timecode and chapters over to its output."""

import re
from fractions import Fraction
from typing import Any, NamedTuple

from av.container import InputContainer
from av.stream import Stream

from ovs_jax.video.source import Source

Tags = dict[str, str]
Chapter = Any  # PyAV's dictionary, whose type exists only in its stubs.

# These keys describe the old file's bytes, and are untrue of the new one. A language may follow.
_OF_THE_OLD_FILE = re.compile(
    r"(major_brand|minor_version|compatible_brands|encoder(_options|_settings)?|vendor_id|software"
    r"|duration|bps|number_of_(frames|bytes)|_statistics_.*|variant_bitrate|itunsmpb"
    r"|alpha_mode|stereo_mode|timecode|operational_pattern_ul|(generation_|product_)?uid"
    r"|toolkit_version_num|(material|file)_package_umid"
    r"|wmfsdk.*|isvbr|deviceconformancetemplate|aspectratio[xy])(-[a-z]{3})?"
)
# Values that muxers fill in by themselves, and that nobody misses.
_BOILERPLATE = re.compile(
    r"handler_name=.*|language=und|filename=.*|mimetype=.*|[^=]*=\s*", re.DOTALL
)
_TIMECODE = re.compile(r"(\d+):(\d+):(\d+)([:;.])(\d+)")


class Labels(NamedTuple):
    """Everything about a file that is text."""

    file: Tags
    picture: Tags
    chapters: list[Chapter]


def read_labels(original: InputContainer, picture: Stream, source: Source) -> Labels:
    """Returns the labels for an output of the source's wanted part."""
    picture_tags = lasting_tags(picture.metadata)
    # The timecode and the reel may be stated on the file, on a data track, or on the picture.
    data_tags = [stream.metadata for stream in original.streams.data]
    for tags in (original.metadata, *data_tags, picture.metadata):
        for key, value in tags.items():
            if key.lower() in ("timecode", "reel_name"):
                picture_tags[key.lower()] = value
    if source.is_trimmed and "timecode" in picture_tags:
        skipped = round((source.zero - source.first.time) * source.rate)
        picture_tags["timecode"] = advance_timecode(picture_tags["timecode"], skipped, source.rate)
    return Labels(lasting_tags(original.metadata), picture_tags, _chapters(original, source))


def lasting_tags(tags: Tags) -> Tags:
    """Returns the tags that still hold once the file is written anew."""
    return {
        key: value for key, value in tags.items() if not _OF_THE_OLD_FILE.fullmatch(key.lower())
    }


def lost_tags(tags: Tags, kept_values: set[str]) -> list[str]:
    """Names, in the user's words, the tags whose values a written file does not hold."""
    kept = {_comparable(value) for value in kept_values}
    lost = [
        key.lower()
        for key, value in tags.items()
        if _comparable(value) not in kept and not _is_filler(key, value)
    ]
    return [_in_words(key) for key in lost]


def advance_timecode(timecode: str, frames: int, rate: Fraction) -> str:
    """Returns the SMPTE timecode that many frames later. A semicolon marks drop-frame counting."""
    match = _TIMECODE.fullmatch(timecode)
    if match is None:
        return timecode
    hours, minutes, seconds, frame = map(int, match.group(1, 2, 3, 5))
    separator = match[4]
    per_second = max(round(rate), 1)
    # Drop-frame counting skips the first numbers of every minute but each tenth.
    dropped = per_second // 15 if separator != ":" and per_second % 30 == 0 else 0
    minutes += 60 * hours
    number = (60 * minutes + seconds) * per_second + frame
    count = number - dropped * (minutes - minutes // 10) + frames

    tens, rest = divmod(count, 600 * per_second - 9 * dropped)  # Spans of ten minutes.
    short_minutes = 9 * tens + max(rest - dropped, 0) // (60 * per_second - dropped)
    seconds, frame = divmod(count + dropped * short_minutes, per_second)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours % 24:02}:{minutes:02}:{seconds:02}{separator}{frame:02}"


def _chapters(original: InputContainer, source: Source) -> list[Chapter]:
    """Returns the chapters that lie in the wanted part, on the output's clock."""
    chapters = []
    for chapter in original.chapters():
        if tick := chapter["time_base"]:
            start = max(float(chapter["start"] * tick) - source.zero, 0)
            end = min(float(chapter["end"] * tick) - source.zero, source.length)
            is_mark = chapter["start"] == chapter["end"]
            if start < end or (is_mark and start == end):
                chapter["start"] = round(start / tick)
                chapter["end"] = round(end / tick)
                chapters.append(chapter)
    return chapters


def _is_filler(key: str, value: str) -> bool:
    return bool(_BOILERPLATE.fullmatch(f"{key.lower()}={value}"))


def _comparable(value: str) -> str:
    """Strips what muxers respell: separators, leading zeros, and a time's fraction and zone."""
    value = re.sub(r"(?<=:\d\d)(\.\d+)?Z$", "", value)
    value = re.sub(r"(?<!\d)0+(?=\d)", "", value)
    return re.sub(r"\W|T(?=\d+:)", "", value)


def _in_words(key: str) -> str:
    """Turns a key such as com.apple.quicktime.location.iso6709 into "location"."""
    name = re.sub(r"^com\.(apple\.quicktime|android)\.|\.iso6709$|-[a-z]{3}$", "", key)
    return name.replace("_", " ").replace(".", " ")
