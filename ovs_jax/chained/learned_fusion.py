"""Learned fusion: runs the fusion network on the cues, and adjusts each source by its output.

The network makes no colours. It displaces, reweighs and blurs the sources, and matches them to the
reference's edge, so one network serves planes of any kind, size and bit depth.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax import models
from ovs_jax.chained.cues import Cues, join_cues, stack_cues
from ovs_jax.chained.picture_cues import picture_cues
from ovs_jax.chained.sources import ChosenSources, gather_sources, normalize_weights, visibility
from ovs_jax.chained.track_cues import track_cues
from ovs_jax.chained.window import FrameWindow, frame_slots, sample_thumbnails
from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.ops.sample import depth_inside
from ovs_jax.runtime.jit import storable
from ovs_jax.types import Variables


@storable
class SourceAdjustment(NamedTuple):
    """How each source of each point is changed before it is mixed. The formula sets only `offset`.

    A source shows `gain` × its pixel + `thumbnail_gain` × its finest thumbnail + `offset`.
    """

    offset: Array  # (sources, points, planes), as a fraction of the full range.
    displacement: Array | None = None  # (sources, points, 2): from the track, in analysis pixels.
    weight_factor: Array | None = None  # (sources, points): multiplies the source weight.
    gain: Array | None = None  # (sources, points)
    thumbnail_gain: Array | None = None  # (sources, points)
    falloff: Array | None = None  # (sources, points): multiplies distances past the source's edge.


def learned_fusion(
    window: FrameWindow,
    sources: ChosenSources,
    tracks: Array,
    variables: Variables,
    canvas: Canvas,
    config: Config,
) -> SourceAdjustment:
    """Returns the network's adjustment of each source. No gradient reaches the tracks through it.

    Args:
        window: The nearby frames.
        sources: The points' sources, of which the first must be the reference.
        tracks: (frames, 2, points, 2), the tracks of the points and then of their anchors.
        variables: The fusion network's.
        canvas: The canvas.
        config: The pipeline's settings.
    """
    reach = config.synthesis.reach
    tracks, sources = jax.lax.stop_gradient((tracks, sources))
    anchors = gather_sources(tracks[:, 1], sources.frame)  # (sources, points, 2)
    slot = frame_slots(window, sources.frame, reach)
    depth = depth_inside(sources.position, *canvas.size)
    source_weight = normalize_weights(sources.weight * visibility(depth))

    # The reference sees the anchor, so there it is the target. It is the first source.
    only_reference = jnp.ones(1)
    against_reference = picture_cues(window, slot, anchors, only_reference, canvas)
    # It does not see the point itself, so there the target is the mean of the sources.
    against_each_other = picture_cues(window, slot, sources.position, source_weight, canvas)
    cues = join_cues(
        track_cues(window, sources, tracks, canvas, reach),
        against_reference,
        against_each_other,
        Cues(scalars=[source_weight], displacements=[]),
    )
    correction = _run_network(cues, source_weight, tracks[0, 0], variables, canvas, config)

    gated = zip(correction.displacement_gates, cues.displacements, strict=True)
    displacement = jnp.moveaxis(sum(gate * candidate for gate, candidate in gated), 0, -1)
    position = jax.lax.stop_gradient(sources.position + displacement)

    offset = sources.offset * correction.offset_factor[..., None]
    for level, gain in enumerate(correction.edge_gains):
        at_anchors = sample_thumbnails(window, level, slot, anchors)
        offset += gain[..., None] * (at_anchors[:1] - at_anchors)
    # The coarser thumbnails vary little across a tile, so they are sampled here, at its corners.
    for level, gain in enumerate(correction.thumbnail_gains[1:], start=1):
        offset += gain[..., None] * sample_thumbnails(window, level, slot, position)

    return SourceAdjustment(
        offset=offset,
        displacement=displacement,
        weight_factor=correction.weight_factor,
        gain=1 - correction.thumbnail_gains.sum(0),
        thumbnail_gain=correction.thumbnail_gains[0],
        falloff=correction.falloff,
    )


def _run_network(
    cues: Cues,
    source_weight: Array,
    points: Array,
    variables: Variables,
    canvas: Canvas,
    config: Config,
) -> "models.fusion.FusionCorrection":
    """Stacks the cues of `points` (points, 2), and applies the fusion network to them."""
    assert config.fusion.network is not None
    stacked = stack_cues(cues, points, canvas)
    chex.assert_equal(len(cues.displacements), models.fusion.DISPLACEMENT_CUES)
    chex.assert_shape(stacked, (*source_weight.shape, models.fusion.CUES))
    return models.FusionNet(config.fusion.network).bind(variables)(stacked, source_weight)
