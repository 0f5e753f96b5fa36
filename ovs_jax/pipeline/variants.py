"""Several results for one clip, which share its analysis and its warps: cropped, with OVS, and with OVS*."""

import dataclasses
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from ovs_jax.config import SynthesisConfig
from ovs_jax.pipeline.bars import find_bars, picture_size
from ovs_jax.pipeline.clips import Output, analyze_clip, canvas_for, render_planned
from ovs_jax.pipeline.zoom import Rectangle, largest_rectangle, outside_frame, zoomed
from ovs_jax.stabilizers import find_stabilizer
from ovs_jax.types import Clip, Frame, Levels, Model

# "cropped" zooms to the largest rectangle that every frame fills by itself; "ovs" to the largest that its
# neighbours help it fill; "ovs*" keeps the full frame, and gives unseen pixels their nearest seen one.
Border = Literal["cropped", "ovs", "ovs*"]


class Variants:
    """Renders RGB frames, taken as 30 a second. What results share waits in temporary files, not in memory."""

    def __init__(self, frames: Callable[[], Iterable[np.ndarray]]) -> None:
        def planes() -> Iterator[Frame]:
            return (Frame(index / 30, tuple(cv2.split(frame))) for index, frame in enumerate(frames()))

        self._clip = Clip(planes, next(planes()).planes[0].shape, Levels(255, (0, 0, 0)))
        self._bars = find_bars(self._clip)
        self._folder = tempfile.TemporaryDirectory()
        self._kept: dict[Any, Path] = {}
        self._ever_unseen: dict[Any, np.ndarray] = {}

    def close(self) -> None:
        """Remove the temporary files."""
        self._folder.cleanup()

    def render(self, host: Model, synthesis: Model, border: Border) -> Iterator[tuple[np.ndarray, float]]:
        """Each frame as `host` stabilises it and `synthesis` fills it, and the share of it that no frame saw."""
        size, key = picture_size(self._clip.size, self._bars), (_identity(host), _identity(synthesis))
        part = None
        if border == "cropped":
            outside = np.zeros(size, bool)
            for warp in self._warps(host):
                outside |= outside_frame(warp, size)
            part = largest_rectangle(~outside)
            synthesis = host._replace(config=dataclasses.replace(host.config, synthesis=SynthesisConfig()))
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
        return render_planned(self._clip, self._bars, plan, synthesis)

    def _steps(self, model: Model) -> Iterator[Any]:
        key = ("steps", _identity(model._replace(config=model.config.for_pairs())))
        return self._keep(key, lambda: analyze_clip(self._clip, self._bars, model))

    def _warps(self, model: Model) -> Iterator[np.ndarray]:
        stabilizer, canvas = find_stabilizer(model.config.stabilizer.name), canvas_for(self._clip, self._bars, model)
        return self._keep(("warps", _identity(model)), lambda: stabilizer(self._steps(model), canvas, model.config))

    def _keep(self, key: Any, make: Callable[[], Iterable[Any]]) -> Iterator[Any]:
        if key not in self._kept:
            with tempfile.NamedTemporaryFile(dir=self._folder.name, delete=False) as file:
                for item in make():
                    pickle.dump(item, file)
            self._kept[key] = Path(file.name)
        with self._kept[key].open("rb") as kept:
            while kept.peek(1):
                yield pickle.load(kept)


def _identity(model: Model) -> Any:
    return model.config, tuple(id(model.variables[name]) for name in model.config.networks())
