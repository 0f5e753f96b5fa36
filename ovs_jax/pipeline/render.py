"""Rendering: a stream of frames, their links and their warps, to a stream of full frames."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from jax import Array

from ovs_jax.pipeline.iterative import expand_iteratively
from ovs_jax.pipeline.streams import noting
from ovs_jax.pipeline.thumbnails import thumbnails
from ovs_jax.synthesis.border import plan_border
from ovs_jax.synthesis.draw import PlaneLayout, draw, draw_from_canvas, outside_tiles, plane_layouts, positions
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
    blacks = np.full(len(layouts), np.nan) if model.config.synthesis.fill else np.array(levels.black)
    schedule = _chained if model.config.synthesis.schedule == "chained" else _iterative
    for drawn in schedule(
        itertools.chain([first], frames), iter(warps), layouts, blacks.astype(np.float32), levels, canvas, model
    ):
        planes = tuple(_trim(plane, layout) for (plane, _), layout in zip(drawn, layouts, strict=True))
        yield Rendered(planes, _trim(drawn[0][1], layouts[0]))


def _chained(
    frames: Iterable[tuple[Planes, Link]],
    warps: Iterator[np.ndarray],
    layouts: list[PlaneLayout],
    blacks: np.ndarray,
    levels: Levels,
    canvas: Canvas,
    model: Model,
) -> Iterator[list[tuple[Array, Array]]]:
    config, full = model.config.synthesis, layouts[0]
    lines = tuple(
        ((np.arange(count + 1) * tile - pad + 0.5) * (side / length) - 0.5).astype(np.float32)
        for count, tile, pad, side, length in zip(full.tiles, full.tile, full.pad, canvas.size, full.size, strict=True)
    )

    def hold(planes: Planes, link: Link) -> _Held:
        return _Held(_padded(planes), thumbnails(planes, levels, canvas, model.config), link)

    shown: dict[PlaneLayout, tuple[Array, Array]] = {}
    for ring, center in slide(itertools.starmap(hold, frames), config.reach):
        warp = next(warps)
        shown = {layout: positions(warp, layout, shown.get(layout)) for layout in set(layouts)}
        outside = outside_tiles(*shown[full], full)
        nearby = Nearby(ring.link, ring.thumbnails, np.float32(levels.peak), center)
        border = plan_border(
            nearby, warp, outside, lines, model.variables.get("fusion"), canvas, model.config.for_borders()
        )
        yield [
            draw(stack, center, *shown[layout], border, np.int32(index), blacks[index], layout)
            for index, (stack, layout) in enumerate(zip(ring.planes, layouts, strict=True))
        ]


def _iterative(
    frames: Iterable[tuple[Planes, Link]],
    warps: Iterator[np.ndarray],
    layouts: list[PlaneLayout],
    blacks: np.ndarray,
    levels: Levels,
    canvas: Canvas,
    model: Model,
) -> Iterator[list[tuple[Array, Array]]]:
    frames, originals = noting(frames, lambda frame: frame[0])
    for expanded in expand_iteratively(frames, levels, canvas, model):
        warp = next(warps)
        yield [
            draw_from_canvas(
                plane,
                *positions(warp, layout, None),
                expanded.image[..., index],
                expanded.seen,
                blacks[index],
                layout,
                canvas,
            )
            for index, (plane, layout) in enumerate(zip(_padded(next(originals)), layouts, strict=True))
        ]


def _padded(planes: Planes) -> Planes:
    return tuple(cv2.copyMakeBorder(plane, 1, 2, 1, 2, cv2.BORDER_REPLICATE) for plane in planes)


def _trim(plane: Array, layout: PlaneLayout) -> np.ndarray:
    height, width = (math.ceil(extent + 2 * pad) for extent, pad in zip(layout.extent, layout.pad, strict=True))
    return np.asarray(plane)[:height, :width]
