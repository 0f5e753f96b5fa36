"""The cues that come from the pictures: how each source's patch differs from a target patch."""

from typing import NamedTuple

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.chained.cues import LOG_SCALE, Cues, signed_log
from ovs_jax.chained.window import LEVEL_SCALE, FrameWindow
from ovs_jax.geometry import Canvas, pixel_grid
from ovs_jax.ops.cpu.dispatch import cpu_fusion_barrier
from ovs_jax.ops.sample import bilinear, depth_inside

_PATCH_SIDE = 5  # Pixels of a thumbnail.
# Lucas-Kanade's damping is 1 grey level², plus these fractions of the texture and of the mismatch.
_TEXTURE_DAMPING = 0.02
_MISMATCH_DAMPING = 0.3

# These act on a line of a patch, and give the mean and the difference of each two adjacent pixels.
_PAIR_MEAN = (np.eye(_PATCH_SIDE)[1:] + np.eye(_PATCH_SIDE)[:-1]) / 2
_PAIR_DIFFERENCE = np.eye(_PATCH_SIDE)[1:] - np.eye(_PATCH_SIDE)[:-1]
# These act on a flat patch, and give a value for each *cell*, the square between four pixels.
_CELL_MEAN = np.kron(_PAIR_MEAN, _PAIR_MEAN).astype(np.float32)
_CELL_DX = np.kron(_PAIR_MEAN, _PAIR_DIFFERENCE).astype(np.float32)
_CELL_DY = np.kron(_PAIR_DIFFERENCE, _PAIR_MEAN).astype(np.float32)


class _Moments(NamedTuple):
    """Means over a patch of the error e, the source's gradient (x, y), and their products.

    All are (sources, points), in 8-bit grey levels and pixels of the thumbnail.
    """

    e: Array
    ee: Array
    xx: Array
    xy: Array
    yy: Array
    xe: Array
    ye: Array


def picture_cues(
    window: FrameWindow, slot: Array, positions: Array, target_weight: Array, canvas: Canvas
) -> Cues:
    """Compares each source's patch with a target, which is a weighted mean of those patches.

    Args:
        window: The nearby frames.
        slot: (sources, points), the sources' slots.
        positions: (sources, points, 2), the patches' centres in the sources, in analysis pixels.
        target_weight: The weights in the target of the first few sources, (few, points) or (few,).
        canvas: The canvas.

    Returns:
        7 scalars and 2 displacements. The first scalar is the patch's depth in its frame. Then each
        level of the grey thumbnails gives the patch's texture, its mismatch, the square of its
        difference in brightness, and the displacement that would match it to the target.
    """
    chex.assert_shape(positions, (*slot.shape, 2))
    scalars = [signed_log(depth_inside(positions, *canvas.size))]
    displacements = []
    for level, gray in enumerate(window.thumbnails.gray):
        scale = LEVEL_SCALE**level
        patches = sample_patches(jnp.asarray(gray), positions / scale, slot, _PATCH_SIDE)
        moments = _compare_with_target(patches, target_weight)
        texture = moments.xx + moments.yy
        squared_bias = moments.e * moments.e
        mismatch = jnp.maximum(moments.ee - squared_bias, 0)
        damping = 1 + _TEXTURE_DAMPING * texture + _MISMATCH_DAMPING * mismatch
        displacements.append(_lucas_kanade(moments, damping) * scale)
        scalars += [jnp.log1p(energy) / LOG_SCALE for energy in (texture, mismatch, squared_bias)]
    return Cues(scalars, displacements)


def sample_patches(stack: Array, centers: Array, layer: Array, side: int) -> Array:
    """Samples square patches bilinearly.

    Args:
        stack: (layers, height, width).
        centers: (..., 2), in the stack's pixels.
        layer: (...), the layer that each patch reads.
        side: The number of pixels along a patch.

    Returns:
        (side², ...), with each patch's pixels row by row.
    """
    chex.assert_rank(stack, 3)
    chex.assert_shape(centers, (*layer.shape, 2))
    offsets = pixel_grid(side, side).reshape(-1, 1, 2) - (side - 1) / 2
    # The patches lie along one long last axis, which a CPU vectorises over.
    x = centers[..., 0].ravel() + offsets[..., 0]
    y = centers[..., 1].ravel() + offsets[..., 1]
    pixels = bilinear(stack[..., None], jnp.stack([x, y], -1), layer.ravel())
    return pixels.reshape(side**2, *layer.shape)


def _compare_with_target(patches: Array, target_weight: Array) -> _Moments:
    """Returns the moments of patches (pixels, sources, points); the error is target less patch."""
    brightness = jnp.tensordot(_CELL_MEAN, patches, 1, precision="highest")
    dx = jnp.tensordot(_CELL_DX, patches, 1, precision="highest")
    dy = jnp.tensordot(_CELL_DY, patches, 1, precision="highest")
    target = sum(
        brightness[:, source : source + 1] * target_weight[source]
        for source in range(len(target_weight))
    )
    return cpu_fusion_barrier(_moments, target - brightness, dx, dy)


def _moments(error: Array, dx: Array, dy: Array) -> _Moments:
    """Returns the moments of an error and a gradient, which are (cells, sources, points)."""

    def mean_product(first: Array, second: Array) -> Array:
        # On a CPU, XLA runs a sum that is written out faster than a reduction.
        total = sum(left * right for left, right in zip(first, second, strict=True))
        return jnp.asarray(total) / len(error)

    return _Moments(
        e=mean_product(error, jnp.ones(len(error))),
        ee=mean_product(error, error),
        xx=mean_product(dx, dx),
        xy=mean_product(dx, dy),
        yy=mean_product(dy, dy),
        xe=mean_product(dx, error),
        ye=mean_product(dy, error),
    )


def _lucas_kanade(moments: _Moments, damping: Array) -> Array:
    """Returns the displacement d (2, sources, points) from one damped iteration of Lucas-Kanade.

    It solves ([[xx, xy], [xy, yy]] + damping I) d = (xe, ye) by Cramer's rule.
    """
    xx = moments.xx + damping
    yy = moments.yy + damping
    numerator_x = yy * moments.xe - moments.xy * moments.ye
    numerator_y = xx * moments.ye - moments.xy * moments.xe
    return jnp.stack([numerator_x, numerator_y]) / (xx * yy - moments.xy * moments.xy)
