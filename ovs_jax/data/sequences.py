"""Runs of frames to train the chained schedule on. Run number n of a seed is always the same."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from ovs_jax.data.config import DataConfig
from ovs_jax.data.pairs import decode, pick, random_scene


class FrameSequence(NamedTuple):
    """Consecutive frames as 8-bit RGB, each with its true border."""

    frames: np.ndarray
    real: np.ndarray  # (T, H, W), 8-bit: 0 where added shake looked outside the clip.


def draw_sequence(
    runs: Sequence[Any], number: int, seed: tuple[int, int], config: DataConfig, rim: int
) -> FrameSequence:
    """A random view of one of the prepared `runs`, or of a generated scene. Most footage is steadier than
    what people stabilise, so most views get shake of their own."""
    rng = np.random.default_rng((*seed, 0, number))
    if not len(runs) or rng.random() < config.scenes:
        clean = random_scene(rng, config, config.frames, speed=0.3).frames(rim)
        grainy = clean + rng.uniform(0, 2) * rng.standard_normal((*clean.shape[:3], 1), np.float32)
        return FrameSequence(
            np.clip(grainy + 0.5, 0, 255).astype(np.uint8), np.ones(clean.shape[:3], np.uint8)
        )
    images = [decode(frame) for frame in pick(runs, number, seed)]
    if (images[0].shape[0] > images[0].shape[1]) != (config.crop[0] > config.crop[1]):
        images = [cv2.transpose(image) for image in images]
    size, whole = np.array(config.crop[::-1]) + 2 * rim, np.array(images[0].shape[1::-1])
    step = min(1, *(whole / size))  # A small clip is scaled up, not dropped.
    corner = np.floor(rng.random(2) * (whole - step * size + 1e-6))
    mirror = np.where(rng.random(2) < (0.5, 0.1), -1, 1)
    views = _shake(rng, len(images), size[0]) * (rng.random() < 0.7)
    frames, real, blank = [], [], np.ones(images[0].shape[:2], np.uint8)
    for image, (x, y, roll), tones in zip(images, views, _tones(rng, len(images)), strict=True):
        image = cv2.LUT(image, tones)
        linear = (
            step * np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]]) * mirror
        )
        matrix = np.column_stack(
            [linear, corner + step * ((size - 1) / 2 + (x, y)) - linear @ (size - 1) / 2]
        )
        inverse = cv2.WARP_INVERSE_MAP
        frames.append(
            cv2.warpAffine(
                image, matrix, size.tolist(), None, cv2.INTER_CUBIC | inverse, cv2.BORDER_REFLECT
            )
        )
        real.append(cv2.warpAffine(blank, matrix, size.tolist(), None, cv2.INTER_NEAREST | inverse))
    return FrameSequence(np.stack(frames), np.stack(real))


def _tones(rng: np.random.Generator, count: int) -> np.ndarray:
    """A table of levels for each frame: another contrast and tint, and sometimes an exposure that drifts
    or flashes."""
    drift = np.cumsum(rng.normal(0, 0.008, count)) * (rng.random() < 0.15)
    gain = (
        rng.uniform(0.75, 1.15)
        * rng.uniform(0.93, 1.07, 3)
        * np.exp(drift - drift.mean())[:, None, None, None]
    )
    curve = (np.arange(256)[:, None, None] / 255) ** np.exp(rng.normal(0, 0.15))
    flash = rng.uniform(-0.15, 0.3, count) * (rng.random(count) < 0.25) * (rng.random() < 0.12)
    return np.clip(255 * (gain * curve + flash[:, None, None, None]) + 0.5, 0, 255).astype(np.uint8)


def _shake(rng: np.random.Generator, count: int, width: int) -> np.ndarray:
    """Shift in pixels and roll in radians for each frame: a sway with some tremor on it."""
    waves = (
        gaussian_filter1d(rng.standard_normal((count + 40, 3)), sigma, 0)
        for sigma in (rng.uniform(2, 6), 1)
    )
    sway, tremor = (((wave - wave.mean(0)) / wave.std(0))[20:-20] for wave in waves)
    return (sway + rng.uniform(0, 0.3) * tremor) * rng.uniform(0.002, 0.016) * (width, width, 1)
