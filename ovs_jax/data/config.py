"""What a training sample is."""

from dataclasses import dataclass
from typing import Literal

from ovs_jax.settings import at_least


@dataclass(frozen=True)
class DataConfig:
    """Section 3.4's crops. The truth is the centre with the pipeline's `canvas.pad` around it."""

    # "videos" is DeepStab if --data_dir holds an `unstable` folder, and otherwise every clip under it.
    source: Literal["videos", "scenes"] = "videos"
    crop: tuple[int, int] = at_least(64, default=(480, 640))  # (height, width) of the centre.
    short_side: int = at_least(64, default=720)  # Larger frames are shrunk to this before cropping.
    gap: int = at_least(1, default=1, most=7)  # The neighbour is up to this many frames away.
    scenes: float = at_least(0, default=0.0, most=1)  # The share of generated samples among the videos'.
    cache_dir: str | None = None  # Where prepared data sets are kept; by default the user's cache folder.
