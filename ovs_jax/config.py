"""The pipeline's settings. A preset is a YAML file of these; lengths are in analysis pixels."""

import dataclasses
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, Literal

from ovs_jax.errors import InputError
from ovs_jax.settings import at_least, parse_yaml

DEFAULT_PRESET = "standard"
MOST_SMOOTHING = 10  # Seconds.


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
    context: bool = (
        False  # Also show it the flow's confidence, the formula's B⁰ and the coarse stage's bend.
    )
    stem: int = at_least(1, default=7)  # The first convolution's side.
    head: int = at_least(1, default=3)  # The side of the heads' convolutions.
    # An ImageNet encoder, in timm's layout on Hugging Face, of which only the stem learns. Weights files omit the rest.
    frozen_encoder: str | None = None


@dataclass(frozen=True)
class FusionNetConfig:
    """The fusion network."""

    width: int = at_least(1, default=64)
    depth: int = at_least(1, default=2)  # Rounds in which a pixel's sources hear from each other.


@dataclass(frozen=True)
class SmootherConfig:
    """The network of the learned stabilisers."""

    width: int = at_least(1, default=16)
    dilations: tuple[int, ...] = at_least(1, default=(1, 3, 9))  # In time, of each convolution.


@dataclass(frozen=True)
class CanvasConfig:
    """The small picture that motion is measured on, and the grid of the fields around it."""

    area: int = at_least(
        64 * 64, default=320 * 180
    )  # Larger frames are shrunk to about this many pixels.
    pad: int = at_least(0, default=48)  # How far the fields reach past the frame.
    stride: int = at_least(1, default=4, most=16)  # Pixels between two nodes of a field.


@dataclass(frozen=True)
class CoarseConfig:
    """Section 3.1."""

    kind: Literal["mesh", "homography", "none"] = "mesh"
    keypoints: int = at_least(16, default=256)
    cell: int = at_least(1, default=16)  # Pixels between two vertices of the mesh.
    network: RefinerConfig | None = None  # Without it, the mesh is the blend of the planes.


@dataclass(frozen=True)
class FineConfig:
    """Section 3.2."""

    enabled: bool = True
    flow_network: PWCConfig | None = None  # Without it, the flow is DIS.
    network: UNetConfig | None = None  # Without it, the affinities are the fixed formula.
    halved: bool = (
        False  # Affinities and propagation run on every other node: a quarter of the work.
    )
    steps: int = at_least(0, default=8)  # Of Eq. 6.
    slow_update: float = at_least(0, default=0.9, most=1)  # Eq. 12.


@dataclass(frozen=True)
class FusionConfig:
    """How the chained schedule mixes the frames that saw a pixel."""

    network: FusionNetConfig | None = None  # Without it, by a formula of distance and mismatch.
    tiles: int = at_least(
        8, default=60, most=480
    )  # Sources are chosen for tiles: this many along a square frame.


@dataclass(frozen=True)
class SynthesisConfig:
    """Which frames a border draws on."""

    schedule: Literal["chained", "iterative"] = "chained"
    reach: int = at_least(1, default=20)  # Chained: frames on each side.
    sources: int = at_least(1, default=4)  # Chained: the most frames that one pixel mixes.
    rounds: int = at_least(0, default=10)  # Iterative: each reaches one frame further.
    fill: bool = True  # OVS*: what no frame saw takes the nearest seen pixel, instead of black.


@dataclass(frozen=True)
class StabilizerConfig:
    """How the camera's path is smoothed."""

    name: str = "dense"
    smoothing: float = at_least(
        0, default=0.75, most=MOST_SMOOTHING
    )  # Seconds; about a Gaussian's σ.
    # For `dense`, in place of `smoothing` on one axis.
    x: float | None = at_least(0, default=None, most=MOST_SMOOTHING)
    y: float | None = at_least(0, default=None, most=MOST_SMOOTHING)
    roll: float | None = at_least(0, default=None, most=MOST_SMOOTHING)
    zoom: float | None = at_least(0, default=None, most=MOST_SMOOTHING)
    # Wobble is removed on a mesh with this many cells along a square frame, blurred over `stiffness` of them.
    cells: int = at_least(2, default=30, most=240)
    stiffness: float = at_least(0.1, default=1.5)
    network: SmootherConfig = field(default_factory=SmootherConfig)  # For `dut` and `yu`.

    def by_axis(self) -> tuple[float, ...]:
        """The smoothing of x, y, roll and zoom. Zoom's is shorter: walking forward reads as zoom, and is meant."""
        shares = ((self.x, 1), (self.y, 1), (self.roll, 1), (self.zoom, 0.5))
        return tuple(self.smoothing * share if own is None else own for own, share in shares)


@dataclass(frozen=True)
class Config:
    """A whole pipeline."""

    canvas: CanvasConfig = field(default_factory=CanvasConfig)
    coarse: CoarseConfig = field(default_factory=CoarseConfig)
    fine: FineConfig = field(default_factory=FineConfig)
    fusion: FusionConfig = field(default_factory=FusionConfig)
    synthesis: SynthesisConfig = field(default_factory=SynthesisConfig)
    stabilizer: StabilizerConfig = field(default_factory=StabilizerConfig)
    precision: Literal["float32", "bfloat16"] = (
        "float32"  # Of the networks; geometry is always float32.
    )

    def __post_init__(self) -> None:
        if (unet := self.fine.network) and not len(unet.blocks) == len(unet.decoder) > 0:
            raise InputError(
                "fine.network needs as many decoder levels as blocks, and at least one"
            )

    def networks(self) -> dict[str, Any]:
        """The sizes of the networks that this pipeline runs, by the name of the stage that trains each."""
        used = {
            "flow": self.fine.enabled and self.fine.flow_network,
            "coarse": self.coarse.kind == "mesh" and self.coarse.network,
            "fine": self.fine.enabled and self.fine.network,
            "fusion": self.synthesis.schedule == "chained" and self.fusion.network,
            **{
                name: self.stabilizer.name == name and self.stabilizer.network
                for name in ("dut", "yu")
            },
        }
        return {name: sizes for name, sizes in used.items() if sizes}

    def for_borders(self) -> "Config":
        """Only what drawing a border depends on."""
        return dataclasses.replace(self, stabilizer=StabilizerConfig())

    def for_pairs(self) -> "Config":
        """Only what aligning a pair depends on, so that other changes compile nothing."""
        return dataclasses.replace(
            self, fusion=FusionConfig(), synthesis=SynthesisConfig(), stabilizer=StabilizerConfig()
        )


def preset_names() -> list[str]:
    """The presets that ship in the package."""
    files = resources.files("ovs_jax").joinpath("presets").iterdir()
    return sorted(file.name.removesuffix(".yaml") for file in files if file.name.endswith(".yaml"))


def read_preset(name: str) -> tuple[dict[str, Any], str | None]:
    """The settings in a preset's file, and the name of the shipped weights that it takes."""
    if name not in preset_names():
        raise InputError(f"there is no preset {name!r}; choose from {', '.join(preset_names())}")
    values = parse_yaml(
        resources.files("ovs_jax").joinpath("presets", f"{name}.yaml").read_bytes(), name
    )
    return values, values.pop("weights", None)
