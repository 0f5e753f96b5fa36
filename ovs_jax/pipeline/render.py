"""Rendering: a stream of frames, their links and their warps, to a stream of full frames."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ovs_jax.alignment.iterative import expand_iteratively
from ovs_jax.chained.draw import Drawn, draw
from ovs_jax.chained.layout import PlaneLayout, in_plane_order, locate, plane_layouts
from ovs_jax.chained.plan import plan_border
from ovs_jax.chained.window import FrameWindow, Thumbnails, make_thumbnails
from ovs_jax.frames import Levels, Planes
from ovs_jax.geometry import Canvas
from ovs_jax.ops.sample import store_planes
from ovs_jax.pipeline.draw_iterative import draw_from_canvas
from ovs_jax.runtime.devices import on_accelerator, to_host_async
from ovs_jax.runtime.ring_buffer import empty_ring, slide
from ovs_jax.runtime.streams import noting
from ovs_jax.types import Model, PairMotion

STILL = np.zeros((2, 2, 2), np.float32)  # The warp that moves nothing.


class Rendered(NamedTuple):
    """One output frame."""

    planes: Planes
    unseen: np.ndarray  # (H, W): true where no frame saw the pixel.


class _Held(NamedTuple):
    """What the window keeps of each frame."""

    planes: Planes  # Padded for bicubic sampling.
    thumbnails: Thumbnails
    link: PairMotion


class _Setup(NamedTuple):
    layouts: tuple[PlaneLayout, ...]
    blacks: np.ndarray  # What each plane shows where no frame saw; NaN for the nearest seen pixel.
    levels: Levels
    canvas: Canvas
    model: Model


def render_stream(
    frames: Iterable[Planes],
    links: Iterable[PairMotion],
    warps: Iterable[np.ndarray],
    levels: Levels,
    canvas: Canvas,
    model: Model,
    pad: int = 0,
    *,
    rehearse: bool = False,
) -> Iterator[Rendered]:
    """Each frame moved by its warp and filled from its neighbours, `pad` pixels larger on every side.

    A warp is a mesh (see `ops.mesh`) of displacements from output to input, as shares of the frame's width
    and height. A frame's warp is asked for only after its link, and no frame is taken beyond the last link.
    With `rehearse`, the programs for a coarse mesh
    are made ready before the first link is asked for, while another thread finds it.
    """
    frames = iter(frames)
    first = next(frames)
    sizes = [(plane.shape[0], plane.shape[1]) for plane in first]
    layouts = plane_layouts(
        sizes, levels.peak, canvas, pad, model.config.fusion.tiles, single_batch=on_accelerator()
    )
    blacks = (
        np.full(len(first), np.nan, "f4")
        if model.config.synthesis.fill
        else np.array(levels.black, "f4")
    )
    setup = _Setup(layouts, blacks, levels, canvas, model)
    linked = (
        (planes, link)
        for link, planes in zip(links, itertools.chain([first], frames), strict=False)
    )
    if model.config.synthesis.schedule == "chained":
        drawn = _chained(linked, iter(warps), setup, first if rehearse else None)
    else:
        drawn = _iterative(linked, iter(warps), setup)
    for planes, unseen in to_host_async(drawn):
        trimmed = in_plane_order(
            layouts, ([_trim(planes[k], layout) for k in layout.planes] for layout in layouts)
        )
        yield Rendered(tuple(trimmed), _trim(unseen, layouts[0]))


def _chained(
    frames: Iterable[tuple[Planes, PairMotion]],
    warps: Iterator[np.ndarray],
    setup: _Setup,
    rehearsal: Planes | None,
) -> Iterator[Drawn]:
    layouts, blacks, levels, canvas, model = setup
    config, ring = model.config.for_borders(), None

    def hold(planes: Planes, link: PairMotion) -> _Held:
        return _Held(store_planes(planes), make_thumbnails(planes, levels, canvas, config), link)

    def output(ring: _Held, center: np.int32, warp: np.ndarray) -> Drawn:
        rows, corners, outside = locate(warp, layouts, canvas)
        nearby = FrameWindow(ring.link, ring.thumbnails, np.float32(levels.peak), center)
        border = plan_border(
            nearby,
            corners,
            outside,
            model.variables.get("fusion"),
            canvas,
            config,
            layouts[0].single_batch,
        )
        return draw(ring.planes, nearby, rows, border, blacks, layouts, canvas, config)

    if rehearsal:
        ring = empty_ring(hold(rehearsal, PairMotion.broken(canvas)), config.synthesis.reach)
        output(ring, np.int32(0), STILL)
    for held, center in slide(itertools.starmap(hold, frames), config.synthesis.reach, ring):
        yield output(held, center, next(warps))


def _iterative(
    frames: Iterable[tuple[Planes, PairMotion]], warps: Iterator[np.ndarray], setup: _Setup
) -> Iterator[Drawn]:
    layouts, blacks, levels, canvas, model = setup
    frames, originals = noting(frames, lambda frame: frame[0])
    for expanded in expand_iteratively(frames, levels, canvas, model):
        planes, located = store_planes(next(originals)), locate(next(warps), layouts, canvas)
        groups = [
            [
                draw_from_canvas(
                    planes[k],
                    rows,
                    expanded.image[..., k],
                    expanded.seen,
                    blacks[k],
                    layout,
                    canvas,
                )
                for k in layout.planes
            ]
            for layout, rows in zip(layouts, located.rows, strict=True)
        ]
        drawn = in_plane_order(layouts, groups)
        yield [plane for plane, _ in drawn], drawn[0][1]


def _trim(plane: Any, layout: PlaneLayout) -> np.ndarray:
    height, width = (
        math.ceil(extent + 2 * pad) for extent, pad in zip(layout.extent, layout.pad, strict=True)
    )
    return plane[:height, :width]
