"""What stabilising did to a clip, for its summary and its plot: a few numbers for each frame."""

import array
import math
from typing import NamedTuple

import numpy as np

from ovs_jax.pipeline.bars import Bars
from ovs_jax.pipeline.doubtful import is_doubtful
from ovs_jax.pipeline.record import FrameRecord
from ovs_jax.stabilizers.common.camera import camera_motion
from ovs_jax.stabilizers.common.coordinates import as_complex, vertices
from ovs_jax.warps.meshes import outside

# A *pose* is x and y as shares of the frame's width, and roll in radians.
_ROW = np.dtype(
    [
        ("interval", float),
        ("connected", float),
        ("eased", float),
        ("synthesized", float),
        ("doubtful", float),
        ("zoom", float),
        ("picture_motion", float, 3),  # The change of pose since the frame before.
        ("correction", float, 3),  # The pose that the warp adds.
    ]
)
_COVERAGE_GRID = (90, 160)  # The points at which the synthesised share is counted.
_LEAST_SHAKE = 2e-5  # Of the frame's width, for each frame².


class CameraPaths(NamedTuple):
    """The camera's pose over time."""

    time: np.ndarray  # (frames,), in seconds.
    before: np.ndarray  # (frames, 3): x and y as shares of the frame's width, and roll in radians.
    after: np.ndarray  # Likewise, in the output.
    eased: np.ndarray  # (frames,): whether the stabiliser smoothed less than was asked.


class Journal:
    """Notes each frame's motion and move. With `keep_warps`, it keeps every warp in memory too."""

    def __init__(self, *, keep_warps: bool = False) -> None:
        self.warps: list[tuple[Bars, np.ndarray]] | None = [] if keep_warps else None
        self._numbers = array.array("d")

    def add(self, record: FrameRecord) -> None:
        """Notes one frame."""
        canvas = record.canvas
        warp = record.move.warp
        camera = camera_motion([record.motion.link], canvas)
        shift = camera.shift[0] / canvas.width
        picture_motion = (shift.real, shift.imag, np.angle(camera.scale_rotation[0]))

        points = vertices(warp.shape, canvas)
        displacements = as_complex(warp * (canvas.width, canvas.height))
        shift = displacements.mean() / canvas.width
        correction = (shift.real, shift.imag, np.angle(np.vdot(points, points + displacements)))

        interval = float(record.motion.interval)
        connected = float(record.motion.link.connected)
        synthesized = outside(warp, _COVERAGE_GRID).mean()
        self._numbers.extend((interval, connected, record.move.eased, synthesized))
        self._numbers.extend((is_doubtful(record.move, canvas), record.move.zoom))
        self._numbers.extend((*picture_motion, *correction))
        if self.warps is not None:
            self.warps.append((record.bars, warp))

    def paths(self) -> CameraPaths:
        """Returns the camera's path as it was measured, and what the warps leave of it."""
        rows = self._rows()
        before = -np.cumsum(rows["picture_motion"], 0)
        after = before + rows["correction"]
        return CameraPaths(np.cumsum(rows["interval"]), before, after, rows["eased"] > 0)

    def shake_removed(self) -> float | None:
        """Returns the share of the centre's acceleration that is gone, or None if it had none."""
        paths = self.paths()
        connected = self._rows()["connected"] > 0
        within_shot = connected[1:-1] & connected[2:]

        def shake(path: np.ndarray) -> float:
            acceleration = np.diff(path[:, :2], 2, axis=0)
            return float(np.linalg.norm(acceleration, axis=1)[within_shot].sum())

        before = shake(paths.before)
        return 1 - shake(paths.after) / before if before > _LEAST_SHAKE * len(connected) else None

    def synthesized(self) -> float:
        """Returns the share of the output that lay outside its input frames."""
        return float(self._rows()["synthesized"].mean())

    def eased(self) -> list[tuple[float, float]]:
        """Returns the stretches, in seconds, over which smoothing eased off."""
        return self._stretches("eased")

    def doubtful(self) -> list[tuple[float, float]]:
        """Returns the stretches with a doubtful border, in seconds, widened to milliseconds."""
        return [
            (math.floor(start * 1000) / 1000, math.ceil(end * 1000) / 1000)
            for start, end in self._stretches("doubtful")
        ]

    def zoom(self) -> float:
        """Returns the greatest zoom that hid a border."""
        return float(self._rows()["zoom"].max())

    def _stretches(self, flag: str) -> list[tuple[float, float]]:
        """Returns the times of the first and the last frame of each run that has a flag set."""
        rows = self._rows()
        changes = np.flatnonzero(np.diff(rows[flag] > 0, prepend=False, append=False))
        times = np.cumsum(rows["interval"]).tolist()
        return [(times[start], times[stop - 1]) for start, stop in changes.reshape(-1, 2)]

    def _rows(self) -> np.ndarray:
        return np.array(self._numbers).view(_ROW)
