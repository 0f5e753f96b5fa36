"""What several test files share."""

import itertools
import socket
from pathlib import Path

import cv2
import numpy as np

ROOT = Path(__file__).parents[1]
SIZE = (180, 320)  # One size wherever it can be, so that the pipeline compiles once.


def psnr(first, second):
    return 10 * np.log10(255**2 / max(np.mean((np.float64(first) - second) ** 2), 1e-9))


def shifts(frames):
    """The picture's translation from each frame to the next."""
    grays = [np.float32(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)) for frame in frames]
    window = cv2.createHanningWindow(grays[0].shape[::-1], cv2.CV_32F)
    pairs = itertools.pairwise(grays)
    return np.array([cv2.phaseCorrelate(a.copy(), b.copy(), window)[0] for a, b in pairs])


def shake(frames):
    """RMS acceleration in pixels."""
    return np.sqrt(np.mean(np.diff(shifts(frames), axis=0) ** 2))


def identity_warps(count, size=SIZE):
    grid = np.dstack(np.meshgrid(np.arange(size[1]), np.arange(size[0]))).astype(np.float32)
    return np.repeat(grid[None], count, 0)


def finish(process, status=0):
    output, _ = process.communicate(timeout=400)
    assert process.returncode == status, output
    return output


def loopback_pair():
    """The options of two processes that find each other on this machine."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return [
        ("--coordinator", f"127.0.0.1:{port}", "--num_processes", 2, "--process_id", index)
        for index in (0, 1)
    ]


def still_example(frame):
    """Returns the training examples of a clip in which nothing moves."""
    encoded = cv2.imencode(".png", frame)[1].tobytes()
    return [{"frames": [encoded, encoded]}]
