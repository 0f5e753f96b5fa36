"""Training pairs. Pair number n of a seed is always the same, whichever host reads it and whenever."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from ovs_jax.data.config import DataConfig
from ovs_jax.data.scenes import Scene, make_scene


class Pair(NamedTuple):
    """Two frames as 8-bit RGB, each with its true border."""

    reference: np.ndarray
    neighbor: np.ndarray


def draw_pair(
    runs: Sequence[Any], number: int, seed: tuple[int, int], config: DataConfig, pad: int
) -> Pair:
    """A random crop of two nearby frames, from the prepared `runs` or, if there are none, from a generated scene."""
    rng = np.random.default_rng((*seed, 0, number))
    if not len(runs) or rng.random() < config.scenes:
        return _generated(rng, config, pad)
    frames = pick(runs, number, seed)
    gap = rng.integers(1, min(config.gap, len(frames) - 1) + 1)
    first = rng.integers(len(frames) - gap)
    images = [decode(frames[t]) for t in rng.permutation([first, first + gap])]
    size = np.array(config.crop) + 2 * pad
    if (scale := max(size / images[0].shape[:2])) > 1:  # A small clip is scaled up, not dropped.
        larger = np.maximum(np.round(np.array(images[0].shape[:2]) * scale).astype(int), size)
        images = [
            cv2.resize(image, larger[::-1].tolist(), interpolation=cv2.INTER_CUBIC)
            for image in images
        ]
    top, left = (int(rng.integers(room + 1)) for room in images[0].shape[:2] - size)
    reference, neighbor = (image[top : top + size[0], left : left + size[1]] for image in images)
    return Pair(reference, neighbor)


def pick(runs: Sequence[Any], number: int, seed: tuple[int, int]) -> Sequence[bytes]:
    """The frames of the run that sample `number` is taken from. Every pass visits the runs in a fresh order."""
    lap, place = divmod(number, len(runs))
    return runs[int(np.random.default_rng((*seed, 1, lap)).permutation(len(runs))[place])]["frames"]


def decode(frame: bytes) -> np.ndarray:
    """A prepared frame as 8-bit RGB."""
    return cv2.imdecode(np.frombuffer(frame, np.uint8), cv2.IMREAD_COLOR_RGB)


def random_scene(
    rng: np.random.Generator, config: DataConfig, frames: int, speed: float = 1
) -> Scene:
    """A generated scene of the centre's size, whose pan is scaled by `speed`."""
    pan = rng.normal(0, (0.01, 0.003)) * config.crop[1] * speed
    return make_scene(
        int(rng.integers(2**31)),
        config.crop,
        frames,
        shake=rng.uniform(0.003, 0.03),
        pan=(pan[0], pan[1]),
        parallax=rng.uniform(0, 1.5),
        movers=int(rng.integers(6)),
        rolling_shutter=rng.uniform(0, 0.8),
    )


def _generated(rng: np.random.Generator, config: DataConfig, pad: int) -> Pair:
    gap = int(rng.integers(1, config.gap + 1))
    scene = random_scene(rng, config, gap + 1)
    return Pair(scene.frame(0, pad), scene.frame(gap, pad))
