"""Table 2's baseline as a coarse stage: one homography a pair, from Zhang et al.'s network."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax import models
from ovs_jax.config import Config
from ovs_jax.geometry import Canvas, Size, rescale
from ovs_jax.ops.mesh import project
from ovs_jax.types import Variables

# Its authors standardise the red, green and blue levels by these.
_MEAN = np.array([102.60, 113.97, 118.93], np.float32) / 255
_STD = np.array([72.45, 68.81, 69.85], np.float32) / 255


def deep_homography_flow(
    pictures: Array, variables: Variables, canvas: Canvas, config: Config
) -> Array:
    """Returns `aligned_to_neighbor` (rows, columns, 2), in pixels.

    Args:
        pictures: The reference and its neighbour on the canvas's grid, (2, rows, columns, 3).
        variables: The pipeline's networks.
        canvas: The canvas.
        config: The pipeline's settings.
    """
    # The network sees only the frames. In later rounds `canvas` counts their padding as picture.
    margin = math.ceil(config.canvas.pad / canvas.stride)
    rows, columns = canvas.shape
    frames = pictures[:, margin : rows - margin, margin : columns - margin]
    frame_size = (frames.shape[1] * canvas.stride, frames.shape[2] * canvas.stride)
    nodes = canvas.nodes() + canvas.pad - margin * canvas.stride  # In the frame's pixels.

    network = models.DeepHomography(config.coarse.homography, config.precision)
    estimate = network.bind(variables["homography"])(network_input(frames[:, None], config))
    return move_points(estimate.homography[0], nodes, frame_size, config) - nodes


def network_input(frames: Array, config: Config) -> Array:
    """Turns RGB frames (..., H, W, 3) in 0..1 into standardised grey ones of the network's size."""
    gray = ((frames - _MEAN) / _STD).mean(-1, keepdims=True)
    shape = (*frames.shape[:-3], *config.coarse.homography.size, 1)
    return jax.image.resize(gray, shape, "linear")


def move_points(homography: Array, points: np.ndarray, size: Size, config: Config) -> Array:
    """Applies the network's homography (3, 3) to points (..., 2) in a frame of another size."""
    network_size = config.coarse.homography.size
    moved = project(homography, jnp.asarray(rescale(points, size, network_size)))
    return rescale(moved, network_size, size)
