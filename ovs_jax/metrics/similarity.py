"""PSNR and SSIM of pictures with levels from 0 to 255."""

import math

import cv2
import numpy as np

_PEAK = 255
_MIN_SQUARED_ERROR = _PEAK**2 * 1e-10  # Caps the PSNR at 100 dB.
_SSIM_C1 = (0.01 * _PEAK) ** 2
_SSIM_C2 = (0.03 * _PEAK) ** 2


def psnr(mean_squared_error: float) -> float:
    """Returns the PSNR in dB, at most 100, of a mean squared error in 8-bit levels."""
    return 10 * math.log10(_PEAK**2 / max(mean_squared_error, _MIN_SQUARED_ERROR))


def ssim_map(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns the SSIM of two grey pictures x and y at each pixel (Wang et al., 2004).

    SSIM = (2 μx μy + C1) (2 σxy + C2) / ((μx² + μy² + C1) (σx² + σy² + C2)), with the moments taken
    over the usual 11×11 Gaussian window of σ = 1.5.

    Args:
        first: (height, width), in 8-bit levels.
        second: (height, width), in 8-bit levels.

    Returns:
        (height, width), float32.
    """
    x = first.astype(np.float32)
    y = second.astype(np.float32)
    mean_x = _local_mean(x)
    mean_y = _local_mean(y)
    product_of_means = mean_x * mean_y
    squared_means = mean_x**2 + mean_y**2
    covariance = _local_mean(x * y) - product_of_means
    variances = _local_mean(x * x) + _local_mean(y * y) - squared_means
    numerator = (2 * product_of_means + _SSIM_C1) * (2 * covariance + _SSIM_C2)
    denominator = (squared_means + _SSIM_C1) * (variances + _SSIM_C2)
    return numerator / denominator


def _local_mean(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (11, 11), 1.5)
