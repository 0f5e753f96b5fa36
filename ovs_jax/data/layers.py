"""Pairs with exact optical flow: real frames are cut into layers, and each layer is moved by a known flow."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

_MOST_OBJECTS = 5
# The spread of a pair's motion, in pixels, is log-uniform in this range. The coarse stage leaves a few pixels.
_MOTION = (0.3, 8.0)
# In this share of the pairs it has aligned the background almost exactly, and only objects move.
_ALIGNED_SHARE, _ALIGNED_MOTION = 0.4, 0.06
_OUTLINE_MARGIN = (
    32  # Outlines are drawn this many pixels past the picture, so that objects can move into it.
)


class LayeredPair(NamedTuple):
    """Two pictures of the same layers, and the motion between them."""

    first: np.ndarray  # (H, W, 3), 8-bit RGB.
    second: np.ndarray
    flow: (
        np.ndarray
    )  # (H, W, 2): where each pixel of `first` lies in `second`, as (x, y) offsets in pixels.


def layered_pair(
    textures: Sequence[np.ndarray], size: tuple[int, int], rng: np.random.Generator
) -> LayeredPair:
    """Moves a background and a few objects in front of it, and films them twice with an imperfect camera.

    Every layer is laid out in the second picture. The first picture reads it at p + flow(p), so the flow is exact.

    Args:
        textures: 8-bit RGB pictures of any size, from which the layers are cut.
        size: (height, width) of the pair.
        rng: The source of every random choice.
    """
    pixels = np.dstack(np.meshgrid(np.arange(size[1]), np.arange(size[0]))).astype(np.float32)
    motion = np.exp(rng.uniform(*np.log(_MOTION)))
    background_motion = (
        rng.exponential(_ALIGNED_MOTION) if rng.random() < _ALIGNED_SHARE else motion
    )
    background_flow = flow = _smooth_flow(pixels, background_motion, rng)
    first, second = _cut_texture(textures, pixels, flow, rng)
    for _ in range(rng.integers(_MOST_OBJECTS + 1)):
        object_flow = background_flow * rng.uniform(0, 1.2) + _smooth_flow(
            pixels, motion * rng.uniform(0.3, 1.2), rng
        )
        object_first, object_second = _cut_texture(textures, pixels, object_flow, rng)
        outline = _outline(size, rng)
        alpha_first = _sample(outline, pixels + object_flow + _OUTLINE_MARGIN)[..., None] / 255
        alpha_second = _sample(outline, pixels + _OUTLINE_MARGIN)[..., None] / 255
        first = first + alpha_first * (object_first - first)
        second = second + alpha_second * (object_second - second)
        flow = np.where(alpha_first > 0.5, object_flow, flow)
    first, second = _film(first, second, rng)
    return LayeredPair(first, second, flow.astype(np.float32))


def _smooth_flow(pixels: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    """Returns a shift, an affine motion and a ripple, summed as (H, W, 2). The shift has this spread in pixels."""
    height, width = pixels.shape[:2]
    shift = rng.normal(0, spread, 2)
    gradient = rng.normal(0, spread * rng.uniform(0, 1) / max(height, width), (2, 2))
    affine = (pixels - (width / 2, height / 2)) @ gradient
    spacing = rng.integers(24, 96)
    knots = rng.normal(
        0, min(spread, 3) * rng.exponential(0.15), (height // spacing + 2, width // spacing + 2, 2)
    )
    ripple = cv2.resize(knots, (width, height), interpolation=cv2.INTER_CUBIC)
    return shift + affine + ripple


def _cut_texture(
    textures: Sequence[np.ndarray], pixels: np.ndarray, flow: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a randomly turned and scaled piece of one texture, as the first and the second picture show it."""
    texture = textures[int(rng.integers(len(textures)))]
    angle = rng.normal(0, 0.1) + np.pi / 2 * rng.integers(4)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    to_texture = rotation * rng.uniform(0.7, 1.4)
    center = rng.uniform(0.15, 0.85, 2) * texture.shape[1::-1]
    centered = pixels - np.array(pixels.shape[1::-1]) / 2
    return _sample(texture, center + (centered + flow) @ to_texture), _sample(
        texture, center + centered @ to_texture
    )


def _outline(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Draws an object's 8-bit opacity, with `_OUTLINE_MARGIN` around it: a polygon or a blob, often long and thin."""
    corners = rng.integers(3, 12)
    angles = 2 * np.pi * (np.arange(corners) + rng.uniform(0, 0.8, corners)) / corners
    points = np.stack([np.cos(angles), np.sin(angles)], -1) * rng.uniform(0.4, 1, (corners, 1))
    for _ in range(
        rng.choice([0, 3])
    ):  # Cutting every corner three times rounds a polygon into a blob.
        edges = np.roll(points, -1, 0) - points
        points = np.stack([points + edges / 4, points + 3 * edges / 4], 1).reshape(-1, 2)
    length = min(size) * rng.uniform(0.15, 0.8)
    turn = rng.uniform(0, np.pi)
    rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    points = (points * (length, length * rng.uniform(0.1, 1))) @ rotation
    points += rng.uniform(0, 1, 2) * size[::-1] + _OUTLINE_MARGIN
    opacity = np.zeros(np.array(size) + 2 * _OUTLINE_MARGIN, np.uint8)
    cv2.fillPoly(opacity, [points.round().astype(np.int32)], 255, cv2.LINE_AA)
    return cv2.GaussianBlur(opacity, (0, 0), rng.uniform(0.4, 1))


def _sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Reads an 8-bit image at (H, W, 2) points, bicubically, mirroring it at its edges."""
    sampled = cv2.remap(
        image, points.astype(np.float32), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    return sampled.astype(np.float32)


def _film(first: np.ndarray, second: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Gives two pictures one camera's colour, noise and compression, and each its own exposure and blur."""
    tint = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.08, 3))
    noise = rng.exponential(1.2)  # In 8-bit levels.
    quality = int(rng.integers(50, 130))  # Of JPEG; past 100 there is no compression.
    filmed = []
    for picture in (first, second):
        picture = (picture * tint * rng.normal(1, 0.015)).astype(np.float32)
        if rng.random() < 0.3:
            across, down = rng.uniform(0.3, 1.3, 2)
            picture = cv2.GaussianBlur(picture, (0, 0), sigmaX=across, sigmaY=down)
        picture += noise * rng.standard_normal(picture.shape, np.float32)
        picture = np.clip(picture.round(), 0, 255).astype(np.uint8)
        if quality <= 100:
            _, jpeg = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])
            picture = cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)
        filmed.append(picture)
    return filmed
