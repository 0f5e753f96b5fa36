"""Whole clips through the stages. Analysis runs ahead on a reading of its own, so that the frames waiting
for their warp are not held in memory."""

import contextlib
import dataclasses
from collections.abc import Generator, Iterable, Iterator

import cv2
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.ops.sample import CUBIC_MARGINS, SPARE_ROWS
from ovs_jax.pipeline.analyze import analyze
from ovs_jax.pipeline.bars import Bars, crop, picture_size, with_bars
from ovs_jax.pipeline.controls import Controls
from ovs_jax.pipeline.journal import Journal
from ovs_jax.pipeline.paint import beside, paint
from ovs_jax.pipeline.render import STILL, render_stream
from ovs_jax.pipeline.streams import Spool, noting, prefetch
from ovs_jax.pipeline.zoom import centered, least_zoom, zoomed
from ovs_jax.stabilizers import find_stabilizer
from ovs_jax.types import Canvas, Clip, Frame, Link, Model, Move, Step

Output = Generator[tuple[Frame, np.ndarray], None, None]  # Each frame, and the mask of what no frame saw.
Planned = tuple[Step, Move]


def plan_stabilized(clip: Clip, bars: Bars, controls: Controls, journal: Journal | None = None) -> Iterator[Planned]:
    """The first reading, and the stabiliser's move for each frame."""
    model, canvas = controls.model, canvas_for(clip, bars, controls.model)
    if clip.turns % 2:  # The user's x is the viewer's.
        swapped = dataclasses.replace(own := model.config.stabilizer, x=own.y, y=own.x)
        model = model._replace(config=dataclasses.replace(model.config, stabilizer=swapped))
    steps, notes = noting(analyze_clip(clip, bars, model, controls.ignore), lambda step: step)
    plan = ((next(notes), move) for move in find_stabilizer(model.config.stabilizer.name)(steps, canvas, model))

    def noted(planned: Planned) -> Planned:
        if journal:
            journal.add(*planned, canvas)
        return planned

    return map(noted, _zoomed_in(plan, controls.max_zoom) if controls.max_zoom > 1 else plan)


def stabilize_clip(clip: Clip, bars: Bars, controls: Controls, journal: Journal | None = None) -> Output:
    """The steadied frames, with the bars left where they are."""
    return _run(clip, bars, plan_stabilized(clip, bars, controls, journal), controls, rehearse=True)


def render_clip(clip: Clip, bars: Bars, warps: Iterable[np.ndarray], model: Model) -> Output:
    """The frames moved by the given warps, in the form that `render_stream` takes."""

    def plan() -> Iterator[Planned]:
        steps, count = analyze_clip(clip, bars, model), 0
        for count, warp in enumerate(given := iter(warps), 1):
            if (step := next(steps, None)) is None:
                raise InputError(f"there are {count + sum(1 for _ in given)} warps for {count - 1} frames")
            yield step, Move(warp)
        if next(steps, None) is not None:
            raise InputError(f"there are only {count} warps, and the clip has more frames")

    return _run(clip, bars, plan(), Controls(model))


def expand_clip(clip: Clip, pad: int, model: Model) -> Output:
    """The frames unmoved, with `pad` more pixels of the scene on every side."""
    plan = ((step, Move(STILL)) for step in analyze_clip(clip, Bars(), model))
    return _run(clip, Bars(), plan, Controls(model), pad, rehearse=True)


def check_pad(pad: int, size: tuple[int, int]) -> None:
    """Refuse a padding that is negative, fractional, or wider than the frame is long."""
    most = max(*size, 256)
    if not (0 <= pad <= most and pad == int(pad)):
        raise InputError(f"pad must be a whole number of pixels from 0 to {most}, not {pad}")


def canvas_for(clip: Clip, bars: Bars, model: Model) -> Canvas:
    """The canvas that the picture between the bars is analysed on, with square pixels."""
    height, width = picture_size(clip.size, bars)
    most = 2**31 // (2 * model.config.synthesis.reach + 1)  # The ring of frames has 32-bit indices.
    if (height + sum(CUBIC_MARGINS) + 2 * SPARE_ROWS) * (width + sum(CUBIC_MARGINS)) > most:
        raise InputError(f"frames of {width}x{height} are over this preset's limit of {most // 10**6} megapixels")
    return Canvas.fit(height, width * clip.pixel_aspect, model.config.canvas)


def analyze_clip(clip: Clip, bars: Bars, model: Model, ignore: np.ndarray | None = None) -> Iterator[Step]:
    """The first reading. `ignore` is a mask over the frame as a player shows it."""
    canvas, usable = canvas_for(clip, bars, model), None
    if ignore is not None:
        stored = np.ascontiguousarray(np.rot90(ignore, -clip.turns), np.uint8)
        if (stored.shape[0] - stored.shape[1]) * (clip.size[0] - clip.size[1] * clip.pixel_aspect) < 0:
            raise InputError("the mask to ignore lies the other way from the frames: one is upright, and one is wide")
        (picture,) = crop((cv2.resize(stored * 255, clip.size[::-1]),), bars)
        usable = (cv2.resize(picture, canvas.size[::-1], interpolation=cv2.INTER_AREA) == 0).astype(np.uint8)
    pictures = (frame._replace(planes=crop(frame.planes, bars)) for frame in prefetch(clip.frames(), ahead=4))
    return analyze(pictures, clip.levels, canvas, model, usable)


def render_planned(
    clip: Clip,
    bars: Bars,
    plan: Iterable[tuple[Link, np.ndarray]],
    controls: Controls,
    pad: int = 0,
    *,
    rehearse: bool = False,
) -> Output:
    """The second reading, given each frame's link and warp."""
    model, compared = controls.model, controls.view == "compare"
    plan, warps = noting(plan, lambda pair: pair[1])
    warps, used = noting(warps, lambda warp: warp)
    # Only bars and comparisons need the original's pixels again.
    frames, originals = noting(
        clip.frames(), lambda frame: frame if any(bars) or compared else frame._replace(planes=())
    )
    pictures, links = (crop(frame.planes, bars) for frame in frames), (link for link, _ in plan)
    canvas = canvas_for(clip, bars, model)
    for planes, unseen in render_stream(pictures, links, warps, clip.levels, canvas, model, pad, rehearse=rehearse):
        original = next(originals)
        planes = paint(planes, next(used), clip.levels, black=controls.black, view=controls.view)
        planes = with_bars(planes, original.planes, bars)
        yield original._replace(planes=beside(original.planes, planes, clip.turns) if compared else planes), unseen


def _run(
    clip: Clip, bars: Bars, plan: Iterable[Planned], controls: Controls, pad: int = 0, *, rehearse: bool = False
) -> Output:
    with contextlib.closing(prefetch(((step.link, move.warp) for step, move in plan), ahead=32)) as ahead:
        yield from render_planned(clip, bars, ahead, controls, pad, rehearse=rehearse)


def _zoomed_in(plan: Iterable[Planned], most: float) -> Iterator[Planned]:
    """One zoom for the whole clip, so the plan has to wait on disk until its last frame is known."""
    with contextlib.closing(Spool(plan)) as kept:
        part = centered(max(least_zoom(move.warp, most) for _, move in kept))
        yield from ((step, move._replace(warp=zoomed(move.warp, part))) for step, move in kept)
