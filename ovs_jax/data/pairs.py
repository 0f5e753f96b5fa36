"""Training pairs. Pair number n of a seed is the same whichever process draws it, and whenever."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from ovs_jax.data.config import DataConfig
from ovs_jax.data.layers import LayeredPair, layered_pair
from ovs_jax.data.scenes import Scene, make_scene
from ovs_jax.geometry import Size

# A seed has independent streams of random numbers: one for each sample, and one for each epoch.
_SAMPLE_STREAM = 0
_SHUFFLE_STREAM = 1
_TEXTURES = 2  # The frames that one sample's layers are cut from.


class Pair(NamedTuple):
    """Two nearby frames, each with its true border."""

    reference: np.ndarray  # (H + 2 pad, W + 2 pad, 3), 8-bit RGB.
    neighbor: np.ndarray


def draw_pair(
    examples: Sequence[Any], number: int, seed: tuple[int, int], config: DataConfig, pad: int
) -> Pair:
    """Draws a random crop of two nearby frames, from an example or a generated scene.

    Args:
        examples: From `builders.prepare`. If there are none, every pair is generated.
        number: The pair's number.
        seed: With the number, it decides every random choice.
        config: Gives the crop's size, the largest gap and shift, and each kind of pair's share.
        pad: Pixels of true border on every side of the crop.
    """
    rng = sample_rng(seed, number)
    size = np.array(config.crop) + 2 * pad
    reach = size + config.shift  # Both crops lie within this.
    if config.layers and rng.random() < config.layers:
        reference, neighbor, _ = draw_layered_pair(examples, tuple(reach), rng, config)
    elif not len(examples) or rng.random() < config.scenes:
        return _generate_pair(rng, config, pad)
    else:
        frames = pick_frames(examples, number, seed)
        reference, neighbor = _draw_nearby_frames(frames, reach, rng, config)

    # A camera that turns a little shifts the picture, so this widens the border that is seen.
    corners = rng.integers(config.shift + 1, size=(2, 2))
    return Pair(_crop(reference, corners[0], size), _crop(neighbor, corners[1], size))


def draw_layered_pair(
    examples: Sequence[Any], size: Size, rng: np.random.Generator, config: DataConfig
) -> LayeredPair:
    """Cuts random frames of the examples, or of generated scenes, into layers that move."""

    def draw_texture() -> np.ndarray:
        if not len(examples) or rng.random() < config.scenes:
            return random_scene(rng, config, frames=1).frame(0)
        frames = examples[int(rng.integers(len(examples)))]["frames"]
        return decode(frames[rng.integers(len(frames))])

    textures = [draw_texture() for _ in range(_TEXTURES)]
    return layered_pair(textures, size, rng, config.layer_motion)


def sample_rng(seed: tuple[int, int], number: int) -> np.random.Generator:
    """Returns the source of the random choices that draw sample `number`."""
    return np.random.default_rng((*seed, _SAMPLE_STREAM, number))


def pick_frames(examples: Sequence[Any], number: int, seed: tuple[int, int]) -> Sequence[bytes]:
    """Returns the frames of sample `number`'s example. Every epoch visits them in a fresh order."""
    epoch, position = divmod(number, len(examples))
    order = np.random.default_rng((*seed, _SHUFFLE_STREAM, epoch)).permutation(len(examples))
    return examples[int(order[position])]["frames"]


def decode(frame: bytes) -> np.ndarray:
    """Decodes a frame of an example to 8-bit RGB (H, W, 3)."""
    return cv2.imdecode(np.frombuffer(frame, np.uint8), cv2.IMREAD_COLOR_RGB)


def random_scene(
    rng: np.random.Generator, config: DataConfig, frames: int, speed: float = 1
) -> Scene:
    """Generates a scene of the crop's size, whose random pan is scaled by `speed`."""
    pan_x, pan_y = rng.normal(0, (0.01, 0.003)) * config.crop[1] * speed
    return make_scene(
        int(rng.integers(2**31)),
        config.crop,
        frames,
        shake=rng.uniform(0.003, 0.03),
        pan=(pan_x, pan_y),
        parallax=rng.uniform(0, 1.5),
        movers=int(rng.integers(6)),
        rolling_shutter=rng.uniform(0, 0.8),
    )


def _draw_nearby_frames(
    frames: Sequence[bytes], size: np.ndarray, rng: np.random.Generator, config: DataConfig
) -> list[np.ndarray]:
    """Returns the same random crop, of this (height, width), of two frames in either order."""
    gap = rng.integers(1, min(config.gap, len(frames) - 1) + 1)
    first = rng.integers(len(frames) - gap)
    times = rng.permutation([first, first + gap])
    images = [_enlarge_to_hold(decode(frames[t]), size) for t in times]
    corner = np.array([rng.integers(spare + 1) for spare in images[0].shape[:2] - size])
    return [_crop(image, corner, size) for image in images]


def _crop(image: np.ndarray, corner: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Returns the part of an image that starts at a (row, column), and has a (height, width)."""
    top, left = corner
    return image[top : top + size[0], left : left + size[1]]


def _generate_pair(rng: np.random.Generator, config: DataConfig, pad: int) -> Pair:
    gap = int(rng.integers(1, config.gap + 1))
    scene = random_scene(rng, config, gap + 1)
    return Pair(scene.frame(0, pad), scene.frame(gap, pad))


def _enlarge_to_hold(image: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Scales an image up if it is too small for a crop of this (height, width)."""
    image_size = np.array(image.shape[:2])
    scale = max(size / image_size)
    if scale <= 1:
        return image
    height, width = np.maximum(np.round(image_size * scale).astype(int), size).tolist()
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_CUBIC)
