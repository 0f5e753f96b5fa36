"""What the fusion network is told about each source of each point. Arrays end in (sources, points).

Each point has an anchor just inside the reference, where a source can be held against the truth. A cue is either a
number, or a move (x, y) in analysis pixels that might bring the source nearer to its true place.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.chained import follow
from ovs_jax.chained.fusion import Choice, gather_sources
from ovs_jax.chained.window import FrameWindow
from ovs_jax.geometry import Canvas
from ovs_jax.ops.cpu.barrier import cpu_fusion_barrier
from ovs_jax.ops.sample import clamp, depth_inside, patches

_PATCH = 5  # Pixels of a thumbnail.
_MEAN, _SLOPE = (
    (np.eye(_PATCH - 1, _PATCH, 1) + sign * np.eye(_PATCH - 1, _PATCH)) for sign in (1, -1)
)
# From a patch to the level, and the two derivatives, between each four of its pixels.
_BETWEEN = np.stack(
    [np.kron(_MEAN, _MEAN) / 4, np.kron(_MEAN, _SLOPE) / 2, np.kron(_SLOPE, _MEAN) / 2], dtype="f4"
)


class Cues(NamedTuple):
    """Cues, joined by `+`."""

    numbers: list[Array]
    moves: list[Array]

    def __add__(self, other: "Cues") -> "Cues":  # type: ignore[override]
        return Cues(self.numbers + other.numbers, self.moves + other.moves)


def anchors(points: Array, canvas: Canvas, margin: float = 2) -> Array:
    """The nearest points that lie `margin` pixels inside the reference."""
    return jnp.clip(points, margin, jnp.array([canvas.width, canvas.height]) - 1 - margin)


def from_tracks(
    nearby: FrameWindow, choice: Choice, tracks: Array, canvas: Canvas, reach: int
) -> Cues:
    """`tracks` (frames, 2, points, 2) are the points' and their anchors'.

    While a point is out of sight its motion is a guess; once in sight it is measured. So the moves are how far the
    point would have gone at a measured speed, less how far it was guessed to go.
    """
    before, after, own = follow.track_segments(nearby.links, nearby.center, tracks)
    own = jnp.moveaxis(own, -1, 1)
    speeds = jnp.concatenate(
        [own[..., 0, :], own[..., 0, :] - own[..., 1, :]], 1
    )  # Its own, and beside its anchor.
    depth = jnp.minimum(
        *(depth_inside(each[:, None, :, 0], *canvas.size) for each in (before, after))
    )
    seen = clamp(depth / 2, 0, 1) * follow.reachable(nearby.links, nearby.center, reach)[
        1:
    ].reshape(reach, 1, 2, 1)
    steps = jnp.concatenate([jnp.ones_like(speeds[:, :1]), speeds], 1)  # (reach, 5, 2, points)

    def total(values: Array, over: np.ndarray) -> Array:
        return jnp.tensordot(over.astype(np.float32), values, 1, precision="highest")

    step, side = jnp.divmod(jnp.maximum(choice.frame - 1, 0), 2)
    is_other, running = choice.frame > 0, np.tri(reach)
    hidden = jnp.moveaxis(total(steps * (1 - seen), running), 1, -1).reshape(
        2 * reach, -1, steps.shape[1]
    )
    hidden = jnp.moveaxis(gather_sources(hidden, 2 * step + side), -1, 0) * is_other
    count, guessed = hidden[0], hidden[1:]
    numbers, moves, seen_so_far = [jnp.log1p(count)], [guessed], total(seen, running)
    for memory, sides in ((1.5, (1,)), (6.0, (1, -1))):
        weight = cpu_fusion_barrier(
            lambda seen, so_far, memory=memory: seen * jnp.exp(-so_far / memory), seen, seen_so_far
        )
        sums = total(weight * steps, np.ones(reach))[:, None]
        mean = sums / (sums[0] + 0.1)
        for sign in sides:
            measured = jnp.where((side == 1) == (sign > 0), mean[:, :, 1], mean[:, :, 0])
            numbers.append(measured[0])
            moves.append(sign * count * measured[1:] - measured[0] * guessed)
    numbers += [jnp.log1p(step + 1.0) * is_other, 1.0 - is_other]
    numbers += [jnp.log(choice.weight + 1e-6) / 4, _soft(depth_inside(tracks[0, 0], *canvas.size))]
    return Cues(numbers, [move[part : part + 2] for move in moves for part in (0, 2)])


def from_pictures(
    nearby: FrameWindow, slot: Array, points: Array, share: Array, canvas: Canvas
) -> Cues:
    """How the picture around `points` differs from the sources' mean, in which each has its `share`: its detail,
    its mismatch, and the move that would match it, by one step of Lucas-Kanade."""
    numbers, moves = [_soft(depth_inside(points, *canvas.size))], []
    for level, gray in enumerate(nearby.thumbnails.gray):
        pixels = patches(jnp.asarray(gray), points / 4**level, slot, _PATCH)
        middle, dx, dy = (jnp.tensordot(each, pixels, 1, precision="highest") for each in _BETWEEN)
        error = sum(middle[:, k : k + 1] * share[k] for k in range(len(share))) - middle
        e, ee, xx, xy, yy, xe, ye = cpu_fusion_barrier(_moments, error, dx, dy)
        variance = jnp.maximum(ee - e * e, 0)
        prior = 1 + 0.02 * (xx + yy) + 0.3 * variance
        a, c = xx + prior, yy + prior
        move = jnp.stack([c * xe - xy * ye, a * ye - xy * xe]) / (a * c - xy * xy)
        numbers += [jnp.log1p(each) / 4 for each in (xx + yy, variance, e * e)]
        moves.append(move * 4**level)
    return Cues(numbers, moves)


def network_input(cues: Cues, points: Array, canvas: Canvas) -> Array:
    """Every cue as numbers, with moves measured outward and along the frame's edge, so that all edges look alike."""
    outward = points - anchors(points, canvas, 8)
    x, y = jnp.moveaxis(outward / (jnp.linalg.norm(outward, axis=-1, keepdims=True) + 1e-3), -1, 0)
    turned = [
        each
        for move in cues.moves
        for each in (move[0] * x + move[1] * y, jnp.abs(move[1] * x - move[0] * y))
    ]
    return jnp.stack(jnp.broadcast_arrays(*cues.numbers, *(_soft(4 * each) for each in turned)), -1)


def _moments(e: Array, x: Array, y: Array) -> list[Array]:
    """Means over a patch. Written out as sums, which XLA runs faster on a CPU than reductions."""
    products = ((e, jnp.ones(len(e))), (e, e), (x, x), (x, y), (y, y), (x, e), (y, e))
    return [
        jnp.asarray(sum(p * q for p, q in zip(a, b, strict=True))) / len(e) for a, b in products
    ]


def _soft(length: Array) -> Array:
    return jnp.sign(length) * jnp.log1p(jnp.abs(length)) / 2
