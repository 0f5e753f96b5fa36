"""Full-frame video stabilisation by out-of-boundary view synthesis."""

import importlib
from typing import TYPE_CHECKING, Any

from ovs_jax.errors import DamagedInputError, InputError

if TYPE_CHECKING:
    from ovs_jax.pipeline.arrays import expand, render, stabilize
    from ovs_jax.pipeline.videos import expand_video, stabilize_video
    from ovs_jax.video.encoder import Encoding

__all__ = [
    "DamagedInputError",
    "Encoding",
    "InputError",
    "expand",
    "expand_video",
    "render",
    "stabilize",
    "stabilize_video",
]

# Imported on first use: `--help` must not wait for JAX, and the array functions must not need PyAV.
_HOMES = {
    **dict.fromkeys(("stabilize", "render", "expand"), "ovs_jax.pipeline.arrays"),
    **dict.fromkeys(("stabilize_video", "expand_video"), "ovs_jax.pipeline.videos"),
    "Encoding": "ovs_jax.video.encoder",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ovs_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
