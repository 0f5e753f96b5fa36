"""Estimates a border's doubt, the probability that a point of it will be drawn with a fault.

It is a logistic regression on a few cues, which need only the flows and each frame's detail, so it
is known before anything is drawn. `benchmarks/fit_doubt.py` fits its coefficients.
"""

from typing import Generic, NamedTuple, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.chained import follow
from ovs_jax.geometry import Canvas, rescale
from ovs_jax.motion.detail import unit_length
from ovs_jax.ops.sample import bilinear, depth_inside
from ovs_jax.runtime.jit import compiled
from ovs_jax.stabilizers.common.coordinates import as_complex, as_pairs, frame_center
from ovs_jax.stabilizers.common.rays import SAMPLES, border_rays
from ovs_jax.types import FrameMotion, PairMotion

T = TypeVar("T")
# In `unit_length`s:
_IN_SIGHT_DEPTH = 1  # A frame sees the points that lie this far inside it.
_WIDEST_GAP = 20  # A point that lies further beyond all frames is no worse.
_HALF_SHEAR = 1  # The shear at which its cue is a half.


class DoubtCues(NamedTuple, Generic[T]):
    """What is known of a point of the border. Its source is the nearest frame that sees it."""

    constant: T  # 1.
    detail: T  # The log of the detail around it, in its source. No fault shows on a bare wall.
    shear: T  # From 0 to 1: how far it moves against the rays beside it, on the way to its source.
    unseen: T  # 1 if no frame sees it. Its source is then the one that comes closest.
    smear: T  # The log of the gap to that frame, times the `detail` that is smeared over it.


_COEFFICIENTS = DoubtCues(constant=-7.29, detail=0.87, shear=5.43, unseen=3.79, smear=0.48)


@compiled("canvas")
def estimate_doubt(motions: FrameMotion, center: Array, canvas: Canvas) -> Array:
    """Returns one frame's doubt (rays, SAMPLES), from 0 to 1. The arguments are `doubt_cues`'s."""
    cues = doubt_cues(motions, center, canvas)
    terms = (coefficient * cue for coefficient, cue in zip(_COEFFICIENTS, cues, strict=True))
    return jax.nn.sigmoid(sum(terms))


def doubt_cues(motions: FrameMotion, center: Array, canvas: Canvas) -> DoubtCues[Array]:
    """Follows the samples of one frame's rays through the nearby frames.

    Args:
        motions: A ring buffer of stacked motions with their detail, each array (slots, ...).
        center: (), the frame's slot.
        canvas: The canvas that the motions were measured on.

    Returns:
        The cues, each (rays, SAMPLES).
    """
    assert motions.detail is not None
    chex.assert_rank([motions.detail, center], [3, 0])
    slots = len(motions.detail)
    reach = slots // 2
    unit = unit_length(canvas)
    points = as_pairs(border_rays(canvas).samples() + frame_center(canvas))
    tracks = follow.follow_points(motions.link, center, jnp.reshape(points, (-1, 2)), canvas, reach)

    same_shot = follow.reachable(motions.link, center, reach)[:, None]
    gaps = jnp.maximum(_IN_SIGHT_DEPTH - depth_inside(tracks, *canvas.size) / unit, 0)
    gaps = jnp.where(same_shot, gaps, jnp.inf)  # (frames, points)
    gap = gaps.min(0)
    source = gaps.argmin(0)  # Of those that tie, a track lists the nearest in time first.

    slot = (center + jnp.asarray(follow.frame_offsets(reach))[source]) % slots
    in_source = tracks[source, np.arange(len(source))]
    on_mesh = rescale(in_source, canvas.size, motions.detail.shape[1:])
    detail = jnp.log1p(bilinear(motions.detail[..., None], on_mesh, slot)[..., 0])
    shear = _shear(tracks, source, _camera_rotations(motions.link, center, reach)) / unit
    cues = DoubtCues(
        constant=jnp.ones_like(gap),
        detail=detail,
        shear=jnp.where(gap > 0, 0, shear / (shear + _HALF_SHEAR)),
        unseen=jnp.where(gap > 0, 1.0, 0.0),
        smear=jnp.log1p(jnp.minimum(gap, _WIDEST_GAP)) * detail,
    )
    return DoubtCues._make(cue.reshape(-1, SAMPLES) for cue in cues)


def _shear(tracks: Array, source: Array, camera: Array) -> Array:
    """Returns how far each sample moves against those of the two rays beside it, in all.

    Args:
        tracks: (frames, points, 2), of all samples, ray by ray.
        source: (points,), the frame up to which each one's motion counts.
        camera: (frames,), from `_camera_rotations`. What it explains does not count.

    Returns:
        (points,), in analysis pixels.
    """
    itself = np.arange(len(source))
    beside = np.stack([np.roll(itself, SAMPLES), np.roll(itself, -SAMPLES)])
    in_reference = as_complex(tracks[0, beside] - tracks[0, itself])
    in_source = as_complex(tracks[source, beside] - tracks[source, itself])
    return jnp.abs(in_source - camera[source] * in_reference).sum(0)


def _camera_rotations(links: PairMotion, center: Array, reach: int) -> Array:
    """Returns the camera's zoom and roll from slot `center` to each frame, (frames,) complex."""
    directions = np.array([follow.FORWARD, follow.BACKWARD])
    crossed = jnp.asarray(links.similarities)[follow.link_slots(links, center, reach), directions]
    chained = jnp.cumprod(as_complex(crossed[..., :2, 0]), 0)
    return jnp.concatenate([jnp.ones(1), chained.ravel()])
