"""Finds the clips in a folder as people unpack it."""

import re
from pathlib import Path

from ovs_jax.errors import InputError

_VIDEOS = {
    ".3gp",
    ".avi",
    ".flv",
    ".m2ts",
    ".m4v",
    ".mkv",
    ".mov",
    ".mp4",
    ".mpeg",
    ".mpg",
    ".mts",
    ".mxf",
    ".ogv",
    ".ts",
    ".webm",
    ".wmv",
    ".y4m",
}


def natural_order(path: Path) -> list[str | int]:
    """A sort key that puts shot_2 before shot_10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path).lower())]


def find_videos(folder: Path) -> list[Path]:
    """Every video under `folder`, linked folders included, without hidden files and macOS's `__MACOSX` copies."""
    if not folder.is_dir():
        raise InputError(f"{folder}: {'not a folder' if folder.exists() else 'no such folder'}")
    videos, waiting, visited = [], [folder], set()
    while waiting:
        if (here := waiting.pop()).resolve() not in visited:
            visited.add(here.resolve())
            entries = [each for each in here.iterdir() if not each.name.upper().startswith((".", "__MACOSX"))]
            waiting += sorted(each for each in entries if each.is_dir())
            videos += [each for each in entries if each.suffix.lower() in _VIDEOS and each.is_file()]
    if not videos:
        raise InputError(f"{folder}: holds no videos")
    return sorted(videos, key=lambda path: (natural_order(path), path))
