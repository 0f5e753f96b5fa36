"""Pairs with exact optical flow: real frames are cut into layers, which move by known flows."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.geometry import Size, pixel_grid

_MAX_OBJECTS = 5
_LEAST_MOTION = 0.3  # Pixels.
# In this share of the pairs it has aligned the background almost exactly, and only objects move.
_ALIGNED_SHARE = 0.4
_ALIGNED_MOTION = 0.06  # The mean spread of the background's motion in those, in pixels.
# Outlines are drawn this many pixels past the picture, so that objects can move into it.
_OUTLINE_MARGIN = 32


class LayeredPair(NamedTuple):
    """Two pictures of the same layers, and the motion between them."""

    first: np.ndarray  # (H, W, 3), 8-bit RGB.
    second: np.ndarray
    flow: np.ndarray  # (H, W, 2): from `first` to `second`, as (x, y) offsets in pixels.


def layered_pair(
    textures: Sequence[np.ndarray], size: Size, rng: np.random.Generator, most_motion: float = 8
) -> LayeredPair:
    """Moves a background and a few objects before it, and films them with an imperfect camera.

    Every layer is laid out in the second picture. The first picture reads it at p + flow(p), so the
    flow is exact.

    Args:
        textures: 8-bit RGB pictures of any size, from which the layers are cut.
        size: The pair's (height, width).
        rng: The source of every random choice.
        most_motion: The motion has a log-uniform spread of up to this many pixels.
    """
    pixels = pixel_grid(*size)
    motion = np.exp(rng.uniform(*np.log([_LEAST_MOTION, most_motion])))
    is_aligned = rng.random() < _ALIGNED_SHARE
    background_motion = rng.exponential(_ALIGNED_MOTION) if is_aligned else motion
    background_flow = _smooth_flow(pixels, background_motion, rng)
    first, second = _cut_texture(textures, pixels, background_flow, rng)
    flow = background_flow
    for _ in range(rng.integers(_MAX_OBJECTS + 1)):
        parallax = rng.uniform(0, 1.2)
        object_motion = motion * rng.uniform(0.3, 1.2)
        object_flow = background_flow * parallax + _smooth_flow(pixels, object_motion, rng)
        object_first, object_second = _cut_texture(textures, pixels, object_flow, rng)
        outline = _outline(size, rng)
        alpha_first = _sample(outline, pixels + object_flow + _OUTLINE_MARGIN)[..., None] / 255
        alpha_second = _sample(outline, pixels + _OUTLINE_MARGIN)[..., None] / 255
        first = first + alpha_first * (object_first - first)
        second = second + alpha_second * (object_second - second)
        flow = np.where(alpha_first > 0.5, object_flow, flow)
    first, second = _film([first, second], rng)
    return LayeredPair(first, second, flow.astype(np.float32))


def _smooth_flow(pixels: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    """Returns the sum (H, W, 2) of a shift of this spread in pixels, an affine map and a ripple."""
    height, width = pixels.shape[:2]
    shift = rng.normal(0, spread, 2)

    gradient_spread = spread * rng.uniform(0, 1) / max(height, width)
    gradient = rng.normal(0, gradient_spread, (2, 2))
    affine = (pixels - (width / 2, height / 2)) @ gradient

    knot_spacing = rng.integers(24, 96)
    ripple_spread = min(spread, 3) * rng.exponential(0.15)
    knots = rng.normal(0, ripple_spread, (height // knot_spacing + 2, width // knot_spacing + 2, 2))
    ripple = cv2.resize(knots, (width, height), interpolation=cv2.INTER_CUBIC)
    return shift + affine + ripple


def _cut_texture(
    textures: Sequence[np.ndarray], pixels: np.ndarray, flow: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a turned and scaled piece of a texture, as the first and second picture show it."""
    texture = textures[int(rng.integers(len(textures)))]
    tilt = rng.normal(0, 0.1)
    quarter_turns = rng.integers(4)
    scale = rng.uniform(0.7, 1.4)
    to_texture = _rotation(tilt + np.pi / 2 * quarter_turns) * scale
    center = rng.uniform(0.15, 0.85, 2) * texture.shape[1::-1]
    centered = pixels - np.array(pixels.shape[1::-1]) / 2
    first = _sample(texture, center + (centered + flow) @ to_texture)
    second = _sample(texture, center + centered @ to_texture)
    return first, second


def _outline(size: Size, rng: np.random.Generator) -> np.ndarray:
    """Draws the 8-bit opacity of an object, often a thin one, with `_OUTLINE_MARGIN` around it."""
    polygon = _unit_polygon(rng)
    length = min(size) * rng.uniform(0.15, 0.8)
    angle = rng.uniform(0, np.pi)
    breadth = length * rng.uniform(0.1, 1)
    polygon = (polygon * (length, breadth)) @ _rotation(angle)
    polygon += rng.uniform(0, 1, 2) * size[::-1] + _OUTLINE_MARGIN
    opacity = np.zeros(np.array(size) + 2 * _OUTLINE_MARGIN, np.uint8)
    cv2.fillPoly(opacity, [polygon.round().astype(np.int32)], 255, cv2.LINE_AA)
    return cv2.GaussianBlur(opacity, (0, 0), rng.uniform(0.4, 1))


def _unit_polygon(rng: np.random.Generator) -> np.ndarray:
    """Returns the corners (N, 2) of a random polygon or blob within the unit circle."""
    count = rng.integers(3, 12)
    angles = 2 * np.pi * (np.arange(count) + rng.uniform(0, 0.8, count)) / count
    radii = rng.uniform(0.4, 1, (count, 1))
    corners = np.stack([np.cos(angles), np.sin(angles)], axis=-1) * radii
    # Cutting every corner three times, as Chaikin does, rounds a polygon into a blob.
    for _ in range(rng.choice([0, 3])):
        edges = np.roll(corners, -1, axis=0) - corners
        corners = np.stack([corners + edges / 4, corners + 3 * edges / 4], axis=1).reshape(-1, 2)
    return corners


def _rotation(angle: float) -> np.ndarray:
    """Returns the matrix (2, 2) that turns row vectors by an angle in radians."""
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Reads an 8-bit image at (H, W, 2) points, bicubically, mirroring it at its edges."""
    points = points.astype(np.float32)
    sampled = cv2.remap(image, points, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return sampled.astype(np.float32)


def _film(pictures: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """Gives pictures one camera's colour, noise and compression, and varying exposure and blur."""
    log_brightness = rng.normal(0, 0.15)
    tint = np.exp(log_brightness + rng.normal(0, 0.08, 3))
    noise = rng.exponential(1.2)  # In 8-bit levels.
    quality = int(rng.integers(50, 130))  # Of JPEG; past 100 there is no compression.
    filmed = []
    for picture in pictures:
        exposure = rng.normal(1, 0.015)
        picture = (picture * tint * exposure).astype(np.float32)
        if rng.random() < 0.3:
            sigma_x, sigma_y = rng.uniform(0.3, 1.3, 2)
            picture = cv2.GaussianBlur(picture, (0, 0), sigmaX=sigma_x, sigmaY=sigma_y)
        picture += noise * rng.standard_normal(picture.shape, np.float32)
        picture = np.clip(picture.round(), 0, 255).astype(np.uint8)
        if quality <= 100:
            _, jpeg = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
            picture = cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)
        filmed.append(picture)
    return filmed
