"""The named bundles of arrays that pass between the pipeline's stages."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ovs_jax.compiled import storable
from ovs_jax.config import CanvasConfig, Config
from ovs_jax.ops.sample import bilinear, pixel_grid
from ovs_jax.orientation import Orientation

MAX_SIDE = 16384  # The longest side of a frame, in pixels.

Planes = tuple[np.ndarray, ...]  # One frame as 2-D arrays: Y, U, V or R, G, B. The first is full size.
Variables = dict[str, Any]  # A network's Flax collections, or those of several by their stage's name.


class Model(NamedTuple):
    """A pipeline's settings, and the trained networks that they call for."""

    config: Config
    variables: Variables

    def for_pairs(self) -> "Model":
        """Only what aligning a pair depends on."""
        config = self.config.for_pairs()
        return Model(config, {name: self.variables[name] for name in config.networks()})


@dataclass(frozen=True)
class Levels:
    """What the numbers in a frame's planes mean."""

    peak: float  # The highest level that a plane can hold.
    black: tuple[float, ...]  # One level for each plane.
    yuv: bool = False  # Otherwise RGB, or grey. Any fourth plane is alpha.


class Frame(NamedTuple):
    """One picture of a clip."""

    time: float  # Seconds.
    planes: Planes
    stamp: tuple[int, int] = (0, 0)  # The file's own timestamp and duration, in its ticks.


@dataclass(frozen=True)
class Clip:
    """Frames that can be read more than once, so that no stage has to keep them for another."""

    frames: Callable[[], Iterator[Frame]]
    size: tuple[int, int]  # (height, width)
    levels: Levels
    pixel_aspect: float = 1.0
    orientation: Orientation = Orientation()  # How a player shows the frames.

    @property
    def shown_size(self) -> tuple[int, int]:
        """(height, width) once turned."""
        return self.orientation.size(self.size)


@dataclass(frozen=True)
class Canvas:
    """The analysis picture, with a grid of nodes over it and `pad` pixels around it."""

    height: int
    width: int
    pad: int
    stride: int

    @classmethod
    def fit(cls, height: float, width: float, config: CanvasConfig) -> "Canvas":
        """The canvas for frames of this shape. Small frames are not enlarged beyond what flow needs."""
        scale = min(math.sqrt(config.area / (height * width)), 1)
        rows, columns = (math.ceil(max(side * scale, 64) / config.stride - 0.5) for side in (height, width))
        pad = math.ceil(config.pad / config.stride) * config.stride
        return cls(rows * config.stride, columns * config.stride, pad, config.stride)

    @property
    def size(self) -> tuple[int, int]:
        """(height, width) of the picture."""
        return self.height, self.width

    @property
    def padded_size(self) -> tuple[int, int]:
        """(height, width) of the picture with its padding."""
        return self.height + 2 * self.pad, self.width + 2 * self.pad

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns) of the grid."""
        return self.padded_size[0] // self.stride, self.padded_size[1] // self.stride

    def cell(self, along: int = 30) -> int:
        """Pixels between the points of a mesh with this many cells along a square picture."""
        return max(round(math.sqrt(self.height * self.width) / along), 4)

    def nodes(self) -> Array:
        """Where the grid's nodes lie, in the picture's pixels."""
        return (pixel_grid(*self.shape) + 0.5) * self.stride - 0.5 - self.pad

    def read(self, field: Array, points: Array, layer: Array | None = None) -> Array:
        """A field on the grid, sampled at points in the picture's pixels."""
        return bilinear(field, (points + self.pad + 0.5) / self.stride - 0.5, layer)

    def on_grid(self, image: ArrayLike) -> Array:
        """An image at the grid's resolution that covers the picture, extended with zeros to the whole grid."""
        return jnp.pad(image, [(self.pad // self.stride,) * 2] * 2 + [(0, 0)])


@storable
class View(NamedTuple):
    """A picture on the padded canvas."""

    image: Array  # (H, W, C); RGB in 0..1 for the aligner.
    mask: Array  # (H, W, 1): M, 1 where the picture holds something that a camera saw.


class Matches(NamedTuple):
    """Keypoints of a reference frame, where they went in its neighbour, and the planes that they lie on."""

    points: np.ndarray  # (N, 2)
    targets: np.ndarray  # (N, 2)
    membership: np.ndarray  # (N, 2): 1 for the plane that a keypoint lies on; a row of zeros is unused.
    homographies: np.ndarray  # (2, 3, 3), reference to neighbour; the first plane is the dominant one.


class Link(NamedTuple):
    """The motion between a frame and the one before it. Each array is (forward, backward), where forward
    starts in the earlier frame. Flows are displacements in analysis pixels."""

    flows: np.ndarray  # (2, rows, columns, 2), over the whole canvas.
    similarities: np.ndarray  # (2, 3, 3): the camera's own motion.
    connected: np.ndarray  # (): False at the clip's start and at a cut; nothing crosses there.
    overlay: np.ndarray | None = None  # (rows, columns): true on and around what is burnt into the later frame.

    @classmethod
    def broken(cls, canvas: Canvas) -> "Link":
        """The link across a cut."""
        identity = np.stack([np.eye(3, dtype=np.float32)] * 2)
        return cls(np.zeros((2, *canvas.shape, 2), np.float32), identity, np.array(False), np.zeros(canvas.shape, bool))


class Move(NamedTuple):
    """What a stabiliser does with one frame."""

    warp: np.ndarray  # A mesh (rows, columns, 2) from output to input, in shares of the frame's width and height.
    eased: bool = False  # Whether it smoothed less than was asked, to keep the border fillable.


class Thumbnails(NamedTuple):
    """A frame at the analysis size, then smaller. Pixel i of each level lies at pixel 4 i of the one before."""

    planes: tuple[np.ndarray, ...]  # Each level is (H, W, planes), in the frame's own type.
    gray: tuple[np.ndarray, ...]  # Each level is (H, W), 8-bit.


class Nearby(NamedTuple):
    """The frames around a reference, as rings: the frame k places later is at slot `center` + k."""

    links: Link
    thumbnails: Thumbnails
    peak: ArrayLike  # The planes' highest level.
    center: Any


class Step(NamedTuple):
    """What analysis knows of one frame."""

    interval: np.ndarray  # (): seconds since the frame before.
    link: Link
