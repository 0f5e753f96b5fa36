"""Results that are trimmed, offset or lack frames: their timing, their scores and their refill."""

import json

import av
import cv2
import numpy as np
import pytest

import ovs_jax
from ovs_jax.cli.main import main
from ovs_jax.data.scenes import make_scene
from ovs_jax.metrics import timing
from ovs_jax.metrics.scores import score
from ovs_jax.metrics.timing import match_in_time, take_frames
from ovs_jax.video.retime import retime
from ovs_jax.video.source import open_source
from ovs_jax.video.writer import write_rgb
from tests.support import SIZE

ALL = np.arange(36)


@pytest.fixture(scope="module")
def street():
    """A scene with depth and moving objects, so that no two frames are a warp apart."""
    return make_scene(2, SIZE, len(ALL), shake=0.015, pan=(2, 0), parallax=1, movers=3)


@pytest.fixture(scope="module")
def frames(street):
    return street.frames()


@pytest.fixture(scope="module")
def results(street, frames):
    """The frames without their shake, zoomed by 1.2."""
    height, width = SIZE
    zoom = np.vstack([cv2.getRotationMatrix2D((width / 2, height / 2), 0, 1.2), (0, 0, 1)])
    matrices = zoom @ np.array(street.shake)
    pairs = zip(frames, matrices, strict=True)
    return np.stack([cv2.warpPerspective(*pair, (width, height)) for pair in pairs])


@pytest.mark.parametrize(
    "shown",
    [
        pytest.param(ALL[9:21], id="trimmed"),
        pytest.param(ALL[1::2], id="half the rate"),
        pytest.param(np.delete(ALL[:20], [3, 9, 10, 15]), id="dropped"),
        pytest.param(np.r_[2:8, 26:32], id="cut"),
        pytest.param(np.r_[2:8, 7:12], id="repeated"),
    ],
)
def test_each_frame_finds_the_one_that_it_was_made_from(frames, results, shown):
    found = match_in_time(lambda: frames, results[shown])
    np.testing.assert_array_equal(found.indices, shown)
    assert found.paired.all()


def test_a_graded_result_is_matched_too(frames, results):
    faded = (0.6 * results[4:24:2] + 60).astype(np.uint8)
    np.testing.assert_array_equal(match_in_time(lambda: frames, faded).indices, ALL[4:24:2])


def test_a_video_longer_than_the_window_and_the_history(frames, results, shaky, monkeypatch):
    monkeypatch.setattr(timing, "_WINDOW", 24)
    monkeypatch.setattr(timing, "_BEHIND", 8)
    monkeypatch.setattr(timing, "_HISTORY", 3)
    found = match_in_time(lambda: [*shaky[:28], *frames], results[12:20])
    np.testing.assert_array_equal(found.indices, 28 + ALL[12:20])


def test_frames_that_the_original_lacks_are_not_scored(frames, results):
    found = match_in_time(lambda: frames[3:12], results[:14])
    np.testing.assert_array_equal(np.flatnonzero(found.paired), ALL[3:12])
    scores = score(frames[3:12], results[:14], found)
    assert scores == {**score(frames[3:12], results[3:12]), "unpaired": 5}


def test_frames_pair_off_in_order_where_the_pictures_do_not_tell(frames):
    for clip in (np.repeat(frames[:1], 10, axis=0), np.zeros_like(frames[:10])):
        found = match_in_time(lambda clip=clip: clip, clip)
        np.testing.assert_array_equal(found.indices, ALL[:10])


def test_frames_are_taken_without_reading_on():
    letters = iter("abcdef")
    assert list(take_frames(letters, [1, 1, 3])) == ["b", "b", "d"]
    assert next(letters) == "e"


def test_refill_of_arrays_has_the_results_frames(frames, results):
    shown = ALL[4:20:2]
    output = ovs_jax.refill(frames, results[shown], preset="fast")
    scores = score(frames[shown], output)
    assert (scores["frames"], scores["unpaired"]) == (len(shown), 0)
    assert scores["cropping"] > 0.98
    assert scores["jitter"] < 1.1 * score(frames[shown], results[shown])["jitter"]


def test_refill_and_score_of_files_at_half_the_rate(frames, results, tmp_path, capsys):
    original, given, output = (str(tmp_path / f"{name}.mp4") for name in ("in", "given", "out"))
    write_rgb(frames, tmp_path / "in.mp4")
    write_rgb(results[6:22:2], tmp_path / "given.mp4")
    assert main(["refill", original, given, "-o", output, "--preset", "fast", "-q"]) == 0
    with av.open(output) as container:
        times = [frame.time for frame in container.decode(video=0)]
    np.testing.assert_allclose(times, np.arange(8) / 15, atol=1e-4)

    for result, cropping in ((given, 1 / 1.2), (output, 1)):
        capsys.readouterr()
        assert main(["score", original, result, "--json"]) == 0
        scores = json.loads(capsys.readouterr().out)
        assert (scores["frames"], scores["unpaired"], scores["unmatched"]) == (8, 28, 0)
        assert scores["cropping"] == pytest.approx(cropping, abs=0.01)


def test_frames_keep_their_times_and_the_sound_is_cut_to_them(video):
    source = open_source(video)
    part, stamps = retime(source, np.array([3, 4, 4, 5, 6, 9]))
    in_frames = stamps * float(source.first.time_base) * 30
    np.testing.assert_allclose(in_frames.T, [[3, 4, 4.5, 5, 6, 9], [1, 0.5, 0.5, 1, 3, 1]])
    assert (part.zero, *part.span) == pytest.approx((3 / 30, 3 / 30, 10 / 30))
    assert retime(source, np.arange(12))[0] is source
