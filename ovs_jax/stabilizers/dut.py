"""DUT's smoother (Xu, Zhang, Maybank and Tao): Jacobi iterations with learned weights."""

from collections.abc import Iterable, Iterator
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax import models
from ovs_jax.config import SmootherConfig
from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.coordinates import as_complex, as_pairs
from ovs_jax.stabilizers.common.learned import initialize_smoother
from ovs_jax.stabilizers.common.profiles import smooth_profiles, vertex_paths
from ovs_jax.types import FrameMotion, Model, Move, PairMotion, Variables

_TAPS = (-3, -2, -1, 1, 2, 3)  # The neighbours that a frame is drawn towards, in frames.
_STRENGTH = 100  # The paper's λ.
_PAPER_ITERATIONS = 50
_PAPER_SPAN = 22.5  # Frames of smoothing that take the paper's iterations. They grow as its square.
_MOST_ITERATIONS = 1000


def stabilize(motions: Iterable[FrameMotion], canvas: Canvas, model: Model) -> Iterator[Move]:
    """Yields a move for each frame."""
    config = model.config.stabilizer.network

    def smooth_chunk(links: list[PairMotion], span: float) -> np.ndarray:
        iterations = min(round(_PAPER_ITERATIONS * (span / _PAPER_SPAN) ** 2), _MOST_ITERATIONS)
        paths = measure_paths(links, canvas)
        displacements = correct(paths, model.variables["dut"], config, iterations)
        return as_complex(np.asarray(displacements))

    return smooth_profiles(motions, canvas, model, smooth_chunk)


def measure_paths(links: list[PairMotion], canvas: Canvas) -> np.ndarray:
    """Returns MeshFlow's vertex profiles as (frames, rows, columns, 2), in analysis pixels."""
    return as_pairs(vertex_paths(links, canvas))


def initialize(config: SmootherConfig, key: Array) -> Variables:
    """Returns the network's untrained variables."""
    return initialize_smoother(config, len(_TAPS), key)


@partial(jax.jit, static_argnames=("config", "iterations"))
def correct(
    paths: Array, variables: Variables, config: SmootherConfig, iterations: int = _PAPER_ITERATIONS
) -> Array:
    """Returns the paths less their smoothed versions.

    Each iteration sets the smoothed path P to (C + Σ w P[t + tap]) / (1 + Σ w), where C is the
    given path and the network predicts w. It is carried out on the difference, C - P.

    Args:
        paths: (frames, rows, columns, 2), in analysis pixels.
        variables: The network's variables.
        config: The network's size.
        iterations: The number of Jacobi iterations.

    Returns:
        (frames, rows, columns, 2), in analysis pixels.
    """
    neighbors = models.smoother.neighbors
    chex.assert_shape(paths, (None, None, None, 2))
    logits = models.Smoother(config, len(_TAPS)).bind(variables)(paths)
    weights = _STRENGTH * jax.nn.sigmoid(logits)  # (taps, frames, rows, columns, 2)
    laplacian = (weights * (paths - neighbors(paths, _TAPS))).sum(0)
    total_weight = 1 + weights.sum(0)

    def iterate(_: int, displacements: Array) -> Array:
        from_neighbors = (weights * neighbors(displacements, _TAPS)).sum(0)
        return (laplacian + from_neighbors) / total_weight

    return jax.lax.fori_loop(0, iterations, iterate, jnp.zeros_like(paths))
