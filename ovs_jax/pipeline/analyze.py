"""Analysis: aligns each adjacent pair once, at a fixed small size."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.alignment.align import align, ref_to_neighbor
from ovs_jax.alignment.batching import map_pairs
from ovs_jax.chained.follow import with_inverse_flow
from ovs_jax.config import Config
from ovs_jax.frames import Frame, Levels
from ovs_jax.geometry import Canvas
from ovs_jax.motion.dis import Gray
from ovs_jax.motion.measure import AlignerInput, Features, extract_features, measure
from ovs_jax.motion.overlays import find_overlays
from ovs_jax.motion.thumbnails import thumbnail, to_rgb
from ovs_jax.runtime.streams import parallel_map
from ovs_jax.types import FrameMotion, Model, PairMotion, Variables

# For each of two pools. More threads than cores would only queue for the interpreter's lock.
_WORKERS = min(max(cv2.getNumberOfCPUs() // 2, 1), 8)
_AHEAD = 8


class _Described(NamedTuple):
    time: float
    features: Features
    overlay: np.ndarray


def analyze(
    frames: Iterable[Frame],
    levels: Levels,
    canvas: Canvas,
    model: Model,
    usable: np.ndarray | None = None,
) -> Iterator[FrameMotion]:
    """One step for each frame, linking it to the frame before. Motion is measured where the 8-bit `usable` is 1."""
    model = model.for_pairs()

    def shrink(frame: Frame) -> tuple[float, Features]:
        rgb = to_rgb(thumbnail(frame.planes, canvas.size), levels)
        return frame.time, extract_features(rgb, canvas, model.config, usable=usable)

    def job(
        ends: tuple[_Described, _Described],
    ) -> tuple[tuple[_Described, _Described, AlignerInput], list[AlignerInput]]:
        pair = measure(ends[0].features, ends[1].features, canvas, model.config)
        return (*ends, pair), [pair]

    described = _with_overlays(parallel_map(shrink, frames, _WORKERS, _AHEAD), canvas)
    first = next(described)
    yield FrameMotion(
        np.array(0, np.float32), PairMotion.broken(canvas)._replace(overlay=first.overlay)
    )
    pairs = itertools.pairwise(itertools.chain([first], described))
    for (earlier, later, pair), (flows,) in map_pairs(
        pair_flows, parallel_map(job, pairs, _WORKERS, _AHEAD), model, canvas
    ):
        link = (
            PairMotion(flows, pair.similarities, pair.connected)
            if pair.connected
            else PairMotion.broken(canvas)
        )
        yield FrameMotion(
            np.array(later.time - earlier.time, np.float32), link._replace(overlay=later.overlay)
        )


def pair_flows(pair: AlignerInput, variables: Variables, canvas: Canvas, config: Config) -> Array:
    """A link's flows."""
    forward = ref_to_neighbor(align(*pair.views, pair.evidence, variables, canvas, config), canvas)
    return with_inverse_flow(forward, jnp.asarray(pair.similarities), canvas)


def _with_overlays(
    frames: Iterator[tuple[float, Features]], canvas: Canvas
) -> Iterator[_Described]:
    looked_at: collections.deque[Gray] = collections.deque(maxlen=8)
    margin, cells = (
        canvas.pad // canvas.stride,
        (canvas.width // canvas.stride, canvas.height // canvas.stride),
    )
    while block := list(itertools.islice(frames, 24)):
        looked_at.extend(features.gray for _, features in block[::3])
        found = find_overlays(
            np.stack([gray.dx for gray in looked_at]), np.stack([gray.dy for gray in looked_at])
        )
        found = cv2.resize(found.astype(np.float32), cells, interpolation=cv2.INTER_AREA)
        # Out to the canvas's edge too, where a box that touches the frame's would be repeated.
        overlay = np.pad(cv2.dilate(found, np.ones((3, 3), np.uint8)) > 0, margin, "edge")
        yield from (_Described(*frame, overlay) for frame in block)
