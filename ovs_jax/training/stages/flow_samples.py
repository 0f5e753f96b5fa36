"""The flow stage's samples: real frames that are cut into layers and moved by known flows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ovs_jax.data.masks import draw_ragged_mask
from ovs_jax.data.pairs import draw_layered_pair
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.stage import Seed, choice_rng

_MASKED_SHARE = 0.7  # Of the samples, which are black outside a shared view as Eq. 1's inputs are.
# Flow cannot be measured out there. A small weight keeps it tame, since Eq. 2 splats it too.
_HIDDEN_WEIGHT = 0.1


class FlowSample(NamedTuple):
    """Two pictures, and the exact flow from the first to the second."""

    first: np.ndarray  # (H, W, 3), 8-bit RGB.
    second: np.ndarray
    flow: np.ndarray  # (H, W, 2), in pixels.
    weight: np.ndarray  # (H, W, 1): each pixel's weight in the loss, which is 1 in the shared view.


def draw_flow_sample(
    examples: Sequence[Any], number: int, seed: Seed, config: TrainConfig
) -> FlowSample:
    """Draws the sample of that number, at the crop's size."""
    rng = choice_rng(seed, number)
    size = config.data.crop
    first, second, flow = draw_layered_pair(examples, size, rng, config.data)
    is_masked = rng.random() < _MASKED_SHARE
    shared = draw_ragged_mask(size, rng)[..., None] if is_masked else np.ones((*size, 1), bool)
    weight = np.where(shared, 1, _HIDDEN_WEIGHT).astype(np.float32)
    return FlowSample(first * shared, second * shared, flow, weight)
