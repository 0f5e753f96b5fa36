"""The `dut` and `yu` stages: samples of a run's paths, and a loss that needs no labels."""

from typing import NamedTuple

import cv2
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.config import Config
from ovs_jax.data.sequences import FrameSequence
from ovs_jax.frames import Frame, Levels
from ovs_jax.geometry import Canvas
from ovs_jax.pipeline.analyze import analyze
from ovs_jax.stabilizers import LEARNED
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.losses import Terms, length
from ovs_jax.types import Model, Variables

_FAR = 50  # Analysis pixels: the move whose content term is 1.
_SPEED = 0.05  # What speed costs, beside acceleration.


class Paths(NamedTuple):
    """One run, as its stabiliser would meet it."""

    paths: np.ndarray  # (frames, rows, columns, 2)


def make_paths(run: FrameSequence, config: TrainConfig) -> Paths:
    """Measure the run's motion, with no network."""
    canvas, model = _canvas(config), Model(Config(config.pipeline.canvas), {})
    frames = (Frame(index / 30, tuple(cv2.split(frame))) for index, frame in enumerate(run.frames))
    links = [step.link for step in analyze(frames, Levels(255, (0, 0, 0)), canvas, model)]
    return Paths(LEARNED[config.stage].paths(links, canvas))


def path_loss(variables: Variables, sample: Paths, config: TrainConfig) -> Terms:
    """The motion that is left, how far the cells are bent, and how far the picture is moved."""
    moves = LEARNED[config.stage].correct(
        sample.paths, variables[config.stage], config.pipeline.stabilizer.network
    )
    canvas = _canvas(config)
    speed = jnp.diff(sample.paths - moves, axis=0)
    across, down = (
        _slope(moves, axis, side) for axis, side in ((2, canvas.width), (1, canvas.height))
    )
    terms = {
        "smoothness": length(jnp.diff(speed, axis=0)).mean() + _SPEED * length(speed).mean(),
        "shape": length(down - across[..., ::-1] * jnp.array([-1, 1])).mean(),
        "content": jnp.mean((length(moves) / _FAR) ** 2),
    }
    total = sum(
        weight * term for weight, term in zip(config.loss.path, terms.values(), strict=True)
    )
    return {"loss": jnp.asarray(total), **terms}


def _canvas(config: TrainConfig) -> Canvas:
    height, width = (side + 2 * config.data.rim for side in config.data.crop)
    return Canvas.fit(height, width, config.pipeline.canvas)


def _slope(moves: Array, axis: int, side: int) -> Array:
    return (
        jnp.diff(moves, axis=axis)[:, : moves.shape[1] - 1, : moves.shape[2] - 1]
        * moves.shape[axis]
        / side
    )
