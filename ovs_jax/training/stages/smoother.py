"""The stages that train a learned stabiliser, with a loss that needs no labels."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.alignment.affinity import Training
from ovs_jax.config import Config
from ovs_jax.data.sequences import draw_sequence
from ovs_jax.frames import rgb_clip
from ovs_jax.geometry import Canvas
from ovs_jax.pipeline.analyze import find_motion
from ovs_jax.stabilizers.common.learned import LearnedStabilizer
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.stage import (
    SampleScore,
    Seed,
    Stage,
    Terms,
    Validation,
    length,
    quarter_turn,
    with_total,
)
from ovs_jax.types import Model, Variables

_TERMS = ("loss", "smoothness", "shape", "content")
_UNIT_CORRECTION = 50  # The correction, in analysis pixels, whose content term is 1.
_SPEED_WEIGHT = 0.05  # Beside the acceleration's 1.


def make_stage(name: str, stabilizer: LearnedStabilizer) -> Stage:
    """Returns the stage that trains a stabiliser.

    A sample is a sequence's paths, and a prediction is what is subtracted from them to smooth them.
    Both are (frames, rows, columns, 2), in analysis pixels.
    """

    def draw_paths(examples: Sequence[Any], number: int, seed: Seed, config: TrainConfig) -> Any:
        sequence = draw_sequence(examples, number, seed, config.data, config.data.rim)
        clip = rgb_clip(lambda: sequence.frames)
        canvas = _canvas(config)
        without_networks = Model(Config(config.pipeline.canvas), {})
        motions = find_motion(clip.frames(), clip.levels, canvas, without_networks)
        return stabilizer.paths([motion.link for motion in motions], canvas)

    def predict(
        variables: Variables, paths: Array, config: TrainConfig, training: Training | None
    ) -> tuple[Array, Variables]:
        settings = config.pipeline.stabilizer.network
        return jax.vmap(lambda one: stabilizer.correct(one, variables[name], settings))(paths), {}

    return Stage(
        networks=(name,),
        network_setting="stabilizer.name",
        draw_sample=draw_paths,
        predict=predict,
        loss=path_loss,
        validation=Validation(_terms_of_each, _score, _summarize),
        takes_sequences=True,
    )


def path_loss(corrections: Array, paths: Array, config: TrainConfig) -> Terms:
    """Weighs the motion that is left, how far cells are bent, and how far the picture is moved."""
    terms = jax.vmap(partial(_sequence_loss, config=config))(corrections, paths)
    return jax.tree.map(jnp.mean, terms)


def _sequence_loss(corrections: Array, paths: Array, config: TrainConfig) -> Terms:
    velocity = jnp.diff(paths - corrections, axis=0)
    acceleration = jnp.diff(velocity, axis=0)
    smoothness = length(acceleration).mean() + _SPEED_WEIGHT * length(velocity).mean()

    # A cell keeps its shape if the correction's slope in y is its slope in x, turned by a quarter.
    canvas = _canvas(config)
    _, rows, columns, _ = corrections.shape
    slope_x = jnp.diff(corrections, axis=2)[:, :-1] * columns / canvas.width
    slope_y = jnp.diff(corrections, axis=1)[:, :, :-1] * rows / canvas.height
    shape = length(slope_y - quarter_turn(slope_x)).mean()

    content = jnp.mean((length(corrections) / _UNIT_CORRECTION) ** 2)
    terms = {"smoothness": smoothness, "shape": shape, "content": content}
    return with_total(terms, config.loss.path)


def _canvas(config: TrainConfig) -> Canvas:
    """Returns the canvas of a sequence's whole frames, rim included."""
    height, width = (side + 2 * config.data.rim for side in config.data.crop)
    return Canvas.fit(height, width, config.pipeline.canvas)


def _terms_of_each(
    variables: Variables, paths: Array, corrections: Array, config: TrainConfig
) -> Terms:
    return jax.vmap(partial(_sequence_loss, config=config))(corrections, paths)


def _score(paths: np.ndarray, terms: Terms, config: TrainConfig) -> SampleScore:
    return SampleScore(np.array([terms[name] for name in _TERMS]))


def _summarize(rows: np.ndarray) -> dict[str, float]:
    return dict(zip(_TERMS, rows.mean(0).tolist(), strict=True))
