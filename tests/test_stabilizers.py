"""The stabilisers besides the default, and the page on adding one."""

import re

import numpy as np
import pytest

import ovs_jax
from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers import STABILIZERS
from ovs_jax.stabilizers.meshflow import adaptive_strength
from ovs_jax.types import FrameMotion, PairMotion
from ovs_jax.weights.load import load_model
from tests.support import ROOT, shake

CANVAS = Canvas(180, 320, 48, 4)


def steps_along(path, cuts=()):
    """What analysis would give for a picture that is shifted along `path` (T, 2)."""
    for t, move in enumerate(np.diff(path, axis=0, prepend=path[:1]).astype(np.float32)):
        link = PairMotion.broken(CANVAS)
        if t and t not in cuts:
            link.flows[0], link.flows[1], link.similarities[:, :2, 2] = move, -move, (move, -move)
            link = link._replace(connected=np.array(True))
        yield FrameMotion(np.array(t and 1 / 30, np.float32), link)


def steadied(name, path, cuts=(), **settings):
    model = load_model("fast", settings={"stabilizer.name": name, **settings})
    moves = list(STABILIZERS[name](steps_along(path, cuts), CANVAS, model))
    return path - np.array([move.warp.mean((0, 1)) for move in moves]) * (320, 180), moves


@pytest.mark.parametrize("name", ["meshflow", "dut", "yu"])
def test_a_host_removes_shake_from_frames(shaky, name):
    assert shake(ovs_jax.stabilize(shaky[:24], preset="fast", stabilizer=name)) < 0.15 * shake(
        shaky[:24]
    )


@pytest.mark.parametrize("name", ["meshflow", "dut", "yu"])
def test_a_host_keeps_a_pan_across_its_stretches_and_stops_at_a_cut(name):
    pan = np.arange(330)[:, None] * (1.5, 0)
    path = pan + np.sin(np.arange(330)[:, None] * (np.pi / 4, np.pi / 5))
    output, moves = steadied(name, path, cuts=(321, 322))
    assert len(moves) == 330
    np.testing.assert_allclose(np.diff(output[:321], axis=0), np.diff(pan[:321], axis=0), atol=0.1)
    np.testing.assert_allclose(output[:321], steadied(name, path[:321])[0], atol=1e-3)
    np.testing.assert_allclose(output[321], path[321], atol=1e-3)


@pytest.mark.parametrize("name", ["dense", "meshflow", "dut", "yu"])
def test_a_host_eases_off_around_a_whip_and_says_so(name):
    path = np.clip((np.arange(240)[:, None] - 160) / 10, 0, 1) * (600, 300)
    output, moves = steadied(name, path)
    assert np.abs(output - path).max() < 90
    assert any(move.eased for move in moves[150:180])
    assert not moves[0].eased


def test_meshflow_smooths_less_in_fast_motion():
    still, fast = (np.arange(5)[:, None, None] * np.full((16, 16), speed + 0j) for speed in (0, 80))
    assert adaptive_strength(still, CANVAS)[-1] == pytest.approx(0.95)
    assert adaptive_strength(fast, CANVAS)[-1] == pytest.approx(0.95 - 1.93 / 4, abs=0.01)


def test_a_tripod_holds_a_slow_drift_and_is_dragged_by_a_long_one():
    drift = np.arange(100)[:, None] * (0.3, 0.1)
    output, moves = steadied("tripod", drift)
    np.testing.assert_allclose(output, np.broadcast_to(drift.mean(0), output.shape), atol=0.01)
    assert not any(move.eased for move in moves)
    output, moves = steadied("tripod", 10 * drift)
    assert np.linalg.norm(output - 10 * drift, axis=1).max() == pytest.approx(45, abs=0.1)
    assert moves[-1].eased


def test_each_axis_has_its_own_smoothing():
    path = np.random.default_rng(0).normal(size=(60, 2))
    output, _ = steadied("dense", path, **{"stabilizer.y": 0})
    assert np.diff(output[:, 0]).std() < 0.02
    np.testing.assert_allclose(output[:, 1], path[:, 1], atol=1e-3)


def test_the_documented_stabiliser_works(shaky, monkeypatch):
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/stabilizers.md").read_text(), re.DOTALL
    )
    monkeypatch.setitem(STABILIZERS, "leaky", None)  # So that it is removed afterwards.
    names = {"frames": shaky[:12]}
    exec(code, names)
    assert shake(names["steady"]) < 0.3 * shake(shaky[:12])
