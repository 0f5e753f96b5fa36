"""The parts of the chained schedule, on inputs whose answers are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ovs_jax.chained import follow, seams
from ovs_jax.chained.layout import plane_layouts
from ovs_jax.chained.picture_cues import picture_cues
from ovs_jax.chained.tiles import TileSources, mix_tiles
from ovs_jax.chained.window import FrameWindow, Thumbnails
from ovs_jax.geometry import Canvas, pixel_grid
from ovs_jax.ops.planes import store_planes
from ovs_jax.types import PairMotion

CANVAS = Canvas(64, 64, pad=8, stride=4)
follow_points = jax.jit(follow.follow_points, static_argnums=(3, 4))
corner_colors = jax.jit(seams.corner_colors, static_argnums=3)


def similarity(zoom=1.0, shift=(0, 0)):
    return np.array([[zoom, 0, shift[0]], [0, zoom, shift[1]], [0, 0, 1]], np.float32)


def flow_of(matrix):
    """Returns the flow on the canvas's grid that an affine 3×3 matrix makes."""
    return CANVAS.nodes() @ matrix[:2, :2].T + matrix[:2, 2] - CANVAS.nodes()


def ring_of_links(cameras, cuts=()):
    """Returns links in which only the camera moves. `cameras[k]` leads into the frame at slot k."""
    similarities = np.array([[camera, np.linalg.inv(camera)] for camera in cameras])
    flows = np.array([[flow_of(matrix) for matrix in pair] for pair in similarities])
    return PairMotion(flows, similarities, ~np.isin(np.arange(len(cameras)), cuts))


def test_a_track_sums_the_links_in_both_directions_around_the_ring():
    links = ring_of_links([similarity(shift=(shift, 0.5)) for shift in (1, 2, 4, 8, 16)])
    point = np.array([[30.0, 20.0]])

    tracks = follow_points(links, 4, point, CANVAS, 2)

    assert follow.frame_offsets(2).tolist() == [0, 1, -1, 2, -2]
    expected = [(0, 0), (1, 0.5), (-16, -0.5), (1 + 2, 1), (-16 - 8, -1)]
    np.testing.assert_allclose(tracks[:, 0] - point, expected, atol=1e-4)


def test_a_track_follows_the_cameras_zoom_past_the_canvas():
    links = ring_of_links([similarity(zoom=1.1)] * 5)
    point = np.array([[200.0, -100.0]])

    tracks = follow_points(links, 4, point, CANVAS, 2)

    # The flow is flat for the 1.5 pixels from the outer nodes to the canvas's edge.
    np.testing.assert_allclose(
        tracks[:, 0], 1.1 ** follow.frame_offsets(2)[:, None] * point, atol=0.4
    )


@pytest.mark.parametrize(
    ("cuts", "expected"), [([], [-2, -1, 0, 1, 2]), ([3], [-2, -1, 0]), ([2, 4], [0, 1])]
)
def test_no_frame_beyond_a_cut_is_reachable(cuts, expected):
    links = ring_of_links([similarity()] * 5, cuts)

    is_reachable = np.asarray(follow.reachable(links, 2, 2))

    assert sorted(follow.frame_offsets(2)[is_reachable]) == expected


def test_the_inverse_flow_also_undoes_what_the_camera_does_not_explain():
    camera = similarity(zoom=1.02, shift=(2, -1))
    shear = np.array([[1, 0.03, -1], [-0.02, 1, 1], [0, 0, 1]], np.float32)
    motion = camera @ shear
    similarities = np.stack([camera, np.linalg.inv(camera)])

    invert = jax.jit(follow.with_inverse_flow, static_argnums=2)
    forward, backward = invert(flow_of(motion), similarities, CANVAS)

    np.testing.assert_array_equal(forward, flow_of(motion))
    interior = np.s_[2:-2, 2:-2]  # Nodes that come from within the canvas.
    expected = flow_of(np.linalg.inv(motion))
    np.testing.assert_allclose(backward[interior], expected[interior], atol=0.01)


def test_the_lucas_kanade_cue_points_to_where_a_source_matches_the_reference():
    def bowl(center):
        return 8 * ((pixel_grid(*CANVAS.size) - center) ** 2).sum(-1, dtype=np.float32)

    center = np.array([30.0, 20.0])
    shift = np.array([0.15, -0.1])
    gray = np.stack([bowl(center), bowl(center + shift)])
    window = FrameWindow(None, Thumbnails((), (gray,)), peak=255, center=0)
    slot = np.array([[0], [1]])
    positions = np.broadcast_to(center, (2, 1, 2))

    cues = jax.jit(picture_cues, static_argnums=4)(window, slot, positions, jnp.ones(1), CANVAS)

    of_reference, of_source = cues.displacements[0][..., 0].T
    np.testing.assert_allclose(of_reference, 0, atol=1e-6)
    np.testing.assert_allclose(of_source, shift, rtol=0.1)  # Damping shortens it a little.


def test_a_tile_is_the_weighted_mean_of_the_sources_that_see_it():
    (layout,) = plane_layouts([CANVAS.size], 255, CANVAS, 0, 16)
    columns = pixel_grid(*CANVAS.size)[..., 0].astype(np.uint8)
    frames = [2 * columns, np.full_like(columns, 200)]
    ring = np.stack([store_planes((frame,))[0] for frame in frames])
    # Three tiles lie left of the reference. Both sources see the first, one of them sees the
    # second, and neither sees the third, though the first source comes nearer.
    x, y = (pixel_grid(*layout.tile).reshape(-1, 2) + np.array([-10, 20])).T
    shift_x = np.array([[20, 20, 0], [20, -20, -20]])  # (sources, tiles), in pixels.
    displacement = np.zeros((2, 4, 3, 2), np.float32)
    displacement[..., 0] = shift_x[:, None] / CANVAS.width
    sources = TileSources(
        slot=np.array([[0, 0, 0], [1, 1, 1]]),
        displacement=displacement,
        weight=np.ones((2, 4, 3)) * np.array([3, 1])[:, None, None],
        offset=np.full((2, 4, 3, 1), 5 / 255),
        gain=None,
        falloff=None,
    )
    points = (np.tile(x, (3, 1)), np.tile(y, (3, 1)))

    (mean,), is_seen = jax.jit(mix_tiles, static_argnums=3)([ring], points, sources, layout)

    ramp = 2 * (x + 20)
    np.testing.assert_allclose(mean[0], (3 * ramp + 200) / 4 + 5, atol=0.01)
    np.testing.assert_allclose(mean[1], ramp + 5, atol=0.01)
    np.testing.assert_allclose(mean[2], 0 + 5, atol=0.5)  # The nearer source's edge.
    assert is_seen[:2].all()
    assert not is_seen[2].any()


def test_tiles_with_different_sources_are_offset_to_one_color_at_their_corner():
    thumbnails = np.stack([np.full((*CANVAS.size, 1), level, np.uint8) for level in (100, 200)])
    window = FrameWindow(None, Thumbnails((thumbnails,), ()), peak=255, center=0)
    points = np.full((4, 2, 2), 30, np.float32)
    sources = TileSources(
        slot=np.array([[0, 1]]),
        displacement=np.zeros((1, 4, 2, 2), np.float32),
        weight=np.ones((1, 4, 2)),
        offset=np.zeros((1, 9, 2, 1)),
        gain=None,
        falloff=None,
    )
    # The two tiles lie side by side, in a grid of 2 × 3 corners.
    entries = np.arange(4)[:, None], np.array([[0, 1], [1, 2], [3, 4], [4, 5]])
    colors = np.zeros((4, 6, 1))
    colors[entries] = corner_colors(window, sources, points, CANVAS)

    matched = seams.with_offset(sources, seams.offsets_to_mean(colors, colors > 0)[entries])

    levels = 255 * corner_colors(window, matched, points, CANVAS)[..., 0]
    np.testing.assert_allclose(levels, [[100, 150], [150, 200], [100, 150], [150, 200]], atol=1e-3)
