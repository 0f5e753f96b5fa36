"""How much of each chosen source a point takes, from where, and how sharp: by the formula, or by the fusion network."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ovs_jax.chained import cues
from ovs_jax.chained.fusion import Choice, gather_sources, slots_of, visibility
from ovs_jax.chained.window import FrameWindow
from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.ops.sample import bilinear, depth_inside
from ovs_jax.runtime.jit import storable
from ovs_jax.types import Variables


@storable
class Mix(NamedTuple):
    """What is done with each source of each point, (sources, points, ...). What is None is left as it is."""

    offset: Array  # For each plane, as a share of the full range.
    move: Array | None = None  # From the source's track, in analysis pixels.
    factor: Array | None = None  # On the formula's weight.
    gain: Array | None = None  # On the sharp frame's pixel.
    soft: Array | None = None  # How much to add of the first thumbnail.
    falloff: Array | None = None  # Scales how fast the weight falls past the source's edge.


def colors(nearby: FrameWindow, level: int, slot: Array, points: Array) -> Array:
    """A thumbnail's planes at `points` in analysis pixels, as shares of the full range."""
    return (
        bilinear(jnp.asarray(nearby.thumbnails.planes[level]), points / 4**level, slot)
        / nearby.peak
    )


def learned_fusion(
    nearby: FrameWindow,
    choice: Choice,
    tracks: Array,
    variables: Variables,
    canvas: Canvas,
    config: Config,
) -> Mix:
    """The network's changes to the formula, for points and anchors with these `tracks`; the first source is the
    reference. It makes no colours of its own: it moves, weighs and softens the sources, and matches them to the
    reference's edge, so it serves planes of any kind and depth."""
    from ovs_jax.models.fusion import (
        FusionNet,
    )  # Flax takes a while to import, and `fast` never needs it.

    sizes, reach = config.fusion.network, config.synthesis.reach
    assert sizes is not None
    tracks, known = jax.lax.stop_gradient((tracks, choice))
    anchors, slot = gather_sources(tracks[:, 1], known.frame), slots_of(nearby, known.frame, reach)
    worth = known.weight * visibility(depth_inside(known.position, *canvas.size))
    share = worth / (worth.sum(0) + 1e-36)
    given = cues.from_tracks(nearby, known, tracks, canvas, reach)
    given += cues.from_pictures(nearby, slot, anchors, jnp.ones(1), canvas)
    given += cues.from_pictures(nearby, slot, known.position, share, canvas) + cues.Cues(
        [share], []
    )
    change = FusionNet(sizes).bind(variables)(
        cues.network_input(given, tracks[0, 0], canvas), share
    )
    move = jnp.moveaxis(
        sum(gate * move for gate, move in zip(change.moves, given.moves, strict=True)), 0, -1
    )
    position, offset = (
        jax.lax.stop_gradient(known.position + move),
        known.offset * change.exposure[..., None],
    )
    for level, part in enumerate(change.match):
        at_edge = colors(nearby, level, slot, anchors)
        offset += part[..., None] * (at_edge[:1] - at_edge)
    for level, part in enumerate(change.soften[1:], 1):
        offset += part[..., None] * colors(nearby, level, slot, position)
    return Mix(
        offset, move, change.weight, 1 - change.soften.sum(0), change.soften[0], change.falloff
    )
