"""The one record that a frame travels through the pipeline in."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ovs_jax.frames import Frame, Planes
from ovs_jax.geometry import Canvas
from ovs_jax.pipeline.bars import Bars, crop
from ovs_jax.types import FrameMotion, Move


class FrameRecord(NamedTuple):
    """What is known of one frame. Each stage of the pipeline fills in the next fields."""

    # From decoding. Rendering replaces the frame's planes by the output's.
    frame: Frame
    bars: Bars
    # From analysis. These are None until then, and so are the later fields.
    canvas: Canvas = None  # type: ignore[assignment]
    motion: FrameMotion = None  # type: ignore[assignment]
    # From the stabiliser.
    move: Move = None  # type: ignore[assignment]
    # From rendering: (H, W), true where no frame saw a pixel of the picture between the bars.
    unseen: np.ndarray = None  # type: ignore[assignment]

    @property
    def picture(self) -> Planes:
        """The frame's planes, without its bars."""
        return crop(self.frame.planes, self.bars)

    def with_planes(self, planes: Planes) -> "FrameRecord":
        """Returns the record with other pixels."""
        return self._replace(frame=self.frame._replace(planes=planes))

    def without_pixels(self) -> "FrameRecord":
        """Returns the record without its planes, so that it can wait in little memory."""
        return self.with_planes(())


Records = Iterator[FrameRecord]
Stage = Callable[[Records], Records]  # It yields one record for each that it reads, in order.


def part_by_part(stage: Stage, records: Iterable[FrameRecord]) -> Records:
    """Runs a stage anew on each *part* of a clip, which is a stretch of frames with equal bars."""
    for _, part in itertools.groupby(records, operator.attrgetter("bars")):
        yield from stage(part)
