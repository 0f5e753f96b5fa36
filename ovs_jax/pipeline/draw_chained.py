"""Draws a stream of frames by the chained schedule, from a ring buffer of the nearby frames."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ovs_jax.chained.draw import Drawn, draw
from ovs_jax.chained.layout import locate
from ovs_jax.chained.plan import plan_border
from ovs_jax.chained.window import FrameWindow, Thumbnails, make_thumbnails
from ovs_jax.frames import Planes
from ovs_jax.ops.planes import store_planes
from ovs_jax.pipeline.drawing_setup import DrawingSetup
from ovs_jax.pipeline.record import FrameRecord, Records
from ovs_jax.runtime.ring_buffer import slide
from ovs_jax.runtime.streams import zip_results
from ovs_jax.types import PairMotion


class RingEntry(NamedTuple):
    """What the ring buffer holds of each frame."""

    planes: Planes  # From `ops.planes.store_planes`.
    thumbnails: Thumbnails
    link: PairMotion


def draw_chained(records: Iterable[FrameRecord], setup: DrawingSetup) -> Iterator[Drawn]:
    """Yields each frame's output, on the device, once `synthesis.reach` more frames are read."""
    layouts, blacks, levels, canvas, model = setup
    config = model.config.for_borders()
    fusion_variables = model.variables.get("fusion")

    def ring_entry(record: FrameRecord) -> RingEntry:
        thumbnails = make_thumbnails(record.picture, levels, canvas, config)
        return RingEntry(store_planes(record.picture), thumbnails, record.motion.link)

    def rings(records: Records) -> Iterator[tuple[RingEntry, np.int32]]:
        return slide(map(ring_entry, records), config.synthesis.reach)

    for record, (ring, center) in zip_results(rings, records, keep=FrameRecord.without_pixels):
        window = FrameWindow(ring.link, ring.thumbnails, np.float32(levels.peak), center)
        key_rows, corners, outside = locate(record.move.warp, layouts, canvas)
        border = plan_border(
            window, corners, outside, fusion_variables, canvas, config, setup.on_accelerator
        )
        yield draw(ring.planes, window, key_rows, border, blacks, layouts, canvas, config)
