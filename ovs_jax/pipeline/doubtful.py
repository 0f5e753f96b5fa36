"""Tells which frames still have a doubtful border, once their warps are final, and where."""

import numpy as np

from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.coordinates import as_complex
from ovs_jax.stabilizers.common.rays import border_depth, border_rays, expected_faults
from ovs_jax.types import Move
from ovs_jax.warps.meshes import centers, dense, outside

_DOUBTFUL_FAULTS = 0.002  # The share of a frame's pixels that are expected to be faulty.


def is_doubtful(move: Move, canvas: Canvas) -> bool:
    """Returns whether a frame's border may well show a fault. Without an estimate, it is not."""
    if move.doubt is None:
        return False
    faults = expected_faults(move.doubt, border_depth(move.warp, canvas), canvas)
    return bool(faults > _DOUBTFUL_FAULTS)


def doubtful_pixels(move: Move, size: tuple[int, ...], canvas: Canvas) -> np.ndarray:
    """Returns the mask (H, W) of the border's pixels that are at least as doubtful as its mean."""
    assert move.doubt is not None
    mask = outside(move.warp, size)
    if mask.any():
        from_center = (dense(move.warp, size) + centers(size))[mask] - 0.5
        points = as_complex(from_center * (canvas.width, canvas.height))
        doubt = move.doubt[border_rays(canvas).nearest_samples(points)]
        mask[mask] = doubt >= min(doubt.mean(), doubt.max())  # A mean may round upward.
    return mask
