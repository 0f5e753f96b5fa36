"""Analysis: aligns each adjacent pair once in each direction, at a fixed small size."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import cv2
import jax
import numpy as np
from jax import Array

from ovs_jax.config import Config
from ovs_jax.motion import planes
from ovs_jax.motion.flow import Gray
from ovs_jax.motion.observe import Evidence, Features, describe, gather_evidence, observe
from ovs_jax.motion.overlays import find_overlays
from ovs_jax.pipeline.streams import parallel_map
from ovs_jax.pipeline.thumbnails import thumbnail, to_rgb
from ovs_jax.synthesis.align import align, ref_to_neighbor
from ovs_jax.types import Canvas, Frame, Levels, Link, Model, Step, Variables, View


class _Described(NamedTuple):
    time: float
    features: Features
    overlay: np.ndarray


def analyze(
    frames: Iterable[Frame], levels: Levels, canvas: Canvas, model: Model, usable: np.ndarray | None = None
) -> Iterator[Step]:
    """One step for each frame, linking it to the frame before. Motion is measured where the 8-bit `usable` is 1."""
    model = model.for_pairs()

    def shrink(frame: Frame) -> tuple[float, Features]:
        rgb = to_rgb(thumbnail(frame.planes, canvas.size), levels)
        return frame.time, describe(rgb, canvas, model.config, usable=usable)

    def step(pair: tuple[_Described, _Described]) -> Step:
        earlier, later = pair
        link = _link(earlier.features, later.features, canvas, model)._replace(overlay=later.overlay)
        return Step(np.array(later.time - earlier.time, np.float32), link)

    described = _with_overlays(parallel_map(shrink, frames), canvas)
    first = next(described)
    yield Step(np.array(0, np.float32), Link.broken(canvas)._replace(overlay=first.overlay))
    pairs = itertools.pairwise(itertools.chain([first], described))
    yield from map(step, itertools.islice(pairs, 1))  # Alone, or every thread would compile the aligner.
    yield from parallel_map(step, pairs)


def _with_overlays(frames: Iterator[tuple[float, Features]], canvas: Canvas) -> Iterator[_Described]:
    looked_at: collections.deque[Gray] = collections.deque(maxlen=8)
    margin, cells = canvas.pad // canvas.stride, (canvas.width // canvas.stride, canvas.height // canvas.stride)
    while block := list(itertools.islice(frames, 24)):
        looked_at.extend(features.gray for _, features in block[::3])
        found = find_overlays(np.stack([gray.dx for gray in looked_at]), np.stack([gray.dy for gray in looked_at]))
        found = cv2.resize(found.astype(np.float32), cells, interpolation=cv2.INTER_AREA)
        # Out to the canvas's edge too, where a box that touches the frame's would be repeated.
        overlay = np.pad(cv2.dilate(found, np.ones((3, 3), np.uint8)) > 0, margin, "edge")
        yield from (_Described(*frame, overlay) for frame in block)


def _link(earlier: Features, later: Features, canvas: Canvas, model: Model) -> Link:
    config = model.config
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
