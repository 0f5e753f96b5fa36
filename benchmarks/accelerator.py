"""Measures frames a second on this machine's devices, and how far they are from the CPU's result.

python benchmarks/accelerator.py [--frames N] [--cases PRESET:HEIGHT ...]

Decoding and encoding are left out.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import cv2
import jax
import numpy as np

from ovs_jax.data.scenes import make_scene
from ovs_jax.frames import Clip, Frame, Levels, Planes
from ovs_jax.metrics.similarity import psnr
from ovs_jax.pipeline.controls import read_options
from ovs_jax.pipeline.framing import no_bars
from ovs_jax.pipeline.record import Records
from ovs_jax.pipeline.run import run_pipeline
from ovs_jax.pipeline.stabilize import smooth_camera

T = TypeVar("T")
SCENE_FRAMES = 30  # They are played back and forth.


def yuv420_scene(height: int) -> list[Planes]:
    """Returns a generated scene's frames as 4:2:0 planes of this height."""
    width = height * 16 // 9
    sizes = [(width, height), (width // 2, height // 2), (width // 2, height // 2)]
    frames = make_scene(frames=SCENE_FRAMES).frames()
    yuv_frames = (cv2.split(cv2.cvtColor(frame, cv2.COLOR_RGB2YUV)) for frame in frames)
    return [tuple(map(cv2.resize, planes, sizes)) for planes in yuv_frames]


def stabilize(scene: list[Planes], count: int, preset: str, encode: Callable[[Records], T]) -> T:
    """Runs the whole pipeline on `count` frames of a scene."""
    there_and_back = scene + scene[-2:0:-1]
    frames = [Frame(t / 30, there_and_back[t % len(there_and_back)]) for t in range(count)]
    clip = Clip(lambda: iter(frames), scene[0][0].shape, Levels(255, (0, 128, 128), yuv=True))
    controls = read_options({"preset": preset})
    stage = partial(smooth_camera, clip=clip, controls=controls)
    return run_pipeline(clip, no_bars, stage, encode, controls)


def lumas(records: Records) -> np.ndarray:
    """Collects the finished frames' first planes."""
    return np.array([record.frame.planes[0] for record in records], np.float32)


def main() -> None:
    """Prints a line for each case."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--frames", type=int, default=1500, help="timed; a tenth of them for `paper`")
    add("--cases", nargs="+", default=["standard:1080", "standard:2160", "paper:1080"])
    options = parser.parse_args()
    print(f"{jax.local_device_count()} × {jax.local_devices()[0].device_kind}")
    for case in options.cases:
        preset, height = case.split(":")
        scene = yuv420_scene(int(height))
        checked = 2 if preset == "paper" else SCENE_FRAMES
        timed = max(options.frames // 10, 2) if preset == "paper" else options.frames

        on_devices = stabilize(scene, checked, preset, lumas)
        with jax.default_device(jax.devices("cpu")[0]):
            error = on_devices - stabilize(scene, checked, preset, lumas)
        agreement = f"{psnr(np.mean(error**2)):.1f} dB from" if error.any() else "the same as"

        start = time.perf_counter()
        count = stabilize(scene, timed, preset, lambda records: sum(1 for _ in records))
        rate = f"{count / (time.perf_counter() - start):.3g} frames a second"
        print(f"{preset} at {height}p: {rate}; {agreement} one CPU device's result", flush=True)


if __name__ == "__main__":
    main()
