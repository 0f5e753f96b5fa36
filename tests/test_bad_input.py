"""Damaged files of our own and wrong arguments get one message; the cache mends itself."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import ovs_jax
from ovs_jax import InputError
from ovs_jax.api.frame_arrays import as_clip
from ovs_jax.cli.cache import prune
from ovs_jax.weights.file import read_weights
from tests.support import ROOT, shake


@pytest.mark.parametrize(
    ("name", "read"), [("weights_v2.npz", read_weights), ("warps_v1.npz", ovs_jax.load_warps)]
)
@pytest.mark.parametrize(
    ("offset", "value"), [(8, 1), (10, 77)], ids=["encrypted", "unknown method"]
)
def test_a_damaged_archive_is_named(tmp_path, name, read, offset, value):
    data = bytearray((ROOT / "tests/data" / name).read_bytes())
    data[data.index(b"PK\x01\x02") + offset] = value
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match="or a damaged one"):
        read(tmp_path / name)


def test_a_damaged_array_header_and_impossible_bars_are_named(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(3))
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes().replace(b"}", b"("))
    with np.load(ROOT / "tests/data/warps_v1.npz") as file:
        header = json.loads(str(file["header.json"])) | {"bars": [-4, 0, 0, 0]}
        np.savez(tmp_path / "b.npz", **{**file, "header.json": json.dumps(header)})
    for name in ("a.npy", "b.npz"):
        with pytest.raises(InputError, match="or a damaged one"):
            ovs_jax.load_warps(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fps": None}, "fps must be a number"),
        ({"max_zoom": "2"}, "max_zoom must be a number"),
        ({"smoothing": -1}, "^smoothing must be between 0 and 10"),
        ({"ignore": "missing.png"}, "missing.png: No such file"),
    ],
)
def test_a_wrong_argument_is_an_input_error(shaky, options, message):
    with pytest.raises(InputError, match=message):
        ovs_jax.stabilize(shaky[:3], **options)


def test_a_wrong_argument_for_a_file_is_an_input_error(video, tmp_path):
    with pytest.raises(InputError, match="progress must be a function"):
        ovs_jax.stabilize_video(video, tmp_path / "out.mp4", progress=True)
    with pytest.raises(InputError, match="start must be a number"):
        ovs_jax.stabilize_video(video, tmp_path / "out.mp4", start="0:01")
    with pytest.raises(InputError, match="No such file"):
        ovs_jax.render_video(video, tmp_path / "missing.npz", tmp_path / "out.mp4")
    assert not list(tmp_path.iterdir())


@pytest.mark.jax_interfaces
def test_highlights_above_one_do_not_turn_stabilising_off(shaky):
    frames = np.float32(shaky[:12] / 255)
    frames[:, 90:94, 160:164] = 40
    assert as_clip(frames, 30).levels.peak == 1
    assert as_clip(np.float32(shaky), 30).levels.peak == 255
    steady = ovs_jax.stabilize(frames, preset="fast")
    assert steady.max() > 30
    assert shake(steady[:, :80].clip(0, 1) * 255) < 0.3 * shake(shaky[:12, :80])


@pytest.mark.jax_interfaces
def test_a_cut_off_cache_entry_is_made_again_without_a_word(tmp_path):
    code = "from ovs_jax.cli.cache import cache_compiled_code; cache_compiled_code()\n"
    code += "import jax; jax.jit(lambda x: x + 1)(1)"

    def run():
        environment = {**os.environ, "JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", code]
        return subprocess.run(command, env=environment, capture_output=True, check=True).stderr

    run()
    (entry,) = tmp_path.glob("*lambda*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    assert run() == b""
    assert entry.stat().st_size > 100


def test_the_cache_drops_what_was_used_longest_ago(tmp_path):
    for age in range(5):
        (tmp_path / str(age)).write_bytes(bytes(100))
        os.utime(tmp_path / str(age), (1000 - age,) * 2)
    prune(tmp_path, 350)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0", "1", "2"]
