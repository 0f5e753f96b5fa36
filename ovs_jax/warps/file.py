"""A clip's warps as an object and as a file, tied to the frames that they were made for."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.files import check_output, check_version, complete_or_absent
from ovs_jax.warps.conventions import centers, resample

FORMAT, VERSION = "ovs-jax warps", 1
_HEADER = "header.json"
_SIGNATURE = 16  # Pixels a side.
_MOST_DIFFERENT = 0.08  # RMS, as a share of a signature's contrast. Compression and resizing stay below it.


@dataclass(frozen=True)
class Warps:
    """What a stabiliser did to each frame, the way up that a player shows it. Points are (x, y) in pixels."""

    meshes: np.ndarray  # (T, rows, columns, 2): moves from output to input, in shares of the picture between the bars.
    size: tuple[int, int]  # (height, width)
    bars: tuple[int, int, int, int]  # Top, bottom, left and right; they do not move.
    signatures: np.ndarray  # (T, 16, 16): each input frame, tiny and grey.

    def __len__(self) -> int:
        return len(self.meshes)

    def maps(self, t: int) -> np.ndarray:
        """The point of input frame `t` that each output pixel shows, (H, W, 2), as `cv2.remap` takes it."""
        (top, left), (height, width) = self._corner[::-1], self._extent[::-1]
        maps = np.dstack(np.meshgrid(*map(np.arange, self.size[::-1]))).astype(np.float32)
        maps[top : top + height, left : left + width] += dense(self.meshes[t], (height, width)) * self._extent
        return maps

    def synthesized(self, t: int) -> np.ndarray:
        """The mask (H, W) of the pixels of output frame `t` that its input frame did not see."""
        top, bottom, left, right = self.bars
        return np.pad(outside(self.meshes[t], tuple(self._extent[::-1])), [(top, bottom), (left, right)])

    def to_input(self, t: int, points: Any) -> np.ndarray:
        """Where points (..., 2) of output frame `t` lie in its input frame."""
        points, mesh = np.asarray(points, float), self.meshes[t]
        if points.shape[-1:] != (2,) or not np.isfinite(points).all():
            raise InputError(f"points must be finite and of shape (..., 2), not {points.shape}")
        place = (points - self._corner + 0.5) / self._extent * mesh.shape[1::-1] - 0.5
        first = np.clip(np.floor(place), 0, np.array(mesh.shape[1::-1]) - 2).astype(int)
        (column, row), (across, down) = np.moveaxis(first, -1, 0), np.moveaxis((place - first)[..., None], -2, 0)
        upper, lower = (mesh[y, column] * (1 - across) + mesh[y, column + 1] * across for y in (row, row + 1))
        return points + (upper * (1 - down) + lower * down) * self._extent

    def to_output(self, t: int, points: Any) -> np.ndarray:
        """Where points (..., 2) of input frame `t` appear in its output frame."""
        found = points = np.asarray(points, float)
        for _ in range(40):
            found = found + points - self.to_input(t, found)
        return found

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a file that `load_warps` reads."""
        check_output(Path(path), overwrite=overwrite)
        header = {"format": FORMAT, "version": VERSION, "size": self.size, "bars": self.bars}
        arrays: dict[str, Any] = {"meshes": self.meshes, "signatures": self.signatures, _HEADER: json.dumps(header)}
        with complete_or_absent(Path(path)) as partial, partial.open("wb") as file:
            np.savez(file, **arrays)

    def checked(self, signatures: Iterable[np.ndarray]) -> Iterator[None]:
        """Passes over a clip's signatures, and raises at the first that is not the one these warps were made for."""
        for index, (own, other) in enumerate(zip(self.signatures, signatures, strict=False)):
            first, second = ((each - each.mean()) / max(each.std(), 8) for each in (own * 1.0, other * 1.0))
            gain = np.clip((first * second).sum() / ((second**2).sum() + 1e-6), 0.8, 1.25)  # Video's range is narrower.
            if np.sqrt(np.mean((first - gain * second) ** 2)) > _MOST_DIFFERENT:
                raise InputError(f"these warps were made for another clip: frame {index} differs")
            yield

    @property
    def _corner(self) -> np.ndarray:
        return np.array([self.bars[2], self.bars[0]])

    @property
    def _extent(self) -> np.ndarray:
        return np.array([self.size[1] - sum(self.bars[2:]), self.size[0] - sum(self.bars[:2])])


def load_warps(path: str | Path) -> Warps:
    """The warps in a file that `Warps.save` or `--save-warps` wrote."""
    if not isinstance(warps := read_any(Path(path)), Warps):
        raise InputError(f"{path}: not an ovs-jax warp file")
    return warps


def read_any(path: Path) -> Warps | np.ndarray:
    """Our own file, or the one array in a .npy or .npz file. Pickles are refused, so nothing in it can run."""
    try:
        with path.open("rb") as file:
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
        (height, width), (top, bottom, left, right) = map(int, header["size"]), map(int, header["bars"])
        warps = Warps(
            arrays["meshes"].astype(np.float32), (height, width), (top, bottom, left, right), arrays["signatures"]
        )
        fits = warps.meshes.shape[3:] == (2,) and warps.signatures.shape == (len(warps), _SIGNATURE, _SIGNATURE)
        if not (fits and np.isfinite(warps.meshes).all() and min(*warps.meshes.shape[1:], *warps._extent + 1) > 1):
            raise ValueError(path)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not an ovs-jax warp file or a NumPy file of one array, or a damaged one") from error
    return warps


def signature(gray: np.ndarray) -> np.ndarray:
    """Of an 8-bit grey picture."""
    return cv2.resize(gray, (_SIGNATURE, _SIGNATURE), interpolation=cv2.INTER_AREA)


def dense(warp: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """A warp's move at every pixel of a picture of `size`."""
    return resample(
        warp, *((np.arange(side) + 0.5) / side * n - 0.5 for side, n in zip(size, warp.shape, strict=False))
    )


def outside(warp: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The mask of the output pixels that a warp takes from outside the frame."""
    away = np.abs(dense(warp, size) + centers(size) - 0.5) > 0.5
    return away[..., 0] | away[..., 1]
