"""Finds the faults in a synthesised border that a viewer could point at, given the truth."""

import itertools

import cv2
import numpy as np

SPOILED_SHARE = 0.003  # A frame is spoiled when more than this share of its pixels are faulty.
_WINDOW = 13  # Pixels along each side.
_BLUR_SIGMA = 1  # Pixels.
_MOST_SHIFT = 2  # Pixels each way, by which content may be misplaced.
_MOST_ERROR = 25  # RMS, in 8-bit levels.
_LEAST_GRADIENT = 4  # 8-bit levels for each pixel. Fainter detail is not missed.
_LEAST_DETAIL_KEPT = 0.4


def faulty_pixels(output: np.ndarray, truth: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """Finds the centres of the windows that show wrong content, mush or streaks.

    A window counts if at least half of it is scored, and its means are over those pixels alone.

    Args:
        output: (height, width, 3), 8-bit RGB.
        truth: What it should show, in the same format.
        scored: (height, width), true on the pixels to compare.

    Returns:
        (height, width), true on the faulty pixels.
    """
    weight = scored.astype(np.float32)
    is_counted = _window_mean(weight) >= 0.5
    is_mush = is_counted & _lacks_detail(output, truth, weight)
    return is_mush | _has_wrong_content(output, truth, weight, is_counted)


def _has_wrong_content(
    output: np.ndarray, truth: np.ndarray, weight: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """Returns which `candidates` (height, width) differ from the truth at every small shift."""
    height, width, channels = output.shape
    output = cv2.GaussianBlur(output.astype(np.float32), (0, 0), _BLUR_SIGMA)
    truth = cv2.GaussianBlur(truth.astype(np.float32), (0, 0), _BLUR_SIGMA)
    padded_truth = cv2.copyMakeBorder(truth, *[_MOST_SHIFT] * 4, cv2.BORDER_REPLICATE)
    limit = _MOST_ERROR**2 * _window_mean(weight)
    channel_mean = np.full((1, channels), 1 / channels)
    is_wrong = candidates.copy()
    for top, left in itertools.product(range(2 * _MOST_SHIFT + 1), repeat=2):
        if not is_wrong.any():
            break
        error = output - padded_truth[top : top + height, left : left + width]
        squared_error = cv2.transform(error * error, channel_mean)
        is_wrong &= _window_mean(squared_error * weight) > limit
    return is_wrong


def _lacks_detail(output: np.ndarray, truth: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Returns where (height, width) the output has lost the truth's gradient along x or y."""

    def detail(image: np.ndarray, orders: tuple[int, int]) -> np.ndarray:
        gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        gradient = cv2.Sobel(gray, cv2.CV_32F, *orders, scale=1 / 8)
        return _window_mean(np.abs(gradient) * weight)

    least_true_detail = _LEAST_GRADIENT * _window_mean(weight)
    is_lacking = np.zeros(weight.shape, bool)
    for orders in ((1, 0), (0, 1)):
        true_detail = detail(truth, orders)
        is_lost = detail(output, orders) < _LEAST_DETAIL_KEPT * true_detail
        is_lacking |= is_lost & (true_detail > least_true_detail)
    return is_lacking


def _window_mean(values: np.ndarray) -> np.ndarray:
    """Averages values (height, width) over each pixel's window, which reflects at the edges."""
    return cv2.blur(values, (_WINDOW, _WINDOW))
