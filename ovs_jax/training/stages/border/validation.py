"""Validates the border stage by means over windows, as the true-border test does over clips."""

import math

import numpy as np
from jax import Array

from ovs_jax.metrics.similarity import psnr
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.border.forward import BorderPrediction
from ovs_jax.training.stages.border.loss import window_errors
from ovs_jax.training.stages.border.windows import Window
from ovs_jax.training.stages.pictures import error_colors
from ovs_jax.training.stages.stage import Pictures, SampleScore, Terms, Validation
from ovs_jax.types import Variables

_LARGEST_ERROR = 64  # In 8-bit levels. The picture of the error saturates here.
_Output = tuple[np.ndarray, dict[str, np.ndarray]]  # A window's drawn tiles, and its errors.


def _forward(
    variables: Variables, windows: Window, prediction: BorderPrediction, config: TrainConfig
) -> tuple[Array, Terms]:
    return prediction.tiles, window_errors(prediction, windows)


def _score(window: Window, output: _Output, config: TrainConfig) -> SampleScore:
    """Scores one window. One with no border counts only for its distance from the teacher."""
    _, errors = output
    decibels = psnr(float(errors["square"]) + 0.1)
    of_border = np.array([1, decibels, errors["flicker"], errors["sharpness"]])
    row = np.append(of_border * window.tiles.scored.any(), errors["teacher"])
    return SampleScore(row, motion=window.tiles.scored.sum())


def _draw(window: Window, output: _Output, config: TrainConfig) -> Pictures:
    """Draws a row for each output: its drawn tiles and then the true ones, and their error."""
    is_scored = window.tiles.scored[:, None]
    drawn = _lay_out(np.clip(output[0], 0, 255) * is_scored)
    truth = _lay_out(window.tiles.truth * is_scored)
    return {
        "synthesised_and_true": np.hstack([drawn, truth]).astype(np.uint8),
        "error": error_colors(np.abs(drawn - truth).mean(-1), _LARGEST_ERROR),
    }


def _lay_out(tiles: np.ndarray) -> np.ndarray:
    """Turns tiles (outputs, 3, tiles, pixels) into a picture with a row for each output."""
    outputs, channels, count, pixels = tiles.shape
    side = math.isqrt(pixels)
    squares = tiles.reshape(outputs, channels, count, side, side)
    return np.einsum("octyx->oytxc", squares).reshape(outputs * side, -1, channels)


def _summarize(rows: np.ndarray) -> dict[str, float]:
    with_border, *totals, teacher = rows.sum(0, dtype=float).tolist()
    scores = {}
    if with_border:
        named = zip(("psnr", "flicker", "sharpness"), totals, strict=True)
        scores = {name: total / with_border for name, total in named}
    return {**scores, "teacher": teacher / len(rows)}


VALIDATION = Validation(_forward, _score, _summarize, _draw)
