"""The controls of `stabilize`, in Python and on the command line."""

import json
import shutil

import cv2
import numpy as np
import pytest

import ovs_jax
from ovs_jax.cli.main import main
from ovs_jax.data.scenes import make_scene
from ovs_jax.metrics.scores import score
from ovs_jax.orientation import Orientation
from ovs_jax.pipeline.paint import beside
from ovs_jax.video.source import open_source
from tests.support import SIZE, psnr, shake, shifts


def stabilize(frames, **options):
    return ovs_jax.stabilize(frames, preset="fast", **options)


def command(*arguments):
    return main(["stabilize", *map(str, arguments), "--preset", "fast"])


@pytest.fixture(scope="module")
def clip(shaky):
    frames = np.maximum(shaky[:12], 40)
    return frames, stabilize(frames), stabilize(frames, view="mask")[..., 0] > 0


def test_a_black_border_and_a_tint_change_only_the_synthesised_pixels(clip):
    frames, steady, mask = clip
    assert 0.01 < mask.mean() < 0.1
    black, tinted = stabilize(frames, border="black"), stabilize(frames, view="tint")
    for output in (black, tinted):
        np.testing.assert_array_equal(output[~mask], steady[~mask])
    assert not black[mask].any()
    assert np.abs(tinted[mask] - (steady[mask] / 2 + (127, 0, 127))).max() <= 1


def test_cropping_zooms_just_enough_and_a_limit_mixes_it_with_synthesis(clip):
    frames, _, mask = clip
    assert not stabilize(frames, border="crop", view="mask").any()
    zoom = 1 / score(frames, stabilize(frames, border="crop"))["cropping"]
    assert 0 < (stabilize(frames, max_zoom=zoom - 0.015, view="mask") > 0).mean() < mask.mean() / 4
    limited = stabilize(frames, max_zoom=1.02)
    assert score(frames, limited)["cropping"] == pytest.approx(1 / 1.02, abs=0.005)


def test_a_comparison_has_the_input_on_the_left(clip):
    frames, steady, _ = clip
    comparison = stabilize(frames, view="compare")
    np.testing.assert_array_equal(comparison, np.concatenate([frames, steady], 2))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_comparison_is_side_by_side_once_turned_at_an_odd_size(turns, mirrored):
    pictures = (tuple(np.full(shape, level) for shape in ((5, 7), (3, 4))) for level in (1, 2))
    luma, chroma = beside(*pictures, Orientation(turns, mirrored))
    assert np.rot90(np.fliplr(luma) if mirrored else luma, turns)[0, [0, -1]].tolist() == [1, 2]
    assert chroma.shape == tuple(-(-side // 2) for side in luma.shape)


def test_a_tripod_stands_still():
    frames = make_scene(1, SIZE, 20, pan=(1, 0), parallax=0, movers=0).frames()
    assert np.abs(shifts(stabilize(frames, tripod=True)).sum(0)).max() < 0.5


def test_an_ignored_region_has_no_say(shaky, tmp_path):
    frames = shaky[:12].copy()
    frames[:, :, :220] = make_scene(5, SIZE, 12, shake=0.01, parallax=0).frames()[:, ::-1, :220]
    mask = np.zeros((90, 160), np.uint8)
    mask[:, :116] = 255
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    without_mask = stabilize(frames, ignore=None)
    with_mask = stabilize(frames, ignore=tmp_path / "mask.png")
    background = np.s_[..., 245:-10, :]
    assert shake(with_mask[background]) < 0.2 * shake(without_mask[background])


def test_a_burnt_in_box_is_not_copied_into_the_border(shaky):
    frames = shaky[:24].copy()
    frames[:, 3:25, 3:70] = (255, 0, 255)
    frames[:, 9:19, 10:60] = 255
    output, mask = stabilize(frames), stabilize(frames, view="mask")[..., 0] > 0
    is_box = (np.abs(np.int16(output) - (255, 0, 255)) < 60).all(-1)
    assert mask[:, :25, :70].sum() > 1000
    assert (is_box & mask).sum() < 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"border": "blur"}, "synthesize, crop, black"),
        ({"max_zoom": 0.9}, "between 1 and 4"),
        ({"tripod": True, "stabilizer": "dut"}, "one or the other"),
        ({"smoothing_x": 1, "stabilizer": "meshflow"}, "only the dense"),
        ({"ignore": np.ones(SIZE, bool)}, "nearly all"),
        ({"ignore": np.zeros(SIZE[::-1], bool)}, "the other way"),
    ],
)
def test_bad_controls_are_named(shaky, options, message):
    with pytest.raises(ovs_jax.InputError, match=message):
        stabilize(shaky[:2], **options)


def test_many_files_go_on_past_a_bad_one(video, tmp_path, capsys):
    (tmp_path / "bad.mp4").write_text("not a video")
    shutil.copy(video, tmp_path / "again.mov")
    batch = [video, tmp_path / "bad.mp4", tmp_path / "again.mov"]
    assert command(*batch, "-o", tmp_path / "out", "--json") == 1
    printed = capsys.readouterr()
    first, bad, _ = map(json.loads, printed.out.splitlines())
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["again.mov", "shaky.mp4"]
    assert "not a video" in bad["error"]
    assert "1 of 3 files failed" in printed.err
    assert (first["frames"], first["eased"], first["device"]) == (12, [], "cpu")
    assert first["shake_removed"] > 0.9
    assert 0.01 < first["synthesized"] < 0.1
    for inputs, folder in (
        ([video, video], tmp_path / "other"),
        ([video, tmp_path / "again.mov"], tmp_path),
    ):
        assert command(*inputs, "-o", folder, "--overwrite") == 1
    assert (tmp_path / "again.mov").read_bytes() == video.read_bytes()


def test_a_time_range_a_comparison_a_plot_and_the_summary(video, tmp_path, capsys):
    time_range = ("--start", "0:00.1", "--end", "0.3")
    extras = ("--view", "compare", "--plot", tmp_path / "path.png")
    assert command(video, "-o", tmp_path / "part.mp4", *time_range, *extras) == 0
    assert "of the shake; synthesised" in capsys.readouterr().out
    part = open_source(tmp_path / "part.mp4")
    assert part.first.time == 0
    assert psnr(np.array(list(part.rgb()))[:, :, :320], list(open_source(video).rgb())[3:9]) > 33
    assert cv2.imread(str(tmp_path / "path.png")).std() > 10
    assert command(video, "-o", tmp_path / "none.mp4", "--start", "5") == 1
    assert "no frames in that time range" in capsys.readouterr().err
