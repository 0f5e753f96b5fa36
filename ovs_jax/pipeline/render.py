"""Rendering, which moves each frame by its warp and fills its border from its neighbours."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from ovs_jax.chained.draw import Drawn
from ovs_jax.chained.layout import PlaneLayout, in_plane_order, plane_layouts
from ovs_jax.frames import Clip
from ovs_jax.pipeline.analyze import canvas_for
from ovs_jax.pipeline.bars import with_bars
from ovs_jax.pipeline.controls import Controls
from ovs_jax.pipeline.draw_chained import draw_chained
from ovs_jax.pipeline.draw_iterative import draw_iterative
from ovs_jax.pipeline.drawing_setup import DrawingSetup
from ovs_jax.pipeline.paint import beside, paint
from ovs_jax.pipeline.plate_fill import fill_from_plate
from ovs_jax.pipeline.plates import FullPlate
from ovs_jax.pipeline.record import FrameRecord, Records, part_by_part
from ovs_jax.runtime.devices import on_accelerator, to_host_async
from ovs_jax.runtime.streams import peek, zip_results
from ovs_jax.types import FrameMotion, Move, PairMotion
from ovs_jax.warps.meshes import IDENTITY

_SCHEDULES = {"chained": draw_chained, "iterative": draw_iterative}


def render(
    records: Iterable[FrameRecord],
    clip: Clip,
    controls: Controls,
    plates: Iterable[FullPlate] = (),
) -> Records:
    """Replaces each frame's pixels by the output's, and adds the mask of what no frame saw.

    `plates` gives each frame the clean plate of its view, if the stabiliser holds views.
    """
    return part_by_part(
        partial(_render_part, clip=clip, controls=controls, plates=iter(plates)), records
    )


def warm_up(first: FrameRecord, clip: Clip, controls: Controls) -> None:
    """Draws one frame and discards it, so that drawing compiles while analysis gets ahead."""
    config = controls.model.config
    if config.synthesis.schedule == "chained":
        canvas = canvas_for(clip, first.bars, config)
        motion = FrameMotion(np.zeros(()), PairMotion.broken(canvas))
        still = first._replace(canvas=canvas, motion=motion, move=Move(IDENTITY))
        jax.block_until_ready(list(draw_chained([still], _setup(still, clip, controls))))


def _render_part(
    part: Records, clip: Clip, controls: Controls, plates: Iterator[FullPlate]
) -> Records:
    first, part = peek(part)
    setup = _setup(first, clip, controls)
    schedule = _SCHEDULES[controls.model.config.synthesis.schedule]
    is_comparison = controls.view == "compare"

    def draw(part: Records) -> Iterator[Drawn]:
        return to_host_async(schedule(part, setup))

    def keep(record: FrameRecord) -> FrameRecord:
        return record if is_comparison or any(record.bars) else record.without_pixels()

    for record, (drawn, padded_unseen) in zip_results(draw, part, keep):
        layouts = setup.layouts
        groups = [[_trim(drawn[index], layout) for index in layout.planes] for layout in layouts]
        planes = tuple(in_plane_order(layouts, groups))
        unseen = _trim(padded_unseen, layouts[0])
        if plate := next(plates, None):
            planes, unseen = fill_from_plate(planes, unseen, record.move, plate, clip.levels.peak)
        planes = paint(planes, record.move.warp, clip.levels, controls.black, controls.view)
        planes = with_bars(planes, record.frame.planes, record.bars)
        if is_comparison:
            planes = beside(record.frame.planes, planes, clip.orientation)
        yield record.with_planes(planes)._replace(unseen=unseen)


def _setup(first: FrameRecord, clip: Clip, controls: Controls) -> DrawingSetup:
    config = controls.model.config
    sizes = [(plane.shape[0], plane.shape[1]) for plane in first.picture]
    layouts = plane_layouts(
        sizes,
        clip.levels.peak,
        first.canvas,
        controls.pad,
        config.fusion.tiles,
        single_batch=on_accelerator(),
    )
    blacks = np.array(clip.levels.black[: len(sizes)], np.float32)
    return DrawingSetup(layouts, blacks, clip.levels, first.canvas, controls.model)


def _trim(plane: Any, layout: PlaneLayout) -> np.ndarray:
    """Cuts a plane that was drawn in whole tiles to the output's size."""
    height = math.ceil(layout.extent[0] + 2 * layout.pad[0])
    width = math.ceil(layout.extent[1] + 2 * layout.pad[1])
    return plane[:height, :width]
