import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from ovs_jax.data.scenes import make_scene
from ovs_jax.runtime.jit import keep_traces
from ovs_jax.video.writer import write_rgb
from tests.support import ROOT, SIZE


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    """Spares the user's cache folder, and shares compiled code between all processes."""
    base = tmp_path_factory.getbasetemp()
    cache = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(cache))
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(cache / "xla"))
        jax.config.update("jax_compilation_cache_dir", str(cache / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        keep_traces(cache / "xla")
        yield cache / "xla"


@pytest.fixture(scope="session")
def scene():
    """One plane under a shaking camera."""
    return make_scene(1, SIZE, 48, shake=0.015, parallax=0, movers=0)


@pytest.fixture(scope="session")
def shaky(scene):
    return scene.frames()


@pytest.fixture(scope="session")
def video(shaky, tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "shaky.mp4"
    write_rgb(shaky[:12], path)
    return path


@pytest.fixture(scope="session")
def four_clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    for seed in range(4):
        write_rgb(make_scene(seed, SIZE, 10, shake=0.02).frames(), folder / f"{seed}.mp4")
    return folder


@pytest.fixture
def script():
    """Starts a script, or the package, as a real process on `devices` CPU devices."""
    started = []

    def start(name, *arguments, devices=1):
        flags = f"--xla_force_host_platform_device_count={devices}"
        program = ["-m", name] if name == "ovs_jax" else [str(Path(ROOT, name))]
        process = subprocess.Popen(
            [sys.executable, *program, *map(str, arguments)],
            env={**os.environ, "JAX_PLATFORMS": "cpu", "XLA_FLAGS": flags},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()
