"""What the trainer tells of a run: its log, its pictures, its outcome, and its size beforehand."""

import contextlib
import json
import math
import re
import shlex
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from ovs_jax.cli.train import main, parse_overrides
from ovs_jax.ops.propagate import normalize, propagate, step
from ovs_jax.training.config import TrainConfig
from ovs_jax.training.experiment import load_train_config
from ovs_jax.training.log import Log
from ovs_jax.training.optimizer import learning_rate_schedule
from ovs_jax.training.outcome import report_outcome
from ovs_jax.training.stages import fine
from ovs_jax.training.stages.pictures import kernel_centers
from tests.support import ROOT, finish


def open_log(workdir, first_step):
    return contextlib.closing(Log(workdir, first_step))


def test_a_resumed_log_drops_what_followed_its_checkpoint_and_stays_json(tmp_path):
    with open_log(tmp_path, 0) as log:
        for number, loss in enumerate((math.nan, 2.0, 3.0), 1):
            log.scalars(number, "train", {"loss": loss})
    with (tmp_path / "log.jsonl").open("a") as file:
        file.write('{"step": 4, "gro')
    with open_log(tmp_path, 2) as log:
        log.scalars(3, "train", {"loss": 5.0})
    records = map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines())
    expected = enumerate((None, 2, 5), 1)
    assert list(records) == [{"step": n, "group": "train", "loss": loss} for n, loss in expected]


@pytest.mark.parametrize(
    ("name", "last", "is_worse"),
    [("psnr", 21, False), ("psnr", 19, True), ("endpoint", 21, True), ("psnr", math.nan, True)],
)
def test_a_run_is_judged_against_step_0_even_after_resuming(tmp_path, capsys, name, last, is_worse):
    with open_log(tmp_path, 0) as log:
        log.scalars(0, "validation", {"loss": 1, name: 20})
    with open_log(tmp_path, 5) as log:
        log.scalars(10, "validation", {"loss": 1, name: last})
        report_outcome(log)
        assert log.history("outcome")[10]["worse"] == is_worse
    assert ("ended worse than it began" in capsys.readouterr().out) == is_worse


def test_the_borders_loss_leaves_out_the_interior_and_what_is_not_covered():
    columns = np.broadcast_to(np.arange(10)[:, None], (2, 4, 10, 1))
    image = np.where(columns < 5, 0.25, 1).repeat(3, -1)
    prediction = SimpleNamespace(
        image=image, edges=0 * columns, mask=1.0 * (columns >= 2), reference_mask=columns >= 5
    )
    terms = fine.measure_border(prediction, SimpleNamespace(truth=0 * image), TrainConfig())
    figures = fine.summarize_border(jax.tree.map(float, terms))
    assert figures == pytest.approx({"border_loss": 0.25, "border_pixels": 4 * 3}, abs=1e-3)


def test_the_picture_of_the_affinities_points_to_where_the_flow_comes_from():
    affinity = np.zeros((5, 5, 9), np.float32)
    affinity[..., 2] = 1
    positions = np.float32(np.meshgrid(np.arange(5), np.arange(5)))
    weights = normalize(np.moveaxis(affinity, -1, 0))
    moved = step(positions, positions, weights, np.zeros((5, 5, 1)))
    offset = (moved - positions)[:, 2, 2]
    assert np.abs(offset).min() > 0.9
    np.testing.assert_allclose(kernel_centers(affinity)[2, 2], offset, atol=1e-5)


def test_propagation_keeps_each_steps_flow_for_the_backward_pass():
    def backward(flow, affinity):
        return jax.vjp(lambda affinity: propagate(flow, affinity, flow[..., :1], 7), affinity)[1]

    kept = jax.eval_shape(backward, np.zeros((4, 6, 2)), np.zeros((4, 6, 9)))
    assert (7, 2, 4, 6) in [leaf.shape for leaf in jax.tree.leaves(kept)]


def test_the_pod_command_keeps_the_recipes_updates_and_schedule():
    (command,) = re.findall(r'--command="(.*?)"', (ROOT / "docs/training.md").read_text(), re.S)
    settings = parse_overrides([word for word in shlex.split(command) if "=" in word])
    recipe = load_train_config(ROOT / "configs/paper_fine.yaml")
    on_pod = load_train_config(ROOT / "configs/paper_fine.yaml", settings)
    assert on_pod.batch > recipe.batch
    assert on_pod.total_steps == recipe.total_steps
    steps = np.arange(recipe.total_steps)
    np.testing.assert_array_equal(*(learning_rate_schedule(one)(steps) for one in (recipe, on_pod)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--dry_run --devices 3", "multiple of devices × accumulate, here 3"),
        ("--workdir s3://bucket/run", "starts with gs://"),
    ],
)
def test_a_wrong_option_gets_one_line(capsys, arguments, message):
    assert main(["--config", str(ROOT / "configs/smoke.yaml"), *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_the_step_benchmark_has_help(script):
    assert "usage: train_step.py" in finish(script("benchmarks/train_step.py", "--help"))
