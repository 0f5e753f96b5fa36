"""Measures a flow network's endpoint error beside DIS's, on pairs with true flow.

python benchmarks/flow.py FIRST SECOND TRUTH [--weights PATH]
python benchmarks/flow.py FOLDER [--weights PATH]

TRUTH is a Middlebury .flo file or a KITTI .png. Given a folder of clips that the network has not
seen, this cuts their frames into layers and moves those by known flows.
"""

import argparse
import collections
from collections.abc import Iterator
from pathlib import Path

import cv2
import jax
import numpy as np

from ovs_jax.data.layers import layered_pair
from ovs_jax.models import flow_network
from ovs_jax.video.folders import find_videos
from ovs_jax.video.source import open_source
from ovs_jax.weights.load import load_model

SIZE = (256, 320)
PAIRS_PER_CLIP = 8
DIS_PRESETS = {
    "DIS, ultrafast": cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST,
    "DIS, medium": cv2.DISOPTICAL_FLOW_PRESET_MEDIUM,
}
# Two pictures, their flow, and the mask of where it is known.
Pair = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def read_truth(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Returns a flow (H, W, 2), and the mask of where it is known."""
    if path.suffix == ".flo":
        flow = cv2.readOpticalFlow(str(path))
        return flow, np.abs(flow).max(-1) < 1e8
    coded = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)[..., ::-1].astype(np.float32)
    return (coded[..., :2] - 2**15) / 64, coded[..., 2] > 0


def read_pair(first: Path, second: Path, truth: Path) -> Iterator[Pair]:
    """Yields the one pair that these files hold."""
    pictures = [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in (first, second)]
    yield *pictures, *read_truth(truth)


def layered_pairs(folder: Path) -> Iterator[Pair]:
    """Yields the same layered pairs on every run, several from each clip's first second."""
    rng = np.random.default_rng(0)
    for clip in find_videos(folder):
        textures = list(open_source(clip).rgb(max_frames=30, max_width=854))
        for _ in range(PAIRS_PER_CLIP):
            yield *layered_pair(textures, SIZE, rng), np.ones(SIZE, bool)


def main() -> None:
    """Prints each method's mean error."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--weights", type=Path)
    options = parser.parse_args()
    if len(options.paths) not in (1, 3):
        parser.error("give one folder, or two pictures and their true flow")
    config, variables = load_model(None if options.weights else "paper", options.weights)
    network = jax.jit(flow_network(config).apply)
    read_pairs = layered_pairs if len(options.paths) == 1 else read_pair
    errors = collections.defaultdict(list)
    for first, second, truth, known in read_pairs(*options.paths):
        (estimate,) = np.asarray(network(variables["flow"], first[None] / 255, second[None] / 255))
        flows = {"no flow": np.zeros_like(truth), "the network": estimate}
        grays = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (first, second)]
        for name, preset in DIS_PRESETS.items():
            flows[name] = cv2.DISOpticalFlow.create(preset).calc(*grays, None)
        for name, flow in flows.items():
            errors[name].append(np.linalg.norm(flow - truth, axis=-1)[known].mean())
    for name, values in errors.items():
        print(f"{name:<16}{np.mean(values):.2f} px")


if __name__ == "__main__":
    main()
