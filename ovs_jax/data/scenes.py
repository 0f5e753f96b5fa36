"""Generated scenes, whose motion is known exactly and which can be rendered outside the frame."""

import dataclasses
from dataclasses import dataclass

import cv2
import numpy as np

from ovs_jax.data import scenery
from ovs_jax.geometry import Size, pixel_grid

_SHAKE_PERIODS = (3.7, 5.3, 8.9, 13.4, 21.7)  # Frames.
_SHAKE_AXES = 5  # The view's x, y and roll, and the x and y of the camera's travel.


@dataclass(frozen=True)
class Layer:
    """A flat picture in the scene."""

    texture: np.ndarray  # (h, w, 4), 8-bit RGBA, premultiplied.
    placement: np.ndarray  # (T, 3, 3): from the steady camera's pixels to the texture's.
    nearness: float  # How far it shifts with the camera's travel; 0 at infinity.
    endless: bool = True  # Scenery mirrors past its texture's edge; an object ends there.


@dataclass(frozen=True)
class Scene:
    """Layers from far to near, seen by a shaking camera."""

    size: Size  # The frames' (height, width).
    layers: tuple[Layer, ...]
    shake: np.ndarray  # (T, 3, 3): from the shaking camera's pixels to the steady camera's.
    travel: np.ndarray  # (T, 2): the pixels that the shake shifts a layer by, times its nearness.

    def __len__(self) -> int:
        return len(self.shake)

    def steady(self) -> "Scene":
        """Returns the same scene, seen from the camera's intended path."""
        no_shake = np.broadcast_to(np.eye(3), self.shake.shape)
        return dataclasses.replace(self, shake=no_shake, travel=np.zeros_like(self.travel))

    def frame(self, t: int, pad: int = 0) -> np.ndarray:
        """Renders frame `t` with its true border, as 8-bit RGB (H + 2 pad, W + 2 pad, 3)."""
        image = np.zeros((*self._padded_size(pad), 3), np.uint8)
        for layer in self.layers:
            rgba = self._render_layer(layer, t, pad)
            transparency = cv2.cvtColor(255 - rgba[..., 3], cv2.COLOR_GRAY2RGB)
            behind = cv2.multiply(image, transparency, scale=1 / 255)
            image = cv2.add(behind, cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB))
        return image

    def frames(self, pad: int = 0) -> np.ndarray:
        """Renders every frame, as 8-bit RGB (T, H + 2 pad, W + 2 pad, 3)."""
        return np.stack([self.frame(t, pad) for t in range(len(self))])

    def flow(self, t: int, other: int, pad: int = 0) -> np.ndarray:
        """Returns the exact flow (H + 2 pad, W + 2 pad, 2) from frame `t` to `other`, in pixels."""
        pixels = pixel_grid(*self._padded_size(pad))
        flow = np.zeros_like(pixels)
        for layer in self.layers:
            texture_to_other = np.linalg.inv(self._to_texture(layer, other, pad))
            motion = texture_to_other @ self._to_texture(layer, t, pad)
            covered = self._render_layer(layer, t, pad)[..., 3:] > 127
            np.copyto(flow, cv2.perspectiveTransform(pixels, motion) - pixels, where=covered)
        return flow

    def _padded_size(self, pad: int) -> Size:
        return self.size[0] + 2 * pad, self.size[1] + 2 * pad

    def _to_texture(self, layer: Layer, t: int, pad: int) -> np.ndarray:
        """Returns the matrix (3, 3) from the pixels of padded frame `t` to a layer's texture."""
        parallax = _translation(self.travel[t] * layer.nearness)
        unpad = _translation(np.full(2, -pad))
        return layer.placement[t] @ parallax @ self.shake[t] @ unpad

    def _render_layer(self, layer: Layer, t: int, pad: int) -> np.ndarray:
        """Renders one layer of padded frame `t`, as RGBA."""
        return cv2.warpAffine(
            layer.texture,
            self._to_texture(layer, t, pad)[:2],
            self._padded_size(pad)[::-1],
            flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT_101 if layer.endless else cv2.BORDER_CONSTANT,
        )


def make_scene(
    seed: int = 0,
    size: Size = (360, 640),
    frames: int = 60,
    *,
    shake: float = 0.012,
    pan: tuple[float, float] = (0, 0),
    parallax: float = 0.5,
    movers: int = 2,
    rolling_shutter: float = 0.0,
) -> Scene:
    """Generates a landscape in three depth layers, with balloons that fly through it.

    Args:
        seed: The same seed always gives the same scene.
        size: The frames' (height, width).
        frames: The number of frames.
        shake: The camera's RMS excursion in x and y, as a share of the width, and in roll, in
            radians.
        pan: The camera's intended (x, y) motion, in pixels a frame.
        parallax: The share by which the nearest layer moves more than the farthest. With 0 the
            landscape is one plane.
        movers: The number of balloons.
        rolling_shutter: The share of a frame's time that reading the sensor takes.
    """
    rng = np.random.default_rng(seed)
    height, width = size
    unit = max(height, width * 9 / 16)  # Pixels; the scenery is scaled by it.
    texture_size = (round(height + unit), round(width + 1.5 * unit))
    panned = np.arange(frames)[:, None] * np.array(pan)

    def landscape(texture: np.ndarray, nearness: float) -> Layer:
        return Layer(texture, _placement(texture, size, panned * (1 + nearness)), nearness)

    mountains = landscape(scenery.mountains(rng, texture_size, unit), 0)
    town = landscape(scenery.town(rng, texture_size, unit), 0.4 * parallax)
    park = landscape(scenery.park(rng, texture_size, unit), parallax)
    balloons = [_draw_balloon(rng, size, frames, unit, 0.5 * parallax) for _ in range(movers)]
    camera, travel = _draw_camera(rng, size, frames, shake, rolling_shutter)
    return Scene(size, (mountains, town, *balloons, park), camera, travel)


def _draw_balloon(
    rng: np.random.Generator, size: Size, frames: int, unit: float, nearness: float
) -> Layer:
    """Draws a balloon that flies straight, and is in the frame's upper half midway through."""
    height, width = size
    texture = scenery.balloon(rng, rng.uniform(0.05, 0.09) * unit)
    midway = rng.uniform((-0.45, -0.4), (0.45, 0), 2) * (width, height)
    velocity = rng.normal(0, (2, 0.4))  # Pixels a frame, if frames are 640 wide.
    time = np.arange(frames)[:, None] - frames / 2
    flight = midway + time * velocity * width / 640
    return Layer(texture, _placement(texture, size, -flight), nearness, endless=False)


def _draw_camera(
    rng: np.random.Generator, size: Size, frames: int, shake: float, rolling_shutter: float
) -> tuple[np.ndarray, np.ndarray]:
    """Draws a scene's `shake` (T, 3, 3) and `travel` (T, 2)."""
    height, width = size
    position, velocity = _draw_oscillations(rng, frames, shake)
    shift = position[:, :2] * width
    roll = position[:, 2]
    travel = position[:, 3:] * width / 2

    cos, sin = np.cos(roll), np.sin(roll)
    camera = _translation(_center(size) + shift)
    camera[:, :2, :2] = np.moveaxis(np.array([[cos, -sin], [sin, cos]]), -1, 0)
    # Lower rows are read later, when the camera has moved on. That shears the picture.
    camera[:, :2, 1] += rolling_shutter * velocity[:, :2] * width / height
    return camera @ _translation(-_center(size)), travel


def _draw_oscillations(
    rng: np.random.Generator, frames: int, rms: float
) -> tuple[np.ndarray, np.ndarray]:
    """Draws a sum of sines for each axis of the shake, and its derivative, both (frames, axes)."""
    shape = (_SHAKE_AXES, len(_SHAKE_PERIODS))
    periods = np.array(_SHAKE_PERIODS) * rng.uniform(0.9, 1.1, shape)
    phases = rng.random(shape)
    # The slower a sine is, the larger. Together they have an RMS of 1.
    amplitudes = periods / np.sqrt((periods**2).sum(axis=-1, keepdims=True) / 2)
    angles = 2 * np.pi * (np.arange(frames)[:, None, None] / periods + phases)
    position = rms * (amplitudes * np.sin(angles)).sum(axis=-1)
    velocity = rms * (amplitudes * np.cos(angles) * 2 * np.pi / periods).sum(axis=-1)
    return position, velocity


def _placement(texture: np.ndarray, size: Size, offsets: np.ndarray) -> np.ndarray:
    """Returns matrices (T, 3, 3) that aim the frame at `offsets` (T, 2) from a texture's middle."""
    middle = np.array(texture.shape[1::-1]) / 2
    return _translation(middle - _center(size) + offsets)


def _center(size: Size) -> np.ndarray:
    """Returns the (x, y) of a frame's centre, in pixels."""
    return (np.array(size[::-1]) - 1) / 2


def _translation(offset: np.ndarray) -> np.ndarray:
    """Returns the matrices (..., 3, 3) that add (x, y) offsets (..., 2)."""
    matrix = np.zeros((*offset.shape[:-1], 3, 3)) + np.eye(3)
    matrix[..., :2, 2] = offset
    return matrix
