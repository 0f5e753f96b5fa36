"""Draws docs/pair.jpg: one generated pair's way through `ovs_jax.align`.

python docs/pair_picture.py [PRESET]
"""

import sys
from pathlib import Path

import cv2
import numpy as np

import ovs_jax
from ovs_jax.data.scenes import make_scene
from ovs_jax.ops.propagate import RADIUS, normalize
from ovs_jax.warps.pictures import flow_colors

SIDE = 2 * RADIUS + 1
KERNEL_COLUMNS = 13
PANEL_WIDTH = 480


def kernel_mosaic(pair: ovs_jax.AlignedPair) -> np.ndarray:
    """Draws some nodes' 9×9 weights side by side, over the aligned neighbour."""
    weights = np.array(normalize(np.moveaxis(pair.affinity, -1, 0)))
    weights[len(weights) // 2] = 0  # The centre weighs B⁰, and not a neighbour.
    step = max(weights.shape[2] // KERNEL_COLUMNS, 1)
    chosen = weights[::-1, step // 2 :: step, step // 2 :: step]  # Tap (a, b) reads [u-a, v-b].
    brightness = np.sqrt((chosen / chosen.max(0)).clip(0))
    kernels = brightness.reshape(SIDE, SIDE, *chosen.shape[1:])
    kernels = np.pad(kernels, [(0, 1), (0, 1), (0, 0), (0, 0)])
    mosaic = np.einsum("yxrc->rycx", kernels).reshape(chosen.shape[1] * (SIDE + 1), -1)
    mosaic = cv2.resize(mosaic, pair.aligned.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    return 0.35 * pair.aligned + 0.65 * mosaic[..., None]


def panel(title: str, image: np.ndarray) -> np.ndarray:
    """Scales a picture in 0..1, and writes a title above it."""
    size = (PANEL_WIDTH, round(PANEL_WIDTH * image.shape[0] / image.shape[1]))
    scaled = cv2.resize(np.uint8(255 * image.clip(0, 1)), size, interpolation=cv2.INTER_AREA)
    framed = cv2.copyMakeBorder(scaled, 28, 4, 4, 4, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    return cv2.putText(framed, title, (4, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.55, 0, 1, cv2.LINE_AA)


def main() -> None:
    """Aligns the pair, and saves six panels."""
    scene = make_scene(3, (360, 640), 5, shake=0.01, pan=(9, 2), parallax=1.5, movers=5)
    preset = sys.argv[1] if len(sys.argv) > 1 else "best"
    pair = ovs_jax.align(scene.frame(0), scene.frame(3), preset=preset)
    interior = np.pad(np.ones(pair.canvas.size, bool), pair.canvas.pad)[..., None]
    longest = np.linalg.norm(pair.coarse, axis=-1).max()
    panels = [
        panel("reference", pair.reference),
        panel(f"coarse (full colour: {longest:.0f} px)", flow_colors(pair.coarse, longest) / 255),
        panel("shared", pair.shared.repeat(3, -1)),
        panel("affinity: some nodes' 9x9 weights", kernel_mosaic(pair)),
        panel("flow (full colour: 6 px)", flow_colors(pair.flow, 6) / 255),
        panel("image, around the reference", np.where(interior, pair.reference, pair.image)),
    ]
    picture = np.vstack([np.hstack(panels[:3]), np.hstack(panels[3:])])
    cv2.imwrite(str(Path(__file__).with_name("pair.jpg")), picture[..., ::-1])


if __name__ == "__main__":
    main()
