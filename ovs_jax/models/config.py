"""The networks' sizes. The defaults are the paper's."""

from dataclasses import dataclass
from typing import Literal

from ovs_jax.settings import at_least


@dataclass(frozen=True)
class PWCConfig:
    """PWC-Net."""

    pyramid: tuple[int, int, int, int, int, int] = at_least(1, default=(16, 32, 64, 96, 128, 196))
    decoder: tuple[int, ...] = at_least(1, default=(128, 128, 96, 64, 32))
    context: tuple[int, int, int, int, int, int] = at_least(1, default=(128, 128, 128, 96, 64, 32))
    search: int = at_least(1, default=4)  # The cost volume's radius.
    # Standardise features before correlating them. The official weights do not; training from nothing needs it.
    normalize: bool = False


@dataclass(frozen=True)
class RefinerConfig:
    """DUT's motion refinement network."""

    width: int = at_least(4, default=128)


@dataclass(frozen=True)
class UNetConfig:
    """The affinity network: a bottleneck ResNet, and one decoder level for each of its stages."""

    width: int = at_least(1, default=64)  # Of the stem; each stage doubles it.
    blocks: tuple[int, ...] = at_least(1, default=(3, 4, 6, 3))
    decoder: tuple[int, ...] = at_least(1, default=(256, 128, 64, 32))
    # What the heads, which start at zero, add to: the reversed flow and uniform affinities, or the fixed formula.
    base: Literal["plain", "formula"] = "plain"
    context: bool = False  # Also show it the flow's confidence, the formula's B⁰ and the coarse stage's bend.
    stem: int = at_least(1, default=7)  # The first convolution's side.
    head: int = at_least(1, default=3)  # The side of the heads' convolutions.
    # An ImageNet encoder, in timm's layout on Hugging Face, of which only the stem learns. Weights files omit the rest.
    frozen_encoder: str | None = None


@dataclass(frozen=True)
class MixerConfig:
    """The fusion network."""

    width: int = at_least(1, default=64)
    depth: int = at_least(1, default=2)  # Rounds in which a pixel's sources hear from each other.


@dataclass(frozen=True)
class SmootherConfig:
    """The network of the learned stabilisers."""

    width: int = at_least(1, default=16)
    dilations: tuple[int, ...] = at_least(1, default=(1, 3, 9))  # In time, of each convolution.
