"""What each stage computes on a batch of samples, through the same code that inference runs."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.alignment.align import Alignment, align, coarse_stage, shared_view
from ovs_jax.alignment.coarse import mesh_motion, mesh_vertices
from ovs_jax.alignment.extrapolate import apply_coarse, extrapolate
from ovs_jax.alignment.refine import refine
from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.models.pwc import PWCNet
from ovs_jax.runtime.devices import AXIS
from ovs_jax.training.batches import Batch
from ovs_jax.training.border import draw_windows, take_turn
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.flow import FlowSample
from ovs_jax.training.losses import Terms, border_loss, coarse_loss, fine_loss, flow_loss
from ovs_jax.training.paths import Paths, path_loss
from ovs_jax.training.samples import Sample, training_canvas
from ovs_jax.training.windows import Window
from ovs_jax.types import Variables, View


def objective(
    variables: Variables, batch: Batch, step: Array, config: TrainConfig
) -> tuple[Terms, Variables]:
    """The stage's loss, and the U-Net's new batch statistics if it is learning."""
    canvas, pipeline = training_canvas(config.data, config.pipeline), config.pipeline
    if isinstance(batch, Window):
        batch = take_turn(batch, step, config)
        drawn, flows, statistics = draw_windows(variables, batch, config, train=True)
        each = jax.vmap(partial(border_loss, config=config.loss))(
            drawn, flows, batch.tiles, batch.lesson
        )
        return jax.tree.map(jnp.mean, each), statistics

    if isinstance(batch, Paths):
        return jax.tree.map(
            jnp.mean, jax.vmap(partial(path_loss, variables, config=config))(batch)
        ), {}

    if isinstance(batch, FlowSample):
        assert pipeline.fine.flow_network
        network = PWCNet(pipeline.fine.flow_network, pipeline.precision).bind(variables["flow"])
        pyramid = network.pyramid(jnp.asarray(batch.first) / 255, jnp.asarray(batch.second) / 255)
        return flow_loss(
            pyramid, jnp.asarray(batch.flow), jnp.asarray(batch.weight), config.loss
        ), {}

    if config.stage == "coarse":

        def terms(sample: Sample) -> Terms:
            motion = mesh_motion(sample.evidence.matches, variables, canvas, pipeline)
            return coarse_loss(
                motion,
                mesh_vertices(canvas, pipeline.coarse.cell),
                sample.evidence.matches,
                canvas,
                config.loss,
            )

        return jax.tree.map(jnp.mean, jax.vmap(terms)(batch)), {}

    coarse = jax.vmap(partial(coarse_stage, variables=variables, canvas=canvas, config=pipeline))(
        batch.evidence
    )
    inputs = jax.vmap(partial(shared_view, variables=variables, canvas=canvas, config=pipeline))(
        *batch.views, coarse, batch.evidence
    )
    flow, statistics = refine(
        inputs, variables, pipeline, train=True, axis_name=AXIS, remat=config.remat
    )
    neighbor = _padded(batch.neighbor, canvas)
    aligned, flow = apply_coarse(neighbor, Alignment(coarse, flow * canvas.stride))
    return fine_loss(
        aligned, flow, jnp.asarray(batch.truth) / 255, neighbor.mask, config.loss
    ), statistics


def synthesize(variables: Variables, sample: Sample, canvas: Canvas, pipeline: Config) -> View:
    """One sample's neighbour, carried onto the reference's canvas by the whole aligner."""
    alignment = align(*sample.views, sample.evidence, variables, canvas, pipeline)
    return extrapolate(*apply_coarse(_padded(sample.neighbor, canvas), alignment))


def _padded(images: jax.typing.ArrayLike, canvas: Canvas) -> View:
    image = jnp.asarray(images) / 255
    around = [(0, 0)] * (image.ndim - 3) + [(canvas.pad, canvas.pad)] * 2 + [(0, 0)]
    return View(jnp.pad(image, around, mode="edge"), jnp.pad(jnp.ones_like(image[..., :1]), around))
