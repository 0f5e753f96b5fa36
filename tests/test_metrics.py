"""The measures, on videos whose answers are known."""

import cv2
import numpy as np
import pytest

from ovs_jax.data.scenes import make_scene
from ovs_jax.evaluation import true_border
from ovs_jax.metrics.scores import score
from ovs_jax.metrics.similarity import psnr, ssim_map
from ovs_jax.weights.load import load_model


@pytest.fixture(scope="module")
def frames():
    return make_scene(1, (360, 640), 4, shake=0.005).frames()


def moved(frame, linear=((1, 0), (0, 1)), shift=(0, 0)):
    center = (np.array(frame.shape[1::-1]) - 1) / 2
    matrix = np.column_stack([linear, center - np.dot(linear, center) + shift])
    return cv2.warpAffine(
        frame, matrix, frame.shape[1::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )


def test_identity_scores_one(frames):
    scores = score(frames, frames)
    assert [scores[name] for name in ("cropping", "distortion", "sharpness")] == pytest.approx(
        [1, 1, 1], abs=1e-3
    )
    assert (scores["holes"], scores["unmatched"]) == (0, 0)


@pytest.mark.parametrize("zoom", [1.25, 1.9])
@pytest.mark.parametrize("saved_size", [(640, 360), (400, 300), (1280, 720)])
def test_a_zoom_scores_its_cropping_at_any_saved_size(frames, zoom, saved_size):
    scores = score(
        frames, [cv2.resize(moved(frame, np.eye(2) * zoom), saved_size) for frame in frames]
    )
    assert (scores["cropping"], scores["distortion"]) == pytest.approx((1 / zoom, 1), abs=0.003)


@pytest.mark.parametrize(
    ("linear", "expected"),
    [
        ([[1.1, 0], [0, 1]], 1 / 1.1),
        ([[1, 0.1], [0, 1]], (np.hypot(1, 0.05) - 0.05) ** 2),
        ([[0.8, -0.6], [0.6, 0.8]], 1),
    ],
    ids=["stretch", "shear", "rotation"],
)
def test_distortion_is_the_worst_frames_ratio_of_singular_values(frames, linear, expected):
    assert score(frames, [*frames[:3], moved(frames[3], linear)])["distortion"] == pytest.approx(
        expected, abs=0.003
    )


def test_a_slow_sinusoid_is_stable_and_a_fast_one_is_not(shaky):
    def waving(cycles):
        clip = [
            moved(shaky[0], shift=(4 * np.sin(2 * np.pi * cycles * t / 64), 0)) for t in range(64)
        ]
        return score(clip, clip)

    slow, fast = waving(1), waving(16)
    assert slow["stability"] > 0.99
    assert fast["stability"] < 0.01
    # At a width of 640 the amplitude is 8; the fast wave's second difference is 0, -16, 0, 16.
    assert (fast["jitter"], fast["sway"]) == pytest.approx((8, 8 / np.sqrt(2)), rel=0.02)
    assert slow["jitter"] < 0.2


def test_black_borders_show_as_holes(frames):
    assert score(frames, frames * (np.arange(640) >= 64)[:, None])["holes"] == pytest.approx(
        0.1, abs=1e-4
    )


def test_frames_that_do_not_match_or_pair_are_counted(frames):
    noise = np.random.default_rng(0).integers(0, 256, frames[0].shape, np.uint8)
    scores = score(frames, [frames[0], noise, frames[2]])
    assert (scores["frames"], scores["unpaired"], scores["unmatched"]) == (
        3,
        1,
        pytest.approx(1 / 3),
    )
    blank = np.full_like(frames, 80)
    assert [
        score(blank, blank)[name] for name in ("cropping", "jitter", "stability", "unmatched")
    ] == [
        None,
        None,
        None,
        1,
    ]


def test_border_scores_of_a_known_error(frames):
    truths, masks = list(frames // 2), [np.arange(640) * np.ones((360, 1)) < 30] * 4
    scores = true_border.border_scores(
        [truth + error for truth, error in zip(truths, (5, 0, 5, 0), strict=True)], truths, masks
    )
    assert (scores["psnr"], scores["flicker"], scores["border_sharpness"]) == pytest.approx(
        (psnr(12.5), 5, 1), abs=0.01
    )


def test_ssim_of_flat_pictures_is_its_luminance_term():
    expected = (2 * 100 * 50 + 2.55**2) / (100**2 + 50**2 + 2.55**2)
    np.testing.assert_allclose(
        ssim_map(np.full((20, 20), 100), np.full((20, 20), 50)), expected, atol=1e-3
    )


def test_under_parallax_the_true_border_ranks_ovs_over_mosaic_over_replicate():
    frames = make_scene(4, (260, 400), 16, shake=0.02, pan=(2, 0), parallax=1).frames()
    scores = true_border.true_border(frames, load_model("fast"))
    assert scores["OVS*"]["psnr"] > scores["mosaic"]["psnr"] + 1.5 > scores["replicate"]["psnr"] + 4
    assert scores["OVS*"]["flicker"] < scores["mosaic"]["flicker"]
