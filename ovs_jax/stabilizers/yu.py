"""Yu and Ramamoorthi (2020): a similarity path, then a learned field for the remaining motion."""

from collections.abc import Iterable, Iterator
from functools import partial

import chex
import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax import models
from ovs_jax.config import SmootherConfig
from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.camera import camera_motion
from ovs_jax.stabilizers.common.coordinates import as_complex, vertices
from ovs_jax.stabilizers.common.learned import initialize_smoother
from ovs_jax.stabilizers.common.profiles import local_flows, smooth_profiles
from ovs_jax.stabilizers.common.solver import Correction, SmoothingScales, smooth
from ovs_jax.types import FrameMotion, Model, Move, PairMotion, Variables

_TAPS = (-5, -3, -2, -1, 1, 2, 3, 5)  # The neighbours that a frame is drawn towards, in frames.
_MOST_WEIGHT = 0.25  # Of one tap, in either sign.
_FIELD_SIDE = 32  # The field's vertices along each side.
_FIELD_SHAPE = (_FIELD_SIDE, _FIELD_SIDE)
_RANK = 6  # The polynomials that span the field along each side.
_INPAINTING_ITERATIONS = 4

_BASIS = np.linalg.qr(np.vander(np.linspace(-1, 1, _FIELD_SIDE), _RANK)).Q.astype(np.float32)
_PROJECTION = _BASIS @ _BASIS.T  # Onto those polynomials, along one side.
_ALONG_BOTH_SIDES = "yi,tijc,xj->tyxc"  # Frames t, rows i to y, columns j to x, components c.


def stabilize(motions: Iterable[FrameMotion], canvas: Canvas, model: Model) -> Iterator[Move]:
    """Yields a move for each frame."""
    config = model.config.stabilizer.network

    def smooth_chunk(links: list[PairMotion], span: float) -> np.ndarray:
        similarity = _similarity_displacements(links, span, canvas)
        field = correct(measure_paths(links, canvas), model.variables["yu"], config)
        strength = min(span / max(_TAPS), 1)  # The field fades out with the smoothing.
        return similarity + strength * as_complex(np.asarray(field))

    return smooth_profiles(motions, canvas, model, smooth_chunk)


def measure_paths(links: list[PairMotion], canvas: Canvas) -> np.ndarray:
    """Returns the scene's flow that the camera's similarity leaves, summed over time.

    Args:
        links: The link into each frame.
        canvas: The canvas that the links were measured on.

    Returns:
        (frames, rows, columns, 2), in analysis pixels.
    """
    flows = [
        cv2.resize(flow, _FIELD_SHAPE, interpolation=cv2.INTER_AREA)
        for flow in local_flows(links, canvas)
    ]
    return np.cumsum(_inpaint(np.stack(flows)), 0)


def initialize(config: SmootherConfig, key: Array) -> Variables:
    """Returns the network's untrained variables."""
    return initialize_smoother(config, len(_TAPS), key)


@partial(jax.jit, static_argnames="config")
def correct(paths: Array, variables: Variables, config: SmootherConfig) -> Array:
    """Returns the low-rank field that the network takes for shake. Untrained, it returns zeros.

    Args:
        paths: (frames, rows, columns, 2), from `measure_paths`.
        variables: The network's variables.
        config: The network's size.

    Returns:
        (frames, rows, columns, 2), in analysis pixels.
    """
    neighbors = models.smoother.neighbors
    chex.assert_shape(paths, (None, *_FIELD_SHAPE, 2))
    logits = models.Smoother(config, len(_TAPS)).bind(variables)(paths)
    weights = _MOST_WEIGHT * jnp.tanh(logits)  # (taps, frames, rows, columns, 2)
    field = (weights * (paths - neighbors(paths, _TAPS))).sum(0)
    return jnp.einsum(_ALONG_BOTH_SIDES, _PROJECTION, field, _PROJECTION, precision="highest")


def _similarity_displacements(links: list[PairMotion], span: float, canvas: Canvas) -> np.ndarray:
    """Returns the complex displacements (frames, rows, columns) that smooth the camera's path."""
    camera = camera_motion(links, canvas)
    no_ease = np.zeros(len(links))
    correction = smooth(camera, SmoothingScales.from_smoothing(span), no_ease, Correction.none())
    scale_rotation = np.exp(correction.log_scale_rotation)
    linear = (scale_rotation - 1)[:, None, None] * vertices(_FIELD_SHAPE, canvas)
    return linear + correction.offset[:, None, None]


def _inpaint(flows: np.ndarray) -> np.ndarray:
    """Returns a robust low-rank fit to flows (frames, rows, columns, 2).

    Flow that strays from the fit, as a moving subject's does, is painted over with the fit.
    """
    fit = np.zeros_like(flows)
    for _ in range(_INPAINTING_ITERATIONS):
        residuals = flows - fit
        error = np.linalg.norm(residuals, axis=-1, keepdims=True)
        tolerance = 3 * np.median(error, (1, 2), keepdims=True) + 0.02  # Pixels.
        reliability = 1 / (1 + (error / tolerance) ** 4)
        painted = fit + reliability * residuals
        fit = np.einsum(_ALONG_BOTH_SIDES, _PROJECTION, painted, _PROJECTION, optimize=True)
    return fit
