"""Frames a second on this machine's devices, decoding and encoding aside, and how far they are from the CPU's result.

python benchmarks/accelerator.py [--frames N] [--cases PRESET:HEIGHT ...]
"""

import argparse
import time

import cv2
import jax
import numpy as np

from ovs_jax.data.scenes import make_scene
from ovs_jax.frames import Clip, Frame, Levels
from ovs_jax.metrics.similarity import psnr
from ovs_jax.pipeline.clips import Output, stabilize_clip
from ovs_jax.pipeline.controls import read_options
from ovs_jax.pipeline.framing import no_bars

LOOP = 30  # Generated frames, played back and forth.


def steadied(pictures: list[tuple[np.ndarray, ...]], count: int, preset: str) -> Output:
    """The whole pipeline on `count` frames of 4:2:0 planes."""
    frames = [
        Frame(t / 30, pictures[abs((t + LOOP - 1) % (2 * LOOP - 2) - LOOP + 1)])
        for t in range(count)
    ]
    clip = Clip(lambda: iter(frames), pictures[0][0].shape, Levels(255, (0, 128, 128), yuv=True))
    return stabilize_clip(clip, no_bars, read_options({"preset": preset}))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--frames", type=int, default=1500, help="timed; a tenth of them for `paper`"
    )
    parser.add_argument(
        "--cases", nargs="+", default=["standard:1080", "standard:2160", "paper:1080"]
    )
    options = parser.parse_args()
    scene = [
        cv2.split(cv2.cvtColor(frame, cv2.COLOR_RGB2YUV))
        for frame in make_scene(frames=LOOP).frames()
    ]
    print(f"{jax.local_device_count()} × {jax.local_devices()[0].device_kind}")
    for preset, height in (case.split(":") for case in options.cases):
        sizes = [(int(height) * 16 // 9 // part, int(height) // part) for part in (1, 2, 2)]
        pictures = [tuple(map(cv2.resize, planes, sizes)) for planes in scene]
        checked, timed = (
            (2, max(options.frames // 10, 2)) if preset == "paper" else (LOOP, options.frames)
        )
        own = np.array(
            [frame.planes[0] for frame, _ in steadied(pictures, checked, preset)], np.float32
        )
        with jax.default_device(jax.devices("cpu")[0]):
            error = own - [frame.planes[0] for frame, _ in steadied(pictures, checked, preset)]
        start = time.perf_counter()
        rate = sum(1 for _ in steadied(pictures, timed, preset)) / (time.perf_counter() - start)
        agreement = f"{psnr(np.mean(error**2)):.1f} dB from" if error.any() else "the same as"
        print(
            f"{preset} at {height}p: {rate:.3g} frames a second; {agreement} one CPU device's result",
            flush=True,
        )


if __name__ == "__main__":
    main()
