"""Random masks like those of a canvas that has gained pixels for some rounds."""

import cv2
import numpy as np

from ovs_jax.geometry import Size


def draw_ragged_mask(size: Size, rng: np.random.Generator, least: float = 0.2) -> np.ndarray:
    """Returns a boolean mask (H, W) that is cut by some slightly tilted, perhaps ragged, edges.

    Args:
        size: Its (height, width).
        rng: The source of every random choice.
        least: How near the centre an edge may lie, as a share of the side. The border is at 0.5.
    """
    rows, columns = np.indices(size)
    x, y = columns / size[1] - 0.5, rows / size[0] - 0.5  # In shares, from the centre.
    noise = rng.normal(0, rng.exponential(0.015), (8, 8))
    raggedness = cv2.resize(noise, size[::-1], interpolation=cv2.INTER_CUBIC)
    mask = np.ones(size, bool)
    for side in rng.choice(4, rng.integers(1, 5), replace=False):
        angle = side * np.pi / 2 + rng.normal(0, 0.03)
        outward = x * np.cos(angle) + y * np.sin(angle)
        mask &= outward + raggedness < rng.uniform(least, 0.48)
    return mask
