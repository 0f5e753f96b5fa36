"""Inference on accelerators, on several devices and hosts, and with code kept between runs."""

import shutil

import jax
import numpy as np
import pytest

import ovs_jax
from ovs_jax.alignment import batching as pairs
from ovs_jax.pipeline import draw_chained, render
from ovs_jax.runtime.jit import compiled, keep_traces
from ovs_jax.stabilizers.common import camera
from tests.support import finish, loopback_pair

ON_DEVICES = """
import sys
import numpy as np
import ovs_jax
from ovs_jax.runtime import devices

assert len(devices.inference_devices()) == 3
np.save(sys.argv[1], ovs_jax.find_warps(np.load(sys.argv[1])).meshes)
"""
AS_A_LIBRARY = """
import sys
import numpy as np
import ovs_jax

np.save(sys.argv[2], ovs_jax.stabilize(np.load(sys.argv[1]), preset="fast"))
"""


@pytest.fixture(scope="module")
def calls(shaky):
    """Draws frames as an accelerator would, and notes each compiled part's last arguments."""
    found = {}

    def without_values(leaf):
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if hasattr(leaf, "dtype") else leaf

    def spy(function):
        def call(*arguments, **named):
            shapes = jax.tree.map(without_values, (arguments, named))
            found[function.__name__] = (function, shapes)
            return function(*arguments, **named)

        return call

    parts = {
        pairs: ["over_batch"],
        camera: ["measure_trajectories"],
        draw_chained: ["locate", "plan_border", "draw"],
    }
    with pytest.MonkeyPatch.context() as patch:
        for module, names in parts.items():
            for name in names:
                patch.setattr(module, name, spy(getattr(module, name)))
        patch.setattr(pairs, "_program", pairs._program.__wrapped__)
        patch.setattr(render, "on_accelerator", lambda: True)
        found["frames"] = ovs_jax.stabilize(shaky[:8])
    return found


def test_frames_drawn_whole_as_on_an_accelerator_are_those_drawn_in_pieces(calls, shaky):
    assert np.abs(calls["frames"].astype(int) - ovs_jax.stabilize(shaky[:8])).max() <= 1


@pytest.mark.parametrize(
    "name", ["over_batch", "measure_trajectories", "locate", "plan_border", "draw"]
)
@pytest.mark.jax_interfaces
def test_inference_lowers_for_accelerators(calls, name):
    function, (arguments, named) = calls[name]
    if name == "over_batch":
        # An accelerator takes many pairs at once.
        batch = jax.tree.map(lambda leaf: leaf.update(shape=(16, *leaf.shape[1:])), arguments[0])
        arguments = (batch, arguments[1])
    leaves, structure = jax.tree.flatten((arguments, named))
    shapes = {
        place: leaf for place, leaf in enumerate(leaves) if isinstance(leaf, jax.ShapeDtypeStruct)
    }

    def run(arrays):
        filled = [arrays.get(place, leaf) for place, leaf in enumerate(leaves)]
        arguments, named = structure.unflatten(filled)
        return function(*arguments, **named)

    exported = jax.export.export(jax.jit(run), platforms=["tpu", "cuda"])(shapes)
    for cpu_only in ("callback", "optimization_barrier"):
        assert cpu_only not in exported.mlir_module()


@pytest.mark.jax_interfaces
def test_three_devices_share_a_clip_and_agree_with_one(shaky, tmp_path, script):
    np.save(tmp_path / "clip.npy", shaky[:9])
    (tmp_path / "run.py").write_text(ON_DEVICES)
    process = script(tmp_path / "run.py", tmp_path / "clip.npy", devices=3)
    alone = ovs_jax.find_warps(shaky[:9])
    finish(process)
    np.testing.assert_allclose(np.load(tmp_path / "clip.npy"), alone.meshes, atol=1e-6)


def test_pairs_come_back_with_their_own_job_whatever_the_batch(monkeypatch):
    gpu = type("Device", (), {"platform": "gpu"})
    monkeypatch.setattr(pairs.devices, "inference_devices", lambda: (gpu,))
    jobs = [(job, [np.float32(10 * job + pair) for pair in range(job % 3)]) for job in range(40)]
    model = ovs_jax.types.Model(ovs_jax.config.Config(), {})
    canvas = ovs_jax.geometry.Canvas(180, 320, 48, 4)
    results = pairs.map_pairs(lambda pair, **_: -pair, jobs, model, canvas)
    assert list(results) == [(job, [-pair for pair in given]) for job, given in jobs]


def test_two_hosts_share_out_the_files(video, tmp_path, script):
    inputs = [shutil.copy(video, tmp_path / f"{name}.mp4") for name in "abc"]
    options = ("-o", tmp_path / "out", "--preset", "fast", "--end", 0.1)
    command = ("ovs_jax", "stabilize", *inputs, *options)
    processes = [script(*command, *cluster) for cluster in loopback_pair()]
    first, second = map(finish, processes)
    assert (first.count("Wrote"), second.count("Wrote")) == (2, 1)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.mp4", "b.mp4", "c.mp4"]


@pytest.mark.jax_interfaces
def test_a_trace_is_kept_for_its_shapes_and_settings_and_made_again_if_damaged(
    tmp_path, private_caches, request, monkeypatch
):
    keep_traces(tmp_path)
    request.addfinalizer(lambda: keep_traces(private_caches))
    traced = []

    def scaled(values, factor):
        traced.append(factor)
        return values * factor

    def new_run(count, factor):
        return compiled("factor")(scaled)(np.ones(count, np.float32), factor).tolist()

    assert [new_run(1, 2), new_run(1, 2), new_run(1, 3), new_run(2, 3)] == [[2], [2], [3], [3, 3]]
    assert traced == [2, 3, 3]
    for path in tmp_path.glob("*.trace"):
        path.write_bytes(path.read_bytes()[:-9])
    assert [new_run(1, 2), new_run(1, 2)] == [[2], [2]]
    assert traced == [2, 3, 3, 2]
    monkeypatch.setattr("importlib.metadata.version", {"flax": "another"}.get)
    assert (new_run(1, 2), traced) == ([2], [2, 3, 3, 2, 2])


@pytest.mark.jax_interfaces
def test_without_a_cache_folder_the_library_gives_the_same_frames(
    shaky, tmp_path, script, monkeypatch
):
    np.save(tmp_path / "in.npy", shaky[:6])
    (tmp_path / "program.py").write_text(AS_A_LIBRARY)
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    process = script(tmp_path / "program.py", tmp_path / "in.npy", tmp_path / "out.npy")
    expected = ovs_jax.stabilize(shaky[:6], preset="fast")
    finish(process)
    assert np.abs(np.load(tmp_path / "out.npy") - np.int16(expected)).max() <= 1
    assert not (tmp_path / "cache").exists()
