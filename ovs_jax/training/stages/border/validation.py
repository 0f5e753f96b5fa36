"""Validates the border stage by means over windows, as the true-border test does over clips."""

import math

import numpy as np
from jax import Array

from ovs_jax.metrics.similarity import psnr
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.border.forward import predict
from ovs_jax.training.stages.border.loss import window_errors
from ovs_jax.training.stages.border.true_tiles import TrueTiles
from ovs_jax.training.stages.border.windows import Window
from ovs_jax.training.stages.stage import SampleScore, Terms, Validation
from ovs_jax.types import Variables


def _forward(variables: Variables, windows: Window, config: TrainConfig) -> tuple[Array, Terms]:
    prediction, _ = predict(variables, windows, config, training=None)
    return prediction.tiles, window_errors(prediction, windows)


def _score(
    window: Window, output: tuple[np.ndarray, dict[str, np.ndarray]], config: TrainConfig
) -> SampleScore:
    """Scores one window. One with no border counts only for its distance from the teacher."""
    drawn, errors = output
    of_border = np.array([1, psnr(errors["square"] + 0.1), errors["flicker"], errors["sharpness"]])
    row = np.append(of_border * window.tiles.scored.any(), errors["teacher"])
    return SampleScore(row, _picture(drawn, window.tiles))


def _picture(drawn: np.ndarray, tiles: TrueTiles) -> np.ndarray:
    """Lays out a row for each output: its drawn tiles, and then the true ones."""
    outputs, channels, count, pixels = drawn.shape
    side = math.isqrt(pixels)
    is_scored = tiles.scored[:, None]
    both = np.concatenate([np.clip(drawn, 0, 255) * is_scored, tiles.truth * is_scored], axis=2)
    squares = both.reshape(outputs, channels, 2 * count, side, side)
    rows = np.einsum("octyx->oytxc", squares)
    return rows.reshape(outputs * side, -1, channels).astype(np.uint8)


def _summarize(rows: np.ndarray) -> dict[str, float]:
    with_border, *totals, teacher = rows.sum(0, dtype=float).tolist()
    scores = {}
    if with_border:
        named = zip(("psnr", "flicker", "sharpness"), totals, strict=True)
        scores = {name: total / with_border for name, total in named}
    return {**scores, "teacher": teacher / len(rows)}


VALIDATION = Validation(_forward, _score, _summarize)
