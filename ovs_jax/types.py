"""The records that pass between the pipeline's stages."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.runtime.jit import storable

# One network's Flax collections, such as "params". Or several networks', each under its name.
Variables = dict[str, Any]


class Model(NamedTuple):
    """A pipeline's settings, and the variables of the networks that they call for."""

    config: Config
    variables: Variables

    def for_pairs(self) -> "Model":
        """Keeps only what aligning a pair depends on."""
        names = self.variables.keys() & {"coarse", "homography", "flow", "fine"}
        return Model(self.config.for_pairs(), {name: self.variables[name] for name in names})


@storable
class View(NamedTuple):
    """A picture on the padded canvas."""

    image: Array  # (..., H, W, C). The aligner takes RGB in 0..1.
    mask: Array  # (..., H, W, 1): the paper's M, which is 1 where a camera saw the pixel.


class Matches(NamedTuple):
    """A reference's keypoints, their places in its neighbour, and the two planes they lie on."""

    points: np.ndarray  # (N, 2), in analysis pixels.
    targets: np.ndarray  # (N, 2)
    membership: np.ndarray  # (N, 2): 1 for a keypoint's plane. A row of zeros is padding.
    homographies: np.ndarray  # (2, 3, 3): reference to neighbour, with the dominant plane first.


class PairMotion(NamedTuple):
    """The motion between a frame and the one before it, which is also called their link.

    A first axis of 2 is (forward, backward), and forward starts in the earlier frame.
    """

    flows: np.ndarray  # (2, rows, columns, 2), on the canvas's grid, in analysis pixels.
    similarities: np.ndarray  # (2, 3, 3): the camera's motion.
    connected: np.ndarray  # (): False at the clip's start and at a cut.
    overlay: np.ndarray | None = None  # (rows, columns): what is burnt into the later frame.

    @classmethod
    def broken(cls, canvas: Canvas) -> "PairMotion":
        """Returns the link across a cut."""
        return cls(
            flows=np.zeros((2, *canvas.shape, 2), np.float32),
            similarities=np.stack([np.eye(3, dtype=np.float32)] * 2),
            connected=np.array(False),
            overlay=np.zeros(canvas.shape, bool),
        )


class FrameMotion(NamedTuple):
    """What analysis finds for one frame."""

    interval: np.ndarray  # (): seconds since the frame before.
    link: PairMotion
    detail: np.ndarray | None = None  # From `motion.detail`. Without it, doubt is not estimated.
    # On the canvas's grid, (rows, columns): a large subject in the frame before, if there is one.
    subject: np.ndarray | None = None
    # Only for `tripod`: the frame at the analysis size, without padding, in 8-bit grey (H, W). Its
    # mask is 1 where motion may be measured.
    picture: View | None = None

    def camera_only(self) -> "FrameMotion":
        """Keeps the interval, the camera's similarities and the cut, which take a few bytes."""
        return FrameMotion(self.interval, self.link._replace(flows=np.zeros(0), overlay=None))


class Hold(NamedTuple):
    """A view that stays still over a run of frames, so that one clean plate fills their borders."""

    warp: np.ndarray  # From that view to the frame, in the form of `Move.warp`.
    is_new: bool  # Whether the run starts with this frame.


class Move(NamedTuple):
    """What a stabiliser does with one frame."""

    # A mesh (rows, columns, 2) from output to input, in shares of the frame's width and height.
    warp: np.ndarray
    eased: bool = False  # Whether it smoothed less than was asked, to keep the border fillable.
    doubt: np.ndarray | None = None  # Around the input frame, as `FrameGeometry` has it.
    zoom: float = 1.0  # The factor in the warp that serves to hide the border.
    hold: Hold | None = None  # A stabiliser gives one for every frame, or for none.
