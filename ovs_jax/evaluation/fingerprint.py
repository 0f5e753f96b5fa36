"""Digests of all that a result depends on, so that one made in another way is never reused."""

import functools
import hashlib
import platform
from importlib import metadata
from pathlib import Path

import jax
import numpy as np

from ovs_jax.config import Config
from ovs_jax.evaluation.dataset import EvaluationClip
from ovs_jax.evaluation.methods import Method
from ovs_jax.evaluation.vidstab import ffmpeg
from ovs_jax.runtime.source import source_digest
from ovs_jax.types import Model

_PACKAGES = ("ovs-jax", "jax", "flax", "numpy", "opencv-python-headless", "av")


@functools.cache
def versions() -> dict[str, str]:
    """Returns the software's versions, the kind of device, and a digest of our source."""
    packages = {name: metadata.version(name) for name in _PACKAGES}
    return {
        **packages,
        "python": platform.python_version(),
        "device": jax.local_devices()[0].device_kind,
        "code": source_digest(),
    }


def weights_digest(model: Model) -> str | None:
    """Returns a digest of a model's weights, or None if it has no networks."""
    leaves = jax.tree.leaves(model.variables)
    if not leaves:
        return None
    digest = hashlib.sha256()
    for leaf in leaves:
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()[:16]


def fingerprint(clip: EvaluationClip, method: Method, max_frames: int | None) -> str:
    """Returns the cache key of a method's result on the first `max_frames` frames of a clip."""
    files = [path for path in (clip.path, method.given_file(clip)) if path]
    ffmpeg_version = ffmpeg("-version") if method.kind == "vidstab" else None
    dependencies = (
        versions(),
        [_file_digest(path, path.stat().st_ctime_ns) for path in files],
        method.kind,
        method.crop_mode,
        method.warp_format,
        [_model_identity(method.stabilizer), _model_identity(method.synthesis)],
        ffmpeg_version,
        max_frames,
    )
    return hashlib.sha256(repr(dependencies).encode()).hexdigest()[:32]


def _model_identity(model: Model | None) -> tuple[Config, str | None] | None:
    return None if model is None else (model.config, weights_digest(model))


@functools.lru_cache(64)
def _file_digest(path: Path, change_time_ns: int) -> str:
    """Returns a file's digest. The time only keys the memo, so a changed file is read again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
