"""Finds the clips to evaluate, and other methods' results for them."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ovs_jax.errors import InputError
from ovs_jax.video.folders import find_videos

_LOG = logging.getLogger(__name__)
CATEGORIES = ("Regular", "QuickRotation", "Zooming", "Parallax", "Crowd", "Running")
_CATEGORY = "|".join(
    name.replace("R", "[ _-]?R") if name == "QuickRotation" else name for name in CATEGORIES
)
BUNDLED = "Bundled"


@dataclass(frozen=True)
class EvaluationClip:
    """One input, and the result videos that other methods made of it."""

    __test__ = False
    category: str
    name: str  # The file's stem.
    path: Path
    peers: dict[str, Path] = field(default_factory=dict)


def find_clips(folder: Path) -> list[EvaluationClip]:
    """The clips of NUS as people unpack it, of any other folder, or one file. `Nstb.avi` is the Bundled
    method's result for `N.avi`, never an input."""
    root, videos = (folder.parent, [folder]) if folder.is_file() else (folder, find_videos(folder))
    results = {
        (path.parent, path.stem[:-3]): path
        for path in videos
        if re.fullmatch(r"\d+stb", path.stem, re.I)
    }
    inputs = [path for path in videos if path not in results.values()]
    clips = []
    for path in inputs:
        bundled = results.pop((path.parent, path.stem), None)
        clips.append(
            EvaluationClip(
                _category(path, root), path.stem, path, {BUNDLED: bundled} if bundled else {}
            )
        )
    for orphan in results.values():
        _LOG.warning("%s: a Bundled result without its input; ignored", orphan)
    if not clips:
        raise InputError(f"{folder}: holds no input clips")
    # Two files may share a category and a stem; their paths then tell them apart.
    names = [(clip.category, clip.name) for clip in clips]
    return [
        clip
        if names.count(name) == 1
        else EvaluationClip(
            clip.category, clip.path.relative_to(root).as_posix(), clip.path, clip.peers
        )
        for clip, name in zip(clips, names, strict=True)
    ]


def attach_peers(clips: list[EvaluationClip], folders: Iterable[str]) -> None:
    """Add the result videos in each `DIR` or `NAME=DIR` to the clips that they belong to.

    A result is `Category/clip.ext`, `Category_clip.ext`, or `clip.ext` where only one clip has that name. Text
    after the clip's name, as in `Regular_0_meshflow.mp4`, names the method; otherwise the folder does.
    """
    for entry in folders:
        label, _, place = (
            ("", "", entry) if Path(entry).exists() or "=" not in entry else entry.partition("=")
        )
        folder, matched = Path(place), 0
        for path in find_videos(folder):
            found = _match(path, folder, clips)
            if found is None:
                _LOG.warning("%s: belongs to no single clip; ignored", path)
                continue
            clip, suffix = found
            method = label or suffix or folder.resolve().name
            if clip.peers.setdefault(method, path) != path:
                raise InputError(
                    f"{path} and {clip.peers[method]} are both {method}'s result for {clip.category}/{clip.name}"
                )
            matched += 1
        if not matched:
            raise InputError(f"{folder}: none of its videos is named after a clip")


def _category(path: Path, root: Path) -> str:
    within = path.parent.relative_to(root)
    for part in (*reversed(within.parts), root.resolve().name):
        if re.fullmatch(_CATEGORY, part, re.I):
            return _spelt(part)
    return within.as_posix() if within.parts else "Clips"


def _spelt(category: str) -> str:
    return next(
        name for name in CATEGORIES if name.lower() == re.sub("[ _-]", "", category).lower()
    )


def _match(
    path: Path, folder: Path, clips: list[EvaluationClip]
) -> tuple[EvaluationClip, str] | None:
    category, stem = _category(path, folder), path.stem
    if prefix := re.match(f"({_CATEGORY})[ _-]", stem, re.I):
        category, stem = _spelt(prefix[1]), stem[prefix.end() :]
    found = []
    for clip in clips:
        name = "|".join(map(re.escape, (clip.path.stem, f"{clip.category}_{clip.path.stem}")))
        for text, fits in (
            (stem, category in (clip.category, "Clips")),
            (path.stem, category == "Clips" or prefix),
        ):
            if fits and (match := re.fullmatch(f"(?:{name})(?:[ _.-](.+)|(stb))?", text, re.I)):
                found.append((clip, match[1] or ""))
                break
    shortest = [each for each in found if len(each[1]) == min(len(suffix) for _, suffix in found)]
    return shortest[0] if len(shortest) == 1 else None
