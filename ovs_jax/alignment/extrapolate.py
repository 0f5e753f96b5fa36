"""The paper's Extrapolate, Eq. 13-15, which carries a neighbour's pixels to the reference."""

import jax.numpy as jnp
from jax import Array

from ovs_jax.alignment.align import Alignment
from ovs_jax.alignment.flow import warp_view
from ovs_jax.geometry import Canvas
from ovs_jax.ops import mesh
from ovs_jax.ops.sample import bicubic, flow_targets
from ovs_jax.ops.splat import splat_mean
from ovs_jax.types import View


def extrapolate(neighbor: View, alignment: Alignment) -> View:
    """Carries a neighbour through both stages, and resamples its pixels only once.

    B lies on the aligned neighbour's grid, so it is applied by a splat. What is splatted is each
    pixel's displacement to its place in the neighbour, since splatting its colour would blur it.

    Args:
        neighbor: I_{i-1} and M_{i-1} at the padded canvas's full size, (..., H, W, channels). The
            image may have any channels, such as edges.
        alignment: The pair's flows, on a grid of any stride.

    Returns:
        Î^e, which is 0 where nothing lands, and M̂^e.
    """
    height, width = neighbor.image.shape[-3:-1]
    aligned_to_neighbor = mesh.densify(alignment.aligned_to_neighbor, (height, width))
    aligned_to_ref = mesh.densify(alignment.aligned_to_ref, (height, width))
    to_neighbor = aligned_to_neighbor - aligned_to_ref  # From where the pixel lands.
    mask = aligned_mask(neighbor, alignment)
    ref_to_neighbor, hits = splat_mean(to_neighbor, aligned_to_ref, mask)
    image = bicubic(neighbor.image, flow_targets(ref_to_neighbor))
    return View(jnp.where(hits > 0, image, 0), jnp.minimum(hits, 1))


def coarse_view(neighbor: View, alignment: Alignment) -> View:
    """Returns Î and M̂, for a neighbour at the padded canvas's full size."""
    height, width = neighbor.image.shape[-3:-1]
    return warp_view(neighbor, mesh.densify(alignment.aligned_to_neighbor, (height, width)))


def aligned_mask(neighbor: View, alignment: Alignment) -> Array:
    """Returns M̂ (..., H, W, 1), rounded to 0 or 1."""
    return (coarse_view(neighbor, alignment).mask > 0.5).astype(jnp.float32)


def pad_to_canvas(image: Array, canvas: Canvas) -> View:
    """Pads a picture (..., H, W, C) of the canvas's size. Its edge repeats, and is masked out."""
    margins = [(0, 0)] * (image.ndim - 3) + [(canvas.pad, canvas.pad)] * 2 + [(0, 0)]
    mask = jnp.pad(jnp.ones_like(image[..., :1]), margins)
    return View(jnp.pad(image, margins, mode="edge"), mask)
