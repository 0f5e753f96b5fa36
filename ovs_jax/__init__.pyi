from . import models, ops
from .api.arrays import expand, find_warps, refill, render, stabilize
from .api.pairs import AlignedPair, align
from .api.videos import Summary, expand_video, refill_video, render_video, stabilize_video
from .errors import DamagedInputError, InputError
from .plugins import register_affinity_model, register_flow_network, register_loss
from .stabilizers import register_stabilizer
from .video.encoder import Encoding
from .warps.file import Warps, load_warps

__all__ = [
    "AlignedPair",
    "DamagedInputError",
    "Encoding",
    "InputError",
    "Summary",
    "Warps",
    "align",
    "expand",
    "expand_video",
    "find_warps",
    "load_warps",
    "models",
    "ops",
    "refill",
    "refill_video",
    "register_affinity_model",
    "register_flow_network",
    "register_loss",
    "register_stabilizer",
    "render",
    "render_video",
    "stabilize",
    "stabilize_video",
]
