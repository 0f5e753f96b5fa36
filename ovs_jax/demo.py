"""The demo: a generated shaky scene, beside its cropped and its full-frame result."""

import contextlib
from collections.abc import Callable, Iterator

import cv2
import numpy as np

from ovs_jax.data.scenes import make_scene
from ovs_jax.evaluation.variants import Variants
from ovs_jax.weights.load import load_model

SIZE = (360, 640)
FRAMES = 120
_TITLES = ("Input", "Stabilised and cropped", "Stabilised, full frame (OVS)")
_SCENE_SHARE = 0.25  # Of the work, which is generating the scene.


def demo_frames(progress: Callable[[float], None]) -> Iterator[np.ndarray]:
    """Yields the three views side by side. `progress` is told the frames' worth of work done."""
    scene = make_scene(3, SIZE, FRAMES, shake=0.02, pan=(1.2, 0), movers=3, rolling_shutter=0.3)
    shaky = scene.frames()
    progress(FRAMES * _SCENE_SHARE)
    model = load_model()
    with contextlib.closing(Variants(lambda: shaky)) as variants:
        cropped = (image for image, _ in variants.render(model, model, "cropped"))
        full = (image for image, _ in variants.render(model, model, "ovs*"))
        for views in zip(shaky, cropped, full, strict=True):
            progress(1 - _SCENE_SHARE)
            yield np.hstack(list(map(_with_title, views, _TITLES)))


def _with_title(image: np.ndarray, title: str) -> np.ndarray:
    panel = cv2.copyMakeBorder(image, 36, 4, 4, 4, cv2.BORDER_CONSTANT, value=(24, 24, 24))
    font, white = cv2.FONT_HERSHEY_SIMPLEX, (240, 240, 240)
    return cv2.putText(panel, title, (10, 25), font, 0.7, white, 1, cv2.LINE_AA)
