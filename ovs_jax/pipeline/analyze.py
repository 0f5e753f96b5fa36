"""Analysis, which aligns each adjacent pair of frames once, at a fixed small size."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import cv2
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.alignment.align import align, ref_to_neighbor
from ovs_jax.alignment.batching import map_pairs
from ovs_jax.chained.follow import with_inverse_flow
from ovs_jax.config import Config
from ovs_jax.errors import InputError
from ovs_jax.frames import Clip, Frame, Levels
from ovs_jax.geometry import Canvas
from ovs_jax.motion.detail import measure_detail
from ovs_jax.motion.dis import Gray
from ovs_jax.motion.measure import (
    AlignerInput,
    Features,
    TrackedPair,
    extract_features,
    follow_background,
    measure_tracked,
    track_pair,
)
from ovs_jax.motion.overlays import find_overlays
from ovs_jax.motion.thumbnails import thumbnail, to_rgb
from ovs_jax.ops.planes import stored_pixels
from ovs_jax.pipeline.bars import Bars, crop, picture_size
from ovs_jax.pipeline.controls import Controls
from ovs_jax.pipeline.record import FrameRecord, Records, part_by_part
from ovs_jax.runtime.streams import parallel_map, peek, zip_results
from ovs_jax.types import FrameMotion, Model, PairMotion, Variables, View

# The threads in each of three pools. More threads than cores would only queue for Python's lock.
_WORKERS = min(max(cv2.getNumberOfCPUs() // 2, 1), 8)
_AHEAD = 8  # Frames.
_OVERLAY_BLOCK = 24  # Overlays are sought once in this many frames,
_OVERLAY_STEP = 3  # on every third of them.


class _Described(NamedTuple):
    """One frame at the analysis size."""

    time: float
    features: Features
    detail: np.ndarray
    overlay: np.ndarray | None = None


class _Pair(NamedTuple):
    measured: AlignerInput
    subject: np.ndarray  # As in `FrameMotion`.
    is_banded: bool


def analyze(records: Iterable[FrameRecord], clip: Clip, controls: Controls) -> Records:
    """Adds each frame's canvas and motion to its record, and drops its pixels."""
    model = controls.model

    def analyze_part(part: Records) -> Records:
        first, part = peek(part)
        canvas = canvas_for(clip, first.bars, model.config)
        usable = _usable_pixels(controls.ignore, clip, first.bars, canvas)

        def motions(part: Records) -> Iterator[FrameMotion]:
            pictures = (Frame(record.frame.time, record.picture) for record in part)
            return find_motion(pictures, clip.levels, canvas, model, usable)

        for record, motion in zip_results(motions, part, keep=FrameRecord.without_pixels):
            yield record._replace(canvas=canvas, motion=motion)

    return part_by_part(analyze_part, records)


def find_motion(
    frames: Iterable[Frame],
    levels: Levels,
    canvas: Canvas,
    model: Model,
    usable: np.ndarray | None = None,
) -> Iterator[FrameMotion]:
    """Yields each frame's motion from the frame before.

    Args:
        frames: At least one, with no bars.
        levels: What their numbers mean.
        canvas: The canvas to measure on.
        model: The pipeline.
        usable: 8-bit, of the canvas's size: 1 where motion may be measured.
    """
    with_pictures = model.config.stabilizer.holds_views
    model = model.for_pairs()
    cut = PairMotion.broken(canvas)
    no_subject = np.zeros(canvas.shape, bool)

    def describe(frame: Frame) -> _Described:
        rgb = to_rgb(thumbnail(frame.planes, canvas.size), levels)
        features = extract_features(rgb, canvas, model.config, usable=usable)
        return _Described(frame.time, features, measure_detail(features.gray.image, canvas))

    def track(ends: tuple[_Described, _Described]) -> TrackedPair:
        earlier, later = ends
        return track_pair(earlier.features, later.features, model.config)

    def measure(pair: TrackedPair) -> tuple[_Pair, list[AlignerInput]]:
        measured = measure_tracked(pair, canvas, model.config)
        subject = no_subject
        if pair.subject is not None:
            subject = np.pad(pair.subject, canvas.pad // canvas.stride)
        return _Pair(measured, subject, pair.is_banded), [measured]

    def aligned(ends: Iterator[tuple[_Described, _Described]]) -> Iterator[tuple[_Pair, Any]]:
        tracked = follow_background(parallel_map(track, ends, _WORKERS, _AHEAD), canvas)
        measured = parallel_map(measure, tracked, _WORKERS, _AHEAD)
        return map_pairs(pair_flows, measured, model, canvas)

    def frame_motion(
        frame: _Described, interval: float, link: PairMotion, subject: np.ndarray
    ) -> FrameMotion:
        gray = frame.features.gray
        picture = View(gray.image, gray.mask) if with_pictures else None  # type: ignore[arg-type]
        link = link._replace(overlay=frame.overlay)
        return FrameMotion(np.array(interval, np.float32), link, frame.detail, subject, picture)

    # OpenCV describes each frame and measures each pair, on the host. JAX then aligns the pair.
    described = _with_overlays(parallel_map(describe, frames, _WORKERS, _AHEAD), canvas)
    first, described = peek(described)
    yield frame_motion(first, 0, cut, no_subject)
    for (earlier, later), (pair, (flows,)) in zip_results(aligned, itertools.pairwise(described)):
        link = PairMotion(flows, pair.measured.similarities, pair.measured.connected)
        link = link if link.connected else cut
        motion = frame_motion(later, later.time - earlier.time, link, pair.subject)
        # Flicker bands would mislead registration, so a tripod then goes by the link alone.
        yield motion._replace(picture=None) if pair.is_banded else motion


def pair_flows(pair: AlignerInput, variables: Variables, canvas: Canvas, config: Config) -> Array:
    """Aligns a pair, and returns its `PairMotion.flows`."""
    alignment = align(*pair.views, pair.measurements, variables, canvas, config)
    forward = ref_to_neighbor(alignment, canvas)
    return with_inverse_flow(forward, jnp.asarray(pair.similarities), canvas)


def canvas_for(clip: Clip, bars: Bars, config: Config) -> Canvas:
    """Returns the canvas, with square pixels, that the picture between the bars is analysed on."""
    height, width = picture_size(clip.size, bars)
    most = 2**31 // (2 * config.synthesis.reach + 1)  # The ring buffer has 32-bit indices.
    if stored_pixels(height, width) > most:
        limit = f"this preset's limit of {most // 10**6} megapixels"
        raise InputError(f"frames of {width}x{height} are over {limit}")
    return Canvas.fit(height, width * clip.pixel_aspect, config.canvas)


def _usable_pixels(
    ignore: np.ndarray | None, clip: Clip, bars: Bars, canvas: Canvas
) -> np.ndarray | None:
    """Turns a mask to ignore, which lies as a player shows the clip, into `usable`."""
    if ignore is None:
        return None
    stored = np.ascontiguousarray(clip.orientation.inverse().image(ignore), np.uint8)
    mask_tallness = stored.shape[0] - stored.shape[1]
    clip_tallness = clip.size[0] - clip.size[1] * clip.pixel_aspect
    if mask_tallness * clip_tallness < 0:
        cause = "one is upright, and one is wide"
        raise InputError(f"the mask to ignore lies the other way from the frames: {cause}")
    (ignored,) = crop((cv2.resize(stored * 255, clip.size[::-1]),), bars)
    ignored = cv2.resize(ignored, canvas.size[::-1], interpolation=cv2.INTER_AREA)
    return (ignored == 0).astype(np.uint8)


def _with_overlays(frames: Iterator[_Described], canvas: Canvas) -> Iterator[_Described]:
    """Adds the mask, on the canvas's grid, of the text and logos that are burnt into each frame."""
    recent: collections.deque[Gray] = collections.deque(maxlen=_OVERLAY_BLOCK // _OVERLAY_STEP)
    cells = (canvas.width // canvas.stride, canvas.height // canvas.stride)
    boxes = np.zeros(canvas.size, bool)
    while block := list(itertools.islice(frames, _OVERLAY_BLOCK)):
        recent.extend(frame.features.gray for frame in block[::_OVERLAY_STEP])
        dx = np.stack([gray.dx for gray in recent])
        dy = np.stack([gray.dy for gray in recent])
        boxes = find_overlays(dx, dy, boxes)
        found = cv2.resize(boxes.astype(np.float32), cells, interpolation=cv2.INTER_AREA)
        found = cv2.dilate(found, np.ones((3, 3), np.uint8)) > 0
        # A box that touches the frame's edge would be repeated outward, so its mask is too.
        overlay = np.pad(found, canvas.pad // canvas.stride, "edge")
        yield from (frame._replace(overlay=overlay) for frame in block)
