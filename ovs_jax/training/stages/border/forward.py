"""The border stage's forward pass: the chained schedule, from a window's pairs to its tiles."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.alignment.affinity import Training
from ovs_jax.alignment.align import align, ref_to_neighbor
from ovs_jax.chained.follow import with_inverse_flow
from ovs_jax.chained.fusion import compare_edges
from ovs_jax.chained.plan import plan_corners
from ovs_jax.chained.tiles import mix_tiles, tile_sources
from ovs_jax.chained.window import FrameWindow
from ovs_jax.runtime import trees
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.stages.border.true_tiles import TrueTiles
from ovs_jax.training.stages.border.windows import Window, window_geometry
from ovs_jax.types import PairMotion, Variables
from ovs_jax.weights.networks import networks


class BorderPrediction(NamedTuple):
    """What the chained schedule makes of a batch of windows."""

    tiles: Array  # Shaped like `TrueTiles.truth`, in 8-bit levels.
    flows: Array  # (windows, frames, 2, rows, columns, 2), as in `PairMotion`.


def predict(
    variables: Variables, windows: Window, config: TrainConfig, training: Training | None
) -> tuple[BorderPrediction, Variables]:
    """Aligns a batch of windows, unless that is done, and draws their tiles."""
    if windows.flows is None:
        flows, statistics = _align_windows(variables, windows, config, training)
    else:
        flows, statistics = jnp.asarray(windows.flows), {}
    return BorderPrediction(_draw_tiles(flows, windows, variables, config), flows), statistics


def with_fixed_flows(variables: Variables, windows: Window, config: TrainConfig) -> Window:
    """Aligns a batch once for all the steps that reuse it, unless the aligner is learning."""
    if "fine" in networks(config.pipeline) and "fine" not in config.frozen:
        return windows
    flows: Any = _align_windows(variables, windows, config, training=None)[0]
    return windows._replace(views=None, measurements=None, flows=flows)


def select_outputs(windows: Window, step: Array, config: TrainConfig) -> Window:
    """Keeps the `data.outputs_per_step` pairs of outputs whose turn it is."""
    if config.data.outputs_per_step is None:
        return windows
    count = 2 * config.data.outputs_per_step
    chosen = (count * step + jnp.arange(count)) % (2 * config.data.outputs)
    return windows._replace(tiles=trees.index(windows.tiles, np.s_[:, chosen]))


def _align_windows(
    variables: Variables, windows: Window, config: TrainConfig, training: Training | None
) -> tuple[Array, Variables]:
    """Aligns all adjacent pairs as one batch. Returns their flows, and any batch statistics."""
    canvas, _ = window_geometry(config)
    assert windows.views is not None
    assert windows.measurements is not None
    earlier = trees.merge_leading_axes(trees.index(windows.views, np.s_[:, :-1]))
    later = trees.merge_leading_axes(trees.index(windows.views, np.s_[:, 1:]))
    measurements = trees.merge_leading_axes(windows.measurements)
    similarities = trees.merge_leading_axes(jnp.asarray(windows.similarities)[:, 1:])

    alignment = align(earlier, later, measurements, variables, canvas, config.pipeline, training)
    forward = ref_to_neighbor(alignment, canvas)
    flows = jax.vmap(partial(with_inverse_flow, canvas=canvas))(forward, similarities)
    flows = flows.reshape(len(windows.connected), -1, *flows.shape[1:])
    state = alignment.affinities.state if alignment.affinities else {}
    statistics = {"fine": state} if state else {}
    return jnp.insert(flows, 0, 0, axis=1), statistics  # The first frame's link is a cut.


def _draw_tiles(flows: Any, windows: Window, variables: Variables, config: TrainConfig) -> Array:
    """Draws the tiles as the pipeline does. Windows start with cuts, so all can share one ring."""
    canvas, layout = window_geometry(config)
    pipeline = config.pipeline
    window_count, frame_count = windows.connected.shape
    links = trees.merge_leading_axes(PairMotion(flows, windows.similarities, windows.connected))
    thumbnails = trees.merge_leading_axes(windows.thumbnails)
    planes: Any = trees.merge_leading_axes(windows.planes)
    slots: Any = windows.tiles.center + frame_count * jnp.arange(window_count)[:, None]
    outputs = trees.merge_leading_axes(windows.tiles._replace(center=slots))

    def draw_output(tiles: TrueTiles) -> Array:
        window = FrameWindow(links, thumbnails, layout.peak, tiles.center)
        comparison = compare_edges(jax.lax.stop_gradient(window), canvas, pipeline.synthesis.reach)
        points = jnp.reshape(tiles.corners, (-1, 2))
        plan = plan_corners(window, comparison, points, variables.get("fusion"), canvas, pipeline)
        corner_index = jnp.arange(len(points)).reshape(4, -1)
        sources = tile_sources(window, plan, corner_index, canvas, pipeline)
        means, _ = mix_tiles(planes, tuple(tiles.points), sources, layout)
        return jnp.stack(means)

    return jax.vmap(draw_output)(outputs).reshape(windows.tiles.truth.shape)
