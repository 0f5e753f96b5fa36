"""Draws a stream of frames by the paper's schedule, with borders from its expanded canvases."""

from collections.abc import Iterable, Iterator
from functools import partial

import jax.numpy as jnp
from jax import Array

from ovs_jax.alignment.iterative import Expanded, expand_iteratively
from ovs_jax.chained.draw import Drawn
from ovs_jax.chained.layout import PlaneLayout, Points, in_plane_order, locate, shown_by_all_pixels
from ovs_jax.geometry import Canvas, rescale
from ovs_jax.ops.cpu.dispatch import cpu_fusion_barrier
from ovs_jax.ops.planes import bicubic_stored, quantized, store_planes
from ovs_jax.ops.sample import bicubic, bilinear, depth_inside
from ovs_jax.pipeline.drawing_setup import DrawingSetup
from ovs_jax.pipeline.record import FrameRecord, Records
from ovs_jax.runtime.jit import compiled
from ovs_jax.runtime.streams import zip_results


def draw_iterative(records: Iterable[FrameRecord], setup: DrawingSetup) -> Iterator[Drawn]:
    """Yields each frame's output, on the device."""
    layouts, blacks, levels, canvas, model = setup
    unseen_values = [None if model.config.synthesis.fill else black for black in blacks]

    def expand(records: Records) -> Iterator[Expanded]:
        frames = ((record.picture, bool(record.motion.link.connected)) for record in records)
        return expand_iteratively(frames, levels, canvas, model)

    for record, (image, seen, _) in zip_results(expand, records):
        stored = store_planes(record.picture)
        located = locate(record.move.warp, layouts, canvas)
        groups = []
        for layout, key_rows in zip(layouts, located.rows, strict=True):
            draw = partial(draw_plane, key_rows=key_rows, seen=seen, layout=layout, canvas=canvas)
            groups.append([draw(stored[k], image[..., k], unseen_values[k]) for k in layout.planes])
        planes, unseen_masks = zip(*in_plane_order(layouts, groups), strict=True)
        yield list(planes), unseen_masks[0]


@compiled("layout", "canvas")
def draw_plane(
    stored: Array,
    expanded: Array,
    black: Array | None,
    key_rows: Points,
    seen: Array,
    layout: PlaneLayout,
    canvas: Canvas,
) -> tuple[Array, Array]:
    """Draws one plane: from the frame where that saw a pixel, and elsewhere from its canvas.

    Args:
        stored: The frame's plane, from `ops.planes.store_planes`.
        expanded: The same plane of the frame's expanded canvas, of `canvas.padded_size`.
        black: (), the value of a pixel that no frame saw. None takes the nearest seen one.
        key_rows: The layout's entry in `SamplePoints.rows`.
        seen: The expanded canvas's mask.
        layout: The plane's.
        canvas: The canvas.

    Returns:
        The plane and the mask of its unseen pixels, padded to whole tiles.
    """

    def sample_frame(x: Array, y: Array) -> Array:
        return bicubic_stored(stored[None], 0, x, y, layout.size)

    x, y = shown_by_all_pixels(key_rows, layout)
    points = jnp.stack([x, y], -1)
    in_frame = depth_inside(points, *layout.size) >= 0

    on_canvas = rescale(points, layout.extent, canvas.size) + canvas.pad
    is_seen = bilinear(seen[..., None], on_canvas)[..., 0] >= 0.5
    is_seen &= depth_inside(on_canvas, *canvas.padded_size) >= 0
    border = cpu_fusion_barrier(bicubic, expanded[..., None], on_canvas)[..., 0]
    if black is not None:
        border = jnp.where(is_seen, border, black)

    values = jnp.where(in_frame, cpu_fusion_barrier(sample_frame, x, y), border)
    return quantized(values, stored.dtype, layout.peak), ~in_frame & ~is_seen
