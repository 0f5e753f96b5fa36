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
    scenes: float = at_least(
        0, default=0.0, most=1
    )  # The share of generated samples among the videos'.
    max_frames: int | None = at_least(
        2, default=None
    )  # Of each clip, so that a long one does not rule.
    # The border stage takes runs of frames, steadies them, and scores tiles of their borders.
    frames: int = at_least(2, default=41)
    rim: int = at_least(1, default=40)  # Hidden around the centre, in place of `canvas.pad`.
    outputs: int = at_least(1, default=8)  # Pairs of consecutive steadied frames from each run,
    tiles: int = at_least(1, default=64)  # and tiles from each of them.
    drawn: int | None = at_least(
        1, default=None
    )  # A step draws only this many of those pairs, taken in turn.
    workers: int = at_least(0, default=0)  # Processes that make samples; with 0, threads do.
    reuse: int = at_least(
        1, default=1
    )  # Steps for each new batch. The others repeat one of the latest
    memory: int = at_least(1, default=64)  # batches, of which the devices hold this many.
    cache_dir: str | None = (
        None  # Where prepared data sets are kept; by default the user's cache folder.
    )
