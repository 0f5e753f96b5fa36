"""The paper's Extrapolate, Eq. 13-15, which carries a neighbour's pixels to the reference."""

import jax.numpy as jnp
from jax import Array

from ovs_jax.alignment.align import Alignment
from ovs_jax.alignment.flow import warp_view
from ovs_jax.geometry import Canvas
from ovs_jax.ops import mesh
from ovs_jax.ops.splat import splat_mean
from ovs_jax.types import View


def extrapolate(aligned: View, aligned_to_ref: Array) -> View:
    """Moves the aligned neighbour by B. That flow lies on the neighbour's grid, so it is a splat.

    Args:
        aligned: Î and M̂, (..., H, W, channels). The image may have any channels, such as edges.
        aligned_to_ref: B, (..., H, W, 2) in pixels.

    Returns:
        Î^e and M̂^e.
    """
    image, hits = splat_mean(aligned.image, aligned_to_ref, aligned.mask)
    return View(image, jnp.minimum(hits, 1))


def apply_coarse(neighbor: View, alignment: Alignment) -> tuple[View, Array]:
    """Returns the arguments of `extrapolate`, for a neighbour at the padded canvas's full size."""
    height, width = neighbor.image.shape[-3:-1]
    aligned_to_neighbor = mesh.densify(alignment.aligned_to_neighbor, (height, width))
    aligned_to_ref = mesh.densify(alignment.aligned_to_ref, (height, width))
    return warp_view(neighbor, aligned_to_neighbor), aligned_to_ref


def pad_to_canvas(image: Array, canvas: Canvas) -> View:
    """Pads a picture (..., H, W, C) of the canvas's size. Its edge repeats, and is masked out."""
    margins = [(0, 0)] * (image.ndim - 3) + [(canvas.pad, canvas.pad)] * 2 + [(0, 0)]
    mask = jnp.pad(jnp.ones_like(image[..., :1]), margins)
    return View(jnp.pad(image, margins, mode="edge"), mask)


def warp_neighbor(neighbor: View, alignment: Alignment) -> View:
    """Carries a neighbour, at the padded canvas's full size, through both stages."""
    return extrapolate(*apply_coarse(neighbor, alignment))
