"""`evaluate.py --hosts`, which adds OVS to another stabiliser's videos or warps."""

import base64
import json
import re
import shutil

import cv2
import numpy as np
import pytest

import ovs_jax
from ovs_jax.cli.evaluate import main as evaluate_main
from ovs_jax.evaluation.hosts import WarpFormat, open_host_warps, warp_formats
from ovs_jax.video.source import open_source
from ovs_jax.video.writer import write_rgb
from ovs_jax.warps.conventions import convert
from ovs_jax.warps.file import signature
from tests.support import SIZE

MAX_FRAMES = 8


@pytest.fixture(scope="module")
def out_dir(scene, shaky, video, tmp_path_factory):
    """The results for a host's trimmed video, and for another's matrices from output to input."""
    root = tmp_path_factory.mktemp("hosts")
    for folder in ("clips", "videos", "warps"):
        (root / folder).mkdir()
    shutil.copy(video, root / "clips/walk.mp4")
    matrices = np.array(scene.shake[:12])
    np.save(root / "warps/walk.npy", np.linalg.inv(matrices))
    steady = map(cv2.warpPerspective, shaky[:6], matrices, [SIZE[::-1]] * 6)
    zoomed = (cv2.resize(frame[18:-18, 32:-32], SIZE[::-1]) for frame in steady)
    write_rgb(zoomed, root / "videos/walk_Net.mp4")
    arguments = ["--nus_dir", root / "clips", "--out_dir", root / "out", "--preset", "fast"]
    arguments += ["--hosts", root / "videos", f"dense={root / 'warps'}", "--max_frames", MAX_FRAMES]
    arguments += ["--host_conventions", "dense=inverse-matrix"]
    assert evaluate_main([str(argument) for argument in arguments]) == 0
    return root / "out"


@pytest.fixture(scope="module")
def scores(out_dir):
    records = json.loads((out_dir / "results.json").read_text())["clips"]
    return {record["method"]: record for record in records}


@pytest.mark.parametrize(("host", "frames"), [("Net", 6), ("dense (host)", MAX_FRAMES)])
def test_a_host_has_three_rows_on_its_own_path(scores, host, frames):
    given, ovs, ovs_star = rows = [scores[host + ending] for ending in ("", "+OVS", "+OVS*")]
    assert [row["pipeline"] for row in rows] == ["external", "fast", "fast"]
    assert {(row["frames"], row["max_frames"]) for row in rows} == {(frames, MAX_FRAMES)}
    assert given["cropping"] < ovs["cropping"] <= ovs_star["cropping"] + 1e-3
    assert ovs_star["cropping"] == pytest.approx(1, abs=0.01)
    assert ovs["unseen"] == 0
    assert max(row["jitter"] for row in rows) < 0.1 * scores["input"]["jitter"]


def test_a_hosts_video_is_scored_as_it_is(scores):
    assert scores["Net"]["cropping"] == pytest.approx(0.8, abs=0.005)
    assert scores["Net"]["unpaired"] == 2


def test_the_report_shows_the_same_frames_with_the_border_marked(out_dir, scores):
    sections = (out_dir / "report.html").read_text().split("<h3>")[1:]
    assert len(sections) == 2
    is_marked = dict.fromkeys(scores, False)
    for section in sections:
        pictures = re.findall(r'alt="(.*?): frame (\d+)" src=".*?base64,(.*?)"', section)
        numbers = {method: number for method, number, _ in pictures}
        assert len({numbers[method] for method in scores if not method.startswith("Net")}) == 1
        assert numbers["Net"] == numbers["input"] or "lacks" in section
        for method, _, jpeg in pictures:
            picture = cv2.imdecode(np.frombuffer(base64.b64decode(jpeg), np.uint8), 1)
            blue, green, red = cv2.split(picture.astype(np.int16))
            is_marked[method] |= np.count_nonzero(np.minimum(red, blue) - green > 90) > 30
    assert is_marked["dense+OVS*"]
    assert is_marked["dense (host)+OVS*"]
    assert not any(is_marked[method] for method in ("input", "Net", "dense", "dense (host)"))


def test_a_hosts_warps_must_fit_the_clip(video, tmp_path):
    np.save(tmp_path / "half.npy", [np.eye(3)] * 6)
    with pytest.raises(ovs_jax.InputError, match="6 warps for 12 frames"):
        open_host_warps(tmp_path / "half.npy", video, WarpFormat(), max_frames=4)

    frames = open_source(video).rgb()
    gray = np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames])
    signatures = np.stack([signature(frame) for frame in gray])
    meshes = np.full((12, 2, 2, 2), 0.1, np.float32)
    warps = ovs_jax.Warps(meshes, SIZE, (10, 10, 0, 0), signatures)
    warps.save(tmp_path / "ours.npz")
    (mesh,) = open_host_warps(tmp_path / "ours.npz", video, WarpFormat(), max_frames=1)()
    np.testing.assert_array_equal(mesh, next(convert(warps[0][None], SIZE)))
    warps[::-1].save(tmp_path / "other.npz")
    with pytest.raises(ovs_jax.InputError, match="another clip"):
        open_host_warps(tmp_path / "other.npz", video, WarpFormat(), max_frames=1)


def test_a_format_is_given_for_one_host_or_for_all():
    formats = warp_formats(["A", "B"], [("A", "stabnet"), ("", "grid")], [("A", (288, 512))])
    assert formats == {"A": ("stabnet", (288, 512)), "B": ("grid", None)}
    with pytest.raises(ovs_jax.InputError, match="no host 'C'"):
        warp_formats(["A"], [("C", "grid")], [])
    with pytest.raises(ovs_jax.InputError, match="no convention 'flow'"):
        warp_formats(["A"], [("", "flow")], [])
