"""Rendering: a stream of frames, their links and their warps, to a stream of full frames."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from ovs_jax.devices import fetched
from ovs_jax.pipeline.iterative import expand_iteratively
from ovs_jax.pipeline.streams import noting
from ovs_jax.pipeline.thumbnails import padded, thumbnails
from ovs_jax.synthesis.border import plan_border
from ovs_jax.synthesis.draw import draw, draw_from_canvas
from ovs_jax.synthesis.layout import PlaneLayout, outside_tiles, plane_layouts, shown_rows
from ovs_jax.synthesis.window import slide
from ovs_jax.types import Canvas, Levels, Link, Model, Nearby, Planes, Thumbnails


class Rendered(NamedTuple):
    """One output frame."""

    planes: Planes
    unseen: np.ndarray  # (H, W): true where no frame saw the pixel.


class _Held(NamedTuple):
    """What the window keeps of each frame."""

    planes: Planes  # Padded for bicubic sampling.
    thumbnails: Thumbnails
    link: Link


class _Setup(NamedTuple):
    layouts: list[PlaneLayout]
    blacks: np.ndarray  # What each plane shows where no frame saw; NaN for the nearest seen pixel.
    levels: Levels
    canvas: Canvas
    model: Model


_Drawn = list[tuple[Array, Array]]  # Each plane, and its unseen pixels.


def render_stream(
    frames: Iterable[tuple[Planes, Link]],
    warps: Iterable[np.ndarray],
    levels: Levels,
    canvas: Canvas,
    model: Model,
    pad: int = 0,
) -> Iterator[Rendered]:
    """Each frame moved by its warp and filled from its neighbours, `pad` pixels larger on every side.

    A warp is a mesh (see `ops.mesh`) of displacements from output to input, as shares of the frame's width
    and height. A frame's warp is asked for only after the frame itself.
    """
    frames = iter(frames)
    first = next(frames)
    sizes = [(plane.shape[0], plane.shape[1]) for plane in first[0]]
    layouts = plane_layouts(sizes, levels.peak, canvas, pad, model.config.fusion.tiles)
    blacks = np.full(len(layouts), np.nan, "f4") if model.config.synthesis.fill else np.array(levels.black, "f4")
    schedule = _chained if model.config.synthesis.schedule == "chained" else _iterative
    setup = _Setup(layouts, blacks, levels, canvas, model)
    for drawn in fetched(schedule(itertools.chain([first], frames), iter(warps), setup)):
        planes = tuple(_trim(plane, layout) for (plane, _), layout in zip(drawn, layouts, strict=True))
        yield Rendered(planes, _trim(drawn[0][1], layouts[0]))


def _chained(frames: Iterable[tuple[Planes, Link]], warps: Iterator[np.ndarray], setup: _Setup) -> Iterator[_Drawn]:
    layouts, blacks, levels, canvas, model = setup
    config, full = model.config.synthesis, layouts[0]
    lines = tuple(
        ((np.arange(count + 1) * tile - pad + 0.5) * (side / length) - 0.5).astype(np.float32)
        for count, tile, pad, side, length in zip(full.tiles, full.tile, full.pad, canvas.size, full.size, strict=True)
    )
    borders = model.config.for_borders()

    def hold(planes: Planes, link: Link) -> _Held:
        return _Held(padded(planes), thumbnails(planes, levels, canvas, model.config), link)

    for ring, center in slide(itertools.starmap(hold, frames), config.reach):
        warp = next(warps)
        shown = {layout: shown_rows(warp, layout) for layout in set(layouts)}
        outside = outside_tiles(shown[full], full)
        nearby = Nearby(ring.link, ring.thumbnails, np.float32(levels.peak), center)
        border = plan_border(nearby, warp, outside, lines, model.variables.get("fusion"), canvas, borders)
        yield [
            draw(stack, center, shown[layout], border, np.int32(index), blacks[index], layout)
            for index, (stack, layout) in enumerate(zip(ring.planes, layouts, strict=True))
        ]


def _iterative(frames: Iterable[tuple[Planes, Link]], warps: Iterator[np.ndarray], setup: _Setup) -> Iterator[_Drawn]:
    layouts, blacks, levels, canvas, model = setup
    frames, originals = noting(frames, lambda frame: frame[0])
    for expanded in expand_iteratively(frames, levels, canvas, model):
        warp = next(warps)
        yield [
            draw_from_canvas(
                plane,
                shown_rows(warp, layout),
                expanded.image[..., index],
                expanded.seen,
                blacks[index],
                layout,
                canvas,
            )
            for index, (plane, layout) in enumerate(zip(padded(next(originals)), layouts, strict=True))
        ]


def _trim(plane: Any, layout: PlaneLayout) -> np.ndarray:
    height, width = (math.ceil(extent + 2 * pad) for extent, pad in zip(layout.extent, layout.pad, strict=True))
    return plane[:height, :width]
