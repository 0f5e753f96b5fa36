"""A clip's warps as an object and as a file, tied to the frames that they were made for."""

import json
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.runtime.files import check_output, check_version, complete_or_absent, reading
from ovs_jax.warps.conventions import centers, resample

FORMAT, VERSION = "ovs-jax warps", 2
_HEADER = "header.json"
_SIGNATURE = 16  # Pixels a side.
_MOST_DIFFERENT = (
    0.08  # RMS, as a share of a signature's contrast. Compression and resizing stay below it.
)

Margins = tuple[int, int, int, int]  # Lines at the top, bottom, left and right.


@dataclass(frozen=True)
class Warps:
    """What a stabiliser did to each frame, the way up that a player shows it. Points are (x, y) in pixels."""

    meshes: np.ndarray  # (T, rows, columns, 2): moves from output to input, in shares of the picture between the bars.
    size: tuple[int, int]  # (height, width)
    bars: Margins  # The first frame's. They do not move.
    signatures: np.ndarray  # (T, 16, 16): each input frame, tiny and grey.
    changes: tuple[
        tuple[int, Margins], ...
    ] = ()  # Each frame from which other bars hold, in order.

    def __len__(self) -> int:
        return len(self.meshes)

    def bars_at(self, t: int) -> Margins:
        """The lines of frame `t` that do not move."""
        return next(
            (bars for start, bars in reversed(self.changes) if start <= t % len(self)), self.bars
        )

    def maps(self, t: int) -> np.ndarray:
        """The point of input frame `t` that each output pixel shows, (H, W, 2), as `cv2.remap` takes it."""
        corner, extent = self._picture(t)
        (left, top), (width, height) = corner, extent
        maps = np.dstack(np.meshgrid(*map(np.arange, self.size[::-1]))).astype(np.float32)
        maps[top : top + height, left : left + width] += (
            dense(self.meshes[t], (height, width)) * extent
        )
        return maps

    def synthesized(self, t: int) -> np.ndarray:
        """The mask (H, W) of the pixels of output frame `t` that its input frame did not see."""
        (top, bottom, left, right), (_, extent) = self.bars_at(t), self._picture(t)
        return np.pad(outside(self.meshes[t], tuple(extent[::-1])), [(top, bottom), (left, right)])

    def to_input(self, t: int, points: Any) -> np.ndarray:
        """Where points (..., 2) of output frame `t` lie in its input frame."""
        points, mesh = np.asarray(points, float), self.meshes[t]
        if points.shape[-1:] != (2,) or not np.isfinite(points).all():
            raise InputError(f"points must be finite and of shape (..., 2), not {points.shape}")
        corner, extent = self._picture(t)
        place = (points - corner + 0.5) / extent * mesh.shape[1::-1] - 0.5
        first = np.clip(np.floor(place), 0, np.array(mesh.shape[1::-1]) - 2).astype(int)
        (column, row), (across, down) = (
            np.moveaxis(first, -1, 0),
            np.moveaxis((place - first)[..., None], -2, 0),
        )
        upper, lower = (
            mesh[y, column] * (1 - across) + mesh[y, column + 1] * across for y in (row, row + 1)
        )
        return points + (upper * (1 - down) + lower * down) * extent

    def to_output(self, t: int, points: Any) -> np.ndarray:
        """Where points (..., 2) of input frame `t` appear in its output frame."""
        found = points = np.asarray(points, float)
        for _ in range(40):
            found = found + points - self.to_input(t, found)
        return found

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a file that `load_warps` reads."""
        check_output(Path(path), overwrite=overwrite)
        header = {"format": FORMAT, "version": 1, "size": self.size, "bars": self.bars}
        if self.changes:  # Only these need version 2.
            header |= {"version": VERSION, "changes": self.changes}
        arrays: dict[str, Any] = {
            "meshes": self.meshes,
            "signatures": self.signatures,
            _HEADER: json.dumps(header),
        }
        with complete_or_absent(Path(path)) as partial, partial.open("wb") as file:
            np.savez(file, **arrays)

    def checked(self, signatures: Iterable[np.ndarray]) -> Iterator[None]:
        """Passes over a clip's signatures, and raises at the first that is not the one these warps were made for."""
        for index, (own, other) in enumerate(zip(self.signatures, signatures, strict=False)):
            first, second = (
                (each - each.mean()) / max(each.std(), 8) for each in (own * 1.0, other * 1.0)
            )
            gain = np.clip(
                (first * second).sum() / ((second**2).sum() + 1e-6), 0.8, 1.25
            )  # Video's range is narrower.
            if np.sqrt(np.mean((first - gain * second) ** 2)) > _MOST_DIFFERENT:
                raise InputError(f"these warps were made for another clip: frame {index} differs")
            yield

    def _picture(self, t: int) -> tuple[np.ndarray, np.ndarray]:
        """The top left corner and the extent of the picture between frame `t`'s bars, each as (x, y)."""
        top, bottom, left, right = self.bars_at(t)
        return np.array([left, top]), np.array(
            [self.size[1] - left - right, self.size[0] - top - bottom]
        )


def load_warps(path: str | Path) -> Warps:
    """The warps in a file that `Warps.save` or `--save-warps` wrote."""
    if not isinstance(warps := read_any(Path(path)), Warps):
        raise InputError(f"{path}: not an ovs-jax warp file")
    return warps


def read_any(path: Path) -> Warps | np.ndarray:
    """Our own file, or the one array in a .npy or .npz file. Pickles are refused, so nothing in it can run."""
    with reading(path, "an ovs-jax warp file or a NumPy file of one array") as file:
        if not zipfile.is_zipfile(file):
            return np.lib.format.open_memmap(path, "r")
        arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        if _HEADER not in arrays:
            (only,) = arrays.values()
            return np.asarray(only)
        header = json.loads(str(arrays[_HEADER]))
        if header["format"] != FORMAT:
            raise KeyError(FORMAT)
        check_version(int(header["version"]), VERSION, path)
        height, width = map(int, header["size"])
        bars = _read_margins(header["bars"], (height, width))
        changes = tuple(
            (int(t), _read_margins(later, (height, width)))
            for t, later in header.get("changes", ())
        )
        meshes, signatures = (
            arrays["meshes"].astype(np.float32),
            arrays["signatures"].astype(np.uint8),
        )
        fits = meshes.shape[3:] == (2,) and signatures.shape == (
            len(meshes),
            _SIGNATURE,
            _SIGNATURE,
        )
        if not (fits and np.isfinite(meshes).all() and min(meshes.shape[1:]) > 1):
            raise ValueError("the arrays do not fit each other")
        return Warps(meshes, (height, width), bars, signatures, changes)


def _read_margins(values: Iterable[int], size: tuple[int, int]) -> Margins:
    top, bottom, left, right = map(int, values)
    if min(top, bottom, left, right) < 0 or top + bottom >= size[0] or left + right >= size[1]:
        raise ValueError("the bars do not fit the frame")
    return top, bottom, left, right


def signature(gray: np.ndarray) -> np.ndarray:
    """Of an 8-bit grey picture."""
    return cv2.resize(gray, (_SIGNATURE, _SIGNATURE), interpolation=cv2.INTER_AREA)


def dense(warp: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """A warp's move at every pixel of a picture of `size`."""
    return resample(
        warp,
        *(
            (np.arange(side) + 0.5) / side * n - 0.5
            for side, n in zip(size, warp.shape, strict=False)
        ),
    )


def outside(warp: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The mask of the output pixels that a warp takes from outside the frame."""
    away = np.abs(dense(warp, size) + centers(size) - 0.5) > 0.5
    return away[..., 0] | away[..., 1]
