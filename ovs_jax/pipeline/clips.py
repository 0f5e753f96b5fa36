"""Whole clips through the stages, one part after another; a part ends where the black bars change.

Analysis runs ahead on a reading of its own, so that the frames waiting for their warp are not held
in memory.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.errors import InputError, check_number
from ovs_jax.frames import Clip, Frame
from ovs_jax.geometry import Canvas
from ovs_jax.ops.sample import CUBIC_MARGINS, SPARE_ROWS
from ovs_jax.pipeline.analyze import analyze
from ovs_jax.pipeline.bars import Bars, crop, picture_size, with_bars
from ovs_jax.pipeline.controls import Controls
from ovs_jax.pipeline.framing import Framing, no_bars
from ovs_jax.pipeline.journal import Journal
from ovs_jax.pipeline.paint import beside, paint
from ovs_jax.pipeline.render import STILL, render_stream
from ovs_jax.pipeline.zoom import centered, least_zoom, zoomed
from ovs_jax.runtime.streams import Backlog, Spool, noting, prefetch
from ovs_jax.stabilizers import find_stabilizer
from ovs_jax.types import FrameMotion, Model, Move, PairMotion
from ovs_jax.warps.file import dense

Output = Generator[
    tuple[Frame, np.ndarray], None, None
]  # Each frame, and the mask of what no frame saw.
Planned = tuple[FrameMotion, Move]


class Part(NamedTuple):
    """Frames with the same bars. Its plan must be read to the end before the next part is asked for."""

    bars: Bars
    plan: Iterator[Planned]


def plan_stabilized(
    clip: Clip, framing: Framing, controls: Controls, journal: Journal | None = None
) -> Iterator[Part]:
    """The first reading, and the stabiliser's move for each frame."""
    model = controls.model
    if clip.orientation.swaps_axes:  # The user's x is the viewer's.
        swapped = dataclasses.replace(own := model.config.stabilizer, x=own.y, y=own.x)
        model = model._replace(config=dataclasses.replace(model.config, stabilizer=swapped))
    stabilizer, mesh_shape = find_stabilizer(model.config.stabilizer.name), None

    def plan(bars: Bars, frames: Iterator[Frame]) -> Iterator[Planned]:
        nonlocal mesh_shape
        canvas = canvas_for(clip, bars, model)
        with contextlib.closing(Backlog[FrameMotion]()) as backlog:
            steps = backlog.passing(analyze_frames(frames, clip, bars, model, controls.ignore))
            planned: Iterator[Planned] = (
                (backlog.pop(), move) for move in stabilizer(steps, canvas, model)
            )
            for step, move in (
                _zoomed_in(planned, controls.max_zoom) if controls.max_zoom > 1 else planned
            ):
                mesh_shape = mesh_shape or move.warp.shape[:2]
                if move.warp.shape[:2] != mesh_shape:  # A clip's warps are kept as one array.
                    move = move._replace(warp=dense(move.warp, mesh_shape))
                if journal:
                    journal.add(step, move, canvas, bars)
                yield step, move

    return (Part(bars, plan(bars, frames)) for bars, frames in _split(clip, framing))


def stabilize_clip(
    clip: Clip, framing: Framing, controls: Controls, journal: Journal | None = None
) -> Output:
    """The steadied frames, with the bars left where they are."""
    return _run(clip, plan_stabilized(clip, framing, controls, journal), controls, rehearse=True)


def render_clip(clip: Clip, framing: Framing, warps: Iterable[np.ndarray], model: Model) -> Output:
    """The frames moved by the given warps, in the form that `render_stream` takes."""
    given, count = iter(warps), 0

    def plan(bars: Bars, frames: Iterator[Frame]) -> Iterator[Planned]:
        nonlocal count
        for step in analyze_frames(frames, clip, bars, model):
            if (warp := next(given, None)) is None:
                raise InputError(f"there are only {count} warps, and the clip has more frames")
            count += 1
            yield step, Move(warp)

    yield from _run(
        clip,
        (Part(bars, plan(bars, frames)) for bars, frames in _split(clip, framing)),
        Controls(model),
    )
    if spare := sum(1 for _ in given):
        raise InputError(f"there are {count + spare} warps for {count} frames")


def expand_clip(clip: Clip, pad: int, model: Model) -> Output:
    """The frames unmoved, with `pad` more pixels of the scene on every side."""
    parts = (
        Part(bars, ((step, Move(STILL)) for step in analyze_frames(frames, clip, bars, model)))
        for bars, frames in _split(clip, no_bars)
    )
    return _run(clip, parts, Controls(model), pad, rehearse=True)


def check_pad(pad: int, size: tuple[int, int]) -> int:
    """Returns a padding, unless it is negative, fractional, or wider than the frame is long."""
    most = max(*size, 256)
    if not 0 <= check_number("pad", pad) <= most or pad != int(pad):
        raise InputError(f"pad must be a whole number of pixels from 0 to {most}, not {pad}")
    return int(pad)


def canvas_for(clip: Clip, bars: Bars, model: Model) -> Canvas:
    """The canvas that the picture between the bars is analysed on, with square pixels."""
    height, width = picture_size(clip.size, bars)
    most = 2**31 // (2 * model.config.synthesis.reach + 1)  # The ring of frames has 32-bit indices.
    if (height + sum(CUBIC_MARGINS) + 2 * SPARE_ROWS) * (width + sum(CUBIC_MARGINS)) > most:
        raise InputError(
            f"frames of {width}x{height} are over this preset's limit of {most // 10**6} megapixels"
        )
    return Canvas.fit(height, width * clip.pixel_aspect, model.config.canvas)


def analyze_frames(
    frames: Iterable[Frame], clip: Clip, bars: Bars, model: Model, ignore: np.ndarray | None = None
) -> Iterator[FrameMotion]:
    """Analyses one part of a clip. `ignore` is a mask over the frame as a player shows it."""
    canvas, usable = canvas_for(clip, bars, model), None
    if ignore is not None:
        stored = np.ascontiguousarray(clip.orientation.inverse().image(ignore), np.uint8)
        if (stored.shape[0] - stored.shape[1]) * (
            clip.size[0] - clip.size[1] * clip.pixel_aspect
        ) < 0:
            raise InputError(
                "the mask to ignore lies the other way from the frames: one is upright, and one is wide"
            )
        (picture,) = crop((cv2.resize(stored * 255, clip.size[::-1]),), bars)
        usable = (cv2.resize(picture, canvas.size[::-1], interpolation=cv2.INTER_AREA) == 0).astype(
            np.uint8
        )
    pictures = (frame._replace(planes=crop(frame.planes, bars)) for frame in frames)
    return analyze(pictures, clip.levels, canvas, model, usable)


def render_planned(
    frames: Iterator[Frame],
    clip: Clip,
    bars: Bars,
    plan: Iterable[tuple[PairMotion, np.ndarray]],
    controls: Controls,
    pad: int = 0,
    *,
    rehearse: bool = False,
) -> Output:
    """Renders one part of a clip, given each frame's link and warp. It takes no frame beyond the part."""
    model, compared = controls.model, controls.view == "compare"
    plan, warps = noting(plan, lambda pair: pair[1])
    warps, used = noting(warps, lambda warp: warp)
    # Only bars and comparisons need the original's pixels again.
    frames, originals = noting(
        frames, lambda frame: frame if any(bars) or compared else frame._replace(planes=())
    )
    pictures, links = (crop(frame.planes, bars) for frame in frames), (link for link, _ in plan)
    canvas = canvas_for(clip, bars, model)
    for planes, unseen in render_stream(
        pictures, links, warps, clip.levels, canvas, model, pad, rehearse=rehearse
    ):
        original = next(originals)
        planes = paint(planes, next(used), clip.levels, black=controls.black, view=controls.view)
        planes = with_bars(planes, original.planes, bars)
        if compared:
            planes = beside(original.planes, planes, clip.orientation)
        yield original._replace(planes=planes), unseen


def _split(clip: Clip, framing: Framing) -> Iterator[tuple[Bars, Iterator[Frame]]]:
    """Starts the first reading, and yields the bars and the frames of each part."""
    numbered = enumerate(prefetch(clip.frames(), ahead=4))
    for bars, part in itertools.groupby(numbered, lambda item: framing(*item)):
        yield bars, (frame for _, frame in part)


def _run(
    clip: Clip, parts: Iterable[Part], controls: Controls, pad: int = 0, *, rehearse: bool = False
) -> Output:
    """The second reading, with each part's plan made ahead on another thread."""
    frames = clip.frames()
    for bars, plan in parts:
        with contextlib.closing(
            prefetch(((step.link, move.warp) for step, move in plan), ahead=32)
        ) as ahead:
            yield from render_planned(frames, clip, bars, ahead, controls, pad, rehearse=rehearse)


def _zoomed_in(plan: Iterable[Planned], most: float) -> Iterator[Planned]:
    """One zoom for a whole part, so the plan has to wait on disk until its last frame is known."""
    with contextlib.closing(Spool(plan)) as kept:
        part = centered(max(least_zoom(move.warp, most) for _, move in kept))
        yield from ((step, move._replace(warp=zoomed(move.warp, part))) for step, move in kept)
