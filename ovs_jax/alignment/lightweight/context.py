"""What a U-Net with `context` is told besides Eq. 3, and how far its flow head is trusted."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.alignment.flow import FineInputs
from ovs_jax.geometry import pixel_grid
from ovs_jax.ops.filters import blur

CONTEXT_CHANNELS = 11
_GRID_AXES = (-3, -2)
_FIELD_AXES = (-3, -2, -1)
_FLOW_GAIN = 4  # For each pixel. Tenths of a pixel matter, so flows are scaled up and compressed.
_TEXTURE_SIGMA = 4  # In cells.
_BARE_CONFIDENCE = 0.25  # The flow head counts half where the confidence nearby is this,
_STILL_MOTION = 1e-3  # and half where the mean motion is this many cells.


def context_channels(inputs: FineInputs, initial: Array, stride: int) -> Array:
    """Returns what extrapolating a flow needs and Eq. 3 leaves out.

    Args:
        inputs: The fine stage's inputs.
        initial: The formula's B⁰, in cells.
        stride: The pixels in a cell.

    Returns:
        (..., rows, columns, CONTEXT_CHANNELS).
    """
    coarse = inputs.aligned_to_neighbor
    rows, columns = coarse.shape[-3:-1]
    center = np.array([columns - 1, rows - 1], np.float32) / 2
    position = (pixel_grid(rows, columns) - center) / max(rows, columns) * 4  # Within ±2.
    quarter_turned = position[..., ::-1] * np.array([-1, 1], np.float32)

    def component_along(field: np.ndarray) -> Array:
        return field * (coarse * field).sum(_FIELD_AXES, keepdims=True) / (field**2).sum()

    # What the coarse stage does besides shifting and rolling tells of depth and of walking.
    shift = coarse.mean(_GRID_AXES, keepdims=True)
    roll = component_along(quarter_turned)
    zoom = component_along(position)
    bend = coarse - shift - roll - zoom

    flows = jnp.concatenate([inputs.aligned_to_ref, initial, bend, zoom], -1)
    compressed = jnp.arcsinh(_FLOW_GAIN * stride * flows)
    positions = jnp.broadcast_to(position, zoom.shape)
    return jnp.concatenate([compressed, inputs.confidence, positions], -1)


def flow_head_gain(inputs: FineInputs, spacing: int) -> Array:
    """Returns a gain (..., rows, columns, 1) that is near 0 on bare walls and in still pairs.

    The flow that the head learns from invents motion there, and a chain of flows would add it up.
    """
    nearby = blur(jnp.concatenate([inputs.confidence, inputs.shared], -1), _TEXTURE_SIGMA / spacing)
    texture = nearby[..., :1] / (nearby[..., 1:] + 1e-4)
    speed = jnp.abs(inputs.aligned_to_neighbor) + jnp.abs(inputs.aligned_to_ref)
    motion = speed.mean(_FIELD_AXES, keepdims=True)
    texture_gain = texture**2 / (texture**2 + _BARE_CONFIDENCE**2)
    return texture_gain * motion**2 / (motion**2 + _STILL_MOTION**2)
