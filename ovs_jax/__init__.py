"""Full-frame video stabilisation by out-of-boundary view synthesis."""

import importlib
from typing import TYPE_CHECKING, Any

from ovs_jax.errors import DamagedInputError, InputError

if TYPE_CHECKING:
    from ovs_jax.api.arrays import expand, find_warps, refill, render, stabilize
    from ovs_jax.api.videos import expand_video, refill_video, render_video, stabilize_video
    from ovs_jax.video.encoder import Encoding
    from ovs_jax.warps.file import Warps, load_warps

__all__ = [
    "DamagedInputError",
    "Encoding",
    "InputError",
    "Warps",
    "expand",
    "expand_video",
    "find_warps",
    "load_warps",
    "refill",
    "refill_video",
    "render",
    "render_video",
    "stabilize",
    "stabilize_video",
]

# Imported on first use: `--help` must not wait for JAX, and the array functions must not need PyAV.
_HOMES = {
    **dict.fromkeys(
        ("stabilize", "find_warps", "render", "refill", "expand"), "ovs_jax.api.arrays"
    ),
    **dict.fromkeys(
        ("stabilize_video", "render_video", "refill_video", "expand_video"), "ovs_jax.api.videos"
    ),
    **dict.fromkeys(("Warps", "load_warps"), "ovs_jax.warps.file"),
    "Encoding": "ovs_jax.video.encoder",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ovs_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
