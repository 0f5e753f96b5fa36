"""A clip's cropped, +OVS and +OVS* results, which share its analysis and its warps."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import cv2
import jax
import numpy as np

from ovs_jax.config import FusionConfig, SynthesisConfig
from ovs_jax.evaluation.hosts import ReadWarps
from ovs_jax.evaluation.methods import CropMode
from ovs_jax.frames import rgb_clip
from ovs_jax.pipeline.analyze import analyze, canvas_for
from ovs_jax.pipeline.bars import Bars, cut_bars, picture_size
from ovs_jax.pipeline.controls import Controls
from ovs_jax.pipeline.decode import decode, with_pixels
from ovs_jax.pipeline.framing import common_bars
from ovs_jax.pipeline.record import FrameRecord, Records
from ovs_jax.pipeline.render import render
from ovs_jax.pipeline.stabilize import apply_warps, smooth_camera
from ovs_jax.pipeline.zoom import Rectangle, largest_rectangle, zoomed
from ovs_jax.runtime.spool import Spool
from ovs_jax.types import Model
from ovs_jax.warps.meshes import outside

# Flows on a larger grid are never stored. `standard` has 7,000 nodes, which take 115 kB a frame,
# and `paper` has 416,000.
_MAX_STORED_NODES = 16_000


class Border(NamedTuple):
    """Where the pixels of one rendered frame came from."""

    warp: np.ndarray  # A mesh, as `warps.meshes` describes it.
    unseen: np.ndarray  # (h, w) between the bars: true where no frame saw the pixel.
    bars: Bars

    def masks(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the whole frame's masks (H, W) of the synthesised and of the unseen pixels."""
        top, bottom, left, right = self.bars
        margins = [(top, bottom), (left, right)]
        return np.pad(outside(self.warp, self.unseen.shape), margins), np.pad(self.unseen, margins)


class Variants:
    """Renders one clip of RGB frames in several ways. What they share waits in temporary files."""

    def __init__(
        self, frames: Callable[[], Iterable[np.ndarray]], host_warps: ReadWarps | None = None
    ) -> None:
        """Opens the clip. A host's warps cover the whole frame, so its bars count as picture."""
        self._clip = rgb_clip(frames)
        self._host_warps = host_warps
        self._bars = Bars() if host_warps else common_bars(self._clip)
        self._size = picture_size(self._clip.size, self._bars)
        self._spools: dict[Hashable, Spool] = {}
        self._ever_unseen: dict[Hashable, np.ndarray] = {}

    def close(self) -> None:
        """Removes the temporary files."""
        for spool in self._spools.values():
            spool.close()

    def render(
        self, stabilizer: Model, synthesis: Model, crop_mode: CropMode
    ) -> Iterator[tuple[np.ndarray, Border]]:
        """Yields each frame (H, W, 3) with its border.

        Args:
            stabilizer: The pipeline that finds the warps, unless a host has given them.
            synthesis: The pipeline that fills the border.
            crop_mode: How much of the result is shown.
        """
        key = (_identity(stabilizer), _identity(synthesis))
        shown = None
        if crop_mode == "cropped":
            shown = self._always_inside(stabilizer)
            synthesis = self._with_cheap_border(stabilizer)
        elif crop_mode == "ovs":
            if key not in self._ever_unseen:
                for _ in self.render(stabilizer, synthesis, "ovs*"):
                    pass
            shown = largest_rectangle(~self._ever_unseen[key])

        warps = self._warps(stabilizer)
        if shown is not None:
            warps = (zoomed(warp, shown) for warp in warps)
        moved = apply_warps(self._analyzed_for_drawing(stabilizer, synthesis), warps)
        bars = cut_bars(self._clip.size, self._bars)
        ever_unseen = np.zeros(self._size, bool)
        for record in render(with_pixels(moved, self._clip), self._clip, Controls(synthesis)):
            ever_unseen |= record.unseen
            yield cv2.merge(record.frame.planes), Border(record.move.warp, record.unseen, bars)
        if shown is None:
            self._ever_unseen[key] = ever_unseen

    def _always_inside(self, stabilizer: Model) -> Rectangle:
        """Returns the largest rectangle that every frame fills by itself."""
        ever_outside = np.zeros(self._size, bool)
        for warp in self._warps(stabilizer):
            ever_outside |= outside(warp, self._size)
        return largest_rectangle(~ever_outside)

    def _with_cheap_border(self, model: Model) -> Model:
        """Returns a pipeline that spends little on its border, for a result that hides it."""
        without_flows = SynthesisConfig(schedule="iterative", rounds=0)
        synthesis = SynthesisConfig() if self._can_store_flows(model) else without_flows
        config = dataclasses.replace(model.config, synthesis=synthesis, fusion=FusionConfig())
        return model._replace(config=config)

    def _can_store_flows(self, model: Model) -> bool:
        canvas = canvas_for(self._clip, self._bars, model.config)
        return math.prod(canvas.shape) <= _MAX_STORED_NODES

    def _analyzed(self, model: Model) -> Records:
        """Returns the records with their flows, which are computed anew if they are large."""

        def compute() -> Records:
            decoded = decode(self._clip, lambda index, frame: self._bars)
            return analyze(decoded, self._clip, Controls(model))

        if not self._can_store_flows(model):
            return compute()
        with_pictures = model.config.stabilizer.holds_views
        return self._remember(("motion", _identity(model.for_pairs()), with_pictures), compute)

    def _analyzed_for_drawing(self, stabilizer: Model, synthesis: Model) -> Records:
        """Returns the records that a schedule needs. The iterative one reads only their cuts."""
        if synthesis.config.synthesis.schedule == "chained":
            return self._analyzed(synthesis)
        aligner = _identity(synthesis.for_pairs())
        if not self._host_warps and aligner == _identity(stabilizer.for_pairs()):
            return self._stabilized(stabilizer)
        cuts = ("cuts", aligner)
        return self._remember(cuts, lambda: map(_without_flows, self._analyzed(synthesis)))

    def _stabilized(self, model: Model) -> Records:
        """Returns the records with their moves, and without their flows."""

        def compute() -> Records:
            records = smooth_camera(self._analyzed(model), self._clip, Controls(model))
            return map(_without_flows, records)

        return self._remember(("moves", _identity(model)), compute)

    def _warps(self, model: Model) -> Iterable[np.ndarray]:
        if self._host_warps:
            return self._host_warps()
        return (record.move.warp for record in self._stabilized(model))

    def _remember(self, key: Hashable, compute: Callable[[], Records]) -> Records:
        if key not in self._spools:
            self._spools[key] = Spool(compute())
        return iter(self._spools[key])


def _without_flows(record: FrameRecord) -> FrameRecord:
    """Returns a record without what lies on the canvas's grid."""
    return record._replace(motion=record.motion.camera_only())


def _identity(model: Model) -> Hashable:
    """Returns a key that is equal for models with one config and the very same arrays."""
    return model.config, tuple(map(id, jax.tree.leaves(model.variables)))
