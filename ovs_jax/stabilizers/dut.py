"""DUT's smoother (Xu, Zhang, Maybank and Tao): Jacobi iterations, with weights that a network predicts."""

from collections.abc import Iterable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.config import SmootherConfig
from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.camera import as_complex, as_pairs
from ovs_jax.stabilizers.common.profiles import smooth_profiles, vertex_paths
from ovs_jax.types import FrameMotion, Model, Move, PairMotion, Variables

TAPS = (-3, -2, -1, 1, 2, 3)  # Frames.
_STRENGTH = 100  # λ
_ITERATIONS, _SPAN = (
    50,
    22.5,
)  # The paper's count, and the smoothing in frames that takes it. It grows as the square.


def dut(steps: Iterable[FrameMotion], canvas: Canvas, model: Model) -> Iterator[Move]:
    """A warp for each step."""

    def smoother(links: list[PairMotion], span: float) -> np.ndarray:
        iterations = min(round(_ITERATIONS * (span / _SPAN) ** 2), 20 * _ITERATIONS)
        moves = correct(
            paths(links, canvas),
            model.variables["dut"],
            model.config.stabilizer.network,
            iterations,
        )
        return as_complex(np.asarray(moves))

    return smooth_profiles(steps, canvas, model, smoother)


def paths(links: list[PairMotion], canvas: Canvas) -> np.ndarray:
    """What the network smooths: (frames, rows, columns, 2)."""
    return as_pairs(vertex_paths(links, canvas))


@partial(jax.jit, static_argnames=("sizes", "iterations"))
def correct(
    paths: Array, variables: Variables, sizes: SmootherConfig, iterations: int = _ITERATIONS
) -> Array:
    """The paths, less their smoothed selves."""
    from ovs_jax.models.smoother import Smoother, neighbors  # Flax takes a while to import.

    weights = _STRENGTH * jax.nn.sigmoid(Smoother(sizes, len(TAPS)).bind(variables)(paths))
    pull, total = (weights * (paths - neighbors(paths, TAPS))).sum(0), 1 + weights.sum(0)

    def sweep(_: int, moves: Array) -> Array:
        return (pull + (weights * neighbors(moves, TAPS)).sum(0)) / total

    return jax.lax.fori_loop(0, iterations, sweep, jnp.zeros_like(paths))
