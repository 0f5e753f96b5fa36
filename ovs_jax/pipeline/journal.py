"""A record of what stabilising did, kept as a clip streams by: a few numbers a frame."""

import array
from typing import NamedTuple

import numpy as np

from ovs_jax.geometry import Canvas
from ovs_jax.pipeline.bars import Bars
from ovs_jax.stabilizers.common.camera import as_complex, camera_motion, vertices
from ovs_jax.types import FrameMotion, Move
from ovs_jax.warps.file import outside


class CameraPaths(NamedTuple):
    """Arrays are (frames, 3): x and y as shares of the frame's width, and roll in radians."""

    time: np.ndarray  # (frames,), seconds.
    before: np.ndarray
    after: np.ndarray
    eased: np.ndarray  # (frames,)


class Journal:
    """Hears of each frame's step and move. With `keep_warps`, its memory grows with each warp."""

    def __init__(self, *, keep_warps: bool = False) -> None:
        self.warps: list[tuple[Bars, np.ndarray]] | None = [] if keep_warps else None
        self._rows = array.array("d")

    def add(self, step: FrameMotion, move: Move, canvas: Canvas, bars: Bars) -> None:
        """Note one frame."""
        (a,), (b,), _, (connected,) = camera_motion([step.link], canvas)
        points, moves = vertices(move.warp.shape, canvas), as_complex(move.warp * canvas.size[::-1])
        shift, turn = moves.mean(), np.angle(np.vdot(points, points + moves))
        camera = (b.real / canvas.width, b.imag / canvas.width, np.angle(a))
        correction = (shift.real / canvas.width, shift.imag / canvas.width, turn)
        synthesized = outside(move.warp, (90, 160)).mean()
        self._rows.extend(
            (float(step.interval), connected, move.eased, synthesized, *camera, *correction)
        )
        if self.warps is not None:
            self.warps.append((bars, move.warp))

    def paths(self) -> CameraPaths:
        """The camera's path, as measured, and what the warps leave of it."""
        rows = self._table()
        before = -np.cumsum(rows[:, 4:7], 0)
        return CameraPaths(np.cumsum(rows[:, 0]), before, before + rows[:, 7:], rows[:, 2] > 0)

    def shake_removed(self) -> float | None:
        """The share of the frame centre's acceleration that is gone; None if there was none to speak of."""
        paths, connected = self.paths(), self._table()[:, 1] > 0
        within = connected[1:-1] & connected[2:]
        before, after = (
            np.linalg.norm(np.diff(path[:, :2], 2, 0), axis=1)[within].sum() for path in paths[1:3]
        )
        return float(1 - after / before) if before > 2e-5 * len(connected) else None

    def synthesized(self) -> float:
        """The share of the output that lay outside its input frames."""
        return float(self._table()[:, 3].mean())

    def eased(self) -> list[tuple[float, float]]:
        """The stretches, in seconds, over which smoothing eased off."""
        paths = self.paths()
        changes = np.flatnonzero(np.diff(paths.eased, prepend=False, append=False)).reshape(-1, 2)
        return [(float(paths.time[start]), float(paths.time[stop - 1])) for start, stop in changes]

    def _table(self) -> np.ndarray:
        return np.reshape(self._rows, (-1, 10))
