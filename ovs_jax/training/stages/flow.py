"""The flow stage, which trains PWC-Net, or another flow network, on the endpoint error."""

from typing import NamedTuple

import cv2
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.alignment.affinity import Training
from ovs_jax.models import flow_network
from ovs_jax.models.pwc import FLOW_SCALE, LEVELS, PWCNet, full_size_flow, pad_to_pyramid
from ovs_jax.ops.filters import pool
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.flow_samples import FlowSample, draw_flow_sample
from ovs_jax.training.stages.pictures import error_colors
from ovs_jax.training.stages.stage import Pictures, SampleScore, Stage, Terms, Validation, length
from ovs_jax.types import Variables
from ovs_jax.warps.pictures import flow_colors

_LARGEST_ERROR = 4  # In pixels. The picture of the error saturates here.


class FlowPrediction(NamedTuple):
    """A flow network's estimates for a batch."""

    flow: Array  # (N, H, W, 2), in pixels.
    pyramid: list[Array]  # From `PWCNet.pyramid`. Other networks have none.


class EndpointErrors(NamedTuple):
    """Mean distances from the true flow, in pixels."""

    endpoint: float  # The network's.
    endpoint_of_dis: float  # With OpenCV's ultrafast preset.
    endpoint_of_no_flow: float


def predict(
    variables: Variables, samples: FlowSample, config: TrainConfig, training: Training | None
) -> tuple[FlowPrediction, Variables]:
    """Runs the flow network on a batch."""
    network = flow_network(config.pipeline).bind(variables["flow"])
    first = jnp.asarray(samples.first) / 255
    second = jnp.asarray(samples.second) / 255
    if not isinstance(network, PWCNet):
        return FlowPrediction(network(first, second).astype(jnp.float32), []), {}
    pyramid = network.pyramid(first, second)
    return FlowPrediction(full_size_flow(pyramid, first.shape[1:3]), pyramid), {}


def flow_loss(prediction: FlowPrediction, samples: FlowSample, config: TrainConfig) -> Terms:
    """Returns PWC-Net's multi-scale loss, or for another network, the mean endpoint error."""
    if prediction.pyramid:
        return _multiscale_loss(prediction.pyramid, samples, config.loss.levels)
    weight = samples.weight[..., 0]
    endpoint = (length(prediction.flow - samples.flow) * weight).sum() / weight.sum()
    return {"loss": endpoint, "endpoint": endpoint}


def _multiscale_loss(
    pyramid: list[Array], samples: FlowSample, level_weights: tuple[float, ...]
) -> Terms:
    """Sums the endpoint error over each level's pixels. "endpoint" is the finest level's mean."""
    pixel_weight = pad_to_pyramid(jnp.asarray(samples.weight))
    weighted_truth = pad_to_pyramid(jnp.asarray(samples.flow * samples.weight / FLOW_SCALE))
    total = jnp.zeros(())
    for level, level_weight, estimate in zip(LEVELS, level_weights, pyramid, strict=True):
        weight = pool(pixel_weight, 2**level)
        truth = pool(weighted_truth, 2**level) / jnp.maximum(weight, 1e-6)
        error = (length(estimate - truth) * weight[..., 0]).sum()
        total += level_weight * error / len(estimate)
    return {"loss": total, "endpoint": FLOW_SCALE * error / jnp.maximum(weight.sum(), 1)}


def endpoint_errors(sample: FlowSample, estimate: np.ndarray) -> EndpointErrors:
    """Measures an estimated flow (H, W, 2) and two baselines, inside the shared view."""
    grays = [cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (sample.first, sample.second)]
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST).calc(*grays, None)
    shared = sample.weight[..., 0] == 1

    def mean_error(flow: np.ndarray) -> float:
        return float(np.linalg.norm(flow - sample.flow, axis=-1)[shared].mean())

    return EndpointErrors(mean_error(estimate), mean_error(dis), mean_error(np.zeros_like(dis)))


def _flows(
    variables: Variables, samples: FlowSample, prediction: FlowPrediction, config: TrainConfig
) -> Array:
    return prediction.flow


def _score(sample: FlowSample, estimate: np.ndarray, config: TrainConfig) -> SampleScore:
    errors = endpoint_errors(sample, estimate)
    return SampleScore(np.array(errors), motion=errors.endpoint_of_no_flow)


def _draw(sample: FlowSample, estimate: np.ndarray, config: TrainConfig) -> Pictures:
    """Draws the first frame beside the estimate and the true flow, and the endpoint error."""
    longest = max(np.linalg.norm(sample.flow, axis=-1).max(), 1)
    flows = flow_colors(np.hstack([estimate, sample.flow]), longest)
    error = np.linalg.norm(estimate - sample.flow, axis=-1) * (sample.weight[..., 0] == 1)
    return {"flow": np.hstack([sample.first, flows]), "error": error_colors(error, _LARGEST_ERROR)}


def _summarize(rows: np.ndarray) -> dict[str, float]:
    return EndpointErrors(*rows.mean(0).tolist())._asdict()


STAGE = Stage(
    networks=("flow",),
    network_setting="fine.flow_network",
    draw_sample=draw_flow_sample,
    predict=predict,
    loss=flow_loss,
    validation=Validation(_flows, _score, _summarize, _draw),
)
