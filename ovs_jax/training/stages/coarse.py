"""The coarse stage, which trains the mesh refiner with DUT's losses. They need no labels."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.alignment.affinity import Training
from ovs_jax.alignment.coarse import VERTEX_RADIUS, coarse_vertices
from ovs_jax.ops import mesh
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.pair_samples import (
    PairSample,
    align_samples,
    draw_pair_sample,
    training_canvas,
)
from ovs_jax.training.stages.pair_validation import PairOutput, pair_outputs, pair_validation
from ovs_jax.training.stages.stage import Stage, Terms, length, quarter_turn, with_total
from ovs_jax.types import Matches, Variables


def predict(
    variables: Variables, samples: PairSample, config: TrainConfig, training: Training | None
) -> tuple[Array, Variables]:
    """Returns the motion of each mesh's vertices, (N, rows, columns, 2) in pixels."""
    motion = align_samples(variables, samples, config, training=None).mesh
    assert motion is not None
    return motion, {}


def coarse_loss(motion: Array, samples: PairSample, config: TrainConfig) -> Terms:
    """Returns the weighted sum of DUT's three terms, and the terms."""
    terms = jax.vmap(partial(_mesh_loss, config=config))(motion, samples.measurements.matches)
    return jax.tree.map(jnp.mean, terms)


def _mesh_loss(motion: Array, matches: Matches, config: TrainConfig) -> Terms:
    canvas = training_canvas(config)
    vertices = coarse_vertices(canvas, config.pipeline)
    points = jnp.asarray(matches.points)
    is_valid = matches.membership.sum(-1)
    keypoint_motion = matches.targets - points

    # A vertex moves like the keypoints near it. These are (rows, columns, keypoints).
    distance = length(vertices[..., None, :] - points)
    is_near = (distance < VERTEX_RADIUS * max(canvas.size)) * is_valid
    difference = jnp.abs(motion[..., None, :] - keypoint_motion).sum(-1)
    motion_term = (is_near * difference).sum() / jnp.maximum(is_near.sum(), 1)

    # The mesh takes each keypoint to its match.
    miss = mesh.at_points(motion, points + canvas.pad, canvas.padded_size) - keypoint_motion
    landing_term = (is_valid * length(miss)).sum() / jnp.maximum(is_valid.sum(), 1)

    # A cell keeps its shape: its left side is still its top side, turned by a quarter and scaled.
    top = motion[:-1, 1:] - motion[:-1, :-1]
    left = motion[1:, :-1] - motion[:-1, :-1]
    cell_width, cell_height = vertices[1, 1] - vertices[0, 0]
    shape_term = length(left - quarter_turn(top) * cell_height / cell_width).mean()

    terms = {"motion": motion_term, "landing": landing_term, "shape": shape_term}
    return with_total(terms, config.loss.coarse)


def _outputs(
    variables: Variables, samples: PairSample, motion: Array, config: TrainConfig
) -> PairOutput:
    return pair_outputs(align_samples(variables, samples, config, training=None), samples, config)


STAGE = Stage(
    networks=("coarse",),
    network_setting="coarse.network",
    draw_sample=draw_pair_sample,
    predict=predict,
    loss=coarse_loss,
    validation=pair_validation(_outputs),
)
