"""The paper's iterative schedule: every round aligns each expanded canvas to both of its neighbours again."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.alignment.align import align
from ovs_jax.alignment.batching import map_pairs
from ovs_jax.alignment.extrapolate import apply_coarse, extrapolate
from ovs_jax.config import Config
from ovs_jax.frames import Levels, Planes
from ovs_jax.geometry import Canvas
from ovs_jax.motion.measure import AlignerInput, Features, extract_features, measure
from ovs_jax.motion.thumbnails import thumbnail, to_rgb
from ovs_jax.runtime.streams import parallel_map, with_neighbors
from ovs_jax.types import Model, PairMotion, Variables, View


class Expanded(NamedTuple):
    """A frame on the padded canvas, at the analysis size."""

    image: (
        np.ndarray
    )  # (H, W, planes) in the frame's own levels; unseen pixels hold the nearest seen one.
    seen: np.ndarray  # (H, W), boolean.
    connected: bool  # To the frame before.


def expand_iteratively(
    frames: Iterable[tuple[Planes, PairMotion]], levels: Levels, canvas: Canvas, model: Model
) -> Iterator[Expanded]:
    """Each frame's canvas after all rounds. The rounds are chained streams, each a few frames behind the last."""

    def start(planes: Planes, link: PairMotion) -> Expanded:
        around = [(canvas.pad, canvas.pad)] * 2
        image = np.pad(
            thumbnail(planes, canvas.size).astype(np.float32), [*around, (0, 0)], mode="edge"
        )
        return Expanded(image, np.pad(np.ones(canvas.size, bool), around), bool(link.connected))

    stream: Iterator[Expanded] = (start(*frame) for frame in frames)
    whole = dataclasses.replace(
        canvas, height=canvas.padded_size[0], width=canvas.padded_size[1], pad=0
    )
    for _ in range(model.config.synthesis.rounds):
        stream = _round(stream, levels, whole, model.for_pairs())
    return stream


def nearest_fill(image: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """OVS*: each unseen pixel takes the nearest seen one."""
    _, nearest = cv2.distanceTransformWithLabels(
        (~seen).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return image[seen][nearest - 1]


def _round(
    canvases: Iterable[Expanded], levels: Levels, canvas: Canvas, model: Model
) -> Iterator[Expanded]:
    """The forward and the backward pass. What a canvas already holds always wins; new pixels are averaged."""
    config = model.config

    def described(each: Expanded) -> tuple[Expanded, Features]:
        return each, extract_features(
            to_rgb(each.image, levels), canvas, config, each.seen.astype(np.uint8)
        )

    def pairs(triple: tuple) -> tuple[Expanded, list[tuple[AlignerInput, View]]]:
        before, (own, features), after = triple
        others = filter(None, (own.connected and before, after and after[0].connected and after))
        return own, [
            (
                measure(features, seen, canvas, config),
                View(other.image, other.seen[..., None].astype(np.float32)),
            )
            for other, seen in others
        ]

    jobs = parallel_map(pairs, with_neighbors(map(described, canvases)), workers=1, ahead=1)
    for own, carried in map_pairs(carry, jobs, model, canvas):
        total, hits = np.zeros_like(own.image), np.zeros((*own.seen.shape, 1), np.float32)
        for image, mask in carried:
            total, hits = total + image * (mask > 0.5), hits + (mask > 0.5)
        seen = own.seen | (hits[..., 0] > 0)
        image = np.where(own.seen[..., None], own.image, total / np.maximum(hits, 1))
        yield Expanded(nearest_fill(image, seen), seen, own.connected)


def carry(
    job: tuple[AlignerInput, View], variables: Variables, canvas: Canvas, config: Config
) -> View:
    """A neighbour's pixels, on the reference's canvas."""
    pair, pixels = job
    return extrapolate(
        *apply_coarse(pixels, align(*pair.views, pair.evidence, variables, canvas, config))
    )
