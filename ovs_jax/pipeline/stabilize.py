"""The three ways for a frame to get its warp: from a stabiliser, from the user, or not at all."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np

from ovs_jax.errors import InputError
from ovs_jax.frames import Clip
from ovs_jax.pipeline.controls import Controls
from ovs_jax.pipeline.record import FrameRecord, Records, part_by_part
from ovs_jax.pipeline.zoom import centered, least_zoom, zoomed
from ovs_jax.runtime.spool import Spool
from ovs_jax.runtime.streams import peek, zip_results
from ovs_jax.stabilizers import find_stabilizer
from ovs_jax.types import Model, Move
from ovs_jax.warps.meshes import IDENTITY, dense


def smooth_camera(records: Iterable[FrameRecord], clip: Clip, controls: Controls) -> Records:
    """Adds the move that the model's stabiliser gives each frame, with any zoom in it."""
    model = controls.model
    if clip.orientation.swaps_axes:  # The user's x and y are those that a player shows.
        model = _with_axes_swapped(model)
    stabilizer = find_stabilizer(model.config.stabilizer.name)

    def smooth_part(part: Records) -> Records:
        first, part = peek(part)

        def moves(part: Records) -> Iterator[Move]:
            return stabilizer((record.motion for record in part), first.canvas, model)

        moved = (record._replace(move=move) for record, move in zip_results(moves, part))
        return _zoom_in(moved, controls.max_zoom) if controls.max_zoom > 1 else moved

    return _on_one_mesh(part_by_part(smooth_part, records))


def apply_warps(records: Iterable[FrameRecord], warps: Iterable[np.ndarray]) -> Records:
    """Adds given warps, in the form of `Move.warp`. There must be one for each frame."""
    warps = iter(warps)
    count = 0
    for record in records:
        warp = next(warps, None)
        if warp is None:
            raise InputError(f"there are only {count} warps, and the clip has more frames")
        count += 1
        yield record._replace(move=Move(warp))
    if spare := sum(1 for _ in warps):
        raise InputError(f"there are {count + spare} warps for {count} frames")


def leave_unmoved(records: Iterable[FrameRecord]) -> Records:
    """Adds the warp that moves nothing."""
    return (record._replace(move=Move(IDENTITY)) for record in records)


def with_warp(record: FrameRecord, warp: np.ndarray) -> FrameRecord:
    """Returns a record with another warp in its move."""
    return record._replace(move=record.move._replace(warp=warp))


def _with_axes_swapped(model: Model) -> Model:
    settings = model.config.stabilizer
    swapped = dataclasses.replace(settings, x=settings.y, y=settings.x)
    return model._replace(config=dataclasses.replace(model.config, stabilizer=swapped))


def _zoom_in(part: Records, max_zoom: float) -> Records:
    """Zooms a whole part alike, so its records wait on disk until the last one is known."""
    with contextlib.closing(Spool(part)) as records:
        zoom = max(least_zoom(record.move.warp, max_zoom) for record in records)
        for record in records:
            warp = zoomed(record.move.warp, centered(zoom))
            move = record.move._replace(warp=warp, zoom=record.move.zoom * zoom)
            yield record._replace(move=move)


def _on_one_mesh(records: Records) -> Records:
    """Resamples warps to the first one's shape, since a clip's warps are stored as one array."""
    first, records = peek(records)
    shape = first.move.warp.shape
    for record in records:
        warp = record.move.warp
        yield record if warp.shape == shape else with_warp(record, dense(warp, shape))
