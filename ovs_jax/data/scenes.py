"""Generated scenes, whose motion is known exactly and whose view outside the frame can be rendered."""

import dataclasses
from dataclasses import dataclass

import cv2
import numpy as np

from ovs_jax.data import scenery

_SHAKE_PERIODS = (3.7, 5.3, 8.9, 13.4, 21.7)  # Frames.


@dataclass(frozen=True)
class Layer:
    """A flat picture in the scene."""

    texture: np.ndarray  # RGBA, premultiplied.
    placement: np.ndarray  # (T, 3, 3): from the steady camera's pixels to the texture's.
    nearness: float  # How far it shifts with the camera's own travel; 0 at infinity.
    endless: bool = True  # Scenery mirrors past its texture's edge; an object ends there.


@dataclass(frozen=True)
class Scene:
    """Layers from far to near, seen by a shaking camera."""

    size: tuple[int, int]
    layers: tuple[Layer, ...]
    shake: np.ndarray  # (T, 3, 3): from the shaking camera's pixels to the steady camera's.
    bob: np.ndarray  # (T, 2): the shake's travel, which moves near layers more than far ones.

    def __len__(self) -> int:
        return len(self.shake)

    def steady(self) -> "Scene":
        """The same scene from the camera's intended path."""
        return dataclasses.replace(
            self, shake=np.broadcast_to(np.eye(3), self.shake.shape), bob=0 * self.bob
        )

    def frame(self, t: int, pad: int = 0) -> np.ndarray:
        """Frame `t` as 8-bit RGB, with `pad` pixels of the true border on every side."""
        image = np.zeros((self.size[0] + 2 * pad, self.size[1] + 2 * pad, 3), np.uint8)
        for layer in self.layers:
            seen = self._view(layer, t, pad)
            clear = cv2.cvtColor(255 - seen[..., 3], cv2.COLOR_GRAY2RGB)
            image = cv2.add(
                cv2.multiply(image, clear, scale=1 / 255), cv2.cvtColor(seen, cv2.COLOR_RGBA2RGB)
            )
        return image

    def frames(self, pad: int = 0) -> np.ndarray:
        """Every frame, (T, H + 2 pad, W + 2 pad, 3)."""
        return np.stack([self.frame(t, pad) for t in range(len(self))])

    def flow(self, t: int, other: int, pad: int = 0) -> np.ndarray:
        """The exact displacement from each pixel of frame `t` to the same surface point in frame `other`."""
        height, width = (side + 2 * pad for side in self.size)
        pixels = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
        flow = np.zeros_like(pixels)
        for layer in self.layers:
            motion = np.linalg.inv(self._to_texture(layer, other, pad)) @ self._to_texture(
                layer, t, pad
            )
            covered = self._view(layer, t, pad)[..., 3:] > 127
            np.copyto(flow, cv2.perspectiveTransform(pixels, motion) - pixels, where=covered)
        return flow

    def _to_texture(self, layer: Layer, t: int, pad: int) -> np.ndarray:
        return (
            layer.placement[t]
            @ _shift(self.bob[t] * layer.nearness)
            @ self.shake[t]
            @ _shift(np.full(2, -pad))
        )

    def _view(self, layer: Layer, t: int, pad: int) -> np.ndarray:
        return cv2.warpAffine(
            layer.texture,
            self._to_texture(layer, t, pad)[:2],
            (self.size[1] + 2 * pad, self.size[0] + 2 * pad),
            flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT_101 if layer.endless else cv2.BORDER_CONSTANT,
        )


def make_scene(
    seed: int = 0,
    size: tuple[int, int] = (360, 640),
    frames: int = 60,
    *,
    shake: float = 0.012,
    pan: tuple[float, float] = (0, 0),
    parallax: float = 0.5,
    movers: int = 2,
    rolling_shutter: float = 0.0,
) -> Scene:
    """A landscape in three depth layers, with balloons that fly on their own. A seed always gives the same scene.

    `shake` is the camera's RMS excursion on each axis, as a share of the width, and brings some roll with it.
    `pan` is its intended motion in pixels a frame. With `parallax`, the nearest layer moves that much more than
    the farthest; 0 makes the scene one plane. `rolling_shutter` is the share of a frame's time that readout takes.
    """
    rng = np.random.default_rng(seed)
    height, width = size
    time, center = np.arange(frames)[:, None], np.array([width - 1, height - 1]) / 2
    unit = max(height, width * 9 / 16)
    extent = (round(height + unit), round(width + 1.5 * unit))

    def placed(texture: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return _shift(np.array(texture.shape[1::-1]) / 2 - center + offset)

    layers = []
    for paint, nearness in (
        (scenery.mountains, 0),
        (scenery.town, 0.4 * parallax),
        (scenery.park, parallax),
    ):
        texture = paint(rng, extent, unit)
        layers.append(
            Layer(texture, placed(texture, time * np.array(pan) * (1 + nearness)), nearness)
        )
    for _ in range(movers):
        texture = scenery.balloon(rng, rng.uniform(0.05, 0.09) * unit)
        midway, velocity = (
            rng.uniform((-0.45, -0.4), (0.45, 0), 2) * (width, height),
            rng.normal(0, (2, 0.4)),
        )
        flight = midway + (time - frames / 2) * velocity * width / 640
        layers.insert(-1, Layer(texture, placed(texture, -flight), 0.5 * parallax, endless=False))

    periods = np.array(_SHAKE_PERIODS) * rng.uniform(0.9, 1.1, (5, 5))
    amplitudes = periods / np.sqrt((periods**2).sum(-1, keepdims=True) / 2)
    angles = 2 * np.pi * (time[..., None] / periods + rng.random((5, 5)))
    waves = shake * (amplitudes * np.sin(angles)).sum(-1)
    speed = shake * (amplitudes * np.cos(angles) * 2 * np.pi / periods).sum(-1)
    cos, sin = np.cos(waves[:, 2]), np.sin(waves[:, 2])
    camera = _shift(center + waves[:, :2] * width)
    camera[:, :2, :2] = np.moveaxis(np.array([[cos, -sin], [sin, cos]]), -1, 0)
    camera[:, :2, 1] += rolling_shutter * speed[:, :2] * width / height
    return Scene(size, tuple(layers), camera @ _shift(-center), waves[:, 3:] * width / 2)


def _shift(offset: np.ndarray) -> np.ndarray:
    matrix = np.zeros((*offset.shape[:-1], 3, 3)) + np.eye(3)
    matrix[..., :2, 2] = offset
    return matrix
