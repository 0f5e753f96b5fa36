"""Full-size planes of video: how they are stored on a device, and how they are resampled."""

import cv2
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from ovs_jax.frames import Planes
from ovs_jax.ops.sample import weigh_taps
from ovs_jax.ops.taps import CUBIC_MARGINS, clamp, cubic_taps

SPARE_ROWS = 1  # Above and below a stored plane's margins. `ops.cpu.vectors` reads into them.


def store_planes(planes: Planes) -> Planes:
    """Repeats the edges of each plane (H, W) outward, as far as `bicubic_stored` reads."""
    left, right = CUBIC_MARGINS
    margins = (left + SPARE_ROWS, right + SPARE_ROWS, left, right)
    return tuple(cv2.copyMakeBorder(plane, *margins, cv2.BORDER_REPLICATE) for plane in planes)


def stored_pixels(height: int, width: int) -> int:
    """Returns how many pixels a plane of this size has once it is stored."""
    return (height + sum(CUBIC_MARGINS) + 2 * SPARE_ROWS) * (width + sum(CUBIC_MARGINS))


def bicubic_stored(
    stack: Array, layer: ArrayLike, x: Array, y: Array, size: tuple[int, int]
) -> Array:
    """Samples stored planes with Keys' cubic kernel.

    Args:
        stack: Planes from `store_planes`, stacked on a first axis.
        layer: Each point's index into the stack. It broadcasts against the points.
        x: The points' columns, in the plane's own pixels.
        y: Their rows, in the same shape.
        size: The (height, width) of a plane before it was stored.

    Returns:
        Floats, shaped like `x`.
    """
    rows = cubic_taps(y, size[0])
    rows = rows._replace(first=rows.first + SPARE_ROWS)
    columns = cubic_taps(x, size[1])
    return weigh_taps(stack[..., None], layer, rows, columns)[..., 0]


def quantized(values: Array, dtype: DTypeLike, peak: float) -> Array:
    """Rounds samples to the pixels of a plane that has this type, and runs to `peak`."""
    if jnp.issubdtype(dtype, jnp.floating):
        return values.astype(dtype)
    return jnp.round(clamp(values, 0, peak)).astype(jnp.int32).astype(dtype)
