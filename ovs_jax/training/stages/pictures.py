"""Colours errors and affinities. Scales are fixed, so that steps and runs can be compared."""

import math

import cv2
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.ops.propagate import normalize


def error_colors(error: np.ndarray, largest: float) -> np.ndarray:
    """Colours errors (H, W) as 8-bit RGB, from black through red to pale yellow at `largest`."""
    share = np.clip(np.nan_to_num(error, nan=largest) / largest, 0, 1)
    bgr = cv2.applyColorMap((255 * share).astype(np.uint8), cv2.COLORMAP_INFERNO)
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


def kernel_centers(affinity: Array) -> Array:
    """Tells from where each node takes its flow, as its kernel's centre of mass.

    Args:
        affinity: The raw affinities κ, (..., rows, columns, taps).

    Returns:
        Offsets (..., rows, columns, 2) as (x, y), in units of the kernel's radius.
    """
    weights = jnp.abs(normalize(jnp.moveaxis(affinity, -1, 0)))
    side = math.isqrt(len(weights))
    along_side = np.linspace(1, -1, side)  # Tap (a, b) reads [u - a, v - b].
    offsets = np.stack(np.meshgrid(along_side, along_side), -1).reshape(-1, 2)
    return jnp.einsum("t...,tc->...c", weights / weights.sum(0), offsets)
