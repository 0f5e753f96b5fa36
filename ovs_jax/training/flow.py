"""The flow stage's samples, and their validation by endpoint error."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.config import Config
from ovs_jax.data.config import DataConfig
from ovs_jax.data.layers import layered_pair
from ovs_jax.data.pairs import decode, random_scene
from ovs_jax.models.pwc import PWCNet
from ovs_jax.types import Variables

_TEXTURES = 2  # Frames that one sample's layers are cut from.
# Flow outside the shared view cannot be measured. A small weight keeps it tame, since Eq. 2 splats it too.
_HIDDEN_WEIGHT = 0.1
_MASKED_SHARE = 0.7  # Of the samples.


class FlowSample(NamedTuple):
    """Two pictures, and the exact flow from the first to the second."""

    first: np.ndarray  # (H, W, 3), 8-bit RGB.
    second: np.ndarray
    flow: np.ndarray  # (H, W, 2), in pixels.
    weight: np.ndarray  # (H, W, 1): each pixel's weight in the loss, which is 1 in the shared view.


class EndpointErrors(NamedTuple):
    """Mean distances from the true flow, in pixels."""

    endpoint: float  # The network's.
    endpoint_of_dis: float  # With OpenCV's ultrafast preset.
    endpoint_of_no_flow: float


def draw_flow_sample(
    runs: Sequence[Any], rng: np.random.Generator, config: DataConfig
) -> FlowSample:
    """Draws a layered pair of the crop's size. Most are black outside a shared view, as Eq. 1's inputs are."""
    textures = [_draw_texture(runs, rng, config) for _ in range(_TEXTURES)]
    first, second, flow = layered_pair(textures, config.crop, rng)
    shared = (
        _shared_view(config.crop, rng)
        if rng.random() < _MASKED_SHARE
        else np.ones((*config.crop, 1), bool)
    )
    weight = np.where(shared, 1, _HIDDEN_WEIGHT).astype(np.float32)
    return FlowSample(first * shared, second * shared, flow, weight)


def _draw_texture(runs: Sequence[Any], rng: np.random.Generator, config: DataConfig) -> np.ndarray:
    """Returns a random frame of the prepared runs, or of a generated scene."""
    if not len(runs) or rng.random() < config.scenes:
        return random_scene(rng, config, frames=1).frame(0)
    frames = runs[int(rng.integers(len(runs)))]["frames"]
    return decode(frames[rng.integers(len(frames))])


def _shared_view(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Returns a mask (H, W, 1) that some edges of a frame cut. They are slightly tilted, and may be ragged."""
    rows, columns = np.indices(size)
    across, down = columns / size[1] - 0.5, rows / size[0] - 0.5
    raggedness = cv2.resize(
        rng.normal(0, rng.exponential(0.015), (8, 8)), size[::-1], interpolation=cv2.INTER_CUBIC
    )
    shared = np.ones(size, bool)
    for side in rng.choice(4, rng.integers(1, 5), replace=False):
        angle = side * np.pi / 2 + rng.normal(0, 0.03)
        shared &= across * np.cos(angle) + down * np.sin(angle) + raggedness < rng.uniform(
            0.2, 0.48
        )
    return shared[..., None]


def estimate_flow(variables: Variables, samples: FlowSample, pipeline: Config) -> Array:
    """Runs PWC-Net on a batch of samples, and returns their flows (N, H, W, 2) in pixels."""
    assert pipeline.fine.flow_network
    network = PWCNet(pipeline.fine.flow_network, pipeline.precision)
    first, second = jnp.asarray(samples.first) / 255, jnp.asarray(samples.second) / 255
    return jnp.asarray(network.apply(variables["flow"], first, second))


def endpoint_errors(sample: FlowSample, estimate: np.ndarray) -> EndpointErrors:
    """Measures an estimated flow (H, W, 2) and two baselines, inside the shared view."""
    grays = [cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (sample.first, sample.second)]
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST).calc(*grays, None)
    shared = sample.weight[..., 0] == 1
    distances = [
        np.linalg.norm(flow - sample.flow, axis=-1) for flow in (estimate, dis, np.zeros_like(dis))
    ]
    return EndpointErrors(*(float(distance[shared].mean()) for distance in distances))


def flow_picture(sample: FlowSample, estimate: np.ndarray) -> np.ndarray:
    """Shows the first picture, the estimate and the truth side by side. Hue is direction, and saturation speed."""
    flows = np.hstack([np.nan_to_num(estimate), sample.flow])
    speed, direction = cv2.cartToPolar(flows[..., 0], flows[..., 1], angleInDegrees=True)
    fastest = max(np.linalg.norm(sample.flow, axis=-1).max(), 1)
    hsv = np.dstack([direction / 2, 255 * np.minimum(speed / fastest, 1), np.full_like(speed, 255)])
    return np.hstack([sample.first, cv2.cvtColor(hsv.astype(np.uint8), cv2.COLOR_HSV2RGB)])
