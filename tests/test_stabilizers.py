"""Tests each stabiliser on known camera paths, and the example in docs/stabilizers.md."""

import re

import numpy as np
import pytest

import ovs_jax
from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers import STABILIZERS, learned_stabilizers
from ovs_jax.stabilizers.meshflow import adaptive_strength
from ovs_jax.types import FrameMotion, PairMotion
from ovs_jax.weights.load import load_model
from tests.support import ROOT, shake

CANVAS = Canvas(180, 320, pad=48, stride=4)
PUBLISHED = ["meshflow", "dut", "yu"]


def shifted_link(shift):
    """Returns the link between two frames that differ by a shift (2,), in pixels."""
    link = PairMotion.broken(CANVAS)
    link.flows[0] = shift
    link.flows[1] = -shift
    link.similarities[:, :2, 2] = (shift, -shift)
    return link._replace(connected=np.array(True))


def motions_along(path, cuts=()):
    """Yields what analysis would find in a picture that is shifted along `path` (frames, 2)."""
    yield FrameMotion(np.array(0, np.float32), PairMotion.broken(CANVAS))
    shifts = np.diff(path, axis=0).astype(np.float32)
    for index, shift in enumerate(shifts, start=1):
        link = PairMotion.broken(CANVAS) if index in cuts else shifted_link(shift)
        yield FrameMotion(np.array(1 / 30, np.float32), link)


def stabilize_path(name, path, cuts=(), settings=None):
    """Returns the stabilised path (frames, 2), and whether each frame's smoothing was eased."""
    model = load_model("fast", settings={"stabilizer.name": name, **(settings or {})})
    moves = list(STABILIZERS[name](motions_along(path, cuts), CANVAS, model))
    mean_warps = np.array([move.warp.mean((0, 1)) for move in moves])
    eased = np.array([move.eased for move in moves])
    return path - mean_warps * (CANVAS.width, CANVAS.height), eased


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_stabilizer_removes_shake_from_frames(shaky, name):
    frames = shaky[:24]
    steady = ovs_jax.stabilize(frames, preset="fast", stabilizer=name)
    assert shake(steady) < 0.15 * shake(frames)


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_stabilizer_keeps_a_pan_across_its_chunks_and_stops_at_a_cut(name):
    cut = 321
    times = np.arange(330)[:, None]
    pan = times * (1.5, 0)
    path = pan + np.sin(times * (np.pi / 4, np.pi / 5))
    output, _ = stabilize_path(name, path, cuts=(cut, cut + 1))
    first_shot_alone, _ = stabilize_path(name, path[:cut])
    assert len(output) == len(path)
    np.testing.assert_allclose(np.diff(output[:cut], axis=0), np.diff(pan[:cut], axis=0), atol=0.1)
    np.testing.assert_allclose(output[:cut], first_shot_alone, atol=1e-3)
    np.testing.assert_allclose(output[cut], path[cut], atol=1e-3)  # A shot of one frame.


@pytest.mark.parametrize("name", ["dense", *PUBLISHED])
def test_a_stabilizer_eases_off_around_a_whip_pan_and_reports_it(name):
    times = np.arange(240)[:, None]
    path = np.clip((times - 160) / 10, 0, 1) * (600, 300)
    output, eased = stabilize_path(name, path)
    assert np.abs(output - path).max() < 90
    assert eased[150:180].any()
    assert not eased[0]


@pytest.mark.parametrize(("speed", "expected"), [(0, 0.95), (CANVAS.width / 4, 0.95 - 1.93 / 4)])
def test_meshflow_smooths_less_in_fast_motion(speed, expected):
    paths = np.arange(10)[:, None, None] * np.full((16, 16), speed, complex)
    assert adaptive_strength(paths, CANVAS)[-1] == pytest.approx(expected)


def test_a_tripod_holds_a_short_drift_on_its_mean_view():
    drift = np.arange(100)[:, None] * (0.3, 0.1)
    output, eased = stabilize_path("tripod", drift)
    np.testing.assert_allclose(output - drift.mean(0), 0, atol=0.01)
    assert not eased.any()


def test_a_tripod_is_dragged_by_a_long_drift():
    drift = np.arange(100)[:, None] * (3.0, 1.0)
    output, eased = stabilize_path("tripod", drift)
    largest_correction = np.linalg.norm(output - drift, axis=1).max()
    assert largest_correction == pytest.approx(CANVAS.height / 4, abs=0.1)
    assert eased[-1]


def test_each_axis_is_smoothed_separately():
    path = np.random.default_rng(0).normal(size=(60, 2))
    output, _ = stabilize_path("dense", path, settings={"stabilizer.y": 0})
    assert np.diff(output[:, 0]).std() < 0.02
    np.testing.assert_allclose(output[:, 1], path[:, 1], atol=1e-3)


def test_a_learned_stabilizer_is_found_once_it_is_registered(monkeypatch):
    assert list(learned_stabilizers()) == ["dut", "yu"]
    monkeypatch.setitem(STABILIZERS, "another", STABILIZERS["dut"])
    assert list(learned_stabilizers()) == ["dut", "yu", "another"]


def test_the_documented_stabilizer_works(shaky, monkeypatch):
    page = (ROOT / "docs/stabilizers.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.setitem(STABILIZERS, "leaky", None)  # So that it is removed afterwards.
    frames = shaky[:12]
    namespace = {"frames": frames}
    exec(example, namespace)
    assert shake(namespace["steady"]) < 0.3 * shake(frames)
