"""The paper's iterative schedule: every round aligns each expanded canvas to both of its neighbours again."""

import dataclasses
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.config import Config
from ovs_jax.motion.observe import Evidence, Features, describe, gather_evidence, observe
from ovs_jax.pipeline.streams import parallel_map, with_neighbors
from ovs_jax.pipeline.thumbnails import thumbnail, to_rgb
from ovs_jax.synthesis.align import align
from ovs_jax.synthesis.extrapolate import apply_coarse, extrapolate
from ovs_jax.types import Canvas, Levels, Link, Model, Planes, Variables, View


class Expanded(NamedTuple):
    """A frame on the padded canvas, at the analysis size."""

    image: np.ndarray  # (H, W, planes) in the frame's own levels; unseen pixels hold the nearest seen one.
    seen: np.ndarray  # (H, W), boolean.
    connected: bool  # To the frame before.


def expand_iteratively(
    frames: Iterable[tuple[Planes, Link]], levels: Levels, canvas: Canvas, model: Model
) -> Iterator[Expanded]:
    """Each frame's canvas after all rounds. The rounds are chained streams, each a few frames behind the last."""

    def start(planes: Planes, link: Link) -> Expanded:
        around = [(canvas.pad, canvas.pad)] * 2
        image = np.pad(thumbnail(planes, canvas.size).astype(np.float32), [*around, (0, 0)], mode="edge")
        return Expanded(image, np.pad(np.ones(canvas.size, bool), around), bool(link.connected))

    stream: Iterator[Expanded] = (start(*frame) for frame in frames)
    whole = dataclasses.replace(canvas, height=canvas.padded_size[0], width=canvas.padded_size[1], pad=0)
    for _ in range(model.config.synthesis.rounds):
        stream = _round(stream, levels, whole, model.for_pairs())
    return stream


def nearest_fill(image: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """OVS*: each unseen pixel takes the nearest seen one."""
    _, nearest = cv2.distanceTransformWithLabels(
        (~seen).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return image[seen][nearest - 1]


def _round(canvases: Iterable[Expanded], levels: Levels, canvas: Canvas, model: Model) -> Iterator[Expanded]:
    """The forward and the backward pass. What a canvas already holds always wins; new pixels are averaged."""
    config = model.config

    def described(each: Expanded) -> tuple[Expanded, Features]:
        return each, describe(to_rgb(each.image, levels), canvas, config, each.seen.astype(np.uint8))

    def grow(triple: tuple) -> Expanded:
        before, (own, features), after = triple
        total, hits = np.zeros_like(own.image), np.zeros((*own.seen.shape, 1), np.float32)
        for other, other_features in filter(None, (own.connected and before, after and after[0].connected and after)):
            matches = observe(features, other_features, config).matches
            evidence = gather_evidence(features, other_features, matches, canvas.stride, config)
            pixels = View(other.image, other.seen[..., None].astype(np.float32))
            image, mask = map(
                np.asarray,
                _carry(features.view, other_features.view, evidence, pixels, model.variables, canvas, config),
            )
            total, hits = total + image * (mask > 0.5), hits + (mask > 0.5)
        seen = own.seen | (hits[..., 0] > 0)
        image = np.where(own.seen[..., None], own.image, total / np.maximum(hits, 1))
        return Expanded(nearest_fill(image, seen), seen, own.connected)

    return parallel_map(grow, with_neighbors(map(described, canvases)), workers=1)


@partial(jax.jit, static_argnames=("canvas", "config"))
def _carry(
    reference: View,
    neighbor: View,
    evidence: Evidence,
    pixels: View,
    variables: Variables,
    canvas: Canvas,
    config: Config,
) -> tuple[Array, Array]:
    image, mask = extrapolate(*apply_coarse(pixels, align(reference, neighbor, evidence, variables, canvas, config)))
    return jnp.asarray(image), mask
