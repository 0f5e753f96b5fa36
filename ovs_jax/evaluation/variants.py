"""Several results for one clip, which share its analysis and its warps: cropped, with OVS, and with OVS*."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import cv2
import jax
import numpy as np

from ovs_jax.config import FusionConfig, SynthesisConfig
from ovs_jax.frames import Clip, Frame, Levels
from ovs_jax.pipeline.bars import picture_size
from ovs_jax.pipeline.clips import Output, analyze_frames, canvas_for, render_planned
from ovs_jax.pipeline.controls import Controls
from ovs_jax.pipeline.framing import common_bars
from ovs_jax.pipeline.zoom import Rectangle, largest_rectangle, zoomed
from ovs_jax.runtime.streams import Spool, prefetch
from ovs_jax.stabilizers import find_stabilizer
from ovs_jax.types import Model
from ovs_jax.warps.file import outside

# "cropped" zooms to the largest rectangle that every frame fills by itself; "ovs" to the largest that its
# neighbours help it fill; "ovs*" keeps the full frame, and gives unseen pixels their nearest seen one.
Border = Literal["cropped", "ovs", "ovs*"]


class Variants:
    """Renders RGB frames, taken as 30 a second. What results share waits in temporary files, not in memory."""

    def __init__(self, frames: Callable[[], Iterable[np.ndarray]]) -> None:
        def planes() -> Iterator[Frame]:
            return (
                Frame(index / 30, tuple(cv2.split(frame))) for index, frame in enumerate(frames())
            )

        self._clip = Clip(planes, next(planes()).planes[0].shape, Levels(255, (0, 0, 0)))
        self._bars = common_bars(self._clip)
        self._kept: dict[Any, Spool] = {}
        self._ever_unseen: dict[Any, np.ndarray] = {}

    def close(self) -> None:
        """Remove the temporary files."""
        for kept in self._kept.values():
            kept.close()

    def render(
        self, host: Model, synthesis: Model, border: Border
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Each frame as `host` stabilises it and `synthesis` fills it, and the share of it that no frame saw."""
        size, key = (
            picture_size(self._clip.size, self._bars),
            (_identity(host), _identity(synthesis)),
        )
        part = None
        if border == "cropped":
            ever_outside = np.zeros(size, bool)
            for warp in self._warps(host):
                ever_outside |= outside(warp, size)
            part = largest_rectangle(~ever_outside)
            synthesis = host._replace(
                config=dataclasses.replace(
                    host.config, synthesis=SynthesisConfig(), fusion=FusionConfig()
                )
            )
        elif border == "ovs":
            if key not in self._ever_unseen:
                sum(1 for _ in self.render(host, synthesis, "ovs*"))
            part = largest_rectangle(~self._ever_unseen[key])
        ever_unseen = np.zeros(size, bool)
        for frame, unseen in self._render(host, synthesis, part):
            ever_unseen |= unseen
            yield cv2.merge(frame.planes), float(unseen.mean())
        if part is None:
            self._ever_unseen[key] = ever_unseen

    def _render(self, host: Model, synthesis: Model, part: Rectangle | None) -> Output:
        warps = (warp if part is None else zoomed(warp, part) for warp in self._warps(host))
        plan = ((step.link, warp) for warp, step in zip(warps, self._steps(synthesis), strict=True))
        return render_planned(
            self._clip.frames(), self._clip, self._bars, plan, Controls(synthesis)
        )

    def _steps(self, model: Model) -> Iterator[Any]:
        key = ("steps", _identity(model.for_pairs()))
        return self._keep(
            key,
            lambda: analyze_frames(
                prefetch(self._clip.frames(), ahead=4), self._clip, self._bars, model
            ),
        )

    def _warps(self, model: Model) -> Iterator[np.ndarray]:
        stabilizer, canvas = (
            find_stabilizer(model.config.stabilizer.name),
            canvas_for(self._clip, self._bars, model),
        )
        moves = self._keep(
            ("moves", _identity(model)), lambda: stabilizer(self._steps(model), canvas, model)
        )
        return (move.warp for move in moves)

    def _keep(self, key: Any, make: Callable[[], Iterable[Any]]) -> Iterator[Any]:
        if key not in self._kept:
            self._kept[key] = Spool(make())
        return iter(self._kept[key])


def _identity(model: Model) -> Any:
    return model.config, tuple(
        id(jax.tree.leaves(model.variables[name])[0]) for name in model.config.networks()
    )
