"""Whole clips through the stages. Analysis runs ahead on a reading of its own, so that the frames waiting
for their warp are not held in memory."""

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator

import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.pipeline.analyze import analyze
from ovs_jax.pipeline.bars import Bars, crop, picture_size, with_bars
from ovs_jax.pipeline.render import render_stream
from ovs_jax.pipeline.streams import noting, prefetch
from ovs_jax.stabilizers import find_stabilizer
from ovs_jax.types import Canvas, Clip, Frame, Link, Model, Step

Output = Generator[tuple[Frame, np.ndarray], None, None]  # Each frame, and the mask of what no frame saw.


def stabilize_clip(clip: Clip, bars: Bars, model: Model) -> Output:
    """The steadied frames, with the bars left where they are."""
    stabilizer, canvas = find_stabilizer(model.config.stabilizer.name), canvas_for(clip, bars, model)
    return _run(clip, bars, model, 0, lambda steps: stabilizer(steps, canvas, model.config))


def render_clip(clip: Clip, warps: Iterable[np.ndarray], model: Model) -> Output:
    """The frames moved by the given warps, in the form that `render_stream` takes."""
    return _run(clip, Bars(), model, 0, lambda steps: (warp for _, warp in zip(steps, warps, strict=True)))


def expand_clip(clip: Clip, pad: int, model: Model) -> Output:
    """The frames unmoved, with `pad` more pixels of the scene on every side."""
    return _run(clip, Bars(), model, pad, lambda steps: (np.zeros((2, 2, 2), np.float32) for _ in steps))


def check_pad(pad: int, size: tuple[int, int]) -> None:
    """Refuse a padding that is negative, fractional, or wider than the frame is long."""
    most = max(*size, 256)
    if not (0 <= pad <= most and pad == int(pad)):
        raise InputError(f"pad must be a whole number of pixels from 0 to {most}, not {pad}")


def canvas_for(clip: Clip, bars: Bars, model: Model) -> Canvas:
    """The canvas that the picture between the bars is analysed on, with square pixels."""
    height, width = picture_size(clip.size, bars)
    return Canvas.fit(height, width * clip.pixel_aspect, model.config.canvas)


def analyze_clip(clip: Clip, bars: Bars, model: Model) -> Iterator[Step]:
    """The first reading."""
    pictures = (frame._replace(planes=crop(frame.planes, bars)) for frame in clip.frames())
    return analyze(pictures, clip.levels, canvas_for(clip, bars, model), model)


def render_planned(
    clip: Clip, bars: Bars, plan: Iterable[tuple[Link, np.ndarray]], model: Model, pad: int = 0
) -> Output:
    """The second reading, given each frame's link and warp."""
    plan, warps = noting(plan, lambda pair: pair[1])
    # Only bars need the original's pixels again.
    frames, originals = noting(clip.frames(), lambda frame: frame if any(bars) else frame._replace(planes=()))
    inputs = ((crop(frame.planes, bars), link) for (link, _), frame in zip(plan, frames, strict=True))
    for planes, unseen in render_stream(inputs, warps, clip.levels, canvas_for(clip, bars, model), model, pad):
        original = next(originals)
        yield original._replace(planes=with_bars(planes, original.planes, bars)), unseen


def _run(
    clip: Clip, bars: Bars, model: Model, pad: int, warps_for: Callable[[Iterable[Step]], Iterator[np.ndarray]]
) -> Output:
    steps, links = noting(analyze_clip(clip, bars, model), lambda step: step.link)
    with contextlib.closing(prefetch(((next(links), warp) for warp in warps_for(steps)), ahead=32)) as plan:
        yield from render_planned(clip, bars, plan, model, pad)
