"""Says in words which pipeline an evaluation ran, and on how much of each clip."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

from ovs_jax.config import DEFAULT_PRESET, Config, PluginConfig, PWCConfig, UNetConfig, read_preset
from ovs_jax.settings import build


class Scope(NamedTuple):
    """What every table of an evaluation must say about itself."""

    pipeline: str  # From `pipeline_name`.
    config: Config
    max_frames: int | None

    def title(self, subject: str) -> str:
        """Returns a table's title, which ends with the pipeline and the limit on frames."""
        return f"{subject}: pipeline {self.pipeline}, {frame_limit(self.max_frames)} frames"

    def note(self) -> str:
        """Returns two sentences on the pipeline's parts, and on whether they are the paper's."""
        parts = f"Pipeline {self.pipeline}: {', '.join(_parts(self.config))}."
        if _as_designed(self.config) == _as_designed(build(Config, read_preset("paper")[0], {})):
            return f"{parts} Its synthesis is the paper's design, without its authors' weights."
        return f"{parts} This is not the paper's system."


def pipeline_name(preset: str | None, weights: Path | None) -> str:
    """Returns a short name for the pipeline that --preset and --weights choose."""
    if weights is None:
        return preset or DEFAULT_PRESET
    return f"{preset} with {weights}" if preset else str(weights)


def frames_tested(max_frames: int | None, most: int) -> int:
    """Returns how many frames a test that takes at most `most` reads, under a user's own limit."""
    return min(max_frames or most, most)


def frame_limit(max_frames: int | None) -> str:
    """Returns "all", or words such as "first 150"."""
    return "all" if max_frames is None else f"first {max_frames}"


def _parts(config: Config) -> list[str]:
    """Names a pipeline's flow, its affinities and its schedule."""
    fine = config.fine
    schedule = f"{config.synthesis.schedule} schedule"
    if not fine.enabled:
        return ["no fine stage", schedule]
    flow = _network_name(fine.flow_network, built_in="PWC-Net", absent="DIS")
    affinities = _network_name(fine.network, built_in="U-Net", absent="formula")
    return [f"{flow} flow", f"{affinities} affinities", schedule]


def _network_name(network: object, built_in: str, absent: str) -> str:
    if isinstance(network, PluginConfig):
        return network.plugin
    return absent if network is None else built_in


def _as_designed(config: Config) -> tuple[object, ...]:
    """Returns the settings that make up a method, without those that tell how it was trained."""
    flow_network = config.fine.flow_network
    if isinstance(flow_network, PWCConfig):
        flow_network = dataclasses.replace(flow_network, normalize=False)
    network = config.fine.network
    if isinstance(network, UNetConfig):
        network = dataclasses.replace(network, frozen_encoder=None, base="plain")
    fine = dataclasses.replace(config.fine, flow_network=flow_network, network=network)
    return config.canvas, config.coarse, fine, config.synthesis
