"""The paper's Extrapolate (Eq. 13-15): carry the aligned neighbour's pixels to the reference's canvas."""

import jax.numpy as jnp
from jax import Array

from ovs_jax.alignment.align import Alignment, warp_view
from ovs_jax.ops import mesh
from ovs_jax.ops.splat import splat_mean
from ovs_jax.types import View


def extrapolate(aligned: View, flow: Array) -> View:
    """Î^e and M̂^e: B lies on the neighbour's grid, so this is a forward splat."""
    image, hits = splat_mean(aligned.image, flow, aligned.mask)
    return View(image, jnp.minimum(hits, 1))


def apply_coarse(neighbor: View, alignment: Alignment) -> tuple[View, Array]:
    """Î and B at the resolution of `neighbor`, a padded canvas; the arguments of `extrapolate`."""
    size = (neighbor.image.shape[-3], neighbor.image.shape[-2])
    return warp_view(neighbor, mesh.densify(alignment.coarse, size)), mesh.densify(
        alignment.fine, size
    )
