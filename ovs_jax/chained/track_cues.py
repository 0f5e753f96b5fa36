"""The cues that come from a point's track.

While a point is hidden, outside the frames, its motion is a guess. Once it is in sight, its motion
is measured. Each displacement here is how far the point would have gone at a measured velocity
while it was hidden, less how far it was guessed to go.

Velocities are per hop, and leave out the camera's motion. They are summed over hops along with a
count, so these five *terms* share an axis: 1, the point's velocity (x, y), and the point's velocity
relative to its anchor (x, y).
"""

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.chained import follow
from ovs_jax.chained.cues import LOG_SCALE, Cues, signed_log
from ovs_jax.chained.sources import ChosenSources, gather_sources
from ovs_jax.chained.window import FrameWindow
from ovs_jax.geometry import Canvas
from ovs_jax.ops.cpu.dispatch import cpu_fusion_barrier
from ovs_jax.ops.sample import depth_inside
from ovs_jax.ops.taps import clamp

_TERMS = 5
_IN_SIGHT_DEPTH = 2  # Analysis pixels inside a frame, at which a point is fully in sight.
# A velocity is averaged over about this many hops, the first in which the point is in sight.
_SHORT_MEMORY = 1.5
_LONG_MEMORY = 6.0
_PRIOR_HOPS = 0.1  # Hops at rest that join every mean, so that an unmeasured velocity is zero.


def track_cues(
    window: FrameWindow, sources: ChosenSources, tracks: Array, canvas: Canvas, reach: int
) -> Cues:
    """Returns the 8 scalars and 8 displacements that come from the points' tracks.

    Args:
        window: The nearby frames.
        sources: The points' sources.
        tracks: (frames, 2, points, 2), the tracks of the points and then of their anchors.
        canvas: The canvas.
        reach: The number of hops in each direction.
    """
    chex.assert_shape(tracks, (2 * reach + 1, 2, sources.frame.shape[1], 2))
    terms, in_sight = _hop_terms(window, tracks, canvas, reach)
    last_hop, direction = jnp.divmod(jnp.maximum(sources.frame - 1, 0), 2)
    is_neighbor = sources.frame > 0
    is_backward = direction == follow.BACKWARD

    hidden = _sum_to_sources(terms * (1 - in_sight), last_hop, direction) * is_neighbor
    hidden_hops = hidden[0]  # (sources, points)
    guessed = hidden[1:]  # (4, sources, points)
    scalars = [jnp.log1p(hidden_hops)]
    displacements = [guessed[:2], guessed[2:]]

    hops_in_sight = _cumulative_sum(in_sight)
    short_mean = _mean_in_sight(terms, in_sight, hops_in_sight, _SHORT_MEMORY)
    long_mean = _mean_in_sight(terms, in_sight, hops_in_sight, _LONG_MEMORY)
    # A sign of -1 takes the velocity from the direction in time opposite to the source's.
    for mean, sign in ((short_mean, 1), (long_mean, 1), (long_mean, -1)):
        forward_mean = mean[:, :, follow.FORWARD]
        backward_mean = mean[:, :, follow.BACKWARD]
        takes_backward = is_backward == (sign > 0)
        measured = jnp.where(takes_backward, backward_mean, forward_mean)
        confidence = measured[0]
        correction = sign * hidden_hops * measured[1:] - confidence * guessed
        scalars.append(confidence)
        displacements += [correction[:2], correction[2:]]

    scalars += [
        jnp.log1p(last_hop + 1.0) * is_neighbor,  # The source's distance in time.
        1.0 - is_neighbor,
        jnp.log(sources.weight + 1e-6) / LOG_SCALE,
        signed_log(depth_inside(tracks[0, 0], *canvas.size)),  # The point's, in the reference.
    ]
    return Cues(scalars, displacements)


def _hop_terms(
    window: FrameWindow, tracks: Array, canvas: Canvas, reach: int
) -> tuple[Array, Array]:
    """Returns each hop's terms, and how fully the point is in sight during it, from 0 to 1.

    Their shapes are (hops, terms, directions, points) and (hops, 1, directions, points).
    """
    starts, ends, residuals = follow.track_segments(window.links, window.center, tracks)
    residuals = jnp.moveaxis(residuals, -1, 1)  # (hops, xy, directions, point or anchor, points)
    point_velocity = residuals[..., 0, :]
    anchor_velocity = residuals[..., 1, :]
    velocities = jnp.concatenate([point_velocity, point_velocity - anchor_velocity], 1)
    terms = jnp.concatenate([jnp.ones_like(velocities[:, :1]), velocities], 1)

    start_depth = depth_inside(starts[:, None, :, 0], *canvas.size)
    end_depth = depth_inside(ends[:, None, :, 0], *canvas.size)
    in_frames = clamp(jnp.minimum(start_depth, end_depth) / _IN_SIGHT_DEPTH, 0, 1)
    is_in_shot = follow.reachable(window.links, window.center, reach)[1:].reshape(reach, 1, 2, 1)
    return terms, in_frames * is_in_shot


def _sum_to_sources(terms: Array, last_hop: Array, direction: Array) -> Array:
    """Sums terms over the hops from the reference to each source.

    Args:
        terms: (hops, terms, directions, points).
        last_hop: (sources, points), the index of the hop that arrives at the source.
        direction: (sources, points), the direction of those hops.

    Returns:
        (terms, sources, points).
    """
    chex.assert_shape(terms, (None, _TERMS, 2, None))
    sums = jnp.moveaxis(_cumulative_sum(terms), 1, -1)  # (hops, directions, points, terms)
    by_frame = sums.reshape(2 * len(terms), -1, _TERMS)
    return jnp.moveaxis(gather_sources(by_frame, 2 * last_hop + direction), -1, 0)


def _mean_in_sight(terms: Array, in_sight: Array, hops_in_sight: Array, memory: float) -> Array:
    """Averages terms over about the first `memory` hops in which the point is in sight.

    Args:
        terms: (hops, terms, directions, points).
        in_sight: (hops, 1, directions, points), from 0 to 1.
        hops_in_sight: The cumulative sum of `in_sight`.
        memory: The number of hops in sight over which their weight falls by a factor of e.

    Returns:
        (terms, 1, directions, points), whose second axis broadcasts over sources. The first term
        is a confidence: near 1 if the point came into sight, and 0 if it never did.
    """

    def decayed(in_sight: Array, hops_in_sight: Array) -> Array:
        """Returns each hop's weight in the mean."""
        return in_sight * jnp.exp(-hops_in_sight / memory)

    weight = cpu_fusion_barrier(decayed, in_sight, hops_in_sight)
    every_hop = np.ones(len(terms), np.float32)
    sums = jnp.tensordot(every_hop, weight * terms, 1, precision="highest")[:, None]
    return sums / (sums[0] + _PRIOR_HOPS)


def _cumulative_sum(values: Array) -> Array:
    """Returns the cumulative sum along the first axis, computed as a matrix product."""
    return jnp.tensordot(np.tri(len(values), dtype=np.float32), values, 1, precision="highest")
