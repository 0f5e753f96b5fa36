import csv
import json
import shutil

import cv2
import pytest

from ovs_jax.cli.evaluate import main
from ovs_jax.cli.main import main as ovs_jax
from ovs_jax.evaluation import summary
from ovs_jax.evaluation.dataset import attach_peers, find_clips
from ovs_jax.evaluation.table import Table, as_latex, as_markdown
from ovs_jax.metrics import scores as metrics
from ovs_jax.video.writer import write_rgb
from tests.support import finish, loopback_pair

HOSTILE = "=1+1 <b>&|_%"


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def evaluated(folder, out, *options, status=0):
    assert (
        main(
            [
                "--nus_dir",
                str(folder),
                "--out_dir",
                str(out),
                "--preset",
                "fast",
                *map(str, options),
            ]
        )
        == status
    )
    return json.loads((out / "results.json").read_text())


@pytest.fixture
def nus(tmp_path, video):
    (tmp_path / "nus/Regular").mkdir(parents=True)
    shutil.copy(video, tmp_path / "nus/Regular/0.mp4")
    return tmp_path / "nus"


def test_nus_is_found_as_people_unpack_it(tmp_path):
    touch(
        tmp_path,
        "Regular/Regular/10.avi",
        "Regular/Regular/2.avi",
        "Regular/Regular/2stb.avi",
        "Regular/notes.txt",
    )
    touch(
        tmp_path,
        "Regular/__MACOSX/Regular/2.avi",
        "Regular/Regular/._2.avi",
        "x/QUICK_ROTATION/0.AVI",
        "x/QUICK_ROTATION/0STB.AVI",
    )
    touch(tmp_path, "mine/a.mp4", "mine/a.mov", "Crowd/3stb.avi")
    found = {(clip.category, clip.name): list(clip.peers) for clip in find_clips(tmp_path)}
    assert found == {
        ("Regular", "2"): ["Bundled"],
        ("Regular", "10"): [],
        ("QuickRotation", "0"): ["Bundled"],
        ("mine", "mine/a.mp4"): [],
        ("mine", "mine/a.mov"): [],
    }


def test_peers_results_are_matched_by_name(tmp_path):
    touch(
        tmp_path,
        "nus/Regular/1.avi",
        "nus/Regular/10.avi",
        "nus/Crowd/1.avi",
        "nus/mine/dog.mp4",
        "nus/mine/dog_park.mp4",
    )
    touch(
        tmp_path,
        "a/regular/1.mp4",
        "a/dog_park.mp4",
        "a/mine/dog.mp4",
        "b/Regular_10_meshflow.m4v",
        "b/Crowd_1_difrint.mp4",
        "b/1.mp4",
    )
    clips = find_clips(tmp_path / "nus")
    attach_peers(clips, [f"Theirs={tmp_path / 'a'}", str(tmp_path / "b")])
    assert {(clip.category, clip.name): list(clip.peers) for clip in clips} == {
        ("Crowd", "1"): ["difrint"],
        ("mine", "dog"): ["Theirs"],
        ("mine", "dog_park"): ["Theirs"],
        ("Regular", "1"): ["Theirs"],
        ("Regular", "10"): ["meshflow"],
    }


def test_the_five_category_mean_weighs_categories_alike_and_leaves_out_zooming():
    values = [
        ("Regular", 1),
        ("Regular", 0),
        ("QuickRotation", 1),
        ("Parallax", 1),
        ("Crowd", 1),
        ("Running", 1),
        ("Zooming", 0),
    ]
    records = [
        {"category": name, "clip": str(k), "table": "main", "method": "m", "cropping": value}
        for k, (name, value) in enumerate(values)
    ]
    means = {row["over"]: row["cropping"] for row in summary.means(records)}
    assert (means[summary.FIVE], means[summary.ALL]) == pytest.approx((0.9, 5 / 7))
    assert summary.FIVE not in {row["over"] for row in summary.means(records[:3])}


def test_every_output_with_a_peer_a_broken_clip_and_a_hostile_name(nus, shaky, tmp_path, capsys):
    write_rgb(
        [cv2.resize(frame[18:-18, 32:-32], (480, 270)) for frame in shaky[:12]],
        nus / "Regular/0stb.avi",
    )
    (nus / f"Regular/{HOSTILE}.mp4").write_text("not a video")
    results = evaluated(nus, tmp_path / "out", "--true_border", status=1)
    good = {row["method"]: row for row in results["clips"] if row["clip"] == "0"}
    assert list(good) == [
        "input",
        "Bundled",
        "dense",
        "dense+OVS",
        "dense+OVS*",
        "replicate",
        "mosaic",
        "OVS*",
    ]
    assert good["Bundled"]["cropping"] == pytest.approx(0.8, abs=0.005)
    assert (
        good["dense"]["cropping"]
        < good["dense+OVS"]["cropping"]
        <= good["dense+OVS*"]["cropping"] + 1e-3
    )
    assert good["dense"]["unseen"] == good["dense+OVS"]["unseen"] == 0
    assert good["dense+OVS*"]["jitter"] < 0.1 * good["input"]["jitter"]
    mean = next(
        row for row in results["means"] if (row["method"], row["over"]) == ("input", "all clips")
    )
    assert (mean["clips"], mean["scored"], mean["failed"]) == (2, 1, 1)
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("1/2, 1 failed", "not a video", "DUT+OVS* (quoted)"))
    assert results["versions"]["jax"]
    with (tmp_path / "out/results.csv").open() as file:
        assert {row["clip"] for row in csv.DictReader(file)} == {"0", "'" + HOSTILE}
    page = (tmp_path / "out/report.html").read_text()
    assert all(text in page for text in ("=1+1 &lt;b&gt;&amp;", "<polyline", "data:image/jpeg"))
    assert "<b>" not in page
    assert "://" not in page


def test_names_stay_text_in_markdown_and_latex():
    table = Table("T", ["name"], [[HOSTILE + "\\input{x}\n"]])
    assert r"| =1+1 \<b\>\&\|\_%\\input{x}\\n |" in as_markdown(table)
    assert r"\textless{}b\textgreater{}\&\textbar{}\_\%\textbackslash{}input\{x\}" in as_latex(
        table
    )


def test_a_run_resumes_but_never_reuses_what_was_made_differently(
    nus, shaky, tmp_path, monkeypatch
):
    measure, calls = metrics.measure, []
    monkeypatch.setattr(metrics, "measure", lambda *streams: calls.append(1) or measure(*streams))

    def count(*options):
        calls.clear()
        return evaluated(nus, tmp_path / "out", *options)["clips"], len(calls)

    first, made = count("--max_frames", 3)
    assert (made, count("--max_frames", 3)) == (4, (first, 0))
    next((tmp_path / "out/cache").iterdir()).unlink()
    assert count("--max_frames", 3) == (first, 1)
    assert count("--max_frames", 4)[1] == 4
    write_rgb(shaky[20:24], nus / "Regular/0.mp4")
    assert count("--max_frames", 4)[1] == 4


def test_the_ablations(nus, four_clips, tmp_path):
    options = (
        "--ablations",
        "alignment",
        "iterations",
        "--deepstab_dir",
        four_clips,
        "--validation_pairs",
        2,
        "--max_frames",
        4,
    )
    results = evaluated(nus, tmp_path / "out", *options)
    cropping = {row["method"]: row["cropping"] for row in results["clips"]}
    assert cropping["0 iterations"] == pytest.approx(cropping["dense"], abs=0.005)
    assert (
        min(
            cropping[name]
            for name in ("5 iterations", "15 iterations", "coarse only", "one homography")
        )
        > cropping["dense"]
    )
    crops = results["validation_crops"]
    assert list(crops) == ["one homography", "coarse only", "fine only", "coarse and fine"]
    assert crops["coarse and fine"]["psnr"] > crops["fine only"]["psnr"]


def test_two_hosts_with_two_devices_share_the_clips(four_clips, tmp_path, script):
    options = ("--nus_dir", four_clips, "--max_frames", 3)
    hosts = [
        script(
            "evaluate.py",
            *options,
            "--preset",
            "fast",
            "--out_dir",
            tmp_path / f"host{k}",
            *cluster,
            devices=2,
        )
        for k, cluster in enumerate(loopback_pair())
    ]
    for host in hosts:
        finish(host)
    assert [len(list((tmp_path / f"host{k}/cache").iterdir())) for k in (0, 1)] == [8, 8]
    assert (
        json.loads((tmp_path / "host0/results.json").read_text())["clips"]
        == evaluated(four_clips, tmp_path / "one", "--max_frames", 3)["clips"]
    )


def test_the_benchmark_runs_beside_vidstab(nus, capsys):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg with vid.stab")
    assert ovs_jax(["benchmark", str(nus)]) == 0
    mean = capsys.readouterr().out.splitlines()[-1].split()
    assert (mean[0], float(mean[1])) == ("mean", pytest.approx(1, abs=0.01))
    assert float(mean[5]) < 0.45  # Jitter over vid.stab's.
