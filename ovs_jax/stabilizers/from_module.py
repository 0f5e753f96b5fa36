"""Makes a trainable stabiliser of a Flax module that is registered from outside the package."""

from collections.abc import Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.config import SmootherConfig
from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.coordinates import as_complex
from ovs_jax.stabilizers.common.learned import LearnedStabilizer
from ovs_jax.stabilizers.common.profiles import MESH_SHAPE, smooth_profiles
from ovs_jax.stabilizers.dut import measure_paths
from ovs_jax.types import FrameMotion, Model, Move, PairMotion, Variables


def learned_stabilizer(name: str, module: Any) -> LearnedStabilizer:
    """Wraps a module that maps a mesh's paths to what is subtracted from them to smooth them.

    Args:
        name: The name that its variables go under.
        module: A Flax module. Its input and its output are (frames, 16, 16, 2), in analysis pixels.
    """
    apply = jax.jit(module.apply)

    def initialize(config: SmootherConfig, key: Array) -> Variables:
        return dict(module.init(key, jnp.zeros((16, *MESH_SHAPE, 2))))

    def correct(paths: Array | np.ndarray, variables: Variables, config: SmootherConfig) -> Array:
        return jnp.asarray(apply(variables, paths))

    def stabilize(motions: Iterable[FrameMotion], canvas: Canvas, model: Model) -> Iterator[Move]:
        def smooth_chunk(links: list[PairMotion], span: float) -> np.ndarray:
            displacements = apply(model.variables[name], measure_paths(links, canvas))
            return as_complex(np.asarray(displacements))

        return smooth_profiles(motions, canvas, model, smooth_chunk)

    return LearnedStabilizer(stabilize, measure_paths, initialize, correct)
