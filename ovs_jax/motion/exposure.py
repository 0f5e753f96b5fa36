"""Compares two aligned pictures of one scene, whose exposures differ and in which things moved.

Pictures are float32 (H, W, channels) at the analysis size, as shares of the full range.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.motion.homographies import geman_mcclure

_WINDOW = (7, 7)  # Pixels, over which pictures are compared.
_NOISE = 0.025  # Pictures may differ by this much and still show the same thing,
_MISALIGNMENT = 0.35  # and by this many of their local standard deviations more.
_MIN_VARIANCE = 0.005**2  # A window with less texture than this correlates with nothing.
_GAIN_PRIOR = 0.02**2  # A channel whose variance is this large gets half of its measured gain.
_MAX_GAIN = 4
_FIT_STEP = 4  # Pixels between the samples of the gain's fit, and between the offset's nodes.
_OFFSET_SIGMAS = (12, 4)  # In those steps, from coarse to fine.
_OFFSET_PRIOR = 0.02  # The weight of the coarser offset, where a matching pixel has 1.


class Exposure(NamedTuple):
    """Takes one picture's levels to another's, as `gain` × level + `offset`."""

    gain: np.ndarray  # (channels,)
    offset: np.ndarray  # (H, W, channels). It varies slowly, as vignetting does.

    def apply(self, picture: np.ndarray) -> np.ndarray:
        """Returns a picture at the other one's exposure."""
        return self.gain * picture + self.offset


def fit_exposure(source: np.ndarray, target: np.ndarray, shared: np.ndarray) -> Exposure:
    """Fits the exposure from `source` to `target`, over the still parts of a mask (H, W).

    Correlation does not depend on exposure, so it gives the first guess of what stayed still.
    """
    nodes = np.s_[_FIT_STEP // 2 :: _FIT_STEP, _FIT_STEP // 2 :: _FIT_STEP]
    source_means = _local_mean(source, shared)[nodes]
    target_means = _local_mean(target, shared)[nodes]
    correlation = _correlation(source[..., 0], target[..., 0])[nodes]
    first_guess = shared[nodes] * (np.maximum(correlation, 0) ** 8 + 1e-4)

    weight = first_guess
    for _ in range(3):
        gain, offset = _regress(source_means, target_means, weight)
        residual = target_means - gain * source_means - offset
        agreement = geman_mcclure(np.abs(residual).max(axis=-1), 2 * _NOISE)
        weight = first_guess * agreement

    weight = (shared[nodes] * agreement**2)[..., None]
    local = np.zeros_like(residual)
    for sigma in _OFFSET_SIGMAS:
        total = _gaussian(weight * residual, sigma) + _OFFSET_PRIOR * local
        local = total / (_gaussian(weight, sigma) + _OFFSET_PRIOR)
    return Exposure(gain, np.atleast_3d(cv2.resize(offset + local, shared.shape[::-1])))


def mismatch(first: np.ndarray, second: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Measures how two pictures of one exposure differ around each pixel of a mask (H, W).

    Returns:
        (H, W), which is under 1 where they show the same thing.
    """
    channels = cv2.split(cv2.absdiff(first, second))
    difference = _local_mean(np.maximum.reduce(channels), shared)[..., 0]
    variance = np.minimum(_variance(first[..., 0]), _variance(second[..., 0]))
    return difference / (_NOISE + _MISALIGNMENT * np.sqrt(variance))


def _regress(
    source: np.ndarray, target: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each channel's weighted least-squares gain and offset, both float32 (channels,)."""
    share = np.float32(weight / (weight.sum() + 1e-12))
    source_mean = np.tensordot(share, source, 2)
    target_mean = np.tensordot(share, target, 2)
    covariance = np.tensordot(share, (source - source_mean) * (target - target_mean), 2)
    variance = np.tensordot(share, (source - source_mean) ** 2, 2)
    gain = np.clip((covariance + _GAIN_PRIOR) / (variance + _GAIN_PRIOR), 1 / _MAX_GAIN, _MAX_GAIN)
    return gain, target_mean - gain * source_mean


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns the normalised cross-correlation (H, W) of two channels, in each window."""
    means = cv2.blur(first, _WINDOW) * cv2.blur(second, _WINDOW)
    covariance = cv2.blur(first * second, _WINDOW) - means
    variances = (_variance(first) + _MIN_VARIANCE) * (_variance(second) + _MIN_VARIANCE)
    return covariance / np.sqrt(variances)


def _variance(channel: np.ndarray) -> np.ndarray:
    """Returns the variance (H, W) of a channel in each window."""
    return np.maximum(cv2.blur(channel**2, _WINDOW) - cv2.blur(channel, _WINDOW) ** 2, 0)


def _local_mean(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Returns the mean (H, W, channels) of the pixels in each window that a mask (H, W) marks."""
    marked = mask.view(np.uint8)
    sums = cv2.blur(cv2.copyTo(picture, marked, np.zeros_like(picture)), _WINDOW)
    counts = cv2.blur(mask.astype(np.float32), _WINDOW)
    return np.atleast_3d(sums) / np.maximum(counts, 1e-3)[..., None]


def _gaussian(field: np.ndarray, sigma: float) -> np.ndarray:
    """Blurs (rows, columns, channels)."""
    return np.atleast_3d(cv2.GaussianBlur(field, (0, 0), sigma))
