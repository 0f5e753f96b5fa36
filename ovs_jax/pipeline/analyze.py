"""Analysis: aligns each adjacent pair once in each direction, at a fixed small size."""

import itertools
from collections.abc import Iterable, Iterator
from functools import partial

import jax
import numpy as np
from jax import Array

from ovs_jax.config import Config
from ovs_jax.motion import planes
from ovs_jax.motion.observe import Evidence, Features, describe, gather_evidence, observe
from ovs_jax.pipeline.streams import parallel_map
from ovs_jax.pipeline.thumbnails import thumbnail, to_rgb
from ovs_jax.synthesis.align import align, ref_to_neighbor
from ovs_jax.types import Canvas, Frame, Levels, Link, Model, Step, Variables, View


def analyze(frames: Iterable[Frame], levels: Levels, canvas: Canvas, model: Model) -> Iterator[Step]:
    """One step for each frame, linking it to the frame before."""

    def shrink(frame: Frame) -> tuple[float, Features]:
        return frame.time, describe(to_rgb(thumbnail(frame.planes, canvas.size), levels), canvas, model.config)

    def step(pair: tuple[tuple[float, Features], ...]) -> Step:
        (start, earlier), (end, later) = pair
        return Step(np.array(end - start, np.float32), _link(earlier, later, canvas, model))

    yield Step(np.array(0, np.float32), Link.broken(canvas))
    pairs = itertools.pairwise(parallel_map(shrink, frames))
    yield from map(step, itertools.islice(pairs, 1))  # Alone, or every thread would compile the aligner.
    yield from parallel_map(step, pairs)


def _link(earlier: Features, later: Features, canvas: Canvas, model: Model) -> Link:
    config = model.config.for_pairs()
    seen = observe(earlier, later, config)
    if not seen.connected:
        return Link.broken(canvas)
    flows = []
    for reference, neighbor, matches in (
        (earlier, later, seen.matches),
        (later, earlier, planes.reverse(seen.matches)),
    ):
        evidence = gather_evidence(reference, neighbor, matches, canvas.stride, config)
        flows.append(_flow(reference.view, neighbor.view, evidence, model.variables, canvas, config))
    similarities = np.stack([seen.similarity, np.linalg.inv(seen.similarity)], dtype=np.float32)
    return Link(np.stack(flows), similarities, np.array(True))


@partial(jax.jit, static_argnames=("canvas", "config"))
def _flow(
    reference: View, neighbor: View, evidence: Evidence, variables: Variables, canvas: Canvas, config: Config
) -> Array:
    return ref_to_neighbor(align(reference, neighbor, evidence, variables, canvas, config), canvas)
