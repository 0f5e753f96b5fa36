"""The flow stage's samples: real frames that are cut into layers and moved by known flows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from ovs_jax.data.config import DataConfig
from ovs_jax.data.layers import layered_pair
from ovs_jax.data.pairs import decode, random_scene
from ovs_jax.geometry import Size
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.stage import Seed, choice_rng

_TEXTURES = 2  # The frames that one sample's layers are cut from.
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
    textures = [_draw_texture(examples, rng, config.data) for _ in range(_TEXTURES)]
    first, second, flow = layered_pair(textures, size, rng)
    is_masked = rng.random() < _MASKED_SHARE
    shared = _draw_shared_view(size, rng) if is_masked else np.ones((*size, 1), bool)
    weight = np.where(shared, 1, _HIDDEN_WEIGHT).astype(np.float32)
    return FlowSample(first * shared, second * shared, flow, weight)


def _draw_texture(
    examples: Sequence[Any], rng: np.random.Generator, config: DataConfig
) -> np.ndarray:
    """Returns a random frame of the examples, or of a generated scene."""
    if not len(examples) or rng.random() < config.scenes:
        return random_scene(rng, config, frames=1).frame(0)
    frames = examples[int(rng.integers(len(examples)))]["frames"]
    return decode(frames[rng.integers(len(frames))])


def _draw_shared_view(size: Size, rng: np.random.Generator) -> np.ndarray:
    """Returns a mask (H, W, 1) that is cut by some slightly tilted, perhaps ragged, edges."""
    rows, columns = np.indices(size)
    x, y = columns / size[1] - 0.5, rows / size[0] - 0.5  # In shares, from the centre.
    noise = rng.normal(0, rng.exponential(0.015), (8, 8))
    raggedness = cv2.resize(noise, size[::-1], interpolation=cv2.INTER_CUBIC)
    shared = np.ones(size, bool)
    for side in rng.choice(4, rng.integers(1, 5), replace=False):
        angle = side * np.pi / 2 + rng.normal(0, 0.03)
        outward = x * np.cos(angle) + y * np.sin(angle)
        shared &= outward + raggedness < rng.uniform(0.2, 0.48)
    return shared[..., None]
