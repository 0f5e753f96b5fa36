"""Draws an output frame: the frame's own pixels where it has them, its neighbours' elsewhere.

The output is cut into square tiles, and only the tiles that look outside the frame get the border's work.
Every pixel is resampled once, from the decoded plane, at that plane's own size and type.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.chained.layout import PlaneLayout, Points, in_plane_order, shown_by_tiles
from ovs_jax.chained.own_pixels import draw_own
from ovs_jax.chained.plan import BorderPlan
from ovs_jax.chained.tiles import mix_tiles, tile_sources
from ovs_jax.chained.window import FrameWindow
from ovs_jax.config import Config
from ovs_jax.geometry import Canvas
from ovs_jax.ops.sample import depth_inside, quantized
from ovs_jax.runtime.jit import compiled

Drawn = tuple[
    list[Array], Array
]  # Each plane, and the mask of the first one's pixels that no frame saw.
_TILES_AT_ONCE = 32


@compiled("layouts", "canvas", "config")
def draw(
    rings: tuple[Array, ...],
    nearby: FrameWindow,
    rows: list[Points],
    border: BorderPlan,
    blacks: Array,
    layouts: tuple[PlaneLayout, ...],
    canvas: Canvas,
    config: Config,
) -> Drawn:
    """`rings` hold each plane of the nearby frames, as `bicubic_stored` takes them; `rows` are from `locate`.
    Unseen pixels take their plane's level in `blacks`, or the nearest seen pixel's if that is NaN."""
    size = len(border.tiles) if layouts[0].single_batch else _TILES_AT_ONCE

    def draw_batch(batch: Array, drawn: Drawn) -> Drawn:
        outputs, unseen = list(drawn[0]), drawn[1]
        tiles = border.tiles[jnp.minimum(batch * size + np.arange(size), border.used - 1)]
        row, column = jnp.divmod(tiles, layouts[0].tiles[1])
        corners = border.rows[
            row + np.array([[0], [0], [1], [1]]), column + np.array([[0], [1], [0], [1]])
        ]
        sources = tile_sources(nearby, border.corners, corners, canvas, config)
        for layout, points in zip(layouts, rows, strict=True):
            shown = jax.vmap(partial(shown_by_tiles, points, count=1, layout=layout))(row, column)
            own = tuple(axis.reshape(len(tiles), -1) for axis in shown)
            mixed, seen = mix_tiles(rings, own, sources, layout)
            starts = jnp.stack([row, column], -1) * np.array(layout.tile)
            is_own = depth_inside(jnp.stack(own, -1), *layout.size) >= 0
            for k, values in zip(layout.planes, mixed, strict=True):
                values = jnp.where(seen | jnp.isnan(blacks[k]), values, blacks[k])
                values = quantized(values, rings[k].dtype, layout.peak)
                values = jnp.where(is_own, _read_tiles(outputs[k], starts, layout), values)
                outputs[k] = _write_tiles(outputs[k], starts, values, layout)
            if 0 in layout.planes:
                unseen = _write_tiles(unseen, starts, ~is_own & ~seen, layout)
        return outputs, unseen

    own = in_plane_order(layouts, map(partial(draw_own, rings, nearby.center), rows, layouts))
    start = (own, jnp.zeros(own[0].shape, bool))
    return jax.lax.fori_loop(
        0, 1 if layouts[0].single_batch else -(-border.used // size), draw_batch, start
    )


def _read_tiles(plane: Array, corners: Array, layout: PlaneLayout) -> Array:
    return jax.vmap(lambda corner: jax.lax.dynamic_slice(plane, corner, layout.tile).ravel())(
        corners
    )


def _write_tiles(plane: Array, corners: Array, tiles: Array, layout: PlaneLayout) -> Array:
    windows = jax.lax.ScatterDimensionNumbers((1, 2), (), (0, 1))
    return jax.lax.scatter(plane, corners, tiles.reshape(-1, *layout.tile), windows)
