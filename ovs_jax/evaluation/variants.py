"""A clip's cropped, +OVS and +OVS* results, which share its analysis and its warps."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator

import cv2
import jax
import numpy as np

from ovs_jax.config import FusionConfig, SynthesisConfig
from ovs_jax.evaluation.methods import CropMode
from ovs_jax.frames import rgb_clip
from ovs_jax.pipeline.analyze import analyze
from ovs_jax.pipeline.bars import picture_size
from ovs_jax.pipeline.controls import Controls
from ovs_jax.pipeline.decode import decode, with_pixels
from ovs_jax.pipeline.framing import common_bars
from ovs_jax.pipeline.record import Records
from ovs_jax.pipeline.render import render
from ovs_jax.pipeline.stabilize import apply_warps, smooth_camera
from ovs_jax.pipeline.zoom import Rectangle, largest_rectangle, zoomed
from ovs_jax.runtime.spool import Spool
from ovs_jax.types import Model
from ovs_jax.warps.meshes import outside


class Variants:
    """Renders one clip of RGB frames in several ways. What they share waits in temporary files."""

    def __init__(self, frames: Callable[[], Iterable[np.ndarray]]) -> None:
        self._clip = rgb_clip(frames)
        self._bars = common_bars(self._clip)
        self._size = picture_size(self._clip.size, self._bars)
        self._spools: dict[Hashable, Spool] = {}
        self._ever_unseen: dict[Hashable, np.ndarray] = {}

    def close(self) -> None:
        """Removes the temporary files."""
        for spool in self._spools.values():
            spool.close()

    def render(
        self, stabilizer: Model, synthesis: Model, crop_mode: CropMode
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Yields each frame (H, W, 3), and the share of it that no frame saw.

        Args:
            stabilizer: The pipeline that finds the warps.
            synthesis: The pipeline that fills the border.
            crop_mode: How much of the result is shown.
        """
        key = (_identity(stabilizer), _identity(synthesis))
        shown = None
        if crop_mode == "cropped":
            shown = self._always_inside(stabilizer)
            synthesis = _with_cheap_border(stabilizer)
        elif crop_mode == "ovs":
            if key not in self._ever_unseen:
                for _ in self.render(stabilizer, synthesis, "ovs*"):
                    pass
            shown = largest_rectangle(~self._ever_unseen[key])

        warps = self._warps(stabilizer)
        if shown is not None:
            warps = (zoomed(warp, shown) for warp in warps)
        records = with_pixels(apply_warps(self._analyzed(synthesis), warps), self._clip)
        ever_unseen = np.zeros(self._size, bool)
        for record in render(records, self._clip, Controls(synthesis)):
            ever_unseen |= record.unseen
            yield cv2.merge(record.frame.planes), float(record.unseen.mean())
        if shown is None:
            self._ever_unseen[key] = ever_unseen

    def _always_inside(self, stabilizer: Model) -> Rectangle:
        """Returns the largest rectangle that every frame fills by itself."""
        ever_outside = np.zeros(self._size, bool)
        for warp in self._warps(stabilizer):
            ever_outside |= outside(warp, self._size)
        return largest_rectangle(~ever_outside)

    def _analyzed(self, model: Model) -> Records:
        def compute() -> Records:
            decoded = decode(self._clip, lambda index, frame: self._bars)
            return analyze(decoded, self._clip, Controls(model))

        return self._remember(("motion", _identity(model.for_pairs())), compute)

    def _warps(self, model: Model) -> Iterator[np.ndarray]:
        def compute() -> Iterator[np.ndarray]:
            records = smooth_camera(self._analyzed(model), self._clip, Controls(model))
            return (record.move.warp for record in records)

        return self._remember(("warps", _identity(model)), compute)

    def _remember(self, key: Hashable, compute: Callable[[], Iterable]) -> Iterator:
        if key not in self._spools:
            self._spools[key] = Spool(compute())
        return iter(self._spools[key])


def _with_cheap_border(model: Model) -> Model:
    """Returns a pipeline that fills its border by formula, for a result that will not show it."""
    config = dataclasses.replace(model.config, synthesis=SynthesisConfig(), fusion=FusionConfig())
    return model._replace(config=config)


def _identity(model: Model) -> Hashable:
    """Returns a key that is equal for models with one config and the very same arrays."""
    return model.config, tuple(map(id, jax.tree.leaves(model.variables)))
