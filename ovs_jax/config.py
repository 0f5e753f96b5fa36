"""The pipeline's settings. A preset is a YAML file of these. Lengths are in analysis pixels."""

import dataclasses
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, Literal

from ovs_jax.errors import InputError
from ovs_jax.settings import FreeForm, at_least, parse_yaml

DEFAULT_PRESET = "standard"
MOST_SMOOTHING = 10  # Seconds.


@dataclass(frozen=True)
class PWCConfig:
    """The size of PWC-Net. The defaults are those of its paper."""

    # The channels of each level of the feature pyramid, of each layer of a level's flow decoder,
    # and of each layer of the context network.
    pyramid: tuple[int, int, int, int, int, int] = at_least(1, default=(16, 32, 64, 96, 128, 196))
    decoder: tuple[int, ...] = at_least(1, default=(128, 128, 96, 64, 32))
    context: tuple[int, int, int, int, int, int] = at_least(1, default=(128, 128, 128, 96, 64, 32))
    search: int = at_least(1, default=4)  # The cost volume's radius.
    # Whether features are standardised before they are correlated. Training from scratch needs it,
    # and the official weights were trained without it.
    normalize: bool = False


@dataclass(frozen=True)
class RefinerConfig:
    """The size of DUT's motion refinement network."""

    width: int = at_least(4, default=128)


@dataclass(frozen=True)
class HomographyConfig:
    """The size of Zhang et al.'s deep homography. The defaults are those of its paper."""

    size: tuple[int, int] = at_least(16, default=(360, 640))  # Frames are resized to this.
    mask: tuple[int, ...] = at_least(1, default=(4, 8, 16, 32))  # The mask network's channels.
    width: int = at_least(1, default=64)  # The ResNet's stem's channels.
    blocks: tuple[int, ...] = at_least(1, default=(3, 4, 6, 3))  # In each ResNet stage.


@dataclass(frozen=True)
class UNetConfig:
    """The affinity U-Net. The defaults are the paper's: ResNet-50, and four decoder levels."""

    width: int = at_least(1, default=64)  # The stem's channels. Each ResNet stage doubles them.
    blocks: tuple[int, ...] = at_least(1, default=(3, 4, 6, 3))  # In each ResNet stage.
    decoder: tuple[int, ...] = at_least(1, default=(256, 128, 64, 32))  # Each level's channels.
    # What the heads correct. "plain" adds to uniform affinities, "positive" multiplies them by the
    # head's exponential, and both add to the reversed flow. "formula" corrects the fixed formula.
    base: Literal["plain", "positive", "formula"] = "plain"
    # Whether it also gets the inputs of `alignment.lightweight.context`.
    context: bool = False
    stem: int = at_least(1, default=7)  # The kernel size of the first convolution.
    head: int = at_least(1, default=3)  # The kernel size of the two heads.
    # An ImageNet encoder on Hugging Face, in timm's layout. Only its stem is trained, and weights
    # files omit the rest.
    frozen_encoder: str | None = None


@dataclass(frozen=True)
class PluginConfig:
    """A network that was registered from outside the package. See docs/extending.md."""

    plugin: str  # The name that it was registered under.
    options: FreeForm = ()  # Values for the fields of its Flax module.


@dataclass(frozen=True)
class FusionNetConfig:
    """The size of the fusion network."""

    width: int = at_least(1, default=64)
    depth: int = at_least(1, default=2)  # Residual blocks, each of which pools over the sources.


@dataclass(frozen=True)
class SmootherConfig:
    """The size of the network of the `dut` and `yu` stabilisers."""

    width: int = at_least(1, default=16)
    dilations: tuple[int, ...] = at_least(1, default=(1, 3, 9))  # Each convolution's, in time.


@dataclass(frozen=True)
class CanvasConfig:
    """The small picture that motion is measured on, and the grid that flows lie on."""

    area: int = at_least(64 * 64, default=320 * 180)  # Larger frames shrink to this many pixels.
    pad: int = at_least(0, default=48)  # How far the grid reaches past the frame.
    stride: int = at_least(1, default=4, most=16)  # Pixels between two nodes of the grid.


@dataclass(frozen=True)
class CoarseConfig:
    """The coarse stage, Section 3.1."""

    kind: Literal["mesh", "homography", "deep_homography", "none"] = "mesh"
    keypoints: int = at_least(16, default=256)
    cell: int = at_least(1, default=16)  # Pixels between two vertices of the mesh.
    network: RefinerConfig | None = None  # Without it, the mesh is the blend of two homographies.
    homography: HomographyConfig = field(default_factory=HomographyConfig)  # For deep_homography.


@dataclass(frozen=True)
class FineConfig:
    """The fine stage, Section 3.2."""

    enabled: bool = True
    flow_network: PWCConfig | PluginConfig | None = None  # Without it, the flow is from DIS.
    network: UNetConfig | PluginConfig | None = None  # Without it, affinities are from a formula.
    halved: bool = False  # Whether affinities and propagation take only every other node.
    steps: int = at_least(0, default=8)  # How often Eq. 6 is applied.
    slow_update: float = at_least(0, default=0.9, most=1)  # The ratio of Eq. 12.


@dataclass(frozen=True)
class FusionConfig:
    """How the chained schedule mixes the frames that saw a pixel."""

    network: FusionNetConfig | None = None  # Without it, a formula weighs them.
    tiles: int = at_least(8, default=60, most=480)  # The tiles along the side of a square frame.


@dataclass(frozen=True)
class SynthesisConfig:
    """Which frames a border is drawn from."""

    schedule: Literal["chained", "iterative"] = "chained"
    reach: int = at_least(1, default=20)  # Chained: the frames on each side.
    sources: int = at_least(1, default=4)  # Chained: the most frames that one pixel mixes.
    rounds: int = at_least(0, default=10)  # Iterative: each round reaches one frame further.
    fill: bool = True  # OVS*: a pixel that no frame saw takes the nearest seen one, and not black.


@dataclass(frozen=True)
class StabilizerConfig:
    """How the camera's path is smoothed."""

    name: str = "dense"
    smoothing: float = at_least(0, default=0.75, most=MOST_SMOOTHING)  # A Gaussian's σ, in seconds.
    # For `dense`, each of these replaces `smoothing` on one axis.
    x: float | None = at_least(0, default=None, most=MOST_SMOOTHING)
    y: float | None = at_least(0, default=None, most=MOST_SMOOTHING)
    roll: float | None = at_least(0, default=None, most=MOST_SMOOTHING)
    zoom: float | None = at_least(0, default=None, most=MOST_SMOOTHING)
    # Wobble is removed on a mesh with `cells` along a square frame, blurred over `stiffness` cells.
    cells: int = at_least(2, default=30, most=240)
    stiffness: float = at_least(0.1, default=1.5)
    # Whether `dense` steers the view away from a doubtful border, and how far it may zoom to do so.
    steering: bool = True
    max_zoom: float = at_least(1, default=1.05, most=1.25)
    network: SmootherConfig = field(default_factory=SmootherConfig)

    @property
    def holds_views(self) -> bool:
        """Whether the stabiliser needs each frame's picture, and gives each a `Hold`."""
        return self.name == "tripod"

    def by_axis(self) -> tuple[float, ...]:
        """Returns the smoothing of x, y, roll and zoom, in seconds."""
        given = (self.x, self.y, self.roll, self.zoom)
        # Walking forward reads as zoom, and is intended, so zoom is smoothed less.
        defaults = (self.smoothing, self.smoothing, self.smoothing, self.smoothing / 2)
        pairs = zip(given, defaults, strict=True)
        return tuple(default if value is None else value for value, default in pairs)


@dataclass(frozen=True)
class Config:
    """A whole pipeline."""

    canvas: CanvasConfig = field(default_factory=CanvasConfig)
    coarse: CoarseConfig = field(default_factory=CoarseConfig)
    fine: FineConfig = field(default_factory=FineConfig)
    fusion: FusionConfig = field(default_factory=FusionConfig)
    synthesis: SynthesisConfig = field(default_factory=SynthesisConfig)
    stabilizer: StabilizerConfig = field(default_factory=StabilizerConfig)
    precision: Literal["float32", "bfloat16"] = "float32"  # The networks'. Geometry is float32.

    def __post_init__(self) -> None:
        unet = self.fine.network
        if isinstance(unet, UNetConfig) and not len(unet.blocks) == len(unet.decoder) > 0:
            raise InputError(
                "fine.network needs as many decoder levels as blocks, and at least one"
            )

    def for_borders(self) -> "Config":
        """Resets what drawing a border does not depend on, so that changing it compiles nothing."""
        return dataclasses.replace(self, stabilizer=StabilizerConfig())

    def for_pairs(self) -> "Config":
        """Resets what aligning a pair does not depend on, so that changing it compiles nothing."""
        return dataclasses.replace(
            self, fusion=FusionConfig(), synthesis=SynthesisConfig(), stabilizer=StabilizerConfig()
        )


def preset_names() -> list[str]:
    """Returns the names of the presets that ship in the package."""
    files = resources.files("ovs_jax").joinpath("presets").iterdir()
    return sorted(file.name.removesuffix(".yaml") for file in files if file.name.endswith(".yaml"))


def read_preset(name: str) -> tuple[dict[str, Any], str | None]:
    """Returns a preset's settings, and the name of the shipped weights that it takes, if any."""
    if name not in preset_names():
        raise InputError(f"there is no preset {name!r}; choose from {', '.join(preset_names())}")
    file = resources.files("ovs_jax").joinpath("presets", f"{name}.yaml")
    values = parse_yaml(file.read_bytes(), name)
    shipped_weights = values.pop("weights", None)
    return values, shipped_weights
