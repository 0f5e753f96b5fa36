"""What a result depends on, so that one made in any other way is never reused."""

import functools
import hashlib
import platform
from importlib import metadata
from pathlib import Path

import jax
import numpy as np

from ovs_jax.evaluation.dataset import EvaluationClip
from ovs_jax.evaluation.methods import Method
from ovs_jax.evaluation.vidstab import ffmpeg
from ovs_jax.runtime.jit import source_digest
from ovs_jax.types import Model


@functools.cache
def versions() -> dict[str, str]:
    """The software and the device."""
    return {
        **{
            name: metadata.version(name)
            for name in ("ovs-jax", "jax", "flax", "numpy", "opencv-python-headless", "av")
        },
        "python": platform.python_version(),
        "device": jax.local_devices()[0].device_kind,
        "code": source_digest(),
    }


def weights_digest(model: Model) -> str | None:
    """A digest of the networks' values; None if there are none."""
    digest, leaves = hashlib.sha256(), jax.tree.leaves(model.variables)
    for leaf in leaves:
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()[:16] if leaves else None


def fingerprint(clip: EvaluationClip, method: Method, max_frames: int | None) -> str:
    """A name for this method's result on this clip's contents."""
    files = [clip.path, clip.peers[method.name]] if method.kind == "peer" else [clip.path]
    models = [
        model and (model.config, weights_digest(model)) for model in (method.host, method.synthesis)
    ]
    peer = ffmpeg("-version") if method.kind == "vidstab" else None
    facts = (
        versions(),
        [_contents(path, path.stat().st_ctime_ns) for path in files],
        method.kind,
        method.border,
        models,
        peer,
        max_frames,
    )
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


@functools.lru_cache(64)
def _contents(path: Path, changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
