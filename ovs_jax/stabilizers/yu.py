"""Yu and Ramamoorthi (2020): a similarity path, then a dense field that a network predicts from what is left."""

from collections.abc import Iterable, Iterator
from functools import partial

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.config import SmootherConfig
from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.camera import as_complex, camera_motion, vertices
from ovs_jax.stabilizers.common.profiles import local_flows, smooth_profiles
from ovs_jax.stabilizers.common.solver import Correction, SmoothingScales, smooth
from ovs_jax.types import FrameMotion, Model, Move, PairMotion, Variables

TAPS = (-5, -3, -2, -1, 1, 2, 3, 5)  # Frames.
_FIELD, _RANK = 32, 6  # Along each side: the field's points, and the polynomials that span it.
_BASIS = np.linalg.qr(np.vander(np.linspace(-1, 1, _FIELD), _RANK))[0].astype(np.float32)
_LOW_RANK = _BASIS @ _BASIS.T


def yu(steps: Iterable[FrameMotion], canvas: Canvas, model: Model) -> Iterator[Move]:
    """A warp for each step."""

    def smoother(links: list[PairMotion], span: float) -> np.ndarray:
        path = smooth(
            camera_motion(links, canvas),
            SmoothingScales.alike(span),
            np.zeros(len(links)),
            Correction.none(),
        )
        rough = (np.exp(path.log_scale_rotation) - 1)[:, None, None] * vertices(
            (_FIELD, _FIELD), canvas
        ) + path.offset[:, None, None]
        fine = as_complex(
            np.asarray(
                correct(
                    paths(links, canvas), model.variables["yu"], model.config.stabilizer.network
                )
            )
        )
        return rough + fine * min(span / max(TAPS), 1)

    return smooth_profiles(steps, canvas, model, smoother)


def paths(links: list[PairMotion], canvas: Canvas) -> np.ndarray:
    """The flow that the similarity leaves, summed over time: (frames, rows, columns, 2). Where it strays from the
    scene's low-rank motion, as a subject's does, it is painted over with that motion."""
    flows = np.stack(
        [
            cv2.resize(flow, (_FIELD, _FIELD), interpolation=cv2.INTER_AREA)
            for flow in local_flows(links, canvas)
        ]
    )
    painted = np.zeros_like(flows)
    for _ in range(4):
        miss = np.linalg.norm(flows - painted, axis=-1, keepdims=True)
        reliable = 1 / (1 + (miss / (3 * np.median(miss, (1, 2), keepdims=True) + 0.02)) ** 4)
        painted = np.einsum(
            "yi,tijc,xj->tyxc",
            _LOW_RANK,
            painted + reliable * (flows - painted),
            _LOW_RANK,
            optimize=True,
        )
    return np.cumsum(painted, 0)


@partial(jax.jit, static_argnames="sizes")
def correct(paths: Array, variables: Variables, sizes: SmootherConfig) -> Array:
    """The field that takes out what the network sees as shake in `paths`. An untrained network leaves them."""
    from ovs_jax.models.smoother import Smoother, neighbors  # Flax takes a while to import.

    weights = jnp.tanh(Smoother(sizes, len(TAPS)).bind(variables)(paths)) / 4
    field = (weights * (paths - neighbors(paths, TAPS))).sum(0)
    return jnp.einsum("yi,tijc,xj->tyxc", _LOW_RANK, field, _LOW_RANK, precision="highest")
