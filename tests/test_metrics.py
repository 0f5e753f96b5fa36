"""Tests the measures on videos whose answers are known."""

import cv2
import numpy as np
import pytest

from ovs_jax.data.scenes import make_scene
from ovs_jax.evaluation.true_border import border_scores, true_border
from ovs_jax.metrics.faults import faulty_pixels
from ovs_jax.metrics.scores import score
from ovs_jax.metrics.similarity import psnr, ssim_map
from ovs_jax.weights.load import load_model

HEIGHT, WIDTH = 360, 640


@pytest.fixture(scope="module")
def frames():
    return make_scene(1, (HEIGHT, WIDTH), 4, shake=0.005).frames()


def transformed(frame, linear=((1, 0), (0, 1)), shift=(0, 0)):
    """Applies a linear map (2, 2) about the frame's centre, and then a shift in pixels."""
    size = frame.shape[1::-1]
    center = (np.array(size) - 1) / 2
    matrix = np.column_stack([linear, center - np.dot(linear, center) + shift])
    flags = cv2.INTER_LANCZOS4  # Cubic interpolation misplaces a fractional shift by up to 0.05 px.
    return cv2.warpAffine(frame, matrix, size, flags=flags, borderMode=cv2.BORDER_REFLECT)


def test_identity_scores_one(frames):
    scores = score(frames, frames)
    for measure in ("cropping", "distortion", "sharpness"):
        assert scores[measure] == pytest.approx(1, abs=1e-3)
    assert scores["holes"] == 0
    assert scores["unmatched"] == 0


@pytest.mark.parametrize("zoom", [1.25, 1.9])
@pytest.mark.parametrize("saved_size", [(640, 360), (400, 300), (1280, 720)])
def test_a_zoom_scores_its_cropping_at_any_saved_size(frames, zoom, saved_size):
    zoomed = [transformed(frame, np.eye(2) * zoom) for frame in frames]
    scores = score(frames, [cv2.resize(frame, saved_size) for frame in zoomed])
    assert scores["cropping"] == pytest.approx(1 / zoom, abs=0.003)
    assert scores["distortion"] == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize(
    ("linear", "expected"),
    [
        pytest.param([[1.1, 0], [0, 1]], 1 / 1.1, id="stretch"),
        pytest.param([[1, 0.1], [0, 1]], (np.hypot(1, 0.05) - 0.05) ** 2, id="shear"),
        pytest.param([[0.8, -0.6], [0.6, 0.8]], 1, id="rotation"),
    ],
)
def test_distortion_is_the_worst_frames_ratio_of_singular_values(frames, linear, expected):
    results = [*frames[:3], transformed(frames[3], linear)]
    assert score(frames, results)["distortion"] == pytest.approx(expected, abs=0.003)


def test_a_slow_sinusoid_is_stable_and_a_fast_one_is_not(shaky):
    def score_sinusoid(cycles):
        shifts = 4 * np.sin(2 * np.pi * cycles * np.arange(64) / 64)
        clip = [transformed(shaky[0], shift=(shift, 0)) for shift in shifts]
        return score(clip, clip)

    slow = score_sinusoid(cycles=1)
    assert slow["stability"] > 0.99
    assert slow["jitter"] < 0.1

    fast = score_sinusoid(cycles=16)
    assert fast["stability"] < 0.01
    # At a width of 640 the amplitude is 8, and the second difference is 0, -16, 0, 16.
    assert fast["jitter"] == pytest.approx(8, rel=0.02)
    assert fast["sway"] == pytest.approx(8 / np.sqrt(2), rel=0.02)


def test_black_borders_show_as_holes(frames):
    results = frames.copy()
    results[:, :, : WIDTH // 10] = 0
    assert score(frames, results)["holes"] == pytest.approx(0.1, abs=1e-4)


def test_frames_that_do_not_match_or_pair_are_counted(frames):
    noise = np.random.default_rng(0).integers(0, 256, frames[0].shape, np.uint8)
    scores = score(frames, [frames[0], noise, frames[2]])
    assert scores["frames"] == 3
    assert scores["unpaired"] == 1
    assert scores["unmatched"] == pytest.approx(1 / 3)


def test_a_blank_clip_cannot_be_measured(frames):
    blank = np.full_like(frames, 80)
    scores = score(blank, blank)
    for measure in ("cropping", "jitter", "stability"):
        assert scores[measure] is None
    assert scores["unmatched"] == 1


def test_border_scores_of_a_known_error(frames):
    truths = list(frames // 2)
    outputs = [truth + error for truth, error in zip(truths, (5, 0, 5, 0), strict=True)]
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[:, :30] = True
    scores = border_scores(outputs, truths, [mask] * len(truths))
    assert scores["psnr"] == pytest.approx(psnr(12.5), abs=0.01)
    assert scores["flicker"] == pytest.approx(5, abs=0.01)
    assert scores["border_sharpness"] == pytest.approx(1, abs=0.01)


def test_a_fault_is_wrong_content_or_lost_detail_and_not_a_small_shift():
    blocks = np.random.default_rng(0).integers(0, 256, (20, 20, 1), np.uint8)
    truth = blocks.repeat(4, 0).repeat(4, 1).repeat(3, 2)
    scored = np.zeros((80, 80), bool)
    scored[10:70, 10:40] = True

    def faulty_share(output, truth=truth, scored=scored):
        return faulty_pixels(output, truth, scored).sum() / scored.sum()

    assert faulty_share(np.roll(truth, (2, -2), (0, 1))) == 0
    assert faulty_share(np.roll(truth, 8, 1)) > 0.9
    assert faulty_share(np.where(scored[..., None], truth, 255 - truth)) == 0
    faint = truth // 4  # No mush of it is 25 levels off.
    assert faulty_share(faint + 20, faint) == 0
    assert faulty_share(cv2.blur(faint, (25, 1)), faint) > 0.5
    assert faulty_share(255 - truth, scored=scored & (np.arange(80) < 16)) == 0  # Half a window.


def test_ssim_of_flat_pictures_is_its_luminance_term():
    expected = (2 * 100 * 50 + 2.55**2) / (100**2 + 50**2 + 2.55**2)
    ssim = ssim_map(np.full((20, 20), 100), np.full((20, 20), 50))
    np.testing.assert_allclose(ssim, expected, atol=1e-3)


def test_under_parallax_the_true_border_ranks_ovs_over_mosaic_over_replicate():
    frames = make_scene(4, (260, 400), 16, shake=0.02, pan=(2, 0), parallax=1).frames()
    scores = true_border(frames, load_model())
    assert scores["OVS*"]["psnr"] > scores["mosaic"]["psnr"] + 2
    assert scores["mosaic"]["psnr"] > scores["replicate"]["psnr"] + 2.5
    assert scores["OVS*"]["flicker"] < scores["mosaic"]["flicker"]
