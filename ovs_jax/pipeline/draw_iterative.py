"""Draws an output frame: the frame's own pixels where it has them, its neighbours' elsewhere.

The output is cut into square tiles, and only the tiles that look outside the frame get the border's work.
Every pixel is resampled once, from the decoded plane, at that plane's own size and type.
"""

import jax.numpy as jnp
from jax import Array

from ovs_jax.chained.layout import PlaneLayout, Points, shown_by_all
from ovs_jax.geometry import Canvas
from ovs_jax.ops import mesh
from ovs_jax.ops.cpu.barrier import cpu_fusion_barrier
from ovs_jax.ops.sample import bicubic, bicubic_stored, bilinear, depth_inside, quantized
from ovs_jax.runtime.jit import compiled


@compiled("layout", "canvas")
def draw_from_canvas(
    padded: Array,
    rows: Points,
    expanded: Array,
    seen: Array,
    black: Array,
    layout: PlaneLayout,
    canvas: Canvas,
) -> tuple[Array, Array]:
    """As `draw` for one plane, with the border from the iterative schedule's `expanded` canvas and its mask `seen`."""
    x, y = shown_by_all(rows, layout)
    points = jnp.stack([x, y], -1)
    is_own = depth_inside(points, *layout.size) >= 0
    place = mesh.rescale(points, layout.extent, canvas.size) + canvas.pad
    found = (bilinear(seen[..., None], place)[..., 0] >= 0.5) & (
        depth_inside(place, *canvas.padded_size) >= 0
    )
    border = jnp.where(
        found | jnp.isnan(black),
        cpu_fusion_barrier(bicubic, expanded[..., None], place)[..., 0],
        black,
    )
    values = jnp.where(
        is_own,
        cpu_fusion_barrier(lambda x, y: bicubic_stored(padded[None], 0, x, y, layout.size), x, y),
        border,
    )
    return quantized(values, padded.dtype, layout.peak), ~is_own & ~found
