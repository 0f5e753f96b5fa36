"""Reads the warp files of hosts, which are other stabilisers that OVS is added to."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.frames import Clip
from ovs_jax.geometry import Size
from ovs_jax.pipeline.exchange import frame_signature
from ovs_jax.video.source import open_source
from ovs_jax.warps.conventions import check_convention, convert
from ovs_jax.warps.file import Warps, read_warps_or_array

T = TypeVar("T")
ReadWarps = Callable[[], Iterable[np.ndarray]]  # Starts a reading of one mesh for each frame.


class WarpFormat(NamedTuple):
    """How to read a host's arrays. The fields are the arguments of `conventions.convert`."""

    convention: str | None = None
    made_at: Size | None = None


def warp_formats(
    hosts: Collection[str],
    conventions: Sequence[tuple[str, str]],
    sizes: Sequence[tuple[str, Size]],
) -> dict[str, WarpFormat]:
    """Returns each host's format, from values for a host's name, or under "" for every host."""
    for name, _ in (*conventions, *sizes):
        if name and name not in hosts:
            raise InputError(f"there is no host {name!r} among those that --hosts gave")
    for _, convention in conventions:
        check_convention(convention)
    return {host: WarpFormat(_value(conventions, host), _value(sizes, host)) for host in hosts}


def open_host_warps(
    path: Path, video: Path, warp_format: WarpFormat, max_frames: int | None
) -> ReadWarps:
    """Checks a warp file against the video that it is for.

    Args:
        path: Our warp file, or a NumPy file of one array.
        video: The input, in whose own pixels the warps count, however much it is shrunk to score.
        warp_format: Applies to an array. Our warp file has its own.
        max_frames: How many of the warps are wanted, or None for all.
    """
    warps = read_warps_or_array(path)
    clip = open_source(video).clip()
    count = len(warps) if isinstance(warps, Warps) else len(np.atleast_1d(warps))
    frames = sum(1 for _ in clip.frames())
    if count != frames:
        raise InputError(f"{path}: there are {count} warps for {frames} frames")
    if isinstance(warps, Warps):
        _check_made_for(warps, clip)
        return lambda: _whole_frame_meshes(warps[:max_frames])
    wanted = np.atleast_1d(warps)[:max_frames]
    return lambda: convert(wanted, clip.shown_size, *warp_format)


def _value(named_values: Sequence[tuple[str, T]], host: str) -> T | None:
    by_name = dict(named_values)
    return by_name.get(host, by_name.get(""))


def _check_made_for(warps: Warps, clip: Clip) -> None:
    warps.check_size(clip.shown_size)
    for index, frame in enumerate(clip.frames()):
        warps.check_frame(index, frame_signature(frame, clip))


def _whole_frame_meshes(warps: Warps) -> Iterator[np.ndarray]:
    """Yields meshes that cover the frame with its black bars, as a host's do."""
    if not any(warps.bars) and not warps.changes:
        yield from warps.meshes
        return
    for maps in warps:
        yield from convert(maps[None], warps.size, "pixels", warps.size)
