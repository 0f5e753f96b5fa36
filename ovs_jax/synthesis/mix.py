"""How much of each chosen source a tile takes, from where, and how sharp: by the formula, or by the fusion network."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.compiled import storable
from ovs_jax.config import Config
from ovs_jax.ops.sample import bilinear, depth_inside, stretch
from ovs_jax.synthesis import chain, cues
from ovs_jax.synthesis.fuse import Choice, of_frames, visibility
from ovs_jax.types import Canvas, Nearby, Variables


@storable
class Sources(NamedTuple):
    """The frames that each tile draws on. Arrays are (sources, 4, tiles, ...), given at the tile's corners.
    A source shows `gain` × its pixel + `offset`."""

    slot: Array  # (sources, tiles), in the ring of frames.
    shift: Array  # From the reference to the source, as a share of the frame's width and height.
    weight: Array
    offset: Array  # For each plane, as a share of the full range. It may be given on a finer square than the corners.
    gain: Array | None = None
    falloff: Array | None = None  # Scales how fast the weight falls past the source's edge.


def by_formula(nearby: Nearby, choice: Choice, corners: Array, canvas: Canvas, reach: int) -> Sources:
    """The sources as they were chosen."""
    slot = (nearby.center + jnp.asarray(chain.distances(reach))[choice.frame]) % len(nearby.links.connected)
    shift = (choice.position - corners) / jnp.array([canvas.width, canvas.height])
    return Sources(slot, shift, choice.weight, choice.offset)


def by_network(
    nearby: Nearby, choice: Choice, tracks: Array, variables: Variables, canvas: Canvas, config: Config
) -> Sources:
    """The network's changes to the formula, for corners and anchors with these `tracks`; the first source is the
    reference. It makes no colours of its own: it moves, weighs and softens the sources, and matches them to the
    reference's edge, so it serves planes of any kind and depth."""
    from ovs_jax.models.mixer import Mixer  # Flax takes a while to import, and `fast` never needs it.

    sizes, reach = config.fusion.network, config.synthesis.reach
    assert sizes is not None
    tracks, known = jax.lax.stop_gradient((tracks, choice))
    corners, anchors = tracks[0, 0], of_frames(tracks[:, 1], choice.frame)
    slot = by_formula(nearby, choice, corners, canvas, reach).slot
    worth = known.weight * visibility(depth_inside(known.position, *canvas.size))
    share = worth / (worth.sum(0) + 1e-36)
    given = cues.from_tracks(nearby, known, tracks, canvas, reach)
    given += cues.from_pictures(nearby, slot, anchors, jnp.ones(1), canvas)
    given += cues.from_pictures(nearby, slot, known.position, share, canvas) + cues.Cues([share], [])
    change = Mixer(sizes).bind(variables)(cues.network_input(given, corners, canvas), share)
    move = sum(gate[..., None] * move for gate, move in zip(change.moves, given.moves, strict=True))
    choice = choice._replace(position=choice.position + move, weight=choice.weight * change.weight)

    def colors(level: int, points: Array) -> Array:
        small = jnp.asarray(nearby.thumbnails.planes[level])
        return bilinear(small, points / 4**level, slot[:, None]) / nearby.peak

    def finer(values: Array) -> Array:
        """From a tile's corners to about every pixel of the first thumbnail."""
        way = np.linspace(0, 1, math.ceil(math.sqrt(config.canvas.area) / config.fusion.tiles) + 1)
        return jnp.einsum("fc,sc...->sf...", stretch(2, way, way), values, precision="highest")

    position, offset = jax.lax.stop_gradient(choice.position), choice.offset * change.exposure[..., None]
    for level, part in enumerate(change.match):
        at_edge = colors(level, anchors)
        offset += part[..., None] * (at_edge[:1] - at_edge)
    for level, part in enumerate(change.soften[1:], 1):
        offset += part[..., None] * colors(level, position)
    offset = finer(offset) + finer(change.soften[0])[..., None] * colors(0, finer(position))
    return by_formula(nearby, choice, corners, canvas, reach)._replace(
        offset=offset, gain=1 - change.soften[0] - change.soften[1] - change.soften[2], falloff=change.falloff
    )
