"""The canvas that motion is measured on, and the grids and meshes that lie over a picture.

docs/conventions.md describes each coordinate system. The functions here return NumPy arrays, which
JAX takes as constants.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ovs_jax.config import CanvasConfig

AnyArray = TypeVar("AnyArray", bound=Any)  # NumPy's or JAX's.
Size = tuple[int, int]  # (height, width)
_LEAST_SIDE = 64  # Pixels. Optical flow needs this many.


def pixel_grid(height: int, width: int) -> np.ndarray:
    """Returns the (x, y) position of every pixel, as float32 of shape (height, width, 2)."""
    xs, ys = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)
    return np.dstack(np.meshgrid(xs, ys))


def rescale(points: AnyArray, source: Sequence[float], target: Sequence[float]) -> AnyArray:
    """Returns where points (..., 2) lie once a picture is resized. Sizes are (height, width)."""
    scale = np.array([target[1] / source[1], target[0] / source[0]], np.float32)
    return (points + 0.5) * scale - 0.5


def mesh_vertices(shape: Sequence[int], size: Sequence[float]) -> np.ndarray:
    """Returns the vertices of a mesh, one at the centre of each of its cells.

    Args:
        shape: The mesh's (rows, columns).
        size: The (height, width) of the picture that it covers.

    Returns:
        (rows, columns, 2), as (x, y) in the picture's pixels.
    """
    return rescale(pixel_grid(shape[0], shape[1]), shape, size)


@dataclass(frozen=True)
class Canvas:
    """The analysis picture with `pad` pixels around it, and a grid with a node every `stride`.

    Flows lie on the grid. The paper's canvas is `Canvas(480, 640, pad=80, stride=1)`.
    """

    height: int
    width: int
    pad: int
    stride: int

    @classmethod
    def fit(cls, height: float, width: float, config: CanvasConfig) -> "Canvas":
        """Returns the canvas for frames of this size. Only tiny frames are enlarged."""
        scale = min(math.sqrt(config.area / (height * width)), 1)

        def whole_cells(side: float) -> int:
            pixels = max(side * scale, _LEAST_SIDE)
            return math.ceil(pixels / config.stride - 0.5) * config.stride

        pad = math.ceil(config.pad / config.stride) * config.stride
        return cls(whole_cells(height), whole_cells(width), pad, config.stride)

    @property
    def size(self) -> Size:
        """The picture's (height, width)."""
        return self.height, self.width

    @property
    def padded_size(self) -> Size:
        """The (height, width) of the picture with its padding."""
        return self.height + 2 * self.pad, self.width + 2 * self.pad

    @property
    def shape(self) -> Size:
        """The grid's (rows, columns)."""
        return self.padded_size[0] // self.stride, self.padded_size[1] // self.stride

    @property
    def perimeter_per_area(self) -> float:
        """The share of the picture that a border one pixel deep takes up."""
        return 2 * (self.width + self.height) / (self.width * self.height)

    def mesh_spacing(self, cells: int = 30) -> int:
        """Returns the pixels between the vertices of a mesh with `cells` along a square picture."""
        return max(round(math.sqrt(self.height * self.width) / cells), 4)

    def vertices(self, shape: Sequence[int]) -> np.ndarray:
        """Returns a mesh's vertices (rows, columns, 2) over the padded canvas, in pixels."""
        return mesh_vertices(shape, self.padded_size) - self.pad

    def nodes(self) -> np.ndarray:
        """Returns the grid's nodes (rows, columns, 2), in the picture's pixels."""
        return self.vertices(self.shape)

    def to_grid(self, points: AnyArray) -> AnyArray:
        """Converts points (..., 2) from the picture's pixels to the grid's (column, row)."""
        return (points + self.pad + 0.5) / self.stride - 0.5

    def to_cells(self, flow: AnyArray) -> AnyArray:
        """Converts displacements from pixels to cells of the grid."""
        return flow / self.stride

    def to_pixels(self, flow: AnyArray) -> AnyArray:
        """Converts displacements from cells of the grid to pixels."""
        return flow * self.stride
