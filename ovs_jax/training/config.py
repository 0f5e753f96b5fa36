"""A training run's settings. The defaults are the paper's (Section 4.1)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ovs_jax.config import Config, read_preset
from ovs_jax.data.config import DataConfig
from ovs_jax.errors import InputError
from ovs_jax.settings import at_least, build, merge, parse_yaml


@dataclass(frozen=True)
class OptimizerConfig:
    """Adam, with a stepped learning rate."""

    learning_rate: float = at_least(0, default=2e-4)
    betas: tuple[float, float] = at_least(0, default=(0.9, 0.99), most=0.99999)
    halve_every: int = at_least(1, default=30)  # Epochs.
    warmup: int = at_least(0, default=0)  # Steps over which the rate rises from nothing.
    clip: float | None = at_least(
        0, default=None
    )  # The most that a network's gradient may measure.
    slow: tuple[str, ...] = ()  # Layers whose names start so learn at a twentieth of the rate.


@dataclass(frozen=True)
class LossConfig:
    """The weights of each stage's terms."""

    edges: float = at_least(0, default=2.0)  # λ1 of Table 6, on L_G.
    mask: float = at_least(0, default=2.0)  # λ2, on L_M.
    interior: float = at_least(
        0, default=1.0
    )  # Of the pixels in L_I and L_G that the reference saw itself.
    slack: int = at_least(
        0, default=0
    )  # Pixels by which the mask's edge may move before L_M objects.
    flicker: float = at_least(
        0, default=0.5
    )  # The border stage's terms, beside the log of its squared error.
    sharpness: float = at_least(0, default=0.3)
    teacher: float = at_least(0, default=2.0)
    coarse: tuple[float, float, float] = at_least(
        0, default=(10.0, 40.0, 40.0)
    )  # Motion, landing, shape.
    path: tuple[float, float, float] = at_least(
        0, default=(15.0, 40.0, 20.0)
    )  # Smoothness, shape, content.
    levels: tuple[float, float, float, float, float] = at_least(
        0, default=(0.32, 0.08, 0.02, 0.01, 0.005)
    )


@dataclass(frozen=True)
class InitConfig:
    """Where networks start."""

    weights: tuple[
        str, ...
    ] = ()  # Workdirs or weights files; of two that hold one network, the later counts.
    pwc: str | None = None  # The official PyTorch checkpoint of PWC-Net.
    encoder: str | None = None  # A Hugging Face model or a safetensors file, in timm's layout.


@dataclass(frozen=True)
class TrainConfig:
    """A whole experiment."""

    stage: Literal["flow", "coarse", "fine", "border", "dut", "yu"] = "fine"
    pipeline: Config = field(default_factory=Config)
    data: DataConfig = field(default_factory=DataConfig)
    init: InitConfig = field(default_factory=InitConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    frozen: tuple[
        Literal["fine", "fusion"], ...
    ] = ()  # Networks that the border stage runs, and leaves as they are.
    seed: int = at_least(0, default=0, most=2**31 - 1)
    batch: int = at_least(1, default=8)  # Samples in one update, over all devices and hosts.
    accumulate: int = at_least(1, default=1)  # The batch is taken in this many parts.
    epoch: int = at_least(1, default=1280)  # Pairs.
    epochs: int = at_least(1, default=200)
    steps: int | None = at_least(1, default=None)  # The run's total, in place of `epochs`.
    remat: bool = False  # Recompute the U-Net's blocks in the backward pass, to save memory.
    validation_pairs: int = at_least(1, default=64)
    validate_every: int = at_least(1, default=800)  # Steps; each validation saves a checkpoint.
    log_every: int = at_least(1, default=50)

    @property
    def trained(self) -> tuple[str, ...]:
        """The networks that this stage trains."""
        names = ("fine", "fusion") if self.stage == "border" else (self.stage,)
        return tuple(
            name for name in names if name in self.pipeline.networks() and name not in self.frozen
        )

    @property
    def takes_runs(self) -> bool:
        """Whether a sample is a run of frames, and not a pair."""
        return self.stage in ("border", "dut", "yu")

    @property
    def total_steps(self) -> int:
        """Updates in the whole run."""
        return self.steps or -(-self.epochs * self.epoch // self.batch)


def load_train_config(path: Path, overrides: Mapping[str, Any] | None = None) -> TrainConfig:
    """A YAML file, then `overrides` with dotted keys.

    A file may say `extends: other.yaml` to start from a file beside it, and `preset: NAME` to start its
    `pipeline` from a preset, without its stabiliser.
    """
    config = build(TrainConfig, _read(path, ()), overrides)
    if not config.trained:
        keys = {"flow": "fine.flow_network", "coarse": "coarse.network", "fine": "fine.network"}
        key = {**keys, "border": "fusion.network"}.get(config.stage, "stabilizer.name")
        raise InputError(
            f"the {config.stage} stage has nothing to train: set pipeline.{key} and switch its stage on"
        )
    if config.takes_runs:
        return config
    stride = config.pipeline.canvas.stride
    if any(side % stride for side in (*config.data.crop, config.pipeline.canvas.pad)):
        raise InputError(
            f"data.crop and pipeline.canvas.pad must be multiples of pipeline.canvas.stride, {stride}"
        )
    return config


def _read(path: Path, extending: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in extending:
        raise InputError(f"{path}: extends itself")
    values = parse_yaml(path.read_bytes(), str(path))
    if "preset" in values:
        values = merge(
            {"pipeline": {**read_preset(str(values.pop("preset")))[0], "stabilizer": {}}}, values
        )
    if "extends" in values:
        values = merge(
            _read(path.parent / str(values.pop("extends")), (*extending, path.resolve())), values
        )
    return values
