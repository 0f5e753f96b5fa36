"""Other programs' warps, held against their real consumers; our own file; and refill."""

import json

import cv2
import numpy as np
import pytest

import ovs_jax
from ovs_jax.cli.main import main
from ovs_jax.metrics.scores import score
from ovs_jax.orientation import Orientation
from ovs_jax.video.source import open_source
from ovs_jax.video.writer import write_rgb
from ovs_jax.warps.conventions import convert
from ovs_jax.warps.meshes import dense
from tests.support import ROOT, SIZE, identity_warps, psnr, shifts

HEIGHT, WIDTH = SIZE
FORWARD = np.array([[1.02, 0.03, -6.0], [-0.02, 0.99, 4.5], [4e-5, -6e-5, 1]])
PIXELS = identity_warps(1)[0]


def shown(warp, convention=None, made_at=None):
    """The point that each output pixel shows."""
    (mesh,) = convert(np.asarray(warp)[None], SIZE, convention, made_at)
    return PIXELS + dense(mesh, SIZE) * (WIDTH, HEIGHT)


def grid_sample_points(grid, align_corners):
    """Where `grid_sample` reads, by its definition."""
    size = np.array([WIDTH, HEIGHT])
    return (grid + 1) / 2 * (size - 1) if align_corners else ((grid + 1) * size - 1) / 2


@pytest.mark.parametrize(
    ("matrix", "convention", "consumer", "flags"),
    [
        (FORWARD, None, cv2.warpPerspective, 0),
        (-2 * FORWARD, "inverse-matrix", cv2.warpPerspective, cv2.WARP_INVERSE_MAP),
        (FORWARD[:2], None, cv2.warpAffine, 0),
    ],
)
def test_matrices_draw_what_opencv_draws(shaky, matrix, convention, consumer, flags):
    output = ovs_jax.render(shaky[:2], [matrix] * 2, convention=convention, preset="fast")
    expected = consumer(shaky[0], matrix, SIZE[::-1], flags=cv2.INTER_CUBIC | flags)
    assert np.abs(np.int16(output[0]) - expected)[20:-20, 20:-20].max() <= 2


def test_a_matrix_made_at_another_size_means_the_same_view():
    half = np.array([[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]])
    at_half_size = half @ FORWARD @ np.linalg.inv(half)
    np.testing.assert_allclose(shown(at_half_size, made_at=(90, 160)), shown(FORWARD), atol=0.01)


@pytest.mark.parametrize("unit", ["its own pixels", "the frame's pixels"])
def test_a_small_map_is_read_in_either_unit(unit):
    whole = cv2.perspectiveTransform(PIXELS, FORWARD)
    small = cv2.resize(whole, (80, 45))
    if unit == "its own pixels":
        small = (small + 0.5) / 4 - 0.5
    np.testing.assert_allclose(shown(small), whole, atol=0.02)


@pytest.mark.parametrize("shape", [SIZE, (32, 32)])
@pytest.mark.parametrize("align_corners", [False, True])
def test_grids_follow_the_definition_of_grid_sample(shape, align_corners):
    def affine_grid(rows, columns):
        axes = (
            np.linspace(-1, 1, n) * (1 if align_corners else (n - 1) / n) for n in (columns, rows)
        )
        return np.dstack(np.meshgrid(*axes)) @ np.array([[0.9, 0.1], [-0.05, 1.1]]) + (0.02, -0.07)

    found = shown(affine_grid(*shape), "grid-corners" if align_corners else "grid")
    expected = grid_sample_points(affine_grid(*SIZE), align_corners)
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_a_meshs_vertices_span_the_frame():
    mesh = np.dstack(np.meshgrid(*[np.linspace(-1, 1, 5)] * 2))
    np.testing.assert_allclose(shown(mesh, "mesh"), PIXELS, atol=1e-3)
    mesh[2, 2] += (0.1, 0)
    moved = (shown(mesh, "mesh") - PIXELS)[..., 0]
    assert (moved[90, 160], moved[90, 120], moved[90, 60]) == pytest.approx((16, 8, 0), abs=0.3)


def stabnet_points(mesh, height, width):
    """Where StabNet samples, pixel by pixel, solving for each cell's homography."""
    cells = len(mesh) - 1
    corners = np.linspace(-1, 1, cells + 1)
    points = np.zeros((height, width, 2))
    for y, x in np.ndindex(height, width):
        row, column = min(y // (height // cells), cells - 1), min(x // (width // cells), cells - 1)
        equations, targets = [], []
        for i, j in np.ndindex(2, 2):
            a, b = corners[column + j], corners[row + i]
            u, v = mesh[row + i, column + j]
            equations += [[a, b, 1, 0, 0, 0, -a * u, -b * u], [0, 0, 0, a, b, 1, -a * v, -b * v]]
            targets += [u, v]
        homography = np.append(np.linalg.solve(equations, targets), 1).reshape(3, 3)
        u, v, depth = homography @ (2 * x / (width - 1) - 1, 2 * y / (height - 1) - 1, 1)
        points[y, x] = (u / depth + 1) * width / 2, (v / depth + 1) * height / 2
    return points


def test_stabnets_cells_are_homographies():
    size = (30, 43)
    mesh = np.dstack(np.meshgrid(*[np.linspace(-1, 1, 5)] * 2))
    mesh += np.random.default_rng(0).uniform(-0.1, 0.1, mesh.shape)

    def error(convention):
        (warp,) = convert(mesh[None], size, convention)
        points = identity_warps(1, size)[0] + dense(warp, size) * size[::-1]
        return np.abs(points - stabnet_points(mesh, *size)).max()

    assert error("stabnet") < 1e-3
    assert error("mesh") > 0.5


@pytest.mark.parametrize(
    ("warps", "convention", "message"),
    [
        (np.zeros((2, 3, 3)), None, "frame 0 has no inverse"),
        (np.array([[[1, 0, 0], [0, 1, 0], [0.01, 0, 1]]] * 2), None, "infinity"),
        (np.array([np.eye(3), np.eye(3) * np.nan]), None, "frame 1 holds NaN"),
        (np.array([np.eye(3)] * 3), None, "as many warps"),
        (np.zeros((2, 2, *SIZE)), None, "shape"),
        (np.zeros((2, WIDTH, HEIGHT, 2)), None, "transposed"),
        (identity_warps(2) / 160 - 1, None, "give their convention"),
        (identity_warps(2), "grid", "look like pixels"),
        (identity_warps(2), "matrix", "shape"),
        (np.zeros((2, 5, 5, 2)), "stabnet", "frame 0 is not convex"),
        (identity_warps(2), "flow", "choose from"),
    ],
)
def test_bad_warps_are_named(shaky, warps, convention, message):
    with pytest.raises(ovs_jax.InputError, match=message):
        ovs_jax.render(shaky[:2], warps, convention=convention, preset="fast")


@pytest.mark.parametrize(
    "turn", [Orientation(1), Orientation(0, mirrored=True), Orientation(3, mirrored=True)]
)
def test_a_turned_warp_draws_the_turned_picture(shaky, turn):
    def draw(image, warp):
        size = np.array(image.shape[1::-1], np.float32)
        pixels = identity_warps(1, image.shape[:2])[0]
        maps = pixels + dense(warp, image.shape[:2]) * size
        return cv2.remap(image, maps, None, cv2.INTER_LINEAR)

    (warp,) = convert(FORWARD[None], SIZE)
    turned_first = draw(turn.image(shaky[0]).copy(), turn.flow(warp))
    drawn_first = turn.image(draw(shaky[0], warp))
    assert psnr(turned_first, drawn_first) > 50
    np.testing.assert_array_equal(turn.inverse().flow(turn.flow(warp)), warp)


def test_our_warps_reproduce_the_result_and_map_its_points(shaky, tmp_path):
    frames = np.pad(shaky[:10], [(0, 0), (30, 30), (0, 0), (0, 0)])
    steady = ovs_jax.stabilize(frames, preset="fast")
    ovs_jax.find_warps(frames, preset="fast").save(tmp_path / "warps.npz")
    warps = ovs_jax.load_warps(tmp_path / "warps.npz")
    np.testing.assert_array_equal(ovs_jax.render(frames, warps, preset="fast"), steady)
    maps, synthesized = warps.maps(3), warps.synthesized(3)
    drawn = cv2.remap(frames[3], maps, None, cv2.INTER_CUBIC)
    assert psnr(drawn[50:-50, 20:-20], steady[3, 50:-50, 20:-20]) > 45
    assert 0 < synthesized.mean() < 0.1
    outside = (np.abs(maps - (159.5, 119.5)) > (160, 90)).any(-1)
    np.testing.assert_array_equal(synthesized[30:-30], outside[30:-30])
    np.testing.assert_allclose(warps.to_input(3, (200, 100)), maps[100, 200], atol=1e-3)
    np.testing.assert_allclose(warps.to_output(3, maps[100, 200]), (200, 100), atol=1e-3)
    with pytest.raises(ovs_jax.InputError, match="another clip"):
        ovs_jax.render(frames[::-1], warps, preset="fast")


NO_BARS, LETTERBOX, PILLARBOX = (0, 0, 0, 0), (2, 2, 0, 0), (0, 0, 4, 4)


@pytest.fixture
def small_warps():
    """Six random warps of 12x16 frames, whose bars change twice."""
    rng = np.random.default_rng(0)
    meshes = rng.normal(0, 0.02, (6, 3, 4, 2)).astype(np.float32)
    signatures = rng.integers(256, size=(6, 16, 16), dtype=np.uint8)
    return ovs_jax.Warps(meshes, (12, 16), NO_BARS, signatures, ((2, LETTERBOX), (4, PILLARBOX)))


def test_warps_are_a_sequence_of_maps(small_warps):
    expected = np.stack([small_warps.maps(t) for t in range(6)])
    assert (expected.shape, expected.dtype) == ((6, 12, 16, 2), np.float32)
    np.testing.assert_array_equal(np.asarray(small_warps), expected, strict=True)
    np.testing.assert_array_equal(list(small_warps), expected)
    np.testing.assert_array_equal(small_warps[np.int64(3)], expected[3])
    np.testing.assert_array_equal(small_warps[-1], expected[-1])
    assert np.asarray(small_warps, float).dtype == float
    with pytest.raises(IndexError):
        small_warps[6]
    with pytest.raises(TypeError):
        small_warps[0, 1]


@pytest.mark.parametrize(
    ("part", "bars", "changes"),
    [
        (np.s_[:2], NO_BARS, ()),
        (np.s_[3:], LETTERBOX, ((1, PILLARBOX),)),
        (np.s_[::5], NO_BARS, ((1, PILLARBOX),)),
        (np.s_[::-1], PILLARBOX, ((2, LETTERBOX), (4, NO_BARS))),
        (np.s_[9:], NO_BARS, ()),
    ],
)
def test_a_slice_is_the_warps_of_those_frames(small_warps, tmp_path, part, bars, changes):
    sliced = small_warps[part]
    assert (sliced.bars, sliced.changes) == (bars, changes)
    np.testing.assert_array_equal(np.asarray(sliced), np.asarray(small_warps)[part])
    np.testing.assert_array_equal(sliced.signatures, small_warps.signatures[part])
    sliced.save(tmp_path / "warps.npz")
    assert ovs_jax.load_warps(tmp_path / "warps.npz") == sliced


def test_a_slice_renders_on_the_same_slice_of_the_frames(shaky):
    frames = shaky[:10]
    warps = ovs_jax.find_warps(frames, preset="fast")
    part = np.s_[8:1:-2]
    output = ovs_jax.render(frames[part], warps[part], preset="fast")
    inner = np.s_[30:-30, 30:-30]
    for drawn, frame, maps in zip(output, frames[part], warps[part], strict=True):
        assert psnr(drawn[inner], cv2.remap(frame, maps, None, cv2.INTER_CUBIC)[inner]) > 45
    with pytest.raises(ovs_jax.InputError, match="another clip"):
        ovs_jax.render(frames[:4], warps[part], preset="fast")


def test_warps_print_briefly_and_compare_by_value(small_warps):
    assert repr(small_warps) == "Warps(frames=6, height=12, width=16)"
    assert small_warps == small_warps[:]
    for other in (small_warps[:5], small_warps[::-1], np.zeros(3), None):
        assert small_warps != other


def test_a_frame_is_checked_against_its_signature_unless_it_has_no_warp(small_warps):
    signature = small_warps.signatures[1]
    small_warps.check_frame(1, signature)
    small_warps.check_frame(6, signature)
    with pytest.raises(ovs_jax.InputError, match="another clip: frame 2 differs"):
        small_warps.check_frame(2, signature)


def test_points_move_as_the_maps_do_up_to_the_frames_edge(small_warps):
    pixels = identity_warps(1, small_warps.size)[0]
    np.testing.assert_allclose(small_warps.to_input(0, pixels), small_warps[0], atol=1e-5)


def test_the_command_line_saves_and_applies_warps(video, tmp_path, capsys):
    def run(*arguments):
        return main([*map(str, arguments), "--preset", "fast", "--overwrite", "-q"])

    warps_file = tmp_path / "w.npz"
    assert run("stabilize", video, "-o", tmp_path / "a.mp4", "--save-warps", warps_file) == 0
    assert run("render", video, "-o", tmp_path / "b.mp4", "--warps", warps_file) == 0
    assert (tmp_path / "a.mp4").read_bytes() == (tmp_path / "b.mp4").read_bytes()
    # The file also fits the same clip as arrays.
    frames = open_source(video).rgb()
    warps = ovs_jax.load_warps(warps_file)
    assert len(ovs_jax.render(frames, warps, preset="fast")) == 12
    np.save(tmp_path / "short.npy", [np.eye(3)] * 11)
    with np.load(warps_file) as file:
        newer = json.dumps({**json.loads(str(file["header.json"])), "version": 99})
        np.savez(tmp_path / "newer.npz", **{**file, "header.json": newer})
    for name, cause in (
        ("short.npy", "only 11 warps"),
        ("newer.npz", "upgrade"),
        ("a.mp4", "not an ovs-jax warp"),
    ):
        assert run("render", video, "-o", tmp_path / "c.mp4", "--warps", tmp_path / name) == 1
        assert cause in capsys.readouterr().err
    assert not (tmp_path / "c.mp4").exists()


def test_warps_of_format_version_2_open():
    warps = ovs_jax.load_warps(ROOT / "tests/data/warps_v2.npz")
    assert [warps.bars_at(t) for t in range(3)] == [(0, 0, 0, 0), (0, 0, 0, 0), (0, 0, 8, 8)]
    assert [warps.to_input(t, [20, 10]).tolist() for t in (0, 2)] == [[28, 10], [26, 10]]


def test_warps_of_format_version_1_open():
    warps = ovs_jax.load_warps(ROOT / "tests/data/warps_v1.npz")
    assert (len(warps), warps.size) == (2, SIZE)
    np.testing.assert_allclose(warps.to_input(1, (10, 20)), (13.2, 21.8), atol=1e-4)


@pytest.mark.parametrize("kind", ["cropped, bent and smaller", "black borders"])
def test_refill_gives_the_same_path_at_full_frame(scene, shaky, kind):
    frames, results = shaky[:16], []
    for t, (frame, camera) in enumerate(zip(frames, scene.shake, strict=False)):
        output = PIXELS if kind == "black borders" else (PIXELS - (160, 90)) / 1.2 + (160, 90)
        bend = 0 if kind == "black borders" else 1.5 * np.sin(PIXELS[..., ::-1] / 60 + t / 2)
        maps = cv2.perspectiveTransform(np.float32(output + bend), np.linalg.inv(camera))
        results.append(cv2.remap(frame, maps, None, cv2.INTER_CUBIC))
    smaller = results
    if kind != "black borders":
        smaller = [cv2.resize(result, (256, 192)) for result in results]
    output = ovs_jax.refill(frames, smaller, preset="fast")
    scores = score(frames, output)
    assert (scores["cropping"], scores["holes"]) == pytest.approx((1, 0), abs=0.01)
    assert scores["jitter"] < 1.1 * score(frames, results)["jitter"] + 0.02
    # The bend, which no homography holds, is there too.
    corner = np.s_[:, 30:80, 40:140]
    if kind == "black borders":
        expected = 0 * shifts(output)
    else:
        expected = shifts(np.array(results)[:, 18:78, 16:136]) / 1.2
    np.testing.assert_allclose(shifts(output[corner]), expected, atol=0.3)


def test_refill_refuses_videos_that_do_not_correspond(video, shaky, tmp_path, capsys):
    for name, frames, cause in (
        ("other", 255 - shaky[:12, ::-1], "match no part"),
        ("long", shaky[:24], "lie past the original"),
    ):
        stabilized = tmp_path / f"{name}.mp4"
        write_rgb(np.ascontiguousarray(frames), stabilized)
        assert main(["refill", str(video), str(stabilized), "-o", str(tmp_path / "out.mp4")]) == 1
        error = capsys.readouterr().err
        assert "do not correspond" in error
        assert cause in error
    assert not (tmp_path / "out.mp4").exists()
