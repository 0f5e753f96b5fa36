"""The named bundles of arrays that pass between the pipeline's stages."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.runtime.jit import storable

Variables = dict[
    str, Any
]  # A network's Flax collections, or those of several by their stage's name.


class Model(NamedTuple):
    """A pipeline's settings, and the trained networks that they call for."""

    config: Config
    variables: Variables

    def for_pairs(self) -> "Model":
        """Only what aligning a pair depends on."""
        config = self.config.for_pairs()
        return Model(config, {name: self.variables[name] for name in config.networks()})


@storable
class View(NamedTuple):
    """A picture on the padded canvas."""

    image: Array  # (H, W, C); RGB in 0..1 for the aligner.
    mask: Array  # (H, W, 1): M, 1 where the picture holds something that a camera saw.


class Matches(NamedTuple):
    """Keypoints of a reference frame, where they went in its neighbour, and the planes that they lie on."""

    points: np.ndarray  # (N, 2)
    targets: np.ndarray  # (N, 2)
    membership: (
        np.ndarray
    )  # (N, 2): 1 for the plane that a keypoint lies on; a row of zeros is unused.
    homographies: (
        np.ndarray
    )  # (2, 3, 3), reference to neighbour; the first plane is the dominant one.


class PairMotion(NamedTuple):
    """The motion between a frame and the one before it. Each array is (forward, backward), where forward
    starts in the earlier frame. Flows are displacements in analysis pixels."""

    flows: np.ndarray  # (2, rows, columns, 2), over the whole canvas.
    similarities: np.ndarray  # (2, 3, 3): the camera's own motion.
    connected: np.ndarray  # (): False at the clip's start and at a cut; nothing crosses there.
    overlay: np.ndarray | None = (
        None  # (rows, columns): true on and around what is burnt into the later frame.
    )

    @classmethod
    def broken(cls, canvas: Canvas) -> "PairMotion":
        """The link across a cut."""
        identity = np.stack([np.eye(3, dtype=np.float32)] * 2)
        return cls(
            np.zeros((2, *canvas.shape, 2), np.float32),
            identity,
            np.array(False),
            np.zeros(canvas.shape, bool),
        )


class Move(NamedTuple):
    """What a stabiliser does with one frame."""

    warp: (
        np.ndarray
    )  # A mesh (rows, columns, 2) from output to input, in shares of the frame's width and height.
    eased: bool = False  # Whether it smoothed less than was asked, to keep the border fillable.


class FrameMotion(NamedTuple):
    """What analysis knows of one frame."""

    interval: np.ndarray  # (): seconds since the frame before.
    link: PairMotion
