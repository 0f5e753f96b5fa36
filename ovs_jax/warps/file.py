"""A clip's warps as an object and as a file, tied to the frames that they were made for."""

import operator
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import cv2
import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.geometry import Size, pixel_grid
from ovs_jax.runtime.archives import read_archive, write_archive
from ovs_jax.runtime.files import check_output, check_version, reading
from ovs_jax.warps.meshes import at_points, dense, outside

FORMAT = "ovs-jax warps"
VERSION = 2
_SIGNATURE_SHAPE = (16, 16)
# RMS, as a share of a signature's contrast. Compression and resizing stay below it.
_MAX_SIGNATURE_DISTANCE = 0.08

Margins = tuple[int, int, int, int]  # Lines at the top, bottom, left and right.


@dataclass(frozen=True, eq=False, repr=False)
class Warps:
    """What a stabiliser did to each frame, the way up that a player shows it.

    It acts as a sequence of maps: `warps[t]` is `warps.maps(t)`, `np.asarray(warps)` stacks them
    as (T, H, W, 2), and `warps[a:b:c]` is the `Warps` of `frames[a:b:c]`. Points are (x, y) in
    pixels.
    """

    # (T, rows, columns, 2): from output to input, in shares of the picture between the bars.
    meshes: np.ndarray
    size: Size  # The frames' (height, width).
    bars: Margins  # The first frame's black bars, which do not move.
    signatures: np.ndarray  # (T, 16, 16): each input frame, tiny and grey.
    changes: tuple[tuple[int, Margins], ...] = ()  # Each frame from which other bars hold.

    def __len__(self) -> int:
        return len(self.meshes)

    @overload
    def __getitem__(self, index: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, index: slice) -> "Warps": ...
    def __getitem__(self, index: int | slice) -> "np.ndarray | Warps":
        if not isinstance(index, slice):
            return self.maps(operator.index(index))
        bars = [self.bars_at(t) for t in range(len(self))[index]]
        first_bars = bars[0] if bars else self.bars
        changes = tuple((t, bars[t]) for t in range(1, len(bars)) if bars[t] != bars[t - 1])
        return Warps(self.meshes[index], self.size, first_bars, self.signatures[index], changes)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.maps, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("the maps of Warps are computed, so there is no array to share")
        stacked = np.empty((len(self), *self.size, 2), np.float32 if dtype is None else dtype)
        for t, maps in enumerate(self):
            stacked[t] = maps
        return stacked

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Warps)
            and (self.size, self.bars, self.changes) == (other.size, other.bars, other.changes)
            and np.array_equal(self.meshes, other.meshes)
            and np.array_equal(self.signatures, other.signatures)
        )

    def __repr__(self) -> str:
        height, width = self.size
        return f"Warps(frames={len(self)}, height={height}, width={width})"

    def bars_at(self, t: int) -> Margins:
        """Returns the lines at the top, bottom, left and right of frame `t` that do not move."""
        for start, bars in reversed(self.changes):
            if start <= t % len(self):
                return bars
        return self.bars

    def maps(self, t: int) -> np.ndarray:
        """Returns the point of input frame `t` that each output pixel shows.

        Returns:
            (H, W, 2), float32, as `cv2.remap` takes it.
        """
        mesh = self.meshes[t]
        (left, top), extent = self._picture(t)
        width, height = extent
        maps = pixel_grid(*self.size)
        maps[top : top + height, left : left + width] += dense(mesh, (height, width)) * extent
        return maps

    def synthesized(self, t: int) -> np.ndarray:
        """Returns the mask (H, W) of the pixels of output frame `t` that its input did not see."""
        top, bottom, left, right = self.bars_at(t)
        _, (width, height) = self._picture(t)
        return np.pad(outside(self.meshes[t], (height, width)), [(top, bottom), (left, right)])

    def to_input(self, t: int, points: Any) -> np.ndarray:
        """Returns where points (..., 2) of output frame `t` lie in its input frame."""
        points = np.asarray(points, float)
        if points.shape[-1:] != (2,) or not np.isfinite(points).all():
            raise InputError(f"points must be finite and of shape (..., 2), not {points.shape}")
        corner, extent = self._picture(t)
        shares = (points - corner + 0.5) / extent
        return points + at_points(self.meshes[t], shares) * extent

    def to_output(self, t: int, points: Any) -> np.ndarray:
        """Returns where points (..., 2) of input frame `t` appear in its output frame."""
        points = np.asarray(points, float)
        estimate = points
        for _ in range(40):  # A fixed-point iteration inverts `to_input`.
            estimate = estimate + points - self.to_input(t, estimate)
        return estimate

    def check_size(self, size: Size) -> None:
        """Raises `InputError` unless the warps were made for frames of this (height, width)."""
        if size != self.size:
            height, width = self.size
            raise InputError(f"these warps were made for another clip, of {width}x{height}")

    def check_frame(self, t: int, signature: np.ndarray) -> None:
        """Checks that warp `t` was made for the frame with this signature, if there is a warp `t`.

        Raises:
            InputError: If it was made for another frame.
        """
        if t >= len(self):
            return
        if _signature_distance(self.signatures[t], signature) > _MAX_SIGNATURE_DISTANCE:
            raise InputError(f"these warps were made for another clip: frame {t} differs")

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Writes a file that `load_warps` reads."""
        check_output(Path(path), overwrite=overwrite)
        header = {"format": FORMAT, "version": 1, "size": self.size, "bars": self.bars}
        if self.changes:  # Only these need version 2.
            header |= {"version": VERSION, "changes": self.changes}
        arrays = {"meshes": self.meshes, "signatures": self.signatures}
        write_archive(Path(path), header, arrays, compress=False)

    def _picture(self, t: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the (left, top) and the (width, height) of what lies between frame `t`'s bars."""
        top, bottom, left, right = self.bars_at(t)
        height, width = self.size
        return np.array([left, top]), np.array([width - left - right, height - top - bottom])


def load_warps(path: str | Path) -> Warps:
    """Reads the warps in a file that `Warps.save` or `--save-warps` wrote."""
    warps = read_warps_or_array(Path(path))
    if not isinstance(warps, Warps):
        raise InputError(f"{path}: not an ovs-jax warp file")
    return warps


def read_warps_or_array(path: Path) -> Warps | np.ndarray:
    """Reads our warp file, or the one array in a .npy or .npz file. Pickles are refused."""
    with reading(path, "an ovs-jax warp file or a NumPy file of one array") as file:
        if not zipfile.is_zipfile(file):
            return np.lib.format.open_memmap(path, "r")
        header, arrays = read_archive(file)
        if not header:
            (only,) = arrays.values()
            return np.asarray(only)
        if header["format"] != FORMAT:
            raise KeyError(FORMAT)
        check_version(int(header["version"]), VERSION, path)
        return _parse_warps(header, arrays)


def signature(gray: np.ndarray) -> np.ndarray:
    """Shrinks an 8-bit grey frame (H, W) to the (16, 16) picture by which it is recognised."""
    return cv2.resize(gray, _SIGNATURE_SHAPE, interpolation=cv2.INTER_AREA)


def _parse_warps(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Warps:
    """Builds `Warps` from a file's contents, and raises `ValueError` if they disagree."""
    height, width = map(int, header["size"])
    size = (height, width)
    bars = _parse_margins(header["bars"], size)
    changes = tuple((int(t), _parse_margins(later, size)) for t, later in header.get("changes", ()))
    meshes = arrays["meshes"].astype(np.float32)
    signatures = arrays["signatures"].astype(np.uint8)
    are_meshes = meshes.shape[3:] == (2,) and min(meshes.shape[1:]) > 1
    fits = are_meshes and signatures.shape == (len(meshes), *_SIGNATURE_SHAPE)
    if not fits or not np.isfinite(meshes).all():
        raise ValueError("the arrays do not fit each other")
    return Warps(meshes, size, bars, signatures, changes)


def _parse_margins(values: Iterable[int], size: Size) -> Margins:
    top, bottom, left, right = map(int, values)
    if min(top, bottom, left, right) < 0 or top + bottom >= size[0] or left + right >= size[1]:
        raise ValueError("the bars do not fit the frame")
    return top, bottom, left, right


def _signature_distance(expected: np.ndarray, actual: np.ndarray) -> float:
    """Returns the RMS difference of two signatures, as a share of their contrast."""
    expected = _standardize(expected)
    actual = _standardize(actual)
    # Video's range of levels is narrower than that of RGB, so a small gain is allowed.
    gain = np.clip((expected * actual).sum() / ((actual**2).sum() + 1e-6), 0.8, 1.25)
    return float(np.sqrt(np.mean((expected - gain * actual) ** 2)))


def _standardize(gray: np.ndarray) -> np.ndarray:
    """Scales a picture to zero mean and unit contrast, without amplifying a blank one's noise."""
    levels = gray.astype(float)
    return (levels - levels.mean()) / max(levels.std(), 8)
