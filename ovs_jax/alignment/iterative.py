"""The paper's iterative schedule. Each round aligns every canvas to both of its neighbours' again.

A neighbour's canvas holds what it gained in the rounds before, so k rounds reach k frames each way.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.alignment.align import align
from ovs_jax.alignment.batching import map_pairs
from ovs_jax.alignment.extrapolate import extrapolate
from ovs_jax.config import Config
from ovs_jax.frames import Levels, Planes
from ovs_jax.geometry import Canvas
from ovs_jax.motion.measure import AlignerInput, Features, extract_features, measure
from ovs_jax.motion.thumbnails import thumbnail, to_rgb
from ovs_jax.runtime.streams import parallel_map, with_neighbors
from ovs_jax.types import Model, Variables, View


class Expanded(NamedTuple):
    """A frame on its padded canvas, at the analysis size."""

    image: np.ndarray  # (H, W, planes), in the frame's levels. `nearest_fill` fills what is unseen.
    seen: np.ndarray  # (H, W), boolean.
    connected: bool  # False if a cut comes before it.


class _Candidate(NamedTuple):
    """A neighbour that may add to a reference's canvas."""

    pair: AlignerInput
    pixels: View  # The neighbour's canvas, in the frame's levels.


_Described = tuple[Expanded, Features]


def expand_iteratively(
    frames: Iterable[tuple[Planes, bool]], levels: Levels, canvas: Canvas, model: Model
) -> Iterator[Expanded]:
    """Yields each frame's canvas after all rounds. Each round runs a few frames behind the last.

    Args:
        frames: Each frame's planes, and whether it is connected to the frame before.
        levels: What the planes' numbers mean.
        canvas: The canvas.
        model: The pipeline.
    """
    canvases: Iterator[Expanded] = (_pad(*frame, canvas) for frame in frames)
    # The padding fills up, so the aligner takes all of the padded canvas as its picture.
    height, width = canvas.padded_size
    whole = dataclasses.replace(canvas, height=height, width=width, pad=0)
    for _ in range(model.config.synthesis.rounds):
        canvases = _run_round(canvases, levels, whole, model.for_pairs())
    return canvases


def nearest_fill(image: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """OVS*: gives each pixel of an image (H, W, C) the value of the nearest seen one."""
    unseen = (~seen).astype(np.uint8)
    _, labels = cv2.distanceTransformWithLabels(
        unseen, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return image[seen][labels - 1]  # The labels count the seen pixels from 1, row by row.


def _pad(planes: Planes, connected: bool, canvas: Canvas) -> Expanded:
    picture = thumbnail(planes, canvas.size).astype(np.float32)
    image = np.pad(picture, [(canvas.pad, canvas.pad)] * 2 + [(0, 0)], mode="edge")
    return Expanded(image, np.pad(np.ones(canvas.size, bool), canvas.pad), connected)


def _run_round(
    canvases: Iterable[Expanded], levels: Levels, canvas: Canvas, model: Model
) -> Iterator[Expanded]:
    """Runs the forward and the backward pass of one round."""

    def describe(expanded: Expanded) -> _Described:
        rgb = to_rgb(expanded.image, levels)
        return expanded, extract_features(rgb, canvas, model.config, expanded.seen.astype(np.uint8))

    def find_candidates(
        window: tuple[_Described | None, _Described, _Described | None],
    ) -> tuple[Expanded, list[_Candidate]]:
        before, (reference, features), after = window
        neighbors = []
        if before and reference.connected:
            neighbors.append(before)
        if after and after[0].connected:
            neighbors.append(after)
        candidates = []
        for neighbor, neighbor_features in neighbors:
            pair = measure(features, neighbor_features, canvas, model.config)
            mask = neighbor.seen[..., None].astype(np.float32)
            candidates.append(_Candidate(pair, View(neighbor.image, mask)))  # type: ignore[arg-type]
        return reference, candidates

    windows = with_neighbors(map(describe, canvases))
    jobs = parallel_map(find_candidates, windows, workers=1, ahead=1)
    for reference, warped in map_pairs(_align_and_warp, jobs, model, canvas):
        yield _merge(reference, warped)


def _align_and_warp(
    candidate: _Candidate, variables: Variables, canvas: Canvas, config: Config
) -> View:
    pair = candidate.pair
    alignment = align(*pair.views, pair.measurements, variables, canvas, config)
    return extrapolate(candidate.pixels, alignment)


def _merge(reference: Expanded, warped: list[View]) -> Expanded:
    """Adds the mean of the neighbours' pixels to a canvas, wherever it holds none yet."""
    total = np.zeros_like(reference.image)
    count = np.zeros((*reference.seen.shape, 1), np.float32)
    for neighbor in warped:
        is_covered = np.asarray(neighbor.mask) > 0.5
        total += np.asarray(neighbor.image) * is_covered
        count += is_covered
    image = np.where(reference.seen[..., None], reference.image, total / np.maximum(count, 1))
    seen = reference.seen | (count[..., 0] > 0)
    return Expanded(nearest_fill(image, seen), seen, reference.connected)
