"""The public functions on video files."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from ovs_jax.api.arrays import as_array
from ovs_jax.errors import DamagedInputError, InputError
from ovs_jax.frames import Clip, Frame
from ovs_jax.pipeline.clips import Output, check_pad, expand_clip, stabilize_clip
from ovs_jax.pipeline.controls import Options, read_options
from ovs_jax.pipeline.exchange import export_warps, refill_clip, render_given
from ovs_jax.pipeline.framing import find_framing
from ovs_jax.pipeline.journal import Journal
from ovs_jax.pipeline.plot import check_plot, write_plot
from ovs_jax.runtime.files import check_output
from ovs_jax.runtime.streams import prefetch, read_once
from ovs_jax.video import pixels
from ovs_jax.video.encoder import Encoding
from ovs_jax.video.source import Source, open_for_warping, open_source
from ovs_jax.video.writer import write_like
from ovs_jax.warps.file import Warps, read_any
from ovs_jax.weights.load import Preset, load_model

_LEAD_SECONDS, _LEAD_FRAMES = (
    5,
    100,
)  # Together, about how far analysis runs ahead of drawing by default.
_MOST_KEPT = 384 * 2**20  # Bytes of decoded frames: that lead at 720p.

# Called from any thread with the frames' worth of work just done, and the clip's length if that is known.
Progress = Callable[[float, int | None], None]


class Summary(NamedTuple):
    """What a run wrote. The last three are `stabilize_video`'s."""

    frames: int
    unseen: float  # The share of pixels that no frame saw.
    synthesized: float | None = None  # The share that lay outside their own frame.
    shake_removed: float | None = (
        None  # By the pipeline's own measure of the motion; None if there was no shake.
    )
    eased: tuple[
        tuple[float, float], ...
    ] = ()  # From when to when smoothing eased off, in seconds of the output.


def stabilize_video(
    source: str | Path,
    output: str | Path,
    *,
    start: float | None = None,
    end: float | None = None,
    save_warps: str | Path | None = None,
    plot: str | Path | None = None,
    encoding: Encoding = Encoding(),
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Summary:
    """Steady a video file, or a folder of images, in memory that does not grow with its length."""
    outputs = [Path(each) for each in (output, save_warps, plot) if each is not None]
    inputs = [
        Path(each)
        for each in (source, options.get("ignore"), options.get("weights"))
        if isinstance(each, str | Path)
    ]
    for path in outputs:
        check_output(path, *inputs, overwrite=overwrite)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("the video, the warps and the plot each need a name of their own")
    if plot is not None:
        check_plot(Path(plot))
    video, controls, journal = (
        open_for_warping(source, start, end),
        read_options(options),
        Journal(keep_warps=save_warps is not None),
    )
    clip = video.clip()

    def frames() -> Output:
        yield from stabilize_clip(_watched(video, progress), find_framing(clip), controls, journal)
        if save_warps is not None and journal.warps:
            export_warps(journal.warps, clip).save(save_warps, overwrite=overwrite)
        if plot is not None:
            write_plot(journal.paths(), Path(plot), clip.orientation)

    size = np.array(clip.size)
    size[0 if clip.orientation.swaps_axes else 1] *= 1 + (controls.view == "compare")
    summary = _write(video, frames(), tuple(size.tolist()), Path(output), encoding)
    return Summary(
        summary.frames,
        summary.unseen,
        journal.synthesized(),
        journal.shake_removed(),
        tuple(journal.eased()),
    )


def render_video(
    source: str | Path,
    warps: Any,
    output: str | Path,
    *,
    convention: str | None = None,
    made_at: tuple[int, int] | None = None,
    preset: Preset = None,
    weights: str | Path | None = None,
    encoding: Encoding = Encoding(),
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Summary:
    """`render` for a file. `warps` may also be the name of a warp file, or of a NumPy file with one array."""
    check_output(
        Path(output),
        *(Path(each) for each in (source, warps) if isinstance(each, str | Path)),
        overwrite=overwrite,
    )
    video = open_for_warping(source)
    given = read_any(Path(warps)) if isinstance(warps, str | Path) else warps
    given = given if isinstance(given, Warps) else np.atleast_1d(as_array(given, "warps"))
    if (
        video.count and abs(len(given) - video.count) > 10 + video.count / 2
    ):  # A header's count is not exact.
        raise InputError(f"there are {len(given)} warps for about {video.count} frames")
    clip = _watched(video, progress)
    frames = render_given(clip, given, load_model(preset, weights), convention, made_at)
    return _write(video, frames, clip.size, Path(output), encoding)


def refill_video(
    source: str | Path,
    stabilized: str | Path,
    output: str | Path,
    *,
    preset: Preset = None,
    weights: str | Path | None = None,
    encoding: Encoding = Encoding(),
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Summary:
    """`refill` for files. The output has the original's size, timing and sound."""
    check_output(Path(output), Path(source), Path(stabilized), overwrite=overwrite)
    video, other = open_for_warping(source), open_source(stabilized)
    clip = _watched(video, progress, readings=3)
    return _write(
        video,
        refill_clip(clip, other.clip(), load_model(preset, weights)),
        clip.size,
        Path(output),
        encoding,
    )


def expand_video(
    source: str | Path,
    output: str | Path,
    pad: int = 80,
    *,
    preset: Preset = None,
    weights: str | Path | None = None,
    encoding: Encoding = Encoding(),
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Summary:
    """Write a video with `pad` more pixels of the scene on every side."""
    check_output(Path(output), Path(source), overwrite=overwrite)
    video = open_for_warping(source)
    pad = check_pad(pad, video.size)
    size = (video.size[0] + 2 * pad, video.size[1] + 2 * pad)
    frames = expand_clip(_watched(video, progress), pad, load_model(preset, weights))
    return _write(video, frames, size, Path(output), encoding)


def _watched(video: Source, progress: Progress | None, readings: int = 2) -> Clip:
    """The pipeline reads a clip to analyse and again to render, so each frame read is part of a frame's work.
    Where the frames between the two are small enough to keep, they are decoded once."""
    if progress is not None and not callable(progress):
        raise InputError(
            f"progress must be a function of the work done and the total, not {progress!r}"
        )
    clip, lead = video.clip(), round(_LEAD_SECONDS * video.rate) + _LEAD_FRAMES
    fits = (
        lead
        * sum(plane.buffer_size for plane in pixels.black_frame(video.size, video.coding).planes)
        <= _MOST_KEPT
    )
    read = read_once(clip.frames, lead) if fits else clip.frames

    def frames() -> Iterator[Frame]:
        for frame in read():
            if progress:
                progress(1 / readings, video.count)
            yield frame

    return dataclasses.replace(clip, frames=frames)


def _write(
    video: Source, rendered: Output, size: tuple[int, int], path: Path, encoding: Encoding
) -> Summary:
    count, unseen = 0, 0.0

    def frames() -> Iterator[Frame]:
        nonlocal count, unseen
        for frame, mask in prefetch(rendered):
            count, unseen = count + 1, unseen + np.count_nonzero(mask) / mask.size
            yield frame

    with contextlib.closing(frames()) as stream:  # type: ignore[type-var]
        write_like(video, stream, size, path, encoding)
    if damage := video.damage():
        raise DamagedInputError(
            f"{video.path}: {damage}; the {count} readable frames are saved in {path}"
        )
    return Summary(count, unseen / count)
