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
