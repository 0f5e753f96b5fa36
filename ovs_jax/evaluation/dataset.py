"""Finds the clips to evaluate, and what other methods made of them.

A *peer* is only compared with. A *host* is a stabiliser that OVS is also added to.
"""

import collections
import dataclasses
import logging
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ovs_jax.errors import InputError
from ovs_jax.video.folders import find_videos

_LOG = logging.getLogger(__name__)

_NUS_CATEGORIES = ("Regular", "QuickRotation", "Zooming", "Parallax", "Crowd", "Running")
_CATEGORY_PATTERN = "|".join(_NUS_CATEGORIES).replace("QuickRotation", "Quick[ _-]?Rotation")
_NO_CATEGORY = "Clips"  # For files that lie directly in the folder.
_WARP_ENDINGS = (".npy", ".npz")

# NUS ships the result of Bundled Camera Paths (Liu et al., 2013) for `N.avi` as `Nstb.avi`.
_BUNDLED = "Bundled"
_BUNDLED_STEM = re.compile(r"(\d+)stb", re.IGNORECASE)


@dataclass(frozen=True)
class EvaluationClip:
    """One input video, and what other methods made of it."""

    category: str
    name: str  # The file's stem, or its relative path if the category has two with that stem.
    path: Path
    peers: dict[str, Path] = field(default_factory=dict)  # Videos, by the method's name.
    hosts: dict[str, Path] = field(default_factory=dict)  # Videos or warp files, likewise.

    @property
    def key(self) -> tuple[str, str]:
        """The category and the name, which together identify the clip."""
        return self.category, self.name

    @property
    def label(self) -> str:
        """The clip as `Category/name`."""
        return "/".join(self.key)


class _Match(NamedTuple):
    """A clip that a peer's video is named after."""

    clip: EvaluationClip
    suffix: str  # What follows the clip's name in the video's, if anything.


def find_clips(folder: Path) -> list[EvaluationClip]:
    """Finds the input clips, with NUS's Bundled results attached to them as peers.

    Args:
        folder: NUS as people unpack it, any other folder of videos, or one video.

    Returns:
        At least one clip.
    """
    root = folder.parent if folder.is_file() else folder
    videos = [folder] if folder.is_file() else find_videos(folder)
    bundled = _bundled_results(videos)
    inputs = [path for path in videos if path not in bundled.values()]
    clips = []
    for path in inputs:
        result = bundled.pop((path.parent, path.stem), None)
        peers = {_BUNDLED: result} if result else {}
        clips.append(EvaluationClip(_category(path, root), path.stem, path, peers))
    for orphan in bundled.values():
        _LOG.warning("%s: a Bundled result without its input; ignored", orphan)
    if not clips:
        raise InputError(f"{folder}: holds no input clips")
    return _with_unique_names(clips, root)


def attach_peers(clips: Sequence[EvaluationClip], folders: Iterable[str]) -> None:
    """Adds other methods' videos to the `peers` of the clips that they are named after.

    A video is `Category/clip.ext`, `Category_clip.ext`, or `clip.ext` where only one clip has that
    name. Its method is named by `NAME=`, or else by the text after the clip's name, as in
    `Regular_0_meshflow.mp4`, or else by the folder.

    Args:
        clips: The clips, which are changed in place.
        folders: Each is `DIR` or `NAME=DIR`.
    """
    for name, folder in map(_name_and_folder, folders):
        _attach(clips, find_videos(folder), folder, name, operator.attrgetter("peers"))


def attach_hosts(clips: Sequence[EvaluationClip], folders: Iterable[str]) -> None:
    """Adds videos and warp files to the clips' `hosts`, by the rules of `attach_peers`."""
    for name, folder in map(_name_and_folder, folders):
        _attach(clips, _videos_and_warps(folder), folder, name, operator.attrgetter("hosts"))


def is_warp_file(path: Path) -> bool:
    """Tells a host's warps from its video, by the file's ending."""
    return path.suffix.lower() in _WARP_ENDINGS


def _name_and_folder(argument: str) -> tuple[str, Path]:
    """Splits `NAME=DIR`. The name is empty for a plain `DIR`."""
    if Path(argument).exists() or "=" not in argument:
        return "", Path(argument)
    name, _, folder = argument.partition("=")
    return name, Path(folder)


def _videos_and_warps(folder: Path) -> list[Path]:
    files = [path for path in folder.rglob("*") if not path.name.startswith(".")]
    warps = sorted(filter(is_warp_file, files))
    try:
        return find_videos(folder) + warps
    except InputError:
        if not warps:
            raise
        return warps


def _bundled_results(videos: Iterable[Path]) -> dict[tuple[Path, str], Path]:
    """Returns the Bundled method's videos, by the folder and the stem of their inputs."""
    results = {}
    for path in videos:
        if match := _BUNDLED_STEM.fullmatch(path.stem):
            results[path.parent, match[1]] = path
    return results


def _with_unique_names(clips: Sequence[EvaluationClip], root: Path) -> list[EvaluationClip]:
    """Names by their paths the clips that share both a category and a stem."""
    counts = collections.Counter(clip.key for clip in clips)
    renamed = []
    for clip in clips:
        name = clip.name if counts[clip.key] == 1 else clip.path.relative_to(root).as_posix()
        renamed.append(dataclasses.replace(clip, name=name))
    return renamed


def _category(path: Path, root: Path) -> str:
    """Returns the innermost NUS category that a video lies in, or else its folder below `root`."""
    subfolder = path.parent.relative_to(root)
    for name in (*reversed(subfolder.parts), root.resolve().name):
        if re.fullmatch(_CATEGORY_PATTERN, name, re.IGNORECASE):
            return _canonical_category(name)
    return subfolder.as_posix() if subfolder.parts else _NO_CATEGORY


def _canonical_category(spelling: str) -> str:
    """Returns NUS's name for a category, such as `QuickRotation` for `quick_rotation`."""
    letters = re.sub("[ _-]", "", spelling).lower()
    return next(name for name in _NUS_CATEGORIES if name.lower() == letters)


def _attach(
    clips: Sequence[EvaluationClip],
    files: Iterable[Path],
    folder: Path,
    given_name: str,
    results_of: Callable[[EvaluationClip], dict[str, Path]],
) -> None:
    """Adds a folder's files to their clips' results. `given_name` is that of `NAME=DIR`, if any."""
    attached = 0
    for path in files:
        match = _match_clip(path, folder, clips)
        if match is None:
            _LOG.warning("%s: belongs to no single clip; ignored", path)
            continue
        method = given_name or match.suffix or folder.resolve().name
        first = results_of(match.clip).setdefault(method, path)
        if first != path:
            label = match.clip.label
            raise InputError(f"{path} and {first} are both {method}'s result for {label}")
        attached += 1
    if not attached:
        raise InputError(f"{folder}: none of its files is named after a clip")


def _match_clip(path: Path, folder: Path, clips: Sequence[EvaluationClip]) -> _Match | None:
    """Returns the clip whose name covers most of a video's, or None if there is no single one."""
    category = _category(path, folder)
    stem = path.stem
    prefix = re.match(f"({_CATEGORY_PATTERN})[ _-]", stem, re.IGNORECASE)
    if prefix:
        category = _canonical_category(prefix[1])
        stem = stem[prefix.end() :]

    matches = []
    for clip in clips:
        suffix = None
        if category in (clip.category, _NO_CATEGORY):
            suffix = _suffix_after_name(stem, clip)
        if suffix is None and prefix:  # The prefix may be part of the clip's name.
            suffix = _suffix_after_name(path.stem, clip)
        if suffix is not None:
            matches.append(_Match(clip, suffix))

    shortest = min((len(match.suffix) for match in matches), default=0)
    best = [match for match in matches if len(match.suffix) == shortest]
    return best[0] if len(best) == 1 else None


def _suffix_after_name(stem: str, clip: EvaluationClip) -> str | None:
    """Returns what follows the clip's name in `stem`, or None if it is not named after the clip."""
    bare = re.escape(clip.path.stem)
    qualified = re.escape(f"{clip.category}_{clip.path.stem}")
    match = re.fullmatch(f"(?:{bare}|{qualified})(?:[ _.-](.+)|stb)?", stem, re.IGNORECASE)
    if match is None:
        return None
    return match[1] or ""
