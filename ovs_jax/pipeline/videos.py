"""The public functions on video files."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ovs_jax.errors import DamagedInputError
from ovs_jax.files import check_output
from ovs_jax.pipeline.bars import find_bars
from ovs_jax.pipeline.clips import Output, check_pad, expand_clip, stabilize_clip
from ovs_jax.pipeline.streams import prefetch
from ovs_jax.types import Clip, Frame
from ovs_jax.video.encoder import Encoding
from ovs_jax.video.source import Source, open_source
from ovs_jax.video.writer import write_like
from ovs_jax.weights.load import Preset, load_model

_LOG = logging.getLogger(__name__)

# Called from any thread with the frames' worth of work just done, and the clip's length if that is known.
Progress = Callable[[float, int | None], None]


class Summary(NamedTuple):
    """What a run wrote."""

    frames: int
    unseen: float  # The share of pixels that no frame saw.


def stabilize_video(
    source: str | Path,
    output: str | Path,
    *,
    preset: Preset = None,
    weights: str | Path | None = None,
    stabilizer: str | None = None,
    smoothing: float | None = None,
    encoding: Encoding = Encoding(),
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Summary:
    """Steady a video file, or a folder of images, in memory that does not grow with its length."""
    model = load_model(preset, weights, {"stabilizer.name": stabilizer, "stabilizer.smoothing": smoothing})
    check_output(Path(output), Path(source), overwrite=overwrite)
    video = open_source(source)

    def frames() -> Output:
        yield from stabilize_clip(_watched(video, progress), find_bars(video.clip()), model)

    return _write(video, frames(), 0, Path(output), encoding)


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
    model = load_model(preset, weights)
    check_output(Path(output), Path(source), overwrite=overwrite)
    video = open_source(source)
    check_pad(pad, (video.first.height, video.first.width))
    return _write(video, expand_clip(_watched(video, progress), pad, model), pad, Path(output), encoding)


def _watched(video: Source, progress: Progress | None) -> Clip:
    """The pipeline reads a clip twice, to analyse and to render, so each frame read is half a frame's work."""
    clip = video.clip()

    def frames() -> Iterator[Frame]:
        for frame in clip.frames():
            if progress:
                progress(0.5, video.count)
            yield frame

    return dataclasses.replace(clip, frames=frames)


def _write(video: Source, rendered: Output, pad: int, path: Path, encoding: Encoding) -> Summary:
    count, unseen = 0, 0.0

    def frames() -> Iterator[Frame]:
        nonlocal count, unseen
        if video.first.interlaced_frame:
            _LOG.warning("%s: interlaced; it is deinterlaced and saved as progressive frames", video.path)
        for frame, mask in prefetch(rendered):
            count, unseen = count + 1, unseen + np.count_nonzero(mask) / mask.size
            yield frame

    with contextlib.closing(frames()) as stream:  # type: ignore[type-var]
        write_like(video, stream, (video.first.height + 2 * pad, video.first.width + 2 * pad), path, encoding)
    if video.damage:
        raise DamagedInputError(
            f"{video.path}: broken at {min(video.damage):.2f} s; the {count} readable frames are saved in {path}"
        )
    return Summary(count, unseen / count)
