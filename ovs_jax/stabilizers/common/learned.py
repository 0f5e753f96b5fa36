"""What training and the loading of weights need from a stabiliser that has a network."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax import models
from ovs_jax.config import SmootherConfig
from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.interface import Stabilizer
from ovs_jax.types import FrameMotion, Model, Move, PairMotion, Variables


@dataclass(frozen=True)
class LearnedStabilizer:
    """A stabiliser, together with the parts of it that training calls separately.

    Attributes:
        stabilize: The stabiliser itself. Calling the record calls this.
        paths: Maps (links, canvas) to the network's input, which is the trajectory of each vertex
            of a mesh: (frames, rows, columns, 2), in analysis pixels.
        initialize: Maps (config, key) to the network's untrained variables.
        correct: Maps (paths, variables, config) to the displacements that smooth the paths when
            subtracted from them, in the same shape and units. It is differentiable.
    """

    stabilize: Stabilizer
    paths: Callable[[list[PairMotion], Canvas], np.ndarray]
    initialize: Callable[[SmootherConfig, Array], Variables]
    correct: Callable[[Array | np.ndarray, Variables, SmootherConfig], Array]

    def __call__(
        self, motions: Iterable[FrameMotion], canvas: Canvas, model: Model
    ) -> Iterator[Move]:
        """Yields a move for each frame."""
        return self.stabilize(motions, canvas, model)


def initialize_smoother(config: SmootherConfig, tap_count: int, key: Array) -> Variables:
    """Returns untrained variables for a `Smoother` that weighs `tap_count` nearby frames."""
    example_paths = jnp.zeros((2, 4, 4, 2))
    return dict(models.Smoother(config, tap_count).init(key, example_paths))
