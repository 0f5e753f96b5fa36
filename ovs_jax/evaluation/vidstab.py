"""Runs the baseline vid.stab, with its defaults, through the `ffmpeg` program."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ovs_jax.errors import InputError

_RAW_RGB = ("-f", "rawvideo", "-pix_fmt", "rgb24")


def require_vidstab() -> None:
    """Raises `InputError` unless an `ffmpeg` with vid.stab is on the PATH."""
    if not shutil.which("ffmpeg") or b"vidstabdetect" not in ffmpeg("-filters"):
        message = "this needs an ffmpeg with vid.stab on the PATH; Debian's and Ubuntu's have it"
        raise InputError(message)


def ffmpeg(*arguments: str | Path, folder: Path | None = None) -> bytes:
    """Runs `ffmpeg` in `folder`, and returns what it writes to standard output."""
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, cwd=folder, check=False)
    if process.returncode:
        last_line = process.stderr.decode(errors="replace").strip().split("\n")[-1]
        raise InputError(f"ffmpeg failed: {last_line}")
    return process.stdout


def run_vidstab(source: Sequence[str | Path], target: Sequence[str | Path], folder: Path) -> None:
    """Runs both of vid.stab's passes.

    Args:
        source: ffmpeg's arguments for the input.
        target: ffmpeg's arguments for the output.
        folder: The working directory, where the first pass leaves its motions for the second.
    """
    ffmpeg(*source, "-an", "-vf", "format=yuv420p,vidstabdetect", "-f", "null", "-", folder=folder)
    ffmpeg(*source, "-an", "-vf", "format=yuv420p,vidstabtransform", *target, folder=folder)


def vidstab_frames(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Stabilises frames with vid.stab, through raw files so that nothing is compressed.

    Args:
        frames: At least one frame, (height, width, 3) in 8-bit RGB, taken as 30 a second.

    Yields:
        The stabilised frames, in the same format.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with (folder / "in.rgb").open("wb") as file:
            for frame in frames:
                file.write(frame.tobytes())
        height, width = frame.shape[:2]
        source = (*_RAW_RGB, "-s", f"{width}x{height}", "-r", "30", "-i", "in.rgb")
        run_vidstab(source, (*_RAW_RGB, "out.rgb"), folder)
        with (folder / "out.rgb").open("rb") as file:
            while data := file.read(frame.size):
                yield np.frombuffer(data, np.uint8).reshape(frame.shape)
