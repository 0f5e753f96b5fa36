"""Each stage's loss, as a mean over the batch, with its terms."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.alignment.coarse import RADIUS
from ovs_jax.alignment.extrapolate import extrapolate
from ovs_jax.geometry import Canvas
from ovs_jax.models.pwc import FLOW_SCALE, LEVELS, pad_to_pyramid
from ovs_jax.ops import mesh
from ovs_jax.ops.filters import edges, pool
from ovs_jax.training.config import LossConfig
from ovs_jax.training.windows import Lesson, Tiles
from ovs_jax.types import Matches, View

_COVERED = 0.5
_GRAIN = 2.0  # Levels of error that noise alone leaves.
_CLOSE = 0.3  # Analysis pixels within which the teacher is no surer than its pupil.
_EPSILON = 1e-12  # ε of Eq. 16 and 17.

Terms = dict[str, Array]  # "loss" is the total.


def fine_loss(aligned: View, flow: Array, truth: Array, own: Array, config: LossConfig) -> Terms:
    """L = L_I + 2 L_G + 2 L_M, for the aligned neighbour Î, the propagated flow B and the true canvas I^g.
    `own` is the reference's mask."""
    mask = (aligned.mask > 0.5).astype(jnp.float32)
    moved = extrapolate(
        View(jnp.concatenate([aligned.image, edges(aligned.image)], -1), mask), flow
    )  # Eq. 13-15
    # A pixel counts as covered once half a pixel lands on it. Otherwise L_M punishes every true stretch and shift.
    covered = jnp.minimum(moved.mask / _COVERED, 1)
    weight = covered * (1 - (1 - config.interior) * own)
    if (
        config.slack or not config.mask
    ):  # Or the network would shrink the mask as far as it may, to hide its errors.
        weight = jax.lax.stop_gradient(weight)
    image = jnp.mean(jnp.abs(moved.image[..., :3] - truth + _EPSILON) * weight)  # Eq. 16
    edge = jnp.mean(jnp.abs(moved.image[..., 3:] - edges(truth) + _EPSILON) * weight)  # Eq. 17
    side = 2 * config.slack + 1
    for window in ((1, side, 1, 1), (1, 1, side, 1)):
        mask = jax.lax.reduce_window(mask, jnp.inf, jax.lax.min, window, (1,) * 4, "SAME")
    mask = jnp.mean((mask * covered - mask) ** 2)  # Eq. 18
    return {
        "loss": image + config.edges * edge + config.mask * mask,
        "image": image,
        "edges": edge,
        "mask": mask,
    }


def coarse_loss(
    motion: Array, vertices: Array, matches: Matches, canvas: Canvas, config: LossConfig
) -> Terms:
    """DUT's losses for one mesh of displacements (rows, columns, 2). They need no labels."""
    valid, moves = jnp.sum(matches.membership, -1), matches.targets - matches.points
    # A vertex moves like the keypoints near it.
    near = (length(vertices[..., None, :] - matches.points) < RADIUS * max(canvas.size)) * valid
    alike = (near * jnp.abs(motion[..., None, :] - moves).sum(-1)).sum() / jnp.maximum(
        near.sum(), 1
    )
    # The mesh takes each keypoint to its match.
    miss = (
        mesh.at_points(motion, jnp.asarray(matches.points) + canvas.pad, canvas.padded_size) - moves
    )
    landing = (valid * length(miss)).sum() / jnp.maximum(valid.sum(), 1)
    # A cell keeps its shape: its side is still its top, turned a quarter.
    top, side = motion[:-1, 1:] - motion[:-1, :-1], motion[1:, :-1] - motion[:-1, :-1]
    wide, tall = vertices[1, 1] - vertices[0, 0]
    shape = length(side - top[..., ::-1] * jnp.array([-1, 1]) * tall / wide).mean()
    total = sum(
        weight * term for weight, term in zip(config.coarse, (alike, landing, shape), strict=True)
    )
    return {"loss": jnp.asarray(total), "motion": alike, "landing": landing, "shape": shape}


def flow_loss(pyramid: list[Array], truth: Array, pixel_weight: Array, config: LossConfig) -> Terms:
    """PWC-Net's loss: the endpoint error summed over each level's pixels, weighted by level."""
    inside, truth = pad_to_pyramid(pixel_weight), pad_to_pyramid(truth * pixel_weight / FLOW_SCALE)
    total = jnp.zeros(())
    for level, weight, estimate in zip(LEVELS, config.levels, pyramid, strict=True):
        share = pool(inside, 2**level)
        error = length(estimate - pool(truth, 2**level) / jnp.maximum(share, 1e-6)) * share[..., 0]
        total += weight * error.sum() / len(truth)
    return {"loss": total, "endpoint": FLOW_SCALE * error.sum() / jnp.maximum(share.sum(), 1)}


def length(vectors: Array) -> Array:
    """With a gradient at zero."""
    return jnp.sqrt(jnp.sum(vectors**2, -1) + 1e-8)


def border_loss(
    drawn: Array, flows: Array, tiles: Tiles, lesson: Lesson, config: LossConfig
) -> Terms:
    """For one window. The terms are logarithms, as PSNR is, so that an easy clip counts as much as a hard one."""
    errors = border_errors(drawn, tiles)
    teacher = teacher_miss(flows, lesson)
    total = jnp.log(errors["square"] + _GRAIN**2) + config.flicker * jnp.log(
        errors["flicker"] + _GRAIN / 3
    )
    total += config.teacher * teacher - config.sharpness * jnp.log(
        jnp.minimum(errors["sharpness"], 1)
    )
    return {"loss": total, **errors, "teacher": teacher}


def teacher_miss(flows: Array, lesson: Lesson) -> Array:
    """The mean log distance of a window's flows from the teacher's."""
    miss = length(flows.reshape(-1, *flows.shape[2:])[lesson.which] - lesson.flow)
    return (jnp.log(miss + _CLOSE) * lesson.weight).sum() / (lesson.weight.sum() + 1)


def border_errors(drawn: Array, tiles: Tiles) -> Terms:
    """The true-border test's measures over one window's tiles, in 8-bit levels."""
    scored, truth = jnp.asarray(tiles.scored, jnp.float32), jnp.asarray(tiles.truth, jnp.float32)
    error, side = drawn - truth, math.isqrt(scored.shape[-1])

    def mean(values: Array, weight: Array) -> Array:
        return (values * weight).sum() / (weight.sum() + 1)

    def detail(pixels: Array) -> Array:
        gray = pixels.mean(1).reshape(*scored.shape[:2], side, side)
        around = (
            gray[..., :-2, 1:-1] + gray[..., 2:, 1:-1] + gray[..., 1:-1, :-2] + gray[..., 1:-1, 2:]
        )
        inner = scored.reshape(gray.shape)[..., 1:-1, 1:-1]
        return mean(jnp.abs(around - 4 * gray[..., 1:-1, 1:-1]), inner)

    return {
        "square": mean((error**2).mean(1), scored),
        "flicker": mean(jnp.abs(error[::2] - error[1::2]).mean(1), scored[::2] * scored[1::2]),
        "sharpness": (detail(drawn) + 0.1) / (detail(truth) + 0.1),
    }
