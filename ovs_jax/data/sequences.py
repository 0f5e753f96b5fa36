"""Sequences to train the chained schedule on. Sequence number n of a seed is always the same."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from ovs_jax.data.config import DataConfig
from ovs_jax.data.pairs import decode, pick_frames, random_scene, sample_rng

# The shares of the sequences that get each augmentation.
_MIRRORED_SHARES = (0.5, 0.1)  # In x, and in y.
_SHAKEN_SHARE = 0.7  # Most footage is steadier than what people stabilise.
_DRIFTING_SHARE = 0.15
_FLASHING_SHARE = 0.12
_FILTER_MARGIN = 20  # Frames of noise that are dropped at both ends once it is smoothed.


class FrameSequence(NamedTuple):
    """Consecutive frames, each with its true border."""

    frames: np.ndarray  # (T, H, W, 3), 8-bit RGB. H and W include the rim.
    mask: np.ndarray  # (T, H, W), 8-bit: 0 where added shake looked outside the clip, else 1.


def draw_sequence(
    examples: Sequence[Any], number: int, seed: tuple[int, int], config: DataConfig, rim: int
) -> FrameSequence:
    """Draws a random view of an example, mostly with added shake, or of a generated scene.

    Args:
        examples: From `builders.prepare`. If there are none, every sequence is generated.
        number: The sequence's number.
        seed: With the number, it decides every random choice.
        config: Gives the crop's size, and the length and the share of generated sequences.
        rim: Pixels of true border on every side of the crop.
    """
    rng = sample_rng(seed, number)
    if not len(examples) or rng.random() < config.scenes:
        return _generate_sequence(rng, config, rim)
    images = [decode(frame) for frame in pick_frames(examples, number, seed)]
    is_portrait = images[0].shape[0] > images[0].shape[1]
    if is_portrait != (config.crop[0] > config.crop[1]):
        images = [cv2.transpose(image) for image in images]

    view_extent = np.array(config.crop[::-1]) + 2 * rim
    image_extent = np.array(images[0].shape[1::-1])
    views = _draw_views(rng, len(images), view_extent, image_extent)
    tone_curves = _draw_tone_curves(rng, len(images))

    extent = view_extent.tolist()
    cubic = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    nearest = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    ones = np.ones(images[0].shape[:2], np.uint8)
    frames = []
    masks = []
    for image, view, tone_curve in zip(images, views, tone_curves, strict=True):
        toned = cv2.LUT(image, tone_curve)
        frame = cv2.warpAffine(toned, view, extent, flags=cubic, borderMode=cv2.BORDER_REFLECT)
        frames.append(frame)
        masks.append(cv2.warpAffine(ones, view, extent, flags=nearest))
    return FrameSequence(np.stack(frames), np.stack(masks))


def _generate_sequence(rng: np.random.Generator, config: DataConfig, rim: int) -> FrameSequence:
    """Renders a random scene, and adds grey noise to it."""
    clean = random_scene(rng, config, config.frames, speed=0.3).frames(rim)
    noise = rng.uniform(0, 2)  # In 8-bit levels.
    noisy = clean + noise * rng.standard_normal((*clean.shape[:3], 1), np.float32)
    frames = np.clip(noisy + 0.5, 0, 255).astype(np.uint8)
    return FrameSequence(frames, np.ones(clean.shape[:3], np.uint8))


def _draw_views(
    rng: np.random.Generator, count: int, view_extent: np.ndarray, image_extent: np.ndarray
) -> list[np.ndarray]:
    """Draws a crop that may be mirrored and shaken. Extents are (width, height).

    Returns:
        For each of `count` frames, the affine matrix (2, 3) from the view's pixels to the image's.
    """
    scale = min(1, *(image_extent / view_extent))  # A small clip is scaled up, not dropped.
    corner = np.floor(rng.random(2) * (image_extent - scale * view_extent + 1e-6))
    mirror = np.where(rng.random(2) < _MIRRORED_SHARES, -1, 1)
    shake = _draw_shake(rng, count, view_extent[0])
    if rng.random() >= _SHAKEN_SHARE:
        shake = np.zeros_like(shake)

    view_center = (view_extent - 1) / 2
    views = []
    for shift_x, shift_y, roll in shake:
        rotation = np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]])
        linear = scale * rotation * mirror
        center_in_image = corner + scale * (view_center + np.array([shift_x, shift_y]))
        views.append(np.column_stack([linear, center_in_image - linear @ view_center]))
    return views


def _draw_shake(rng: np.random.Generator, count: int, width: int) -> np.ndarray:
    """Draws a sway with some tremor on it, as (count, 3): x and y in pixels, roll in radians."""
    sway = _smooth_noise(rng, count, sigma=rng.uniform(2, 6))
    tremor = _smooth_noise(rng, count, sigma=1)
    tremor_share = rng.uniform(0, 0.3)
    amplitude = rng.uniform(0.002, 0.016)  # As a share of the width, and in radians.
    return (sway + tremor_share * tremor) * amplitude * (width, width, 1)


def _smooth_noise(rng: np.random.Generator, count: int, sigma: float) -> np.ndarray:
    """Draws noise (count, 3) of about unit spread, smoothed over `sigma` frames."""
    white = rng.standard_normal((count + 2 * _FILTER_MARGIN, 3))
    smooth = gaussian_filter1d(white, sigma, axis=0)
    standardized = (smooth - smooth.mean(axis=0)) / smooth.std(axis=0)
    return standardized[_FILTER_MARGIN:-_FILTER_MARGIN]


def _draw_tone_curves(rng: np.random.Generator, count: int) -> np.ndarray:
    """Draws another contrast and tint, and sometimes an exposure that drifts or flashes.

    Returns:
        (count, 256, 1, 3), 8-bit: a table for `cv2.LUT` for each frame.
    """
    log_exposure = np.cumsum(rng.normal(0, 0.008, count))
    if rng.random() >= _DRIFTING_SHARE:
        log_exposure = np.zeros(count)
    exposure = np.exp(log_exposure - log_exposure.mean())
    brightness = rng.uniform(0.75, 1.15)
    tint = rng.uniform(0.93, 1.07, 3)
    gamma = np.exp(rng.normal(0, 0.15))

    flash_level = rng.uniform(-0.15, 0.3, count)
    flash = np.where(rng.random(count) < 0.25, flash_level, 0)
    if rng.random() >= _FLASHING_SHARE:
        flash = np.zeros(count)

    gain = brightness * tint * exposure[:, None, None, None]
    curve = (np.arange(256)[:, None, None] / 255) ** gamma
    levels = 255 * (gain * curve + flash[:, None, None, None])
    return np.clip(levels + 0.5, 0, 255).astype(np.uint8)
