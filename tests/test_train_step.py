"""The losses, and one update."""

from functools import partial

import jax
import numpy as np
import pytest

from ovs_jax.runtime import devices
from ovs_jax.training.batches import batches
from ovs_jax.training.config import LossConfig, load_train_config
from ovs_jax.training.losses import fine_loss
from ovs_jax.training.step import new_state, starting_variables, state_shapes, train_step
from ovs_jax.types import View
from tests.support import ROOT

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


def test_the_fine_loss_is_the_papers():
    image, mask = np.full((1, 4, 10, 3), 0.5, np.float32), np.ones((1, 4, 10, 1), np.float32)
    flow = np.zeros((1, 4, 10, 2), np.float32) + np.float32(
        [2, 0]
    )  # Leaves the two left columns empty.
    terms = jax.jit(partial(fine_loss, config=LossConfig()))(
        View(image, mask), flow, image + 0.25, mask
    )
    assert [terms[name] for name in ("image", "edges", "mask", "loss")] == pytest.approx(
        [0.2, 0, 0.2, 0.6], abs=1e-5
    )


def test_the_edge_loss_is_twice_the_difference_of_the_edge_maps():
    ramp = np.broadcast_to(np.arange(10, dtype=np.float32)[:, None] / 10, (1, 4, 10, 3))
    mask, still = np.ones((1, 4, 10, 1), np.float32), np.zeros((1, 4, 10, 2), np.float32)
    terms = jax.jit(partial(fine_loss, config=LossConfig()))(
        View(ramp, mask), still, 0 * ramp, mask
    )
    edges = (
        8 * 0.1 + 2 * 0.05
    ) / 10  # The ramp's slope, which is halved in its first and last column.
    expected = [0.45, edges, 0, 0.45 + 2 * edges]
    assert [terms[name] for name in ("image", "edges", "mask", "loss")] == pytest.approx(
        expected, abs=1e-5
    )


def first_gradient(**overrides):
    """The coarse stage's loss and gradient on its first batch. It has no batch norm, which would see other parts."""
    config = smoke(stage="coarse", **STAGES["coarse"], **overrides)
    state = devices.replicate(new_state(starting_variables(config), config))
    update = devices.on_all_devices(partial(train_step, config=config))
    state, report = update(state, next(batches((), config, [0])), RUNNING)
    moments = jax.tree.leaves(
        state.optimizer["coarse"][0].mu
    )  # After one step, a tenth of the gradient.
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
    ("stage", "steps", "share"), [("fine", 80, 0.7), ("coarse", 400, 0.85), ("flow", 60, 0.3)]
)
def test_each_stage_overfits_one_batch_and_drops_a_non_finite_update(stage, steps, share):
    config = smoke(stage=stage, **STAGES[stage], **{"optimizer.learning_rate": 5e-3, "data.gap": 3})
    batch, update = (
        next(batches((), config, [0])),
        devices.on_all_devices(partial(train_step, config=config)),
    )
    state, losses = devices.replicate(new_state(starting_variables(config), config)), []
    for _ in range(steps):
        state, report = update(state, batch, RUNNING)
        losses.append(float(report["loss"][0]))
    assert min(losses[-10:]) < share * losses[0], losses[::10]
    poisoned = jax.tree.map(
        lambda leaf: leaf * np.float32(np.nan) if leaf.dtype == np.float32 else leaf, batch
    )
    after, report = update(state, poisoned, RUNNING)
    assert report["skipped"][0]
    jax.tree.map(np.testing.assert_array_equal, after, state)


@pytest.mark.parametrize("name", ["standard_fusion", "yu"])
def test_the_stages_on_runs_of_frames_overfit_one_batch(name):
    small = {
        "data.crop": [64, 96],
        "data.rim": 12,
        "data.frames": 8,
        "pipeline.synthesis.reach": 2,
        "batch": 1,
    }
    small |= {
        "pipeline.synthesis.sources": 3,
        "pipeline.fusion.tiles": 10,
        "data.outputs": 1,
        "data.drawn": None,
    }
    config = load_train_config(
        ROOT / f"configs/shipped/{name}.yaml", {**small, "optimizer.warmup": 0, "seed": 1}
    )
    batch, update = (
        next(batches((), config, [0])),
        devices.on_all_devices(partial(train_step, config=config)),
    )
    state, errors = devices.replicate(new_state(starting_variables(config), config)), []
    for _ in range(40):
        state, report = update(state, batch, RUNNING)
        errors.append(float(report["smoothness" if name == "yu" else "square"][0]))
    assert errors[-1] < 0.7 * errors[0], errors[::5]


def test_the_joint_border_step_lowers_for_a_gpu():
    config = load_train_config(
        ROOT / "configs/standard_joint.yaml", {"batch": 1, "data.frames": 3, "data.workers": 0}
    )
    step = jax.jit(jax.pmap(partial(train_step, config=config), devices.AXIS))
    state = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((1, *leaf.shape), leaf.dtype), state_shapes(config)
    )
    assert set(state.optimizer) == {"fine", "fusion"}
    assert jax.export.export(step, platforms=["cuda"])(
        state, next(batches((), config, [0])), RUNNING
    ).platforms == ("cuda",)


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.jax_interfaces
def test_the_full_size_step_lowers_for_accelerators(platform):
    config = load_train_config(ROOT / "configs/paper_fine.yaml", {"batch": 1})
    step = jax.pmap(partial(train_step, config=config), devices.AXIS)
    state = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((1, *leaf.shape), leaf.dtype), state_shapes(config)
    )
    exported = jax.export.export(jax.jit(step), platforms=[platform])(
        state, next(batches((), config, [0])), RUNNING
    )
    assert exported.platforms == (platform,)
    assert all(text in exported.mlir_module() for text in ("640x800x81xbf16", "all_reduce"))
