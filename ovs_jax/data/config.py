"""The settings of the training samples."""

from dataclasses import dataclass, replace
from typing import Literal

from ovs_jax.settings import at_least


@dataclass(frozen=True)
class DataConfig:
    """Section 3.4's crops. A pair's truth is its centre with the pipeline's `canvas.pad` around."""

    # "videos" is DeepStab if --data_dir holds an `unstable` folder, and otherwise all of its clips.
    source: Literal["videos", "scenes"] = "videos"
    crop: tuple[int, int] = at_least(64, default=(480, 640))  # The centre's (height, width).
    short_side: int = at_least(64, default=720)  # Larger frames shrink to this before cropping.
    gap: int = at_least(1, default=1, most=7)  # The neighbour is up to this many frames away.
    scenes: float = at_least(0, default=0.0, most=1)  # The share of generated samples.
    max_frames: int | None = at_least(2, default=None)  # Of each clip, so that none dominates.
    layer_motion: float = at_least(1, default=8.0)  # The most spread of layers' motion, in pixels.

    # These make the fine stage's pairs harder. Validation goes without them.
    shift: int = at_least(0, default=0)  # The neighbour's crop moves by up to this many pixels.
    layers: float = at_least(0, default=0.0, most=1)  # The share that are cut into moving layers.
    ragged: float = at_least(0, default=0.0, most=1)  # The share with the masks of later rounds.

    # The border stage and the stabilisers take sequences of frames.
    frames: int = at_least(2, default=41)
    rim: int = at_least(1, default=40)  # The true border of each frame, in place of `canvas.pad`.
    # The border stage scores `tiles` tiles in each of `outputs` pairs of consecutive output frames.
    outputs: int = at_least(1, default=8)
    tiles: int = at_least(1, default=64)
    outputs_per_step: int | None = at_least(1, default=None)  # Steps take these of them in turn.

    workers: int = at_least(0, default=0)  # Processes that make samples. With 0, threads do.
    # One step in `reuse` takes a new batch. The others repeat one of the latest `replay_size`.
    reuse: int = at_least(1, default=1)
    replay_size: int = at_least(1, default=64)
    cache_dir: str | None = None  # For prepared data sets. By default, the user's cache folder.

    def for_validation(self) -> "DataConfig":
        """Returns the settings that give pairs as they were filmed."""
        return replace(self, shift=0, layers=0.0, ragged=0.0)
