"""A training run's settings. The defaults are the paper's (Section 4.1)."""

import math
from dataclasses import dataclass, field
from typing import Literal

from ovs_jax.config import Config
from ovs_jax.data.config import DataConfig
from ovs_jax.errors import InputError
from ovs_jax.settings import at_least


@dataclass(frozen=True)
class OptimizerConfig:
    """Adam, with a learning rate that decays in steps."""

    learning_rate: float = at_least(0, default=2e-4)
    betas: tuple[float, float] = at_least(0, default=(0.9, 0.99), most=0.99999)
    halve_every: int = at_least(1, default=30)  # Epochs.
    warmup: int = at_least(0, default=0)  # Steps over which the rate rises linearly.
    # The largest global norm of each network's gradient.
    clip: float | None = at_least(0, default=None)
    # Layers whose names start with one of these learn at a twentieth of the rate.
    low_lr_layers: tuple[str, ...] = ()


@dataclass(frozen=True)
class LossConfig:
    """The weights of each stage's terms."""

    name: str | None = None  # A registered loss, in place of the stage's. See docs/extending.md.

    # The fine stage.
    edges: float = at_least(0, default=2.0)  # λ1 of Table 6, on L_G.
    mask: float = at_least(0, default=2.0)  # λ2, on L_M.
    interior: float = at_least(0, default=1.0)  # In L_I and L_G, of what the reference saw itself.
    slack: int = at_least(0, default=0)  # Pixels that the mask's edge may move before L_M counts.

    # The border stage, beside the log of the squared error.
    flicker: float = at_least(0, default=0.5)
    sharpness: float = at_least(0, default=0.3)
    teacher: float = at_least(0, default=2.0)

    # The homography stage's first epochs, in which its masks do not weigh the loss.
    unweighted_epochs: int = at_least(0, default=2)

    # The coarse stage's motion, landing and shape.
    coarse: tuple[float, float, float] = at_least(0, default=(10.0, 40.0, 40.0))
    # A learned stabiliser's smoothness, shape and content.
    path: tuple[float, float, float] = at_least(0, default=(15.0, 40.0, 20.0))
    # PWC-Net's levels, from coarse to fine.
    levels: tuple[float, float, float, float, float] = at_least(
        0, default=(0.32, 0.08, 0.02, 0.01, 0.005)
    )


@dataclass(frozen=True)
class InitConfig:
    """Where the networks start."""

    weights: tuple[str, ...] = ()  # Workdirs or weights files. A later one overrides an earlier.
    pwc: str | None = None  # The official PyTorch checkpoint of PWC-Net.
    encoder: str | None = None  # A Hugging Face model or a safetensors file, in timm's layout.


@dataclass(frozen=True)
class TrainConfig:
    """A whole experiment."""

    stage: str = "fine"  # flow, coarse, fine, border, homography, or a learned stabiliser's name.
    pipeline: Config = field(default_factory=Config)
    data: DataConfig = field(default_factory=DataConfig)
    init: InitConfig = field(default_factory=InitConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    frozen: tuple[Literal["fine", "fusion"], ...] = ()  # Networks that run, and do not learn.
    seed: int = at_least(0, default=0, most=2**31 - 1)
    batch: int = at_least(1, default=8)  # Samples in one update, over all devices and hosts.
    accumulate: int = at_least(1, default=1)  # The batch is taken in this many parts.
    pairs_per_epoch: int = at_least(1, default=1280)
    epochs: int = at_least(1, default=200)
    steps: int | None = at_least(1, default=None)  # The run's total, in place of `epochs`.
    remat: bool = False  # Whether the U-Net's blocks are recomputed in the backward pass.
    validation_pairs: int = at_least(1, default=64)
    validate_every: int = at_least(1, default=800)  # Steps. Each validation saves a checkpoint.
    log_every: int = at_least(1, default=50)  # Steps.

    @property
    def total_steps(self) -> int:
        """The number of updates in the whole run."""
        return self.steps or math.ceil(self.epochs * self.pairs_per_epoch / self.batch)

    def samples_per_part(self, device_count: int) -> int:
        """Returns the samples that a device takes at once, if the batch divides evenly."""
        parts = device_count * self.accumulate
        if self.batch % parts:
            rule = f"must be a multiple of devices × accumulate, here {parts}"
            raise InputError(f"batch={self.batch} {rule}")
        return self.batch // parts
