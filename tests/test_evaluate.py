"""Tests `evaluate.py` and `ovs-jax benchmark`: finding clips, averaging, caching and the output."""

import contextlib
import csv
import json
import pickle
import re
import shutil
from unittest import mock

import cv2
import numpy as np
import pytest

from ovs_jax.cli.evaluate import main as evaluate_main
from ovs_jax.cli.main import main as ovs_jax_main
from ovs_jax.evaluation import scoring, variants
from ovs_jax.evaluation.dataset import attach_peers, find_clips
from ovs_jax.evaluation.latex import as_latex
from ovs_jax.evaluation.summary import ALL_CLIPS, FIVE_CATEGORY_MEAN, method_means
from ovs_jax.evaluation.table import Table, as_markdown
from ovs_jax.pipeline.analyze import canvas_for
from ovs_jax.pipeline.stabilize import leave_unmoved
from ovs_jax.runtime.spool import Spool
from ovs_jax.types import FrameMotion, PairMotion
from ovs_jax.video.writer import write_rgb
from ovs_jax.weights.load import load_model
from tests.support import SIZE, finish, loopback_pair

MARKUP_NAME = "=1+1 <b>&|_%"  # A spreadsheet, HTML, Markdown and LaTeX would each interpret it.


def touch(root, *names):
    """Makes empty files, and the folders that they need."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def run_evaluation(folder, out_dir, *options, status=0):
    """Runs `evaluate.py` with the fast preset, checks its exit status, and returns results.json."""
    arguments = ["--nus_dir", folder, "--out_dir", out_dir, "--preset", "fast", *options]
    assert evaluate_main([str(argument) for argument in arguments]) == status
    return json.loads((out_dir / "results.json").read_text())


def peers_by_clip(clips):
    return {clip.key: list(clip.peers) for clip in clips}


@pytest.fixture
def nus(tmp_path, video):
    """A folder laid out as NUS is, with one clip."""
    (tmp_path / "nus/Regular").mkdir(parents=True)
    shutil.copy(video, tmp_path / "nus/Regular/0.mp4")
    return tmp_path / "nus"


def test_nus_is_found_as_people_unpack_it(tmp_path):
    touch(tmp_path / "Regular/Regular", "10.avi", "2.avi", "2stb.avi", "._2.avi")
    touch(tmp_path / "Regular", "notes.txt", "__MACOSX/Regular/2.avi")
    touch(tmp_path / "x/QUICK_ROTATION", "0.AVI", "0STB.AVI")
    touch(tmp_path / "mine", "a.mp4", "a.mov")
    touch(tmp_path / "Crowd", "3stb.avi")
    assert peers_by_clip(find_clips(tmp_path)) == {
        ("Regular", "2"): ["Bundled"],
        ("Regular", "10"): [],
        ("QuickRotation", "0"): ["Bundled"],
        ("mine", "mine/a.mp4"): [],
        ("mine", "mine/a.mov"): [],
    }


def test_peers_results_are_matched_by_name(tmp_path):
    touch(tmp_path / "nus", "Regular/1.avi", "Regular/10.avi", "Crowd/1.avi")
    touch(tmp_path / "nus/mine", "dog.mp4", "dog_park.mp4")
    touch(tmp_path / "a", "regular/1.mp4", "dog_park.mp4", "mine/dog.mp4")
    touch(tmp_path / "b", "Regular_10_meshflow.m4v", "Crowd_1_difrint.mp4", "1.mp4")
    clips = find_clips(tmp_path / "nus")
    attach_peers(clips, [f"Theirs={tmp_path / 'a'}", str(tmp_path / "b")])
    assert peers_by_clip(clips) == {
        ("Crowd", "1"): ["difrint"],
        ("mine", "dog"): ["Theirs"],
        ("mine", "dog_park"): ["Theirs"],
        ("Regular", "1"): ["Theirs"],
        ("Regular", "10"): ["meshflow"],
    }


def test_the_five_category_mean_weighs_categories_alike_and_leaves_out_zooming():
    clips = [
        ("Regular", "0", 1),
        ("Regular", "1", 0),
        ("QuickRotation", "2", 1),
        ("Parallax", "3", 1),
        ("Crowd", "4", 1),
        ("Running", "5", 1),
        ("Zooming", "6", 0),
    ]
    records = [
        {"category": category, "clip": name, "table": "main", "method": "m", "cropping": cropping}
        for category, name, cropping in clips
    ]
    means = {mean["over"]: mean["cropping"] for mean in method_means(records)}
    assert means[FIVE_CATEGORY_MEAN] == pytest.approx(0.9)
    assert means[ALL_CLIPS] == pytest.approx(5 / 7)
    assert FIVE_CATEGORY_MEAN not in {mean["over"] for mean in method_means(records[:3])}


def test_every_output_with_a_peer_a_broken_clip_and_markup_in_a_name(nus, shaky, tmp_path, capsys):
    zoomed = [cv2.resize(frame[18:-18, 32:-32], (480, 270)) for frame in shaky[:12]]
    write_rgb(zoomed, nus / "Regular/0stb.avi")
    (nus / f"Regular/{MARKUP_NAME}.mp4").write_text("not a video")
    results = run_evaluation(nus, tmp_path / "out", "--true_border", status=1)
    assert results["versions"]["jax"]

    scores = {record["method"]: record for record in results["clips"] if record["clip"] == "0"}
    main_methods = ["input", "Bundled", "dense", "dense+OVS", "dense+OVS*"]
    assert list(scores) == [*main_methods, "replicate", "mosaic", "OVS*"]
    assert scores["Bundled"]["cropping"] == pytest.approx(0.8, abs=0.005)
    assert scores["dense"]["cropping"] < scores["dense+OVS"]["cropping"]
    assert scores["dense+OVS"]["cropping"] <= scores["dense+OVS*"]["cropping"] + 1e-3
    assert scores["dense"]["unseen"] == scores["dense+OVS"]["unseen"] == 0
    assert scores["dense+OVS*"]["jitter"] < 0.1 * scores["input"]["jitter"]

    means = {(mean["method"], mean["over"]): mean for mean in results["means"]}
    input_mean = means["input", "all clips"]
    assert (input_mean["clips"], input_mean["scored"], input_mean["failed"]) == (2, 1, 1)

    printed = capsys.readouterr().out
    for text in ("1/2, 1 failed", "not a video", "DUT+OVS* (quoted)", "not the paper's system"):
        assert text in printed
    pipelines = [record["pipeline"] for record in scores.values()]
    assert pipelines == ["none", "external", "fast", "fast", "fast", "none", "none", "fast"]

    with (tmp_path / "out/results.csv").open() as file:
        assert {row["clip"] for row in csv.DictReader(file)} == {"0", "'" + MARKUP_NAME}

    page = (tmp_path / "out/report.html").read_text()
    for text in ("=1+1 &lt;b&gt;&amp;", "<polyline", "data:image/jpeg"):
        assert text in page
    assert "<b>" not in page
    assert "://" not in page


def test_names_stay_text_in_markdown_and_latex():
    table = Table("T", ["name"], [[MARKUP_NAME + "\\input{x}\n"]])
    markdown = r"| =1+1 \<b\>\&\|\_%\\input{x}\\n |"
    latex = r"\textless{}b\textgreater{}\&\textbar{}\_\%\textbackslash{}input\{x\}"
    assert markdown in as_markdown(table)
    assert latex in as_latex(table)


def test_a_run_resumes_but_never_reuses_what_was_made_differently(nus, shaky, tmp_path):
    def evaluate(max_frames, expected_measurements):
        with mock.patch.object(scoring, "measure_clip", wraps=scoring.measure_clip) as measure_clip:
            results = run_evaluation(nus, tmp_path / "out", "--max_frames", max_frames)
        assert measure_clip.call_count == expected_measurements
        return results["clips"]

    records = evaluate(max_frames=3, expected_measurements=4)
    assert evaluate(max_frames=3, expected_measurements=0) == records

    cached_result = next((tmp_path / "out/cache").iterdir())
    cached_result.unlink()
    assert evaluate(max_frames=3, expected_measurements=1) == records

    evaluate(max_frames=4, expected_measurements=4)
    write_rgb(shaky[20:24], nus / "Regular/0.mp4")
    evaluate(max_frames=4, expected_measurements=4)


def test_the_ablations(nus, four_clips, tmp_path):
    options = ["--ablations", "alignment", "iterations", "--max_frames", 4]
    options += ["--deepstab_dir", four_clips, "--validation_pairs", 2]
    results = run_evaluation(nus, tmp_path / "out", *options)

    cropping = {record["method"]: record["cropping"] for record in results["clips"]}
    assert cropping["0 iterations"] == pytest.approx(cropping["dense"], abs=0.005)
    for method in ("5 iterations", "15 iterations", "coarse only", "one homography"):
        assert cropping[method] > cropping["dense"]

    crop_scores = results["validation_crops"]
    assert list(crop_scores) == [
        "one homography",
        "coarse only",
        "fine only",
        "coarse and fine",
    ]
    assert crop_scores["coarse and fine"]["psnr"] > crop_scores["fine only"]["psnr"]


def test_two_hosts_with_two_devices_share_the_clips(four_clips, tmp_path, script):
    options = ("--nus_dir", four_clips, "--max_frames", 3, "--preset", "fast")
    out_dirs = [tmp_path / "host0", tmp_path / "host1"]
    processes = [
        script("evaluate.py", *options, "--out_dir", out_dir, *cluster, devices=2)
        for out_dir, cluster in zip(out_dirs, loopback_pair(), strict=True)
    ]
    for process in processes:
        finish(process)
    for out_dir in out_dirs:
        assert len(list((out_dir / "cache").iterdir())) == 8  # Two clips, and four methods.

    on_two_hosts = json.loads((out_dirs[0] / "results.json").read_text())
    on_one_host = run_evaluation(four_clips, tmp_path / "one", "--max_frames", 3)
    assert on_two_hosts["clips"] == on_one_host["clips"]


SLOW_HOST = """
import sys
import time
from ovs_jax.evaluation import evaluate
from ovs_jax.runtime import devices

process = int(sys.argv[6])
devices.join(devices.Cluster(coordinator=sys.argv[2], processes=2, process=process))
devices.gather_json = lambda records: print("gathers at", time.time()) or []
time.sleep(2 * process)
print("finishes at", time.time())
evaluate._gather_records([], [])
"""


@pytest.mark.jax_interfaces
def test_no_host_starts_a_collective_before_the_slowest_has_finished(tmp_path, script):
    (tmp_path / "host.py").write_text(SLOW_HOST)
    processes = [script(tmp_path / "host.py", *cluster) for cluster in loopback_pair()]
    outputs = "".join(map(finish, processes))
    finishes = [float(time) for time in re.findall(r"finishes at (\S+)", outputs)]
    gathers = [float(time) for time in re.findall(r"gathers at (\S+)", outputs)]
    assert len(gathers) == 2
    assert min(gathers) >= max(finishes)


def test_flows_at_the_papers_stride_never_wait_on_disk(shaky, monkeypatch):
    stored = []

    def analyze(records, clip, controls):
        """Stands in for the aligner, which would take seconds to compile at this stride."""
        for record in records:
            canvas = canvas_for(clip, record.bars, controls.model.config)
            no_subject = np.zeros(canvas.shape, bool)
            motion = FrameMotion(np.float32(1 / 30), PairMotion.broken(canvas), subject=no_subject)
            yield record.without_pixels()._replace(canvas=canvas, motion=motion)

    def spool(records):
        records = list(records)
        stored.extend(len(pickle.dumps(record)) for record in records)
        return Spool(records)

    def render(records, clip, controls):
        return (record._replace(unseen=np.zeros(SIZE, bool)) for record in records)

    monkeypatch.setattr(variants, "analyze", analyze)
    monkeypatch.setattr(variants, "smooth_camera", lambda records, *_: leave_unmoved(records))
    monkeypatch.setattr(variants, "render", render)
    monkeypatch.setattr(variants, "Spool", spool)
    model = load_model("fast", settings={"canvas.stride": 1, "synthesis.schedule": "iterative"})
    with contextlib.closing(variants.Variants(lambda: shaky[:3])) as clip:
        for crop_mode in ("ovs*", "ovs", "cropped"):
            assert len(list(clip.render(model, model, crop_mode))) == 3
    assert len(stored) == 3  # One analysis serves all three.
    assert max(stored) < 10_000  # A frame's flows have 1.8 MB.


def test_the_benchmark_runs_beside_vidstab(nus, capsys):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg with vid.stab")
    assert ovs_jax_main(["benchmark", str(nus)]) == 0
    last_row = capsys.readouterr().out.splitlines()[-1]
    label, cropping, _holes, _unseen, _unmatched, jitter_over_vidstab, *_ = last_row.split()
    assert label == "mean"
    assert float(cropping) == pytest.approx(1, abs=0.01)
    assert float(jitter_over_vidstab) < 0.45
    spoiled_percent = last_row.split()[-1]
    assert float(spoiled_percent) < 10
