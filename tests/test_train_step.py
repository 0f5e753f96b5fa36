"""The losses, and one update."""

import contextlib
import re
from functools import partial
from types import SimpleNamespace

import cv2
import jax
import numpy as np
import optax
import pytest

from ovs_jax.alignment.align import Alignment
from ovs_jax.cli.train import main
from ovs_jax.geometry import pixel_grid
from ovs_jax.runtime import devices, trees
from ovs_jax.training.batches import batches
from ovs_jax.training.config import LossConfig, TrainConfig
from ovs_jax.training.experiment import load_train_config
from ovs_jax.training.log import Log
from ovs_jax.training.optimizer import make_optimizer
from ovs_jax.training.stages import homography
from ovs_jax.training.stages.fine import extrapolate_all, fine_loss
from ovs_jax.training.start import starting_model
from ovs_jax.training.step import new_state, state_shapes, train_step
from ovs_jax.training.validation import Validator
from ovs_jax.types import View
from tests.support import ROOT, still_example

TINY_PWC = {"pyramid": [4, 8, 8, 8, 8, 8], "decoder": [16], "context": [4] * 6, "search": 1}
STAGES = {
    "fine": {
        "pipeline.fine.network.base": "plain",
        "remat": True,
        "pipeline.coarse.kind": "none",
        "pipeline.canvas.pad": 8,
        "pipeline.canvas.stride": 2,
    },
    "coarse": {
        "pipeline.coarse.network": {"width": 16},
        "pipeline.fine.enabled": False,
        "pipeline.coarse.cell": 32,
    },
    "flow": {
        "pipeline.fine.flow_network": TINY_PWC,
        "pipeline.fine.network": None,
        "batch": 1,
        "data.crop": [64, 64],
    },
    "homography": {
        "pipeline.coarse.kind": "deep_homography",
        "pipeline.coarse.homography": {"size": [16, 24], "mask": [2], "width": 4, "blocks": [1]},
        "pipeline.fine.enabled": False,
        "data.shift": 6,
    },
}
RUNNING = np.zeros(1, np.int32)


@pytest.fixture(autouse=True)
def quick_compiling():
    """These tests compile large programs and run them briefly."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def smoke(**overrides):
    return load_train_config(ROOT / "configs/smoke.yaml", {"batch": 2, **overrides})


def predict_with(flow, image, mask):
    """Extrapolates a neighbour that the coarse stage leaves as it is."""
    return extrapolate_all(View(image, mask), Alignment(0 * flow, flow, mesh=None), mask)


def fine_terms(image, flow, truth):
    """Returns L_I, L_G, L_M and L for an aligned neighbour that fills its canvas."""
    mask = np.ones((*image.shape[:-1], 1), np.float32)
    prediction = predict_with(flow, image, mask)
    terms = fine_loss(prediction, SimpleNamespace(truth=255 * truth), TrainConfig())
    return [float(terms[name]) for name in ("image", "edges", "mask", "loss")]


def test_the_image_and_mask_losses_are_the_papers():
    image = np.full((1, 4, 10, 3), 0.5, np.float32)
    flow = np.full((1, 4, 10, 2), (2, 0), np.float32)  # It leaves the two left columns empty.
    assert fine_terms(image, flow, image + 0.25) == pytest.approx([0.2, 0, 0.2, 0.6], abs=1e-5)


def test_the_edge_loss_is_twice_the_difference_of_the_edge_maps():
    ramp = np.broadcast_to(np.arange(10, dtype=np.float32)[:, None] / 10, (1, 4, 10, 3))
    still = np.zeros((1, 4, 10, 2), np.float32)
    edges = (8 * 0.1 + 2 * 0.05) / 10  # The ramp's slope is halved in its first and last column.
    expected = [0.45, edges, 0, 0.45 + 2 * edges]
    assert fine_terms(ramp, still, 0 * ramp) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("true_flow", [(2, 0), (-1.4, 0.7)])
def test_the_papers_loss_is_lowest_near_the_true_flow(shaky, true_flow):
    truth = shaky[0, 40:168, 80:208].astype(np.float32)
    points = pixel_grid(128, 128) + np.float32(true_flow)
    aligned = cv2.remap(truth, points, None, cv2.INTER_LANCZOS4)[None] / 255
    mask = np.pad(np.ones((96, 96), np.float32), 16)[None, ..., None]
    samples = SimpleNamespace(truth=truth[None])

    @jax.jit
    def terms_at(shift):
        flow = jax.numpy.broadcast_to(shift, (1, 128, 128, 2))
        return fine_loss(predict_with(flow, aligned, mask), samples, TrainConfig())

    shifts = np.mgrid[-3:3.1:0.25, -3:3.1:0.25].reshape(2, -1).T
    losses = [terms_at(shift)["loss"] for shift in shifts]
    assert np.linalg.norm(shifts[np.argmin(losses)] - true_flow) < 0.5


def test_slack_lets_the_masks_edge_move_that_far():
    mask = np.zeros((1, 4, 12, 1), np.float32)
    mask[:, :, 3:9] = 1
    flow = np.full((1, 4, 12, 2), (2, 0), np.float32)
    prediction = predict_with(flow, np.zeros((1, 4, 12, 3), np.float32), mask)
    samples = SimpleNamespace(truth=np.zeros((1, 4, 12, 3)))
    configs = [TrainConfig(loss=LossConfig(slack=slack)) for slack in (0, 1, 2)]
    losses = [float(fine_loss(prediction, samples, config)["mask"]) for config in configs]
    assert losses == pytest.approx([2 / 12, 1 / 12, 0])


def test_the_optimiser_clips_and_slows_the_layers_that_it_is_told_to():
    params = {"head": np.float32([3]), "body": np.float32([4])}
    config = smoke(**{"optimizer.clip": 1, "optimizer.low_lr_layers": ["he"]})
    optimizer = make_optimizer("fine", params, config)
    updates, state = optimizer.update(params, optimizer.init(params), params)
    assert optax.tree.get(state, "mu")["body"] == pytest.approx(0.1 * 4 / 5)
    assert (updates["head"][0], updates["body"][0]) == pytest.approx((-1e-4, -2e-3), rel=1e-4)


def first_batch(config):
    (batch,) = batches((), config, range(1))
    return batch


def first_gradient(**overrides):
    """Returns the coarse stage's first loss and gradient. It has no batch norm."""
    config = smoke(stage="coarse", **STAGES["coarse"], **overrides)
    state = devices.replicate(new_state(starting_model(config).variables, config))
    update = devices.pmap_all(partial(train_step, config=config))
    state, report = update(state, first_batch(config), RUNNING)
    moments = jax.tree.leaves(optax.tree.get(state.optimizer, "mu"))  # A tenth of the gradient.
    assert all(leaf.dtype == np.float32 for leaf in jax.tree.leaves(state.variables))
    return float(report["loss"][0]), np.concatenate([np.ravel(leaf) for leaf in moments])


def test_accumulation_gives_the_same_update_and_bfloat16_nearly_so():
    loss, gradient = first_gradient()
    for overrides, least, most in (
        ({"accumulate": 2}, 0, 1e-4),
        ({"pipeline.precision": "bfloat16"}, 1e-4, 0.05),
    ):
        other_loss, other = first_gradient(**overrides)
        assert other_loss == pytest.approx(loss, rel=most)
        assert least <= np.linalg.norm(other - gradient) / np.linalg.norm(gradient) < most


@pytest.mark.parametrize(
    ("stage", "steps", "share"), [("fine", 80, 0.7), ("coarse", 150, 0.8), ("flow", 60, 0.3)]
)
def test_each_stage_overfits_one_batch_and_drops_a_non_finite_update(stage, steps, share):
    config = smoke(stage=stage, **STAGES[stage], **{"optimizer.learning_rate": 5e-3, "data.gap": 3})
    batch = first_batch(config)
    update = devices.pmap_all(partial(train_step, config=config))
    state, losses = devices.replicate(new_state(starting_model(config).variables, config)), []
    for _ in range(steps):
        state, report = update(state, batch, RUNNING)
        losses.append(float(report["loss"][0]))
    assert min(losses[-10:]) < share * losses[0], losses[::10]
    poisoned = jax.tree.map(
        lambda leaf: leaf * np.float32(np.nan) if leaf.dtype == np.float32 else leaf, batch
    )
    after, report = update(state, poisoned, RUNNING)
    assert report["skipped"][0]
    jax.tree.map(np.testing.assert_array_equal, after._replace(step=after.step - 1), state)


@pytest.mark.parametrize("name", ["standard_fusion", "yu"])
def test_the_stages_on_runs_of_frames_overfit_one_batch(name):
    small = {
        "data.crop": [64, 96],
        "data.rim": 12,
        "data.frames": 8,
        "pipeline.synthesis.reach": 2,
        "batch": 1,
        "pipeline.synthesis.sources": 3,
        "pipeline.fusion.tiles": 10,
        "data.outputs": 1,
        "data.outputs_per_step": None,
    }
    config = load_train_config(
        ROOT / f"configs/shipped/{name}.yaml", {**small, "optimizer.warmup": 0, "seed": 1}
    )
    batch = first_batch(config)
    update = devices.pmap_all(partial(train_step, config=config))
    state, errors = devices.replicate(new_state(starting_model(config).variables, config)), []
    for _ in range(40):
        state, report = update(state, batch, RUNNING)
        errors.append(float(report["smoothness" if name == "yu" else "square"][0]))
    assert errors[-1] < 0.7 * errors[0], errors[::5]


def test_the_homography_stage_learns_to_align_one_batch_without_labels(shaky):
    config = smoke(stage="homography", **STAGES["homography"], **{"optimizer.learning_rate": 5e-3})
    (batch,) = batches(still_example(shaky[0]), config, range(1))
    update = devices.pmap_all(partial(train_step, config=config))
    state = devices.replicate(new_state(starting_model(config).variables, config))
    for _ in range(150):
        state, _ = update(state, batch, RUNNING)

    samples = trees.index(batch, (0, 0))
    predict = jax.jit(partial(homography.predict, config=config, training=None))
    matrices = predict(devices.unreplicate(state).variables, samples)[0].homography
    rows = [homography.score(trees.index(samples, n), matrices[n], config).row for n in range(2)]
    errors = homography.summarize(np.array(rows))
    assert errors["endpoint"] < 0.5 * errors["endpoint_of_no_alignment"], errors


def test_a_dry_run_needs_no_data_and_sizes_the_run(capsys):
    settings = {"stage": "coarse", **STAGES["coarse"], "batch": 8}
    words = [f"{key}={value}" for key, value in settings.items()]
    options = ["--config", str(ROOT / "configs/smoke.yaml"), "--dry_run", "--devices=4"]
    assert main([*options, *words]) == 0
    updates, parameters, flops, memory = capsys.readouterr().out.splitlines()
    count = optax.tree.size(starting_model(smoke(**settings)).variables["coarse"]["params"])
    assert updates.startswith("updates: 10, each on a batch of 4 × 1 × 2")
    assert parameters == f"parameters of coarse: {count:,}, of which {count:,} learn"
    assert float(re.search(r": (\S+),", flops)[1]) > 8 * 2 * count  # Each is used in each pair.
    assert float(re.search(r": (\S+) GiB", memory)[1]) * 2**30 > 3 * 4 * count  # With Adam's two.


@pytest.mark.parametrize("stage", ["coarse", "homography"])
def test_validation_reports_the_loss_beside_the_stages_own_scores(stage, tmp_path):
    config = smoke(stage=stage, **STAGES[stage], validation_pairs=2)
    with contextlib.closing(Log(tmp_path, 0)) as log:
        scores = Validator((), config, log)(devices.replicate(starting_model(config).variables), 0)
    assert min(scores["loss"], scores["psnr" if stage == "coarse" else "endpoint"]) > 0


def test_the_joint_border_step_lowers_for_a_gpu():
    config = load_train_config(
        ROOT / "configs/standard_joint.yaml", {"batch": 1, "data.frames": 3, "data.workers": 0}
    )
    step = jax.jit(jax.pmap(partial(train_step, config=config), devices.AXIS))
    state = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((1, *leaf.shape), leaf.dtype), state_shapes(config)
    )
    assert set(state.optimizer) == {"fine", "fusion"}
    exported = jax.export.export(step, platforms=["cuda"])(state, first_batch(config), RUNNING)
    assert "optimization_barrier" not in exported.mlir_module()  # No CPU kernel is left in it.


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.jax_interfaces
def test_the_full_size_step_lowers_for_accelerators(platform):
    config = load_train_config(ROOT / "configs/paper_fine.yaml", {"batch": 1})
    step = jax.pmap(partial(train_step, config=config), devices.AXIS)
    state = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((1, *leaf.shape), leaf.dtype), state_shapes(config)
    )
    exported = jax.export.export(jax.jit(step), platforms=[platform])(
        state, first_batch(config), RUNNING
    )
    # The only loops are propagation's, forward and backward.
    assert exported.mlir_module().count("stablehlo.while") == 2
    assert all(text in exported.mlir_module() for text in ("640x800x81xbf16", "all_reduce"))
