"""PSNR and SSIM of pictures in 0..255."""

import math

import cv2
import numpy as np


def psnr(mean_squared_error: float) -> float:
    """In dB, at most 100."""
    return 10 * math.log10(255**2 / max(mean_squared_error, 255**2 * 1e-10))


def ssim_map(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """SSIM at each pixel of two grey pictures, with the usual 11×11 Gaussian window of σ = 1.5."""
    x, y = first.astype(np.float32), second.astype(np.float32)
    mean_x, mean_y, xx, yy, xy = (
        cv2.GaussianBlur(each, (11, 11), 1.5) for each in (x, y, x * x, y * y, x * y)
    )
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    return (
        (2 * product + c1) * (2 * (xy - product) + c2) / ((squares + c1) * (xx + yy - squares + c2))
    )
