"""The border stage's loss. It sums logarithms, so an easy clip counts as much as a hard one."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.border.forward import BorderPrediction
from ovs_jax.training.stages.border.teacher import TeacherFlow
from ovs_jax.training.stages.border.true_tiles import TrueTiles
from ovs_jax.training.stages.border.windows import Window
from ovs_jax.training.stages.stage import Terms, length

_NOISE = 2.0  # The error, in 8-bit levels, that noise alone leaves.
_TEACHER_ERROR = 0.3  # In analysis pixels. Coming closer than this to the teacher gains little.


def border_loss(prediction: BorderPrediction, windows: Window, config: TrainConfig) -> Terms:
    """Weighs the squared error, the flicker, the lost sharpness and the flows' error."""
    weights = config.loss
    errors = window_errors(prediction, windows)
    total = jnp.log(errors["square"] + _NOISE**2)
    total += weights.flicker * jnp.log(errors["flicker"] + _NOISE / 3)
    total -= weights.sharpness * jnp.log(jnp.minimum(errors["sharpness"], 1))
    total += weights.teacher * errors["teacher"]
    return jax.tree.map(jnp.mean, {"loss": total, **errors})


def count_pixels(prediction: BorderPrediction, windows: Window, config: TrainConfig) -> Terms:
    """Returns "border_pixels", the number that the loss scores in an output frame."""
    return {"border_pixels": jnp.sum(windows.tiles.scored, (-2, -1)).mean()}


def window_errors(prediction: BorderPrediction, windows: Window) -> Terms:
    """Returns "square", "flicker", "sharpness" and "teacher" for each window of a batch."""
    errors = jax.vmap(_tile_errors)(prediction.tiles, windows.tiles)
    return {**errors, "teacher": jax.vmap(_teacher_error)(prediction.flows, windows.teacher)}


def _teacher_error(flows: Array, teacher: TeacherFlow) -> Array:
    """Returns the mean log distance of a window's flows from the teacher's."""
    labelled = flows.reshape(-1, *flows.shape[2:])[teacher.link_index]
    log_distance = jnp.log(length(labelled - teacher.flow) + _TEACHER_ERROR)
    return _weighted_mean(log_distance, jnp.asarray(teacher.weight))


def _tile_errors(drawn: Array, tiles: TrueTiles) -> Terms:
    """Returns the true-border test's measures, over tiles (outputs, 3, tiles, pixels)."""
    scored = jnp.asarray(tiles.scored, jnp.float32)
    truth = jnp.asarray(tiles.truth, jnp.float32)
    error = drawn - truth
    change_of_error = error[::2] - error[1::2]  # From an output to the next frame's.
    return {
        "square": _weighted_mean((error**2).mean(1), scored),
        "flicker": _weighted_mean(jnp.abs(change_of_error).mean(1), scored[::2] * scored[1::2]),
        "sharpness": (_detail(drawn, scored) + 0.1) / (_detail(truth, scored) + 0.1),
    }


def _detail(tiles: Array, scored: Array) -> Array:
    """Returns the mean absolute Laplacian of the tiles' scored pixels."""
    side = math.isqrt(scored.shape[-1])
    gray = tiles.mean(1).reshape(*scored.shape[:2], side, side)
    around = gray[..., :-2, 1:-1] + gray[..., 2:, 1:-1] + gray[..., 1:-1, :-2] + gray[..., 1:-1, 2:]
    laplacian = around - 4 * gray[..., 1:-1, 1:-1]
    return _weighted_mean(jnp.abs(laplacian), scored.reshape(gray.shape)[..., 1:-1, 1:-1])


def _weighted_mean(values: Array, weight: Array) -> Array:
    return (values * weight).sum() / (weight.sum() + 1)
