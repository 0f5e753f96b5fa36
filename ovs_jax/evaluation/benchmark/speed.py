"""The speed benchmark: times whole processes, from start-up to an encoded file."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from ovs_jax.errors import InputError
from ovs_jax.evaluation.dataset import find_clips
from ovs_jax.evaluation.table import Table, as_text, format_number
from ovs_jax.evaluation.vidstab import ffmpeg, require_vidstab, run_vidstab
from ovs_jax.video.source import open_source

# The same encoder settings, as each program takes them.
_FFMPEG_ENCODER = ("-c:v", "libx264", "-crf", "18", "-preset", "veryfast")
_OVS_ENCODER = ("--codec", "libx264", "--crf", "18", "--encoder-preset", "veryfast")

_HEADER = ["clip", "frames", "transcode", "vid.stab", "ours, first run", "ours", "ours/vid.stab"]


class _Speeds(NamedTuple):
    """Each program's frames a second on one clip."""

    transcode: float  # Decoding and encoding alone.
    vidstab: float
    first_run: float  # Ours. The first run at a new size also compiles.
    second_run: float


def print_speed(
    folder: Path,
    preset: str | None,
    weights: Path | None,
    height: int,
    max_frames: int,
    plugins: Sequence[str] = (),
) -> int:
    """Prints the frames a second of a bare transcode, vid.stab and this pipeline on each clip.

    Args:
        folder: The clips.
        preset: The pipeline's preset, or None for the default.
        weights: A weights file or a workdir, or None for the preset's weights.
        height: Each clip is first scaled to this height, in pixels.
        max_frames: How many frames of each clip to time.
        plugins: What each timed process gets as --plugin.

    Returns:
        The exit status, 0. A program that fails raises `InputError`.
    """
    require_vidstab()
    options = [f"--plugin={plugin}" for plugin in plugins]
    if preset:
        options += ["--preset", preset]
    if weights:
        options += ["--weights", str(weights)]

    rows = []
    ratios = []
    for clip in tqdm(find_clips(folder), unit="clip", leave=False, disable=None):
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch) / "in.mp4"
            _write_scaled(clip.path, source, height, max_frames)
            frames = open_source(source).count or 0
            speeds = _time_programs(source, frames, options)
        ratio = speeds.second_run / speeds.vidstab
        ratios.append(ratio)
        cells = [format_number(speed, 1) for speed in speeds]
        rows.append([clip.label, str(frames), *cells, format_number(ratio, 2)])

    blanks = [""] * (len(_HEADER) - 2)
    rows.append(["geometric mean", *blanks, format_number(statistics.geometric_mean(ratios), 2)])
    table = Table(f"Frames a second at {height}p, start-up included", _HEADER, rows)
    print(as_text(table), end="")
    return 0


def _write_scaled(source: Path, target: Path, height: int, max_frames: int) -> None:
    """Writes the start of a video at another height, without its sound."""
    scale = ("-vf", f"scale=-2:{height},format=yuv420p")
    trim = ("-frames:v", str(max_frames), "-fps_mode", "passthrough")
    ffmpeg("-i", source.absolute(), "-an", *scale, *trim, *_FFMPEG_ENCODER, target)


def _time_programs(source: Path, frames: int, options: Sequence[str]) -> _Speeds:
    """Times every program on a video, writing their files beside it."""
    target = source.with_name("out.mp4")
    ffmpeg_input = ("-i", source)
    ffmpeg_output = (*_FFMPEG_ENCODER, target)

    def speed(program: Callable[[], object]) -> float:
        start = time.perf_counter()
        program()
        return frames / (time.perf_counter() - start)

    return _Speeds(
        transcode=speed(lambda: ffmpeg(*ffmpeg_input, *ffmpeg_output)),
        vidstab=speed(lambda: run_vidstab(ffmpeg_input, ffmpeg_output, source.parent)),
        first_run=speed(lambda: _run_stabilize(source, target, options)),
        second_run=speed(lambda: _run_stabilize(source, target, options)),
    )


def _run_stabilize(source: Path, target: Path, options: Sequence[str]) -> None:
    """Runs `ovs-jax stabilize` in a new process."""
    command = [sys.executable, "-m", "ovs_jax", "stabilize", str(source), "-o", str(target)]
    command += ["--overwrite", "-q", *options, *_OVS_ENCODER]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        raise InputError(process.stderr.strip().removeprefix("ovs-jax: "))
