"""vid.stab, the peer to beat, run with its defaults through the `ffmpeg` program."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ovs_jax.errors import InputError


def require_vidstab() -> None:
    """Refuse at once if there is no `ffmpeg` with vid.stab."""
    if not shutil.which("ffmpeg") or b"vidstabdetect" not in ffmpeg("-filters"):
        raise InputError(
            "this needs an ffmpeg with vid.stab on the PATH; Debian's and Ubuntu's have it"
        )


def ffmpeg(*arguments: str | Path, folder: Path | None = None) -> bytes:
    """Run `ffmpeg` in `folder`, and return what it writes to standard output."""
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, cwd=folder, check=False)
    if done.returncode:
        raise InputError(
            f"ffmpeg failed: {done.stderr.decode(errors='replace').strip().rpartition(chr(10))[2]}"
        )
    return done.stdout


def run_vidstab(source: Sequence[str | Path], target: Sequence[str | Path], folder: Path) -> None:
    """Both passes, given ffmpeg's arguments for the input and for the output."""
    ffmpeg(*source, "-an", "-vf", "format=yuv420p,vidstabdetect", "-f", "null", "-", folder=folder)
    ffmpeg(*source, "-an", "-vf", "format=yuv420p,vidstabtransform", *target, folder=folder)


def vidstab_frames(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """vid.stab's result for RGB frames at 30 a second, with no compression on the way."""
    with tempfile.TemporaryDirectory() as name:
        folder, raw = Path(name), ("-f", "rawvideo", "-pix_fmt", "rgb24")
        with (folder / "in.rgb").open("wb") as file:
            for frame in frames:
                file.write(frame.tobytes())
        size = f"{frame.shape[1]}x{frame.shape[0]}"
        run_vidstab((*raw, "-s", size, "-r", "30", "-i", "in.rgb"), (*raw, "out.rgb"), folder)
        with (folder / "out.rgb").open("rb") as file:
            while data := file.read(frame.size):
                yield np.frombuffer(data, np.uint8).reshape(frame.shape)
