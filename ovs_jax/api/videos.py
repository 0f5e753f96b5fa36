"""The public functions on video files. docs/api.md is their manual."""

import contextlib
import dataclasses
from collections.abc import Callable, Generator, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from ovs_jax.api.frame_arrays import as_array
from ovs_jax.errors import DamagedInputError, InputError
from ovs_jax.frames import Clip, Frame
from ovs_jax.geometry import Size
from ovs_jax.pipeline.controls import Controls, Options, check_pad, read_options
from ovs_jax.pipeline.exchange import export_warps, render_given, run_with_warps
from ovs_jax.pipeline.framing import find_framing, no_bars
from ovs_jax.pipeline.journal import Journal
from ovs_jax.pipeline.plot import check_plot, write_plot
from ovs_jax.pipeline.record import Records
from ovs_jax.pipeline.refill import find_shown_frames, recover_warps, with_frames
from ovs_jax.pipeline.run import run_pipeline
from ovs_jax.pipeline.stabilize import leave_unmoved, smooth_camera
from ovs_jax.runtime.devices import prefetch_on_device
from ovs_jax.runtime.files import check_output
from ovs_jax.runtime.streams import read_once
from ovs_jax.video import pixels
from ovs_jax.video.encoder import Encoding
from ovs_jax.video.retime import retime, with_stamps
from ovs_jax.video.source import Source, open_for_warping, open_source
from ovs_jax.video.writer import write_like
from ovs_jax.warps.file import Warps, read_warps_or_array
from ovs_jax.weights.load import Preset, load_model

# By default, analysis runs ahead of rendering by about the sum of these two.
_LEAD_SECONDS = 5
_LEAD_FRAMES = 100
_MOST_KEPT_BYTES = 384 * 2**20  # Of decoded frames. That is the lead at 720p.

# Any thread may call it with the frames' worth of work just done, and the clip's length if known.
Progress = Callable[[float, int | None], None]


class Summary(NamedTuple):
    """What a run wrote. Only `stabilize_video` gives the last five.

    Attributes:
        frames: How many there are.
        unseen: The share of the pixels that no frame saw.
        synthesized: The share of the pixels that lay outside their own frame.
        shake_removed: The share of the shake that is gone, by the pipeline's own measurement of the
            motion. It is None if there was no shake.
        eased: From when to when smoothing eased off, in seconds of the output.
        doubtful: From when to when the border may show a fault, likewise.
        zoom: The greatest zoom that hid a border. It is 1 if there was none.
    """

    frames: int
    unseen: float
    synthesized: float | None = None
    shake_removed: float | None = None
    eased: tuple[tuple[float, float], ...] = ()
    doubtful: tuple[tuple[float, float], ...] = ()
    zoom: float = 1.0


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
    """Steadies a video, in memory that does not grow with its length.

    Args:
        source: A video file, or a folder of images.
        output: The file to write. Its ending picks the container.
        start: The second of the input to start at.
        end: The second to end at.
        save_warps: A file to save the `Warps` in.
        plot: A picture to draw the camera's path in.
        encoding: The codec and its quality.
        overwrite: Whether existing outputs may be replaced.
        progress: Is told of the work done.
        **options: As for `stabilize`.
    """
    inputs = (source, options.get("ignore"), options.get("weights"))
    _check_outputs((output, save_warps, plot), inputs, overwrite)
    if plot is not None:
        check_plot(Path(plot))
    video = open_for_warping(source, start, end)
    controls = read_options(options)
    unwatched = video.clip()
    clip = _input_clip(video, progress, controls.model.config.stabilizer.holds_views)
    journal = Journal(keep_warps=save_warps is not None)

    def with_journal(records: Records) -> Records:
        for record in records:
            journal.add(record)
            yield record
        # These are saved before the video takes its name, so that it appears only if they did.
        if save_warps is not None and journal.warps:
            export_warps(journal.warps, unwatched).save(save_warps, overwrite=overwrite)
        if plot is not None:
            write_plot(journal.paths(), Path(plot), clip.orientation)

    def encode(records: Records) -> Summary:
        size = _doubled_width(clip) if controls.view == "compare" else clip.size
        return _write(with_journal(records), video, size, output, encoding)

    stage = partial(smooth_camera, clip=clip, controls=controls)
    summary = run_pipeline(clip, find_framing(unwatched), stage, encode, controls)
    return summary._replace(
        synthesized=journal.synthesized(),
        shake_removed=journal.shake_removed(),
        eased=tuple(journal.eased()),
        doubtful=tuple(journal.doubtful()),
        zoom=journal.zoom(),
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
    """Does what `render` does, to a file. `warps` may also name a warp file or a NumPy file."""
    _check_outputs([output], (source, warps, weights), overwrite)
    video = open_for_warping(source)
    if isinstance(warps, str | Path):
        warps = read_warps_or_array(Path(warps))
    if not isinstance(warps, Warps):
        warps = np.atleast_1d(as_array(warps, "warps"))
    # A header's count is not exact, so only a gross mismatch is refused before the frames are read.
    if video.count and abs(len(warps) - video.count) > 10 + video.count / 2:
        raise InputError(f"there are {len(warps)} warps for about {video.count} frames")
    clip = _input_clip(video, progress)
    encode = partial(_write, video=video, size=clip.size, output=output, encoding=encoding)
    return render_given(clip, warps, load_model(preset, weights), convention, made_at, encode)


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
    """Does what `refill` does, to files.

    The output has the result's frames, each at its time in the original, with the original's size
    and its sound for that stretch.
    """
    _check_outputs([output], (source, stabilized, weights), overwrite)
    video = open_for_warping(source)
    result = open_source(stabilized)
    model = load_model(preset, weights)
    readings = 4  # The result's first, and three of the original's frames that it shows.
    watched_result = _watched(result.clip(), progress, readings, result.count)
    indices = find_shown_frames(video.clip(), watched_result)
    part, stamps = retime(video, indices)
    shown = with_frames(_shared_reading(video), indices)
    clip = dataclasses.replace(shown, frames=lambda: with_stamps(shown.frames(), stamps, video))
    clip = _watched(clip, progress, readings, len(indices))
    encode = partial(_write, video=part, size=clip.size, output=output, encoding=encoding)
    return run_with_warps(recover_warps(clip, result.clip()), clip, no_bars, model, encode)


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
    """Does what `expand` does, to a file."""
    _check_outputs([output], (source, weights), overwrite)
    video = open_for_warping(source)
    pad = check_pad(pad, video.size)
    clip = _input_clip(video, progress)
    controls = Controls(load_model(preset, weights), pad=pad)
    size = (video.size[0] + 2 * pad, video.size[1] + 2 * pad)
    encode = partial(_write, video=video, size=size, output=output, encoding=encoding)
    return run_pipeline(clip, no_bars, leave_unmoved, encode, controls)


def _check_outputs(outputs: Any, inputs: tuple[Any, ...], overwrite: bool) -> None:
    """Refuses outputs that would harm a file or each other. What is not a name is passed over."""
    input_paths = [Path(name) for name in inputs if isinstance(name, str | Path)]
    paths = [Path(name) for name in outputs if name is not None]
    for path in paths:
        check_output(path, *input_paths, overwrite=overwrite)
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("the video, the warps and the plot each need a name of their own")


def _doubled_width(clip: Clip) -> Size:
    """Returns the stored size of frames that a player shows twice as wide."""
    height, width = clip.size
    return (2 * height, width) if clip.orientation.swaps_axes else (height, 2 * width)


def _shared_reading(video: Source) -> Clip:
    """Returns a video as a clip that is decoded only once, if its look-ahead fits in memory."""
    clip = video.clip()
    lead = round(_LEAD_SECONDS * video.rate) + _LEAD_FRAMES
    planes = pixels.black_frame(video.size, video.coding).planes
    if lead * sum(plane.buffer_size for plane in planes) > _MOST_KEPT_BYTES:
        return clip
    return dataclasses.replace(clip, frames=read_once(clip.frames, lead))


def _input_clip(video: Source, progress: Progress | None, with_plates: bool = False) -> Clip:
    """Returns a video's shared reading, for the pipeline to read twice, or thrice with plates."""
    readings = 3 if with_plates else 2
    return _watched(_shared_reading(video), progress, readings, count=video.count)


def _watched(clip: Clip, progress: Progress | None, readings: int, count: int | None) -> Clip:
    """Returns a clip of about `count` frames that reports 1 / `readings` for each that is read."""
    if progress is None:
        return clip
    if not callable(progress):
        expected = "a function of the work done and the total"
        raise InputError(f"progress must be {expected}, not {progress!r}")

    def frames() -> Iterator[Frame]:
        for frame in clip.frames():
            progress(1 / readings, count)
            yield frame

    return dataclasses.replace(clip, frames=frames)


def _write(
    records: Records, video: Source, size: Size, output: str | Path, encoding: Encoding
) -> Summary:
    """Encodes finished frames with the input's other tracks, while another thread renders."""
    count, unseen = 0, 0.0

    def frames() -> Generator[Frame, None, None]:
        nonlocal count, unseen
        for record in prefetch_on_device(records):
            count += 1
            unseen += np.count_nonzero(record.unseen) / record.unseen.size
            yield record.frame

    with contextlib.closing(frames()) as stream:
        write_like(video, stream, size, Path(output), encoding)
    if damage := video.damage():
        saved = f"the {count} readable frames are saved in {output}"
        raise DamagedInputError(f"{video.path}: {damage}; {saved}")
    return Summary(count, unseen / count)
