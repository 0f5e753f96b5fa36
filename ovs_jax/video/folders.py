"""Finds the clips or the images in a folder as people unpack it."""

import re
from pathlib import Path

from ovs_jax.errors import InputError

_IMAGES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm", ".dpx")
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
    ".vob",
    ".webm",
    ".wmv",
    ".y4m",
}


def natural_order(path: Path) -> list[str | int]:
    """Returns a sort key that puts shot_2 before shot_10."""
    parts = re.split(r"(\d+)", str(path).lower())
    return [int(part) if part.isdecimal() else part for part in parts]


def find_images(folder: Path) -> list[Path]:
    """Returns the frames of a folder that is one clip, in natural order, without hidden files."""
    files = [file for file in folder.iterdir() if not file.name.startswith(".")]
    images = [file for file in files if file.suffix.lower() in _IMAGES]
    videos = [file for file in files if file.suffix.lower() in _VIDEOS]
    # A camera's card has a thumbnail or a few photos for each video, whereas a clip's frames far
    # outnumber a stray video.
    if videos and len(images) < 4 * len(videos):
        raise InputError(
            f"{folder}: holds videos, not the frames of one clip; give a folder as the output"
        )
    if not images:
        endings = sorted({file.suffix.lower() for file in files if file.suffix})
        found = f"only {', '.join(endings[:3])} files" if endings else "no files"
        raise InputError(
            f"{folder}: holds {found}; a clip's frames must end in one of {', '.join(_IMAGES)}"
        )
    return sorted(images, key=natural_order)


def is_batch(folder: Path) -> bool:
    """Tells whether an input is a folder of videos: it holds some itself, or holds no images."""
    if not folder.is_dir():
        return False
    entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    endings = {entry.suffix.lower() for entry in entries}
    if endings & _VIDEOS:
        return True
    return endings.isdisjoint(_IMAGES) and any(entry.is_dir() for entry in entries)


def find_videos(folder: Path) -> list[Path]:
    """Returns every video under `folder`, in natural order.

    Linked folders are followed. Hidden files and macOS's `__MACOSX` copies are left out.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: {'not a folder' if folder.exists() else 'no such folder'}")
    videos = []
    waiting = [folder]
    visited = set()
    while waiting:
        current = waiting.pop()
        resolved = current.resolve()
        if resolved in visited:
            continue
        visited.add(resolved)
        entries = [entry for entry in current.iterdir() if not _is_clutter(entry)]
        waiting += sorted(entry for entry in entries if entry.is_dir())
        videos += [entry for entry in entries if _is_video(entry)]
    if not videos:
        raise InputError(f"{folder}: holds no videos")
    return sorted(videos, key=lambda path: (natural_order(path), path))


def _is_clutter(path: Path) -> bool:
    return path.name.upper().startswith((".", "__MACOSX"))


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEOS and path.is_file()
