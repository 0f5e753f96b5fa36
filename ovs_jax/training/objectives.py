"""What each stage computes on a batch of samples, through the same code that inference runs."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.config import Config
from ovs_jax.devices import AXIS
from ovs_jax.models.pwc import PWCNet
from ovs_jax.synthesis.align import Alignment, align, coarse_stage, shared_view
from ovs_jax.synthesis.coarse import mesh_motion, mesh_vertices
from ovs_jax.synthesis.extrapolate import apply_coarse, extrapolate
from ovs_jax.synthesis.refine import refine
from ovs_jax.training.batches import Sample, training_canvas
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.losses import Terms, coarse_loss, fine_loss, flow_loss
from ovs_jax.types import Canvas, Variables, View


def objective(variables: Variables, batch: Sample, config: TrainConfig) -> tuple[Terms, Variables]:
    """The trained stage's loss, and its network's new batch statistics if it keeps any."""
    canvas, pipeline = training_canvas(config.data, config.pipeline), config.pipeline
    if config.stage == "flow":
        assert pipeline.fine.flow_network and batch.flow is not None
        network = PWCNet(pipeline.fine.flow_network, pipeline.precision)
        pair = (_center(jnp.asarray(batch.truth), canvas) / 255, batch.neighbor / 255)
        return flow_loss(
            network.bind(variables["flow"]).pyramid(*map(jnp.asarray, pair)), jnp.asarray(batch.flow), config.loss
        ), {}

    if config.stage == "coarse":

        def terms(sample: Sample) -> Terms:
            motion = mesh_motion(sample.evidence.matches, variables, canvas, pipeline)
            return coarse_loss(
                motion, mesh_vertices(canvas, pipeline.coarse.cell), sample.evidence.matches, canvas, config.loss
            )

        return jax.tree.map(jnp.mean, jax.vmap(terms)(batch)), {}

    coarse = jax.vmap(partial(coarse_stage, variables=variables, canvas=canvas, config=pipeline))(batch.evidence)
    inputs = jax.vmap(partial(shared_view, variables=variables, canvas=canvas, config=pipeline))(
        *batch.views, coarse, batch.evidence
    )
    flow, statistics = refine(inputs, variables, pipeline, train=True, axis_name=AXIS, remat=config.remat)
    neighbor = _padded(batch.neighbor, canvas)
    aligned, flow = apply_coarse(neighbor, Alignment(coarse, flow * canvas.stride))
    return fine_loss(aligned, flow, jnp.asarray(batch.truth) / 255, neighbor.mask, config.loss), statistics


def synthesize(variables: Variables, sample: Sample, canvas: Canvas, pipeline: Config) -> View:
    """One sample's neighbour, carried onto the reference's canvas by the whole aligner."""
    alignment = align(*sample.views, sample.evidence, variables, canvas, pipeline)
    return extrapolate(*apply_coarse(_padded(sample.neighbor, canvas), alignment))


def _center(images: Array, canvas: Canvas) -> Array:
    return images[..., canvas.pad : canvas.pad + canvas.height, canvas.pad : canvas.pad + canvas.width, :]


def _padded(images: jax.typing.ArrayLike, canvas: Canvas) -> View:
    image = jnp.asarray(images) / 255
    around = [(0, 0)] * (image.ndim - 3) + [(canvas.pad, canvas.pad)] * 2 + [(0, 0)]
    return View(jnp.pad(image, around, mode="edge"), jnp.pad(jnp.ones_like(image[..., :1]), around))
