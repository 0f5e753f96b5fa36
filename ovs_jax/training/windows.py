"""Samples for the border stage: a run of frames as the chained schedule meets it, and tiles of its true border."""

import itertools
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np

from ovs_jax.chained.layout import PlaneLayout, plane_layouts
from ovs_jax.chained.window import Thumbnails, make_thumbnails
from ovs_jax.data.sequences import FrameSequence
from ovs_jax.frames import Levels
from ovs_jax.geometry import Canvas
from ovs_jax.motion.measure import PairMeasurements, extract_features, measure
from ovs_jax.ops.sample import store_planes
from ovs_jax.stabilizers.common.camera import camera_motion
from ovs_jax.stabilizers.common.solver import Correction, Motion, SmoothingScales, smooth
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.teacher import teacher_flow
from ovs_jax.types import PairMotion, View

_RGB = Levels(255, (0, 0, 0))
_TAUGHT = 8  # Of a window's flows; the teacher is slow.


class Tiles(NamedTuple):
    """Border tiles of steadied frames, (outputs, ...). Outputs come in consecutive twos with the same tiles."""

    center: np.ndarray  # (outputs,): the reference's place in the window.
    corners: np.ndarray  # (outputs, 4, tiles, 2), in analysis pixels.
    points: np.ndarray  # (outputs, 2, tiles, pixels): the x and the y that each pixel shows.
    truth: np.ndarray  # (outputs, 3, tiles, pixels), 8-bit.
    scored: np.ndarray  # (outputs, tiles, pixels): outside the centre, and inside the whole frame.


class Lesson(NamedTuple):
    """Flows measured on the frames with their borders."""

    which: np.ndarray  # (n,): 2 × link + direction.
    flow: np.ndarray  # (n, rows, columns, 2)
    weight: np.ndarray  # (n, rows, columns)


class Window(NamedTuple):
    """Arrays have a row for each frame. A link's row is the later frame's; the first link is broken."""

    planes: tuple[np.ndarray, ...]  # The centres, as `bicubic_stored` takes them.
    thumbnails: Thumbnails
    views: View | None
    evidence: PairMeasurements | None  # (T - 1, ...): for the links after the first.
    similarities: np.ndarray
    connected: np.ndarray
    lesson: Lesson
    tiles: Tiles
    flows: np.ndarray | None = (
        None  # In place of the views and the evidence, once an aligner that stays has run.
    )


def window_geometry(config: TrainConfig) -> tuple[Canvas, PlaneLayout]:
    """The canvas and the tiles that the pipeline gives a frame of the centre's size."""
    canvas = Canvas.fit(*config.data.crop, config.pipeline.canvas)
    return canvas, plane_layouts(
        [config.data.crop] * 3, _RGB.peak, canvas, 0, config.pipeline.fusion.tiles
    )[0]


def make_window(run: FrameSequence, rng: np.random.Generator, config: TrainConfig) -> Window:
    """Hide the run's borders, measure what is left, and steady it."""
    (canvas, layout), pipeline, rim = window_geometry(config), config.pipeline, config.data.rim
    centers = [cv2.split(frame[rim:-rim, rim:-rim]) for frame in run.frames]
    small = [make_thumbnails(center, _RGB, canvas, pipeline) for center in centers]
    features = [extract_features(each.planes[0], canvas, pipeline) for each in small]
    pairs = [measure(*pair, canvas, pipeline) for pair in itertools.pairwise(features)]
    _, evidence, similarities, connected = _stack(pairs)
    similarities, connected = (
        np.insert(similarities, 0, np.eye(3), 0),
        np.insert(connected, 0, False),
    )
    links = [PairMotion(np.zeros(0), *each) for each in zip(similarities, connected, strict=True)]
    return Window(
        _stack([store_planes(center) for center in centers]),
        _stack(small),
        _stack([each.view for each in features]),
        evidence,
        similarities,
        connected,
        _lesson(run, evidence.matches.homographies[:, 0], connected, rng, canvas, rim),
        _tiles(run, camera_motion(links, canvas), rng, canvas, layout, config),
    )


def _stack(trees: list) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _to_whole(size: tuple[int, ...], canvas: Canvas, rim: int) -> np.ndarray:
    """The matrix from analysis pixels to the pixels of a frame with its border."""
    x, y = (size[1] - 2 * rim) / canvas.width, (size[0] - 2 * rim) / canvas.height
    return np.array([[x, 0, (x - 1) / 2 + rim], [0, y, (y - 1) / 2 + rim], [0, 0, 1]])


def _lesson(
    run: FrameSequence,
    homographies: np.ndarray,
    connected: np.ndarray,
    rng: np.random.Generator,
    canvas: Canvas,
    rim: int,
) -> Lesson:
    to_whole = _to_whole(run.real.shape[1:], canvas, rim)
    nodes = (
        (np.dstack(np.meshgrid(*map(np.arange, canvas.shape[::-1]))) + 0.5) * canvas.stride
        - 0.5
        - canvas.pad
    )
    points = cv2.perspectiveTransform(nodes, to_whole).astype(np.float32)
    # Chains run along the frame's edge, and mostly just outside it.
    depth = (canvas.width / 2, canvas.height / 2) - np.abs(
        nodes + 0.5 - (canvas.width / 2, canvas.height / 2)
    )
    matters = 0.1 + np.exp(-((depth.min(-1) + 4) ** 2) / (2 * 10**2))

    def teach(which: int) -> Lesson:
        link, backward = divmod(which, 2)
        start, end = (link, link - 1) if backward else (link - 1, link)
        guess = (
            to_whole
            @ np.linalg.matrix_power(homographies[link - 1], end - start)
            @ np.linalg.inv(to_whole)
        )
        flow = cv2.remap(
            teacher_flow(run.frames[start], run.frames[end], guess), points, None, cv2.INTER_LINEAR
        )
        real = [
            cv2.remap(run.real[t], at, None, cv2.INTER_NEAREST)
            for t, at in ((start, points), (end, points + flow))
        ]
        weight = (real[0] * real[1] * connected[link] * matters).astype(np.float32)
        return Lesson(
            np.array(which, np.int32), (flow / np.diag(to_whole)[:2]).astype(np.float32), weight
        )

    return _stack(
        [teach(which) for which in rng.permutation(range(2, 2 * len(connected)))[:_TAUGHT]]
    )


def _tiles(
    run: FrameSequence,
    motion: Motion,
    rng: np.random.Generator,
    canvas: Canvas,
    layout: PlaneLayout,
    config: TrainConfig,
) -> Tiles:
    (height, width), rim, tile, count = (
        layout.size,
        config.data.rim,
        layout.tile[0],
        len(motion.scale_rotation),
    )
    motion = motion._replace(shift=motion.shift / layout.analysis_scale)
    path = smooth(
        motion, SmoothingScales.alike(rng.uniform(8, 24)), np.zeros(count), Correction.none()
    )
    middle = complex(width - 1, height - 1) / 2
    starts = (np.arange(0, width, tile) + 1j * np.arange(0, height, tile)[:, None]).ravel()
    pixels, corners = (
        (np.arange(tile) + 1j * np.arange(tile)[:, None]).ravel(),
        tile * np.array([0, 1, 1j, 1 + 1j]),
    )

    def shown(t: Any, output: np.ndarray) -> np.ndarray:
        return np.exp(path.log_scale_rotation[t]) * (output - middle) + path.offset[t] + middle

    def outside(z: np.ndarray) -> np.ndarray:
        return np.maximum(
            np.abs((z - middle).real) - width / 2, np.abs((z - middle).imag) - height / 2
        )

    def output(t: int, chosen: np.ndarray) -> Tiles:
        z = shown(t, chosen[:, None] + pixels)
        points = np.stack([z.real, z.imag]).astype(np.float32)
        truth = cv2.remap(
            run.frames[t], *(points + rim), cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )
        scored = (outside(z) > 0) & (cv2.remap(run.real[t], *(points + rim), cv2.INTER_NEAREST) > 0)
        z = shown(t, chosen + corners[:, None])
        small = (np.stack([z.real / width * canvas.width, z.imag / height * canvas.height], -1)) + (
            layout.analysis_scale - 1
        ) / 2
        return Tiles(
            np.array(t, np.int32),
            small.astype(np.float32),
            points,
            np.moveaxis(truth, -1, 0),
            scored,
        )

    # Every border tile of the run is about as likely as any other.
    depth = outside(shown(np.arange(count - 1)[:, None], starts + corners.mean()))
    odds = ((depth > -tile / 2) & (depth < rim)) + 1e-6
    firsts = rng.choice(count - 1, config.data.outputs, p=odds.sum(1) / odds.sum())
    picks = [
        starts[rng.choice(len(starts), config.data.tiles, p=odds[t] / odds[t].sum())]
        for t in firsts
    ]
    return _stack(
        [
            output(t + later, chosen)
            for t, chosen in zip(firsts, picks, strict=True)
            for later in (0, 1)
        ]
    )
