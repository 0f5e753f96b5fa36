"""The demo: a generated shaky scene beside its cropped and its full-frame result."""

import contextlib
from collections.abc import Callable, Iterator

import cv2
import numpy as np

from ovs_jax.data.scenes import make_scene
from ovs_jax.evaluation.variants import Variants
from ovs_jax.weights.load import load_model

SIZE, FRAMES = (360, 640), 120
_TITLES = ("Input", "Stabilised and cropped", "Stabilised, full frame (OVS)")


def demo_frames(progress: Callable[[float], None]) -> Iterator[np.ndarray]:
    """The three views side by side. `progress` hears of each frame's worth of work."""
    shaky = make_scene(
        3, SIZE, FRAMES, shake=0.02, pan=(1.2, 0), movers=3, rolling_shutter=0.3
    ).frames()
    progress(FRAMES / 4)
    model = load_model()
    with contextlib.closing(Variants(lambda: shaky)) as variants:
        results = (variants.render(model, model, "cropped"), variants.render(model, model, "ovs*"))
        for original, (cropped, _), (full, _) in zip(shaky, *results, strict=True):
            progress(3 / 4)
            yield np.hstack(
                [_titled(*panel) for panel in zip((original, cropped, full), _TITLES, strict=True)]
            )


def _titled(image: np.ndarray, title: str) -> np.ndarray:
    panel = cv2.copyMakeBorder(image, 36, 4, 4, 4, cv2.BORDER_CONSTANT, value=(24, 24, 24))
    return cv2.putText(
        panel, title, (10, 25), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (240, 240, 240), 1, cv2.LINE_AA
    )
