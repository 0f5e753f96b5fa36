"""Bilinear and bicubic sampling. Pixel centres lie at integers, and edges repeat outward."""

import math

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ovs_jax.geometry import pixel_grid
from ovs_jax.ops.cpu import gather as cpu
from ovs_jax.ops.cpu.dispatch import cpu_fusion_barrier, with_cpu_kernel
from ovs_jax.ops.taps import CUBIC_MARGINS, Taps, cubic_taps, linear_taps, separable_sum


def bilinear(
    image: ArrayLike, points: ArrayLike, layer: ArrayLike | None = None, *, extend: bool = False
) -> Array:
    """Samples an image bilinearly.

    Args:
        image: (*batch, H, W, C).
        points: (*batch, ..., 2), as (x, y) in pixels.
        layer: If given, `image` is a stack (N, H, W, C), and this is the index into it of each
            point. It broadcasts against the points.
        extend: Whether values continue linearly past the edges, instead of repeating.

    Returns:
        (*batch, ..., C), as floats.
    """
    stack, points = jnp.asarray(image), jnp.asarray(points)
    if layer is None:
        stack, layer = _as_stack(stack, points)
    if 1 in stack.shape[1:3]:  # Two taps need two pixels.
        stack = _repeat_edges(stack, 0, 1)
    height, width = stack.shape[1:3]

    def sample(stack: Array, layer: Array, x: Array, y: Array) -> Array:
        rows = linear_taps(y, height, extend=extend)
        columns = linear_taps(x, width, extend=extend)
        return weigh_taps(stack, layer, rows, columns)

    return cpu_fusion_barrier(sample, stack, layer, points[..., 0], points[..., 1])


def bicubic(image: Array, points: Array) -> Array:
    """Samples an image with Keys' cubic kernel.

    Args:
        image: (*batch, H, W, C).
        points: (*batch, ..., 2), as (x, y) in pixels.

    Returns:
        (*batch, ..., C), as floats.
    """
    stack, layer = _as_stack(image, points)
    rows = cubic_taps(points[..., 1], stack.shape[1])
    columns = cubic_taps(points[..., 0], stack.shape[2])
    return weigh_taps(_repeat_edges(stack, *CUBIC_MARGINS), layer, rows, columns)


def warp(image: Array, flow: Array) -> Array:
    """Warps an image backward and bilinearly: output pixel p shows the image at p + flow[p].

    Args:
        image: (..., H, W, C).
        flow: (..., H, W, 2), in pixels.

    Returns:
        (..., H, W, C).
    """
    return bilinear(image, flow_targets(flow))


def flow_targets(flow: Array) -> Array:
    """Returns p + flow[p] for every pixel p of a flow (..., H, W, 2)."""
    height, width = flow.shape[-3:-1]
    return flow + pixel_grid(height, width)


def depth_inside(points: Array, height: int, width: int) -> Array:
    """Returns how far points (..., 2) lie within a picture's edge, in pixels; negative outside."""
    x, y = points[..., 0], points[..., 1]
    return jnp.minimum(jnp.minimum(x, width - 1 - x), jnp.minimum(y, height - 1 - y)) + 0.5


@with_cpu_kernel(cpu.weigh_taps)
def weigh_taps(stack: Array, layer: ArrayLike, rows: Taps, columns: Taps) -> Array:
    """Sums the weighted square of pixels around each point.

    Args:
        stack: (N, H, W, C).
        layer: Each point's index into the stack. It broadcasts against the points.
        rows: The points' taps along y. They must lie within the picture.
        columns: Their taps along x.

    Returns:
        (*points, C).
    """
    top = rows.first.astype(jnp.int32)
    left = columns.first.astype(jnp.int32)
    layer = jnp.broadcast_to(layer, top.shape)

    def tap(i: int, j: int) -> Array:
        pixels = jnp.asarray(stack).at[layer, top + i, left + j].get(mode="promise_in_bounds")
        return jnp.moveaxis(pixels, -1, 0).astype(jnp.float32)

    return jnp.moveaxis(separable_sum(tap, rows.weights, columns.weights), 0, -1)


def _as_stack(image: Array, points: Array) -> tuple[Array, np.ndarray]:
    """Flattens an image's batch axes into one, and returns each point's index along it too."""
    batch = image.shape[:-3]
    chex.assert_shape(points, (*batch, ..., 2))
    point_axes = points.ndim - 1 - len(batch)
    layer = np.arange(math.prod(batch), dtype=np.int32).reshape(batch + (1,) * point_axes)
    return image.reshape(-1, *image.shape[-3:]), layer


def _repeat_edges(stack: Array, before: int, after: int) -> Array:
    return jnp.pad(stack, [(0, 0), (before, after), (before, after), (0, 0)], mode="edge")
