"""What both schedules need in order to draw the frames of one part of a clip."""

from typing import NamedTuple

import numpy as np

from ovs_jax.chained.layout import PlaneLayout
from ovs_jax.frames import Levels
from ovs_jax.geometry import Canvas
from ovs_jax.types import Model


class DrawingSetup(NamedTuple):
    """The geometry, the levels and the model that all frames of a part share."""

    layouts: tuple[PlaneLayout, ...]
    blacks: np.ndarray  # (planes,): an unseen pixel's value, if `synthesis.fill` is off.
    levels: Levels
    canvas: Canvas
    model: Model

    @property
    def on_accelerator(self) -> bool:
        """Whether a GPU or a TPU draws."""
        return self.layouts[0].single_batch
