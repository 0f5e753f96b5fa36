"""Local filters: Sobel edges, blur, median, pooling and the spreading of sparse values."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_HIGHEST = jax.lax.Precision.HIGHEST  # These filters carry coordinates; TPUs default to bfloat16.


def neighborhood(planes: Array, radius: int) -> list[Array]:
    """Planes (..., H, W) shifted by every (a, b) in ±radius, as tap (a+r)(2r+1) + (b+r), a along y."""
    height, width = planes.shape[-2:]
    padded = jnp.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(radius, radius)] * 2, mode="edge")
    side = range(2 * radius + 1)
    return [padded[..., a : a + height, b : b + width] for a in side for b in side]


def sobel(planes: Array) -> tuple[Array, Array]:
    """The derivatives of planes (..., H, W) along x and y; a ramp of one level a pixel gives 1."""
    nw, n, ne, w, _, e, sw, s, se = neighborhood(planes, 1)
    return (ne + 2 * e + se - nw - 2 * w - sw) / 8, (sw + 2 * s + se - nw - 2 * n - ne) / 8


def edges(image: Array) -> Array:
    """The paper's edge map G: the Sobel magnitude of the channels' mean, (..., H, W, 1)."""
    dx, dy = sobel(image.mean(-1))
    return jnp.sqrt(dx**2 + dy**2 + 1e-12)[..., None]


def blur(image: Array, sigma: float) -> Array:
    """Gaussian blur, renormalised at the edges. Two matrix products, so meant for small grids."""

    def kernel(size: int) -> np.ndarray:
        distance = np.abs(np.arange(size)[:, None] - np.arange(size)) / sigma
        weights = np.exp(-0.5 * distance**2) * (distance <= 4)
        return (weights / weights.sum(1, keepdims=True)).astype(np.float32)

    height, width = image.shape[-3:-1]
    return jnp.einsum(
        "yi,...ijc,xj->...yxc", kernel(height), image, kernel(width), precision=_HIGHEST
    )


def median(image: Array, radius: int) -> Array:
    """The median of each pixel's square neighbourhood, channel by channel."""
    taps = jnp.stack(neighborhood(jnp.moveaxis(image, -1, 0), radius), -1)
    return jnp.moveaxis(jnp.median(taps, -1), 0, -1)


def pool(image: Array, factor: int) -> Array:
    """The mean of each factor × factor block."""
    *batch, height, width, channels = image.shape
    return image.reshape(*batch, height // factor, factor, width // factor, factor, channels).mean(
        (-4, -2)
    )


def halve(image: Array) -> Array:
    """The mean of each 2 × 2 block; an odd side's last row or column counts twice."""
    even = jnp.pad(
        image,
        [(0, 0)] * (image.ndim - 3) + [(0, side % 2) for side in image.shape[-3:-1]] + [(0, 0)],
        "edge",
    )
    return (
        even[..., ::2, ::2, :]
        + even[..., ::2, 1::2, :]
        + even[..., 1::2, ::2, :]
        + even[..., 1::2, 1::2, :]
    ) / 4


def double(image: Array, size: tuple[int, ...]) -> Array:
    """Back from `halve` to `size`, bilinearly."""
    *batch, height, width, channels = image.shape
    return jax.image.resize(image, (*batch, 2 * height, 2 * width, channels), "linear")[
        ..., : size[0], : size[1], :
    ]


def spread(values: Array, weight: Array, sigmas: tuple[float, ...], prior: float) -> Array:
    """Carry weighted values to every pixel: the local mean at the finest scale that has weight nearby.

    From the widest blur to the narrowest, each scale starts from the one before, which counts as much as
    a mean weight of `prior`. Far from any weight the result is 0.
    """
    weighted = jnp.concatenate([values * weight, weight], -1)
    result = jnp.zeros_like(values)
    for sigma in sorted(sigmas, reverse=True):
        local = blur(weighted, sigma)
        result = (local[..., :-1] + prior * result) / (local[..., -1:] + prior)
    return result
