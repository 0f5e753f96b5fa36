"""`train.py` as real processes, and what its workdir and weights are good for."""

import json
import pickle
import shutil
import signal
import time
from functools import partial
from types import SimpleNamespace

import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest

import ovs_jax
from ovs_jax.alignment.extrapolate import aligned_mask, coarse_view
from ovs_jax.cli.evaluate import main as evaluate
from ovs_jax.cli.main import main as ovs_jax_command
from ovs_jax.cli.train import main
from ovs_jax.ops import edges, splat_mean
from ovs_jax.ops.mesh import densify
from ovs_jax.runtime.devices import replicate
from ovs_jax.runtime.source import source_digest
from ovs_jax.training import checkpoints, loop
from ovs_jax.training.batches import batches, open_splits
from ovs_jax.training.experiment import load_train_config
from ovs_jax.training.stages.pair_samples import training_canvas
from ovs_jax.training.stages.pair_validation import scored_pixels
from ovs_jax.training.step import State
from ovs_jax.training.validation import Validator
from ovs_jax.weights.load import load_model, read_model
from ovs_jax.weights.workdir import open_checkpoints, read_checkpoint
from tests.bucket import serve_buckets
from tests.support import ROOT, finish, loopback_pair, shake

SMOKE = ROOT / "configs/smoke.yaml"
# As the runs in tests/data were started, by their format's version.
OVERRIDES_OF_STORED_RUNS = {
    1: {},
    2: {"data.source": "scenes"},
    3: {"data.source": "scenes", "optimizer.clip": 0.005, "optimizer.slow": ["refined"]},
}


def arguments(clips, workdir, steps):
    paths = ["--config", str(SMOKE), "--data_dir", str(clips), "--workdir", str(workdir)]
    return [*paths, "--steps", str(steps), "validate_every=2"]


def saved(workdir, step, item="variables"):
    with ocp.StandardCheckpointer() as checkpointer:
        return checkpointer.restore(workdir / "checkpoints" / str(step) / item)


def logged(workdir, group):
    """Returns a group's records in the JSON-lines log, by their step."""
    records = map(json.loads, (workdir / "log.jsonl").read_text().splitlines())
    return {record["step"]: record for record in records if record.pop("group") == group}


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.01)


@pytest.fixture(scope="module")
def trained(four_clips, tmp_path_factory):
    """An uninterrupted run on one device: its workdir at step 12, and a copy from step 2."""
    workdir = tmp_path_factory.mktemp("runs") / "whole"
    assert main(arguments(four_clips, workdir.with_name("short"), 2)) == 0
    assert main(arguments(four_clips, workdir, 12)) == 0
    return workdir


@pytest.mark.parametrize("layout", ["eight devices", "two processes"])
def test_the_update_does_not_depend_on_the_hardware(four_clips, trained, tmp_path, script, layout):
    clusters, devices = ([()], 8) if layout == "eight devices" else (loopback_pair(), 2)
    command = ["train.py", *arguments(four_clips, tmp_path, 2), "--deterministic"]
    if layout == "eight devices":
        command.append("data.workers=1")
    processes = [script(*command, *cluster, devices=devices) for cluster in clusters]
    for process in processes:
        assert "leaked" not in finish(process)
    alone = logged(trained.with_name("short"), "validation")[0]
    assert logged(tmp_path, "validation")[0] == pytest.approx(alone, rel=1e-3)
    # Adam's moments hold the gradients. Its steps are their signs, which rounding flips near zero.
    for item, tolerance in (("optimizer", 1e-6), ("variables", 2e-4)):
        one, many = (saved(workdir, 2, item) for workdir in (trained.with_name("short"), tmp_path))
        jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-3, atol=tolerance), one, many)
    assert np.abs(one["fine"]["params"]["refined_flow"]["kernel"]).max() > 1e-3


@pytest.mark.jax_interfaces
def test_a_killed_then_terminated_run_resumes_to_the_same_parameters(
    four_clips, trained, tmp_path, script
):
    first = script("train.py", *arguments(four_clips, tmp_path, 12))
    wait_for(tmp_path / "checkpoints/2", first)
    first.send_signal(signal.SIGKILL)
    finish(first, -signal.SIGKILL)
    intervals = ("validate_every=500", "log_every=1")
    second = script("train.py", *arguments(four_clips, tmp_path, 1000), *intervals)
    assert any("train:" in line for line in second.stdout)
    second.send_signal(signal.SIGTERM)
    stopped_at = int(finish(second, 143).rpartition("saved step ")[2].split()[0])
    assert (tmp_path / f"checkpoints/{stopped_at}").is_dir()
    assert 2 < stopped_at < 12
    assert main(arguments(four_clips, tmp_path, 12)) == 0
    jax.tree.map(np.testing.assert_array_equal, saved(tmp_path, 12), saved(trained, 12))
    assert logged(tmp_path, "outcome") == logged(trained, "outcome")
    starts = json.loads((tmp_path / "run.json").read_text())["starts"]
    assert (len(starts), starts[-1]["step"]) == (3, stopped_at)


def test_resuming_refuses_another_experiment(four_clips, trained, capsys):
    assert main([*arguments(four_clips, trained, 20), "seed=1"]) == 1
    assert "seed=0, not 1" in capsys.readouterr().err


def test_resuming_refuses_other_clips_and_takes_a_copy_of_its_own(
    four_clips, trained, tmp_path, capsys
):
    copy = shutil.copytree(four_clips, tmp_path / "clips", copy_function=shutil.copyfile)
    assert main(arguments(copy, trained, 12)) == 0
    shutil.copy(copy / "0.mp4", copy / "1.mp4")
    assert main(arguments(copy, trained, 20)) == 1
    assert f"holds a run on other clips, then in {four_clips}" in capsys.readouterr().err


def test_a_workdir_says_what_it_is(four_clips, trained):
    asked = load_train_config(SMOKE, {"steps": 12, "validate_every": 2})
    assert load_train_config(trained / "config.yaml") == asked
    account = json.loads((trained / "run.json").read_text())
    assert account["data"]["paths"] == [str(four_clips)]
    (start,) = account["starts"]
    assert (start["source_digest"], start["versions"]["jax"]) == (source_digest(), jax.__version__)
    assert list(logged(trained, "validation")) == list(range(0, 13, 2))
    for group in ("train", "validation"):
        last = logged(trained, group)[12]
        assert min(last["loss"], last["border_loss"], last["border_pixels"]) > 0


def test_a_run_at_500_times_the_rate_looks_sick_and_says_so(four_clips, trained, tmp_path, capsys):
    command = [*arguments(four_clips, tmp_path, 8), "optimizer.learning_rate=1", "--profile"]
    assert main(command) == 0
    assert "ended worse than it began" in capsys.readouterr().out
    sick, healthy = (logged(workdir, "validation")[8] for workdir in (tmp_path, trained))
    assert sick["psnr"] < healthy["psnr"] - 0.2
    sick, healthy = (logged(workdir, "train")[8] for workdir in (tmp_path, trained))
    assert sick["update_norm"] > 50 * healthy["update_norm"]
    assert sick["parameter_norm"] > 5 * healthy["parameter_norm"]
    (trace,) = tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb")
    assert b"train_step" in trace.read_bytes()


def test_a_run_in_a_bucket_is_the_same_run(four_clips, trained, tmp_path, monkeypatch, capsys):
    bucket = tmp_path / "buckets/name"
    shutil.copytree(four_clips, bucket / "clips")
    serve_buckets(bucket.parent, monkeypatch)
    monkeypatch.chdir(tmp_path)
    command = [*arguments("gs://name/clips", "gs://name/run", 2), "data.cache_dir=gs://name/cache"]
    assert main(command) == 0
    assert main(command) == 0
    assert "gs://name/run is already at step 2" in capsys.readouterr().out
    assert ovs_jax_command(["export", "gs://name/run", "-o", "weights.npz"]) == 0
    short = trained.with_name("short")
    found = read_model("weights.npz").variables
    jax.tree.map(np.testing.assert_array_equal, found, read_model(short).variables)
    assert logged(bucket / "run", "validation") == logged(short, "validation")
    assert list(bucket.glob("run/tensorboard/events*"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["buckets", "weights.npz"]


def test_the_pictures_show_the_pairs_that_move_most(four_clips, trained):
    config = load_train_config(SMOKE)
    examples = open_splits(four_clips, config)["validation"]
    (batch,) = batches(examples, config, range(1), validation=True)
    canvas = training_canvas(config)
    widths = [scored_pixels(camera, canvas).sum() for camera in batch.camera[0, 0]]
    pictures = {}
    log = SimpleNamespace(
        scalars=lambda *_: None, picture=lambda _, name, rgb: pictures.update({name: rgb})
    )
    Validator(examples, config, log)(replicate(read_model(trained).variables), 0)
    expected = np.vstack(batch.truth[0, 0, np.argsort(widths)[:-5:-1]])
    _, truth = np.hsplit(pictures.pop("validation/synthesised_and_true"), 2)
    np.testing.assert_array_equal(truth, expected)
    for name in ("error", "flow", "affinities"):
        assert pictures[f"validation/{name}"].shape == truth.shape
        assert pictures[f"validation/{name}"].std() > 1


def test_export_says_which_step_it_wrote(trained, tmp_path, capsys):
    best = max(list(logged(trained, "validation").values())[1:], key=lambda record: record["psnr"])
    assert ovs_jax_command(["export", str(trained), "-o", str(tmp_path / "weights.npz")]) == 0
    line = capsys.readouterr().out
    assert f"from step {best['step']} (" in line
    assert f"psnr {best['psnr']:.4g}" in line


def test_tensorboard_gets_scalars_and_pictures(trained):
    events = b"".join(path.read_bytes() for path in (trained / "tensorboard").iterdir())
    for tag in (b"train/loss", b"train/data_wait", b"validation/psnr", b"validation/ssim", b"PNG"):
        assert tag in events


def test_the_best_checkpoint_is_kept_and_is_the_one_that_loads(tmp_path):
    with open_checkpoints(tmp_path) as manager:
        for step, psnr in enumerate((20, 30, 25, None, 24, 23), 1):
            tree = {"step": np.array(step)}
            scores = None if psnr is None else {"psnr": psnr}
            checkpoints.save(manager, State(step, tree, tree), load_train_config(SMOKE), scores)
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["2", "5", "6"]
    assert read_checkpoint(tmp_path).variables["step"] == 2


def test_a_flow_runs_best_checkpoint_has_the_least_endpoint_error(tmp_path):
    history = [{"psnr": 30}, {"endpoint": 2}, {"endpoint": 1}, {"endpoint": 3}, {"endpoint": 4}]
    with open_checkpoints(tmp_path) as manager:
        for step, scores in enumerate(history, 1):
            tree = {"step": np.array(step)}
            checkpoints.save(manager, State(step, tree, tree), load_train_config(SMOKE), scores)
    assert read_checkpoint(tmp_path).variables["step"] == 3


def test_a_workdir_and_its_export_stabilise_and_evaluate(trained, shaky, video, tmp_path):
    weights = tmp_path / "weights.npz"
    assert ovs_jax_command(["export", str(trained), "-o", str(weights)]) == 0
    assert load_model(weights=weights).config == load_train_config(SMOKE).pipeline
    output = ovs_jax.stabilize(shaky[:12], weights=trained)
    np.testing.assert_array_equal(ovs_jax.stabilize(shaky[:12], weights=weights), output)
    assert shake(output) < 0.1 * shake(shaky[:12])
    # Other weights under the same name are evaluated anew.
    options = ["--nus_dir", str(video), "--out_dir", str(tmp_path), "--max_frames", "3"]
    options += ["--checkpoints", str(weights), "--preset", "fast"]
    assert evaluate(options) == 0
    shutil.copy(ROOT / "tests/data/weights_v1.npz", weights)
    assert evaluate(options) == 0
    assert len(list((tmp_path / "cache").iterdir())) == 4 + 2


def test_a_weights_file_never_runs_code_and_a_bad_one_is_named(trained, tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    assert ovs_jax_command(["export", str(trained), "-o", str(tmp_path / "good.npz")]) == 0
    with np.load(tmp_path / "good.npz") as file:
        good = dict(file)
    newer = json.dumps({**json.loads(str(good["header.json"])), "version": 99})
    np.savez(tmp_path / "object.npz", **good, trap=np.array(Trap()))
    np.savez(tmp_path / "newer.npz", **{**good, "header.json": newer})
    incomplete = {key: value for key, value in good.items() if "affinity" not in key}
    np.savez(tmp_path / "partial.npz", **incomplete)
    (tmp_path / "pickle.npz").write_bytes(pickle.dumps(Trap()))
    for name, cause in (
        ("object", "damaged"),
        ("pickle", "damaged"),
        ("newer", "upgrade"),
        ("partial", "does not fit"),
    ):
        with pytest.raises(ovs_jax.InputError, match=cause):
            read_model(tmp_path / f"{name}.npz")
    assert not (tmp_path / "ran").exists()


def test_weights_of_format_version_1_open():
    model = read_model(ROOT / "tests/data/weights_v1.npz")
    assert (model.config.fine.network.width, list(model.variables)) == (4, ["fine"])


def test_weights_of_format_version_2_keep_the_full_grid_under_a_halved_preset():
    path = ROOT / "tests/data/weights_v2.npz"
    with np.load(path) as file:
        assert json.loads(str(file["header.json"]))["version"] == 2
    assert not load_model("standard", path).config.fine.halved


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_from_before_the_presets_were_halved_trains_on_with_its_own_file(
    version, four_clips, tmp_path
):
    workdir = shutil.copytree(ROOT / f"tests/data/run_v{version}", tmp_path / "run")
    config = load_train_config(SMOKE, {**OVERRIDES_OF_STORED_RUNS[version], "steps": 12})
    assert config.pipeline.fine.halved
    assert loop.train(config, four_clips, workdir)
    before, after = (read_model(workdir / "checkpoints" / step) for step in ("10", "12"))
    assert not after.config.fine.halved
    old = before.variables["fine"]["params"]["refined_flow"]["kernel"]
    new = after.variables["fine"]["params"]["refined_flow"]["kernel"]
    assert 0 < np.abs(new - old).max() < 3 * config.optimizer.learning_rate < np.abs(old).max()


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.jax_interfaces
def test_a_checkpoint_of_an_earlier_format_keeps_its_networks_and_adams_state(version, tmp_path):
    workdir = shutil.copytree(ROOT / f"tests/data/run_v{version}", tmp_path / "run")
    config = load_train_config(SMOKE, OVERRIDES_OF_STORED_RUNS[version])
    with open_checkpoints(workdir) as manager:
        state, _ = checkpoints.restore(manager, 10, config)
    jax.tree.map(np.testing.assert_array_equal, state.variables, read_model(workdir).variables)
    stored = saved(workdir, 10, "optimizer")
    adam = (stored if version == 1 else stored["fine"])[0]
    for moment in ("mu", "nu"):
        restored = optax.tree.get(state.optimizer, moment)
        jax.tree.map(np.testing.assert_array_equal, restored, adam[moment])
    counts = [count for _, count in optax.tree.get_all_with_path(state.optimizer, "count")]
    assert [state.step, *counts] == [10, 10, 10]


def splat_colours(neighbor, alignment):
    """Extrapolates as the release of format 3 did, with the edges taken after the coarse stage."""
    aligned = coarse_view(neighbor, alignment).image[..., :3]
    flow = densify(alignment.aligned_to_ref, aligned.shape[1:3])
    with_edges = jax.numpy.concatenate([aligned, edges(aligned)], -1)
    image, hits = splat_mean(with_edges, flow, aligned_mask(neighbor, alignment))
    return image, hits.clip(max=1)


def test_a_run_of_format_3_goes_on_as_its_own_release_took_it(tmp_path, monkeypatch):
    monkeypatch.setattr("ovs_jax.training.stages.fine.extrapolate", splat_colours)
    workdir = shutil.copytree(ROOT / "tests/data/run_v3", tmp_path / "run")
    config = load_train_config(SMOKE, {**OVERRIDES_OF_STORED_RUNS[3], "steps": 12})
    assert loop.train(config, None, workdir)
    found = read_model(workdir / "checkpoints/12").variables
    expected = read_model(ROOT / "tests/data/weights_v3.npz").variables  # That release's step 12.
    jax.tree.map(partial(np.testing.assert_allclose, atol=2e-4), found, expected)
