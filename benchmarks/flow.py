"""PWC-Net's endpoint error beside DIS's, on pairs with true flow.

python benchmarks/flow.py FIRST SECOND TRUTH [--weights PATH]

TRUTH is a Middlebury .flo file or a KITTI .png.
"""

import argparse
from pathlib import Path

import cv2
import jax
import numpy as np

from ovs_jax.models.pwc import PWCNet
from ovs_jax.weights.load import load_model


def read_truth(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The flow, and where it is known."""
    if path.suffix == ".flo":
        flow = cv2.readOpticalFlow(str(path))
        return flow, np.abs(flow).max(-1) < 1e8
    coded = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)[..., ::-1].astype(np.float32)
    return (coded[..., :2] - 2**15) / 64, coded[..., 2] > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("first", "second", "truth", "--weights"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    pair = [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in (options.first, options.second)]
    grays = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in pair]
    config, variables = load_model(None if options.weights else "paper", options.weights)
    network, (truth, known) = PWCNet(config.fine.flow_network), read_truth(options.truth)
    flows = {
        "no flow": np.zeros_like(truth),
        "PWC-Net": np.asarray(jax.jit(network.apply)(variables["flow"], *(image[None] / 255 for image in pair)))[0],
        "DIS, ultrafast": cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST).calc(*grays, None),
        "DIS, medium": cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(*grays, None),
    }
    for name, flow in flows.items():
        print(f"{name:<16}{np.linalg.norm(flow - truth, axis=-1)[known].mean():.2f} px")


if __name__ == "__main__":
    main()
