"""Local filters: Sobel edges, blur, median, pooling, and the spreading of sparse values.

Images are (..., H, W, C), and planes are (..., H, W).
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.ops.cpu.dispatch import cpu_fusion_barrier

_GAUSSIAN_REACH = 4  # In σ.


def neighborhood(planes: Array, radius: int) -> list[Array]:
    """Shifts planes by every offset of a square kernel, with their edges repeated.

    Args:
        planes: (..., H, W).
        radius: The kernel's radius r.

    Returns:
        (2r + 1)² arrays shaped like `planes`. Number (a + r)(2r + 1) + (b + r) holds
        planes[..., y + a, x + b] at [..., y, x].
    """
    height, width = planes.shape[-2:]
    padded = jnp.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(radius, radius)] * 2, mode="edge")
    starts = range(2 * radius + 1)
    return [padded[..., y : y + height, x : x + width] for y in starts for x in starts]


def stacked_neighborhood(planes: Array, radius: int, *, reverse: bool = False) -> Array:
    """Returns `neighborhood`, or its reverse, as one array (taps, ..., H, W).

    It is one gather, which compiles ten times faster than a stack of 81 slices.
    """
    leading = planes.ndim - 2
    pad = partial(jnp.pad, pad_width=[(0, 0)] * leading + [(radius, radius)] * 2, mode="edge")
    padded = cpu_fusion_barrier(pad, planes)
    corners = np.array(list(np.ndindex(2 * radius + 1, 2 * radius + 1)))
    starts = np.pad(corners[::-1] if reverse else corners, [(0, 0), (leading, 0)])
    return jax.vmap(lambda start: jax.lax.dynamic_slice(padded, start, planes.shape))(starts)


def sobel(planes: Array) -> tuple[Array, Array]:
    """Returns the derivatives of planes along x and y. A ramp of one level a pixel gives 1."""
    nw, n, ne, w, _, e, sw, s, se = neighborhood(planes, 1)  # The points of the compass.
    return (ne + 2 * e + se - nw - 2 * w - sw) / 8, (sw + 2 * s + se - nw - 2 * n - ne) / 8


def edges(image: Array) -> Array:
    """Returns the paper's edge map G (..., H, W, 1): the Sobel magnitude of the channels' mean."""
    dx, dy = sobel(image.mean(-1))
    return jnp.sqrt(dx**2 + dy**2 + 1e-12)[..., None]  # The root of 0 has no gradient.


def blur(image: Array, sigma: float) -> Array:
    """Blurs an image by a Gaussian of `sigma` pixels, renormalised at the edges.

    It takes two matrix products, so it is meant for small grids.
    """

    def matrix(size: int) -> np.ndarray:
        distance = np.abs(np.arange(size)[:, None] - np.arange(size)) / sigma
        weights = np.exp(-0.5 * distance**2) * (distance <= _GAUSSIAN_REACH)
        return (weights / weights.sum(1, keepdims=True)).astype(np.float32)

    height, width = image.shape[-3:-1]
    # The image may hold coordinates, and TPUs multiply in bfloat16 by default.
    operands = matrix(height), image, matrix(width)
    return jnp.einsum("yi,...ijc,xj->...yxc", *operands, precision="highest")


def median(image: Array, radius: int) -> Array:
    """Returns the median of each pixel's square neighbourhood, channel by channel."""
    neighbors = jnp.stack(neighborhood(jnp.moveaxis(image, -1, 0), radius), -1)
    return jnp.moveaxis(jnp.median(neighbors, -1), 0, -1)


def erode(mask: Array, radius: int) -> Array:
    """Returns the minimum of each pixel's square neighbourhood. It has no gradient."""
    mask = jax.lax.stop_gradient(mask)
    for axis in (-3, -2):
        window = [1] * mask.ndim
        window[axis] = 2 * radius + 1
        mask = jax.lax.reduce_window(mask, jnp.inf, jax.lax.min, window, [1] * mask.ndim, "SAME")
    return mask


def pool(image: Array, factor: int) -> Array:
    """Returns the mean of each block of `factor` × `factor` pixels."""
    *batch, height, width, channels = image.shape
    blocks = image.reshape(*batch, height // factor, factor, width // factor, factor, channels)
    return blocks.mean((-4, -2))


def halve(image: Array) -> Array:
    """Returns the mean of each 2 × 2 block. An odd side's last row or column counts twice."""
    to_even = [(0, side % 2) for side in image.shape[-3:-1]]
    even = jnp.pad(image, [(0, 0)] * (image.ndim - 3) + to_even + [(0, 0)], "edge")
    corners = [even[..., y::2, x::2, :] for y in (0, 1) for x in (0, 1)]
    return jnp.asarray(sum(corners)) / 4


def double(image: Array, size: tuple[int, ...]) -> Array:
    """Enlarges what `halve` made of an image of this (height, width) back to it, bilinearly."""
    *batch, height, width, channels = image.shape
    doubled = jax.image.resize(image, (*batch, 2 * height, 2 * width, channels), "linear")
    return doubled[..., : size[0], : size[1], :]


def spread(values: Array, weight: Array, sigmas: tuple[float, ...], prior: float) -> Array:
    """Carries weighted values to every pixel, by normalised convolution from coarse to fine.

    Args:
        values: (..., H, W, C).
        weight: (..., H, W, 1).
        sigmas: The scales, in pixels.
        prior: The mean weight that a scale gives to the result of the next wider one.

    Returns:
        (..., H, W, C): about the local mean at the finest scale that has weight nearby, and 0 far
        from any weight.
    """
    weighted = jnp.concatenate([values * weight, weight], -1)
    result = jnp.zeros_like(values)
    for sigma in sorted(sigmas, reverse=True):
        local = blur(weighted, sigma)
        result = (local[..., :-1] + prior * result) / (local[..., -1:] + prior)
    return result
