"""Measures how unlikely it is that a stabilised frame was made from a given input frame.

Any nearby input frame can be warped onto it. Only the right one also has the same moving objects,
parallax and blur, so the measure is what remains once the two are registered.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.metrics import tracking
from ovs_jax.metrics.registration import register_frames, register_from_guess

_MAX_CORNERS = 128
_PATCH = np.dstack(np.meshgrid(*[np.arange(-7, 8, dtype=np.float32)] * 2)).reshape(-1, 2)

# Each corner's errors are clipped to these ranges, so that neither outliers nor noise rule.
_PATCH_ERRORS = (0.02, 1.0)  # The distance between two patches of zero mean and unit norm.
_POSITION_ERRORS = (0.02, 2.0)  # Pixels from where the homography puts the corner.
# A stabiliser's mesh moves corners too, but it hardly changes their patches.
_PATCH_WEIGHT = 4.0
_POSITION_WEIGHT = 0.6
_GAINS = (0.5, 2.0)  # The range of a `Guess`'s.

# The mismatch of frames that cannot be registered. It is the highest that there is.
UNRELATED = _POSITION_WEIGHT * math.log(_POSITION_ERRORS[1])


class Guess(NamedTuple):
    """How an input frame is expected to turn into its stabilised frame."""

    homography: np.ndarray  # (3, 3)
    gain: float = 1.0  # With the offset, this undoes grading or another range of levels.
    offset: float = 0.0  # In 8-bit levels.


class Comparison:
    """Compares one stabilised frame with input frames. All are 8-bit grey, and of one size.

    Attributes:
        guess: Fitted to the best input frame so far. The next one is registered from it.
    """

    def __init__(self, result: np.ndarray, guess: Guess) -> None:
        corners = tracking.find_corners(result)
        self.guess = guess
        self._result = result
        self._corners = corners[:: 1 + len(corners) // _MAX_CORNERS].copy()
        self._lowest = UNRELATED

    @property
    def has_detail(self) -> bool:
        """Whether the stabilised frame has enough corners to be compared with anything."""
        return len(self._corners) >= 2 * tracking.MIN_MATCHES

    def mismatch(self, original: np.ndarray, *, thorough: bool = False) -> float:
        """Returns a weighted sum of the corners' mean log errors, which is at most `UNRELATED`.

        Args:
            original: (height, width), the input frame.
            thorough: Whether to fall back on SIFT, which is ten times slower, if tracking fails.
        """
        graded = cv2.addWeighted(original, self.guess.gain, original, 0, self.guess.offset)
        homography = register_from_guess(self.guess.homography, graded, self._result, self._corners)
        if homography is None and thorough:
            homography = register_frames(graded, self._result, self._corners)
        if homography is None:
            return UNRELATED

        size = self._result.shape[::-1]
        aligned = cv2.warpPerspective(
            graded, homography, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )
        tracked, _, _ = cv2.calcOpticalFlowPyrLK(
            self._result, aligned, self._corners, None, winSize=(16, 16), maxLevel=1
        )
        found = _patches(aligned, tracked)
        wanted = _patches(self._result, self._corners)
        patch_term = _mean_log_length(_normalized(found) - _normalized(wanted), _PATCH_ERRORS)
        position_term = _mean_log_length(tracked - self._corners, _POSITION_ERRORS)
        mismatch = _PATCH_WEIGHT * patch_term + _POSITION_WEIGHT * position_term
        if mismatch < self._lowest:
            self._lowest = mismatch
            ungraded = (found - self.guess.offset) / self.guess.gain
            self.guess = Guess(homography, *_fit_levels(ungraded.mean(axis=1), wanted.mean(axis=1)))
        return mismatch


def _patches(gray: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Returns the patches (N, pixels) around points (N, 2), as float32."""
    levels = gray.astype(np.float32)
    samples = points[:, None] + _PATCH
    return cv2.remap(levels, samples, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _normalized(patches: np.ndarray) -> np.ndarray:
    """Returns patches (N, pixels) with zero mean and unit norm."""
    centered = patches - patches.mean(axis=1, keepdims=True)
    return centered / (np.linalg.norm(centered, axis=1, keepdims=True) + 1e-3)


def _fit_levels(levels: np.ndarray, wanted: np.ndarray) -> tuple[float, float]:
    """Returns a gain and an offset that turn most of `levels` (N,) into `wanted` (N,)."""
    spreads = [np.ptp(np.quantile(values, (0.25, 0.75))) + 1 for values in (levels, wanted)]
    gain = float(np.clip(spreads[1] / spreads[0], *_GAINS))
    return gain, float(np.median(wanted - gain * levels))


def _mean_log_length(vectors: np.ndarray, limits: tuple[float, float]) -> float:
    lengths = np.linalg.norm(vectors, axis=1)
    return float(np.log(np.clip(lengths, *limits)).mean())
