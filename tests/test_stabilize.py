"""Known shake in; known steadiness and the true border out."""

from functools import partial

import cv2
import numpy as np
import pytest

import ovs_jax
from ovs_jax.config import Config, FineConfig, UNetConfig
from ovs_jax.data.scenes import make_scene
from ovs_jax.evaluation.true_border import true_border
from ovs_jax.metrics.scores import score
from ovs_jax.pipeline.zoom import largest_rectangle
from ovs_jax.stabilizers.common.solver import CameraMotion, Correction, SmoothingScales, smooth
from ovs_jax.weights.load import load_model
from tests.support import SIZE, identity_warps, psnr, shake, shifts

# For what does not depend on the networks.
stabilize_fast = partial(ovs_jax.stabilize, preset="fast")
UNTRAINED = FineConfig(network=UNetConfig())


@pytest.fixture(scope="module")
def steady(shaky):
    return ovs_jax.stabilize(shaky)


def filmed(xs, seed=0):
    """A flat world through a window that follows `xs`, with whole pixels of shake."""
    world = make_scene(1, (260, 1400), 1, shake=0, movers=0).frame(0)
    jolts = np.random.default_rng(seed).integers(-5, 6, (len(xs), 2))
    frames = []
    for x, (dx, dy) in zip(xs, jolts, strict=True):
        top, left = 40 + dy, 40 + int(x) + dx
        frames.append(world[top : top + SIZE[0], left : left + SIZE[1]])
    return np.stack(frames)


def test_known_shake_is_removed_at_full_frame(shaky, steady):
    assert (steady.shape, steady.dtype) == (shaky.shape, shaky.dtype)
    before, after = score(shaky, shaky), score(shaky, steady)
    assert after["jitter"] < 0.05 * before["jitter"]
    assert after["sway"] < 0.1 * before["sway"]
    assert after["cropping"] > 0.995
    assert after["distortion"] > 0.99
    assert after["sharpness"] > 0.9
    assert after["holes"] == 0


def test_the_same_input_gives_the_same_output(shaky, steady):
    np.testing.assert_array_equal(ovs_jax.stabilize(iter(shaky)), steady)


def test_render_fills_the_border_with_the_true_scene(scene, shaky):
    pixels = identity_warps(1)[0]
    inverses = [np.linalg.inv(camera) for camera in scene.shake]
    warps = np.stack([cv2.perspectiveTransform(pixels, inverse) for inverse in inverses])
    outside = ((warps < -1) | (warps > SIZE[::-1])).any(-1)
    assert outside.mean() > 0.02
    assert psnr(ovs_jax.render(shaky, warps)[outside], scene.steady().frames()[outside]) > 31


def test_the_trained_presets_draw_a_truer_border_than_the_formula():
    scene = make_scene(11, (260, 400), 16, shake=0.015, pan=(1.5, 0), parallax=1, movers=5)
    frames = scene.frames()
    fast = true_border(frames, load_model("fast"))["OVS*"]
    standard = true_border(frames, load_model("standard"))["OVS*"]
    best = true_border(frames, load_model("best"))["OVS*"]
    assert fast["psnr"] + 1 < min(standard["psnr"], best["psnr"])
    assert min(standard["border_sharpness"], best["border_sharpness"]) > 0.75


def test_render_follows_remaps_convention_and_keeps_own_pixels(shaky):
    np.testing.assert_array_equal(ovs_jax.render(shaky[:4], identity_warps(4)), shaky[:4])
    warps = identity_warps(4) * 0.75 + np.float32([20.25, 7.5])
    expected = [
        cv2.remap(frame, warp, None, cv2.INTER_CUBIC)
        for frame, warp in zip(shaky, warps, strict=False)
    ]
    assert np.abs(np.int16(ovs_jax.render(shaky[:4], warps)) - expected).max() <= 1


@pytest.mark.parametrize(
    ("preset", "schedule", "least"), [("standard", "chained", 31), ("fast", "iterative", 27)]
)
def test_expand_shows_what_other_frames_saw_and_marks_it(scene, shaky, preset, schedule, least):
    model = load_model(preset, settings={"synthesis.schedule": schedule, "synthesis.rounds": 4})
    canvas, mask = ovs_jax.expand(shaky[:8], pad=40, preset=model)
    assert (canvas.shape, mask.shape, mask.dtype) == ((8, 260, 400, 3), (8, 260, 400), bool)
    np.testing.assert_array_equal(canvas[:, 40:-40, 40:-40], shaky[:8])
    border = mask & ~np.pad(np.ones(SIZE, bool), 40)
    assert mask[:, 40:-40, 40:-40].all()
    assert 0.01 < border.mean() < 0.3
    assert psnr(canvas[border], np.stack([scene.frame(t, 40) for t in range(8)])[border]) > least


@pytest.mark.parametrize("rounds", [0, 1, 3])
def test_k_rounds_reach_k_frames_and_unseen_pixels_can_stay_black(rounds):
    frames = make_scene(1, SIZE, 7, shake=0, pan=(6, 0), parallax=0, movers=0).frames()
    settings = {
        "synthesis.schedule": "iterative",
        "synthesis.rounds": rounds,
        "synthesis.fill": False,
    }
    canvas, mask = ovs_jax.expand(frames, pad=40, preset=load_model("fast", settings=settings))
    assert mask[3, 130].sum() == pytest.approx(320 + 2 * 6 * rounds, abs=2)
    assert not canvas[~mask].any()


def test_what_no_frame_saw_takes_the_nearest_pixel(shaky):
    canvas, mask = ovs_jax.expand(shaky[:1], pad=40, preset="fast")
    np.testing.assert_array_equal(canvas[0], np.pad(shaky[0], [(40, 40), (40, 40), (0, 0)], "edge"))
    assert mask.sum() == SIZE[0] * SIZE[1]


def test_a_pan_keeps_an_even_speed_from_first_frame_to_last():
    # The clip is long enough to be planned in several parts.
    frames = filmed(4 * np.arange(140))
    moves = shifts(stabilize_fast(frames))
    np.testing.assert_allclose(moves, np.broadcast_to((-4, 0), moves.shape), atol=0.5)


def test_smoothing_eases_off_around_a_whip_only():
    frames = filmed(700 * np.clip((np.arange(100) - 45) / 10, 0, 1))
    output = stabilize_fast(frames)
    assert max(shake(output[:35]), shake(output[65:])) < 0.05 * shake(frames[:35])
    assert np.abs(shifts(output[:25])).max() < 0.6
    assert np.abs(shifts(output[40:60])[:, 0]).max() > 30


def test_nothing_crosses_a_cut(shaky):
    first, second = shaky[:10], np.ascontiguousarray(255 - shaky[20:30, ::-1])
    apart = np.concatenate([stabilize_fast(first), stabilize_fast(second)])
    assert psnr(stabilize_fast(np.concatenate([first, second])), apart) > 55


def test_rolling_shutter_wobble_is_removed():
    frames = make_scene(1, SIZE, 24, shake=0.02, parallax=0, movers=0, rolling_shutter=0.8).frames()
    output = stabilize_fast(frames)
    assert shake(output[:, :60][:, :, 40:-40]) < 0.1 * shake(frames[:, :60])


def test_most_shake_is_removed_behind_a_large_subject():
    frames = filmed(np.zeros(24))
    subject = make_scene(7, (136, 176), 1).frame(0)[::-1]
    for t, frame in enumerate(frames):
        frame[8:144, 10 + 5 * t :][:, :176] = subject
    output = stabilize_fast(frames)
    before = np.abs(shifts(frames[:, 156:])).mean()
    after = np.abs(shifts(output[:, 156:])).mean()
    assert after < 0.03 * before, (before, after)


def test_smoothing_is_set_in_seconds():
    frames = filmed(60 + 12 * np.sin(np.arange(40) / 5))
    travel = [
        np.ptp(np.cumsum(shifts(stabilize_fast(frames, **options))[:, 0]))
        for options in ({"fps": 60}, {"fps": 30, "smoothing": 1.5}, {"fps": 3})
    ]
    assert travel[0] == pytest.approx(travel[1], abs=0.5)
    assert travel[2] > travel[0] + 10


@pytest.mark.parametrize("kind", ["tripod", "featureless", "no smoothing"])
def test_a_clip_with_nothing_to_remove_comes_out_as_it_went_in(shaky, kind):
    frames = {
        "tripod": shaky[[0] * 6],
        "featureless": np.full_like(shaky[:6], 90),
        "no smoothing": shaky[:6],
    }[kind]
    smoothing = 0 if kind == "no smoothing" else None
    np.testing.assert_array_equal(ovs_jax.stabilize(frames, smoothing=smoothing), frames)


def test_black_bars_stay_where_they_are(shaky, steady):
    output = ovs_jax.stabilize(np.pad(shaky, [(0, 0), (30, 30), (0, 0), (0, 0)]))
    np.testing.assert_array_equal(output, np.pad(steady, [(0, 0), (30, 30), (0, 0), (0, 0)]))


@pytest.mark.parametrize("preset", ["fast", "standard"])
def test_the_border_takes_the_exposure_of_its_frame(scene, shaky, preset):
    frames = shaky[:9] // 2
    frames[4] += 70
    canvas, mask = ovs_jax.expand(frames, pad=40, preset=preset)
    border = mask[4] & ~np.pad(np.ones(SIZE, bool), 40)
    truth = scene.frame(4, 40)[border] // 2 + 70
    assert np.mean(canvas[4][border]) == pytest.approx(np.mean(truth), abs=1.5)


@pytest.mark.parametrize(
    ("dtype", "scale", "preset"), [(np.uint16, 257, "standard"), (np.float64, 1 / 255, "fast")]
)
def test_grey_frames_keep_their_type(shaky, dtype, scale, preset):
    gray = shaky[:8, ..., 1]
    output = ovs_jax.stabilize(list(gray.astype(dtype) * scale), preset=preset)
    assert (output.shape, output.dtype) == (gray.shape, dtype)
    assert psnr(output / scale, ovs_jax.stabilize(gray, preset=preset)) > 50


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda frames: ovs_jax.stabilize(frames[0]), "one picture"),
        (lambda frames: ovs_jax.stabilize([]), "shape"),
        (lambda frames: ovs_jax.stabilize([frames[0], frames[0, 1:]]), "one shape"),
        (lambda frames: ovs_jax.stabilize(np.int64(frames)), "uint8"),
        (lambda frames: ovs_jax.stabilize(frames, fps=0), "fps"),
        (lambda frames: ovs_jax.stabilize(frames, smoothing=-1), "between 0 and 10"),
        (lambda frames: ovs_jax.stabilize(frames, preset="quick"), "choose from best, fast"),
        (
            lambda frames: ovs_jax.stabilize(frames, preset=Config(fine=UNTRAINED)),
            "needs trained weights",
        ),
        (lambda frames: ovs_jax.stabilize(frames, stabilizer="none"), "choose from dense"),
        (lambda frames: ovs_jax.render(frames, identity_warps(3)), "shape"),
        (lambda frames: ovs_jax.render(frames, identity_warps(2) * np.nan), "NaN"),
        (lambda frames: ovs_jax.expand(frames, pad=-1), "pad"),
    ],
)
def test_bad_arguments_are_named(shaky, call, message):
    with pytest.raises(ovs_jax.InputError, match=message):
        call(shaky[:2])


def test_the_path_solver_matches_a_dense_solve():
    moves, count = np.random.default_rng(0).normal(size=(30, 2)) @ (1, 1j), 30
    motion = CameraMotion(np.ones(count, complex), moves, np.ones(count), np.ones(count, bool))
    scales = SmoothingScales.from_smoothing(4)
    found = smooth(motion, scales, np.zeros(count), Correction.none()).offset
    bend = np.diff(np.eye(count), 2, axis=0)
    path = np.cumsum(moves)
    expected = np.linalg.solve(np.eye(count) + 3.4**4 * bend.T @ bend, path)
    np.testing.assert_allclose(path - found, expected, atol=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_the_largest_rectangle_matches_a_search_of_all(seed):
    valid = np.random.default_rng(seed).random((7, 9)) < 0.85
    boxes = (valid[top:bottom, left:right] for top, bottom, left, right in np.ndindex(8, 8, 10, 10))
    in_pixels = np.multiply(largest_rectangle(valid), (9, 7, 9, 7))
    left, top, width, height = np.round(in_pixels).astype(int)
    assert valid[top : top + height, left : left + width].all()
    assert width * height == max(box.size for box in boxes if box.all())


def test_the_paper_preset_widens_a_frame_with_its_shipped_weights():
    scene = make_scene(2, (96, 96), 2, shake=0, pan=(6, 0), parallax=0, movers=0)
    model = load_model("paper", settings={"synthesis.rounds": 1, "canvas.pad": 16})
    canvas, mask = ovs_jax.expand(scene.frames(), pad=16, preset=model)
    np.testing.assert_array_equal(canvas[:, 16:-16, 16:-16], scene.frames())
    border, truth = mask & ~np.pad(np.ones((96, 96), bool), 16), scene.frames(16)
    assert border.sum() > 0.8 * 2 * 6 * 96
    repeated = np.pad(scene.frames(), [(0, 0), (16, 16), (16, 16), (0, 0)], "edge")
    assert psnr(canvas[border], truth[border]) > psnr(repeated[border], truth[border]) + 3


def test_a_frame_too_large_to_index_is_refused():
    with pytest.raises(ovs_jax.InputError, match="52 megapixels"):
        ovs_jax.stabilize(np.broadcast_to(np.uint8(90), (1, 6000, 9000)), preset="fast")
