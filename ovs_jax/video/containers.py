"""Lists the containers that can be written, and what players expect of each.

FFmpeg's muxers accept far more than players read: MPEG-TS takes any codec as private data, and MP4
takes sound that no browser plays. This table states the players' side. What a muxer itself keeps
is found by writing a trial file (`header.run_trial`).
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from ovs_jax.errors import InputError


@dataclass(frozen=True)
class Container:
    """One kind of output file. Codecs have FFmpeg's names."""

    name: str  # As users know it.
    muxer: str
    demuxer: str
    # The default encoders for 8-bit video, for deeper video, and for transparency.
    encoders: tuple[str, str, str | None]
    # The sound codecs that may be copied, as patterns for `fnmatch`.
    copied_sound: tuple[str, ...]
    # Encoders for other sound, best first. "pcm" stands for the depth that suits the source.
    stereo_encoders: tuple[str, ...]
    surround_encoders: tuple[str, ...]
    video_codecs: tuple[str, ...] | None = None  # Stated only where the muxer would take any.
    editing_codecs: tuple[str, ...] = ()  # A source in one of these stays in it.
    keeps_gaps: bool = True  # Whether players follow sound's timestamps, or only count its samples.
    latest_sound: float = math.inf  # Seconds. Players miss, or misplace, a track that starts later.
    reorders: bool = True  # Whether it has the presentation timestamps that B-frames need.
    options: tuple[tuple[str, str], ...] = ()  # For the muxer.


MP4 = Container(
    "MP4",
    "mp4",
    "mov",
    encoders=("libx264", "libx265", "ffv1"),
    copied_sound=("aac", "mp3", "opus", "flac"),
    stereo_encoders=("aac",),
    surround_encoders=("flac", "pcm"),  # AAC would keep only the bass of one channel.
    keeps_gaps=False,
)
MOV = Container(
    "MOV",
    "mov",
    "mov",
    encoders=("libx264", "libx265", "prores_ks"),
    copied_sound=("aac", "alac", "mp3", "ac3", "eac3", "amr_*", "pcm_*", "adpcm_ima_qt"),
    stereo_encoders=("pcm",),
    surround_encoders=("pcm",),
    editing_codecs=("prores",),
    keeps_gaps=False,
)
MATROSKA = Container(
    "Matroska",
    "matroska",
    "matroska",
    encoders=("libx264", "libx265", "ffv1"),
    copied_sound=("*",),
    stereo_encoders=("flac", "pcm"),
    surround_encoders=("flac", "pcm"),
    editing_codecs=("prores", "ffv1"),
)
WEBM = Container(
    "WebM",
    "webm",
    "matroska",
    encoders=("libvpx-vp9", "libsvtav1", "libvpx-vp9"),
    copied_sound=("opus", "vorbis"),
    stereo_encoders=("libopus",),
    surround_encoders=("libopus",),
)
TS = Container(
    "MPEG-TS",
    "mpegts",
    "mpegts",
    encoders=("libx264", "libx265", None),
    copied_sound=("aac", "aac_latm", "mp2", "mp3", "ac3", "eac3", "dts", "opus", "s302m"),
    stereo_encoders=("aac",),
    surround_encoders=("aac", "libopus"),
    video_codecs=("h264", "hevc", "mpeg2video", "mpeg1video", "mpeg4"),
    latest_sound=2,
)
AVCHD = replace(
    TS,
    name="AVCHD",
    copied_sound=("pcm_bluray", "ac3", "eac3", "dts", "truehd"),
    stereo_encoders=("pcm_bluray",),
    surround_encoders=("pcm_bluray",),
    video_codecs=("h264", "hevc", "mpeg2video"),
    options=(("mpegts_m2ts_mode", "1"),),
)
MPEG = Container(
    "MPEG",
    "vob",
    "mpeg",
    encoders=("mpeg2video", "mpeg2video", None),
    copied_sound=("mp2", "mp3", "ac3", "pcm_dvd"),
    stereo_encoders=("mp2",),
    surround_encoders=("pcm_dvd", "ac3"),
    video_codecs=("mpeg2video", "mpeg1video", "mpeg4", "h264"),
    latest_sound=2,
)
AVI = Container(
    "AVI",
    "avi",
    "avi",
    encoders=("libx264", "libx264", "ffv1"),
    copied_sound=("pcm_*", "mp2", "mp3", "ac3"),
    stereo_encoders=("pcm",),
    surround_encoders=("pcm",),
    editing_codecs=("ffv1",),
    keeps_gaps=False,
    latest_sound=0.025,
    reorders=False,
)
FLV = Container(
    "FLV",
    "flv",
    "flv",
    encoders=("libx264", "libx265", None),
    copied_sound=("aac", "mp3"),
    stereo_encoders=("aac",),
    surround_encoders=("aac",),
    latest_sound=2,
)
WMV = Container(
    "WMV",
    "asf",
    "asf",
    encoders=("libx264", "libx264", None),
    copied_sound=("wma*", "mp3", "aac", "pcm_*"),
    stereo_encoders=("pcm",),
    surround_encoders=("pcm",),
    reorders=False,
)

CONTAINERS = {
    **dict.fromkeys((".mp4", ".m4v", ".3gp"), MP4),
    **dict.fromkeys((".mts", ".m2ts"), AVCHD),
    **dict.fromkeys((".mpg", ".mpeg"), MPEG),
    ".mov": MOV,
    ".mkv": MATROSKA,
    ".webm": WEBM,
    ".ts": TS,
    ".avi": AVI,
    ".flv": FLV,
    ".wmv": WMV,
}


def container_for(path: Path) -> Container:
    """Returns the container that an output's ending picks."""
    if path.suffix.lower() not in CONTAINERS:
        raise InputError(f"{path}: the name must end in one of {', '.join(sorted(CONTAINERS))}")
    return CONTAINERS[path.suffix.lower()]
