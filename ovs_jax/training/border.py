"""The border stage's forward pass: the chained schedule on a window, from its pairs to its border's pixels."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.alignment.align import Alignment, coarse_stage, ref_to_neighbor, shared_view
from ovs_jax.alignment.refine import refine
from ovs_jax.chained.follow import with_inverse_flow
from ovs_jax.chained.fusion import compare
from ovs_jax.chained.plan import plan_corners
from ovs_jax.chained.tiles import mix_tiles, tile_sources
from ovs_jax.chained.window import FrameWindow
from ovs_jax.runtime.devices import AXIS
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.windows import Tiles, Window, window_geometry
from ovs_jax.types import PairMotion, Variables


def draw_windows(
    variables: Variables, batch: Window, config: TrainConfig, *, train: bool = False
) -> tuple[Array, Array, Variables]:
    """A batch's border tiles, its flows (windows, T, 2, rows, columns, 2), and the U-Net's new batch statistics."""
    flows, statistics = (
        _align(variables, batch, config, train) if batch.flows is None else (batch.flows, {})
    )
    return _draw_tiles(jnp.asarray(flows), batch, variables, config), jnp.asarray(flows), statistics


def with_flows(variables: Variables, batch: Window, config: TrainConfig) -> Window:
    """The batch, aligned once for all the steps that reuse it."""
    return batch._replace(
        views=None, evidence=None, flows=_align(variables, batch, config, False)[0]
    )


def take_turn(batch: Window, step: Array, config: TrainConfig) -> Window:
    """The batch with only the outputs that this step draws."""
    if config.data.drawn is None:
        return batch
    outputs = (2 * config.data.drawn * step + jnp.arange(2 * config.data.drawn)) % (
        2 * config.data.outputs
    )
    return batch._replace(tiles=jax.tree.map(lambda each: each[:, outputs], batch.tiles))


def _align(
    variables: Variables, batch: Window, config: TrainConfig, train: bool
) -> tuple[Any, Variables]:
    (canvas, _), pipeline = window_geometry(config), config.pipeline
    ends = (
        jax.tree.map(lambda each, part=part: each[:, part], batch.views)
        for part in (np.s_[:-1], np.s_[1:])
    )
    pairs = (*ends, batch.evidence, batch.similarities[:, 1:])
    reference, neighbor, evidence, cameras = jax.tree.map(
        lambda each: each.reshape(-1, *each.shape[2:]), pairs
    )
    coarse = jax.vmap(lambda each: coarse_stage(each, variables, canvas, pipeline))(evidence)
    shared = partial(shared_view, variables=variables, canvas=canvas, config=pipeline)
    inputs = jax.vmap(shared)(reference, neighbor, coarse, evidence)
    fine, statistics = refine(
        inputs, variables, pipeline, train=train, axis_name=AXIS, remat=config.remat
    )
    forward = ref_to_neighbor(Alignment(coarse, fine * canvas.stride), canvas)
    flows = jax.vmap(partial(with_inverse_flow, canvas=canvas))(forward, cameras)
    return jnp.insert(
        flows.reshape(len(batch.connected), -1, 2, *canvas.shape, 2), 0, 0, 1
    ), statistics


def _draw_tiles(flows: Any, batch: Window, variables: Variables, config: TrainConfig) -> Array:
    """The border tiles as the pipeline draws them, shaped like their truth. Each window starts with a cut,
    so all of them make one ring of frames."""
    (canvas, layout), pipeline, (windows, frames) = (
        window_geometry(config),
        config.pipeline,
        batch.connected.shape,
    )
    centers = batch.tiles.center + frames * jnp.arange(windows)[:, None]
    links, thumbnails, planes, outputs = jax.tree.map(
        lambda each: each.reshape(-1, *each.shape[2:]),
        (
            PairMotion(flows, batch.similarities, batch.connected),
            batch.thumbnails,
            batch.planes,
            batch.tiles._replace(center=centers),
        ),
    )

    def output(tiles: Tiles) -> Array:
        nearby = FrameWindow(links, thumbnails, layout.peak, tiles.center)
        comparison = compare(jax.lax.stop_gradient(nearby), canvas, pipeline.synthesis.reach)
        points = jnp.reshape(tiles.corners, (-1, 2))
        corners = plan_corners(
            nearby, comparison, points, variables.get("fusion"), canvas, pipeline
        )
        sources = tile_sources(
            nearby, corners, jnp.arange(len(points)).reshape(4, -1), canvas, pipeline
        )
        return jnp.stack(mix_tiles(planes, tuple(tiles.points), sources, layout)[0])

    return jax.vmap(output)(outputs).reshape(batch.tiles.truth.shape)
