"""Paints the layers of a generated scene, as 8-bit RGBA pictures with the colour premultiplied.

`size` is a layer's (height, width). `unit` is the length in pixels that the scenery is scaled by,
which for a landscape frame is about its height.
"""

import cv2
import numpy as np

from ovs_jax.geometry import Size


def mountains(rng: np.random.Generator, size: Size, unit: float) -> np.ndarray:
    """Paints an opaque backdrop: sky, clouds and two ridges."""
    height, width = size
    below_middle = (np.arange(height, dtype=np.float32)[:, None] - height / 2) / unit
    haze = np.clip(below_middle + 0.7, 0, 1)[..., None] * np.array([130, 70, 10], np.float32)
    sky = _color(rng, (70, 130, 215)) + haze
    cloud_cover = np.clip(_fractal_noise(rng, size, unit / 3, 3) * 0.6, 0, 0.95)[..., None]
    image = sky + cloud_cover * (245 - sky)
    for level, mean_color in ((-0.17, (110, 125, 160)), (-0.03, (70, 110, 95))):
        ridge = level + 0.06 * _fractal_noise(rng, (1, width), unit / 2, 4)
        color = _color(rng, mean_color)
        shading = 1 + 0.13 * _fractal_noise(rng, size, unit / 10, 2)
        opacity = np.clip((below_middle - ridge) * unit, 0, 1)
        image += opacity[..., None] * (color * shading[..., None] - image)
    return _add_grain(rng, np.dstack([image, np.full(size, 255)]))


def town(rng: np.random.Generator, size: Size, unit: float) -> np.ndarray:
    """Paints a row of buildings with windows, standing on a street."""
    height, width = size
    image = np.zeros((height, width, 4), np.uint8)
    street = height / 2 + 0.27 * unit
    left = 0.0
    while left < width:
        building_width = rng.uniform(0.12, 0.26) * unit
        _paint_building(image, rng, left, street, building_width, unit)
        left += building_width + rng.uniform(0, 0.1) * unit
    _paint_box(image, 0, street, width, height, _color(rng, (105, 100, 100), 8))
    return _add_grain(rng, image)


def park(rng: np.random.Generator, size: Size, unit: float) -> np.ndarray:
    """Paints a flowering lawn with a few trees."""
    height, width = size
    image = np.zeros((height, width, 4), np.uint8)
    lawn = height / 2 + 0.36 * unit
    _paint_box(image, 0, lawn, width, height, _color(rng, (75, 135, 60)))
    plants = int(900 * width * (height - lawn) / unit**2)
    for _ in range(plants):
        is_flower = rng.random() < 0.3
        color = _color(rng, (235, 190, 170), 70) if is_flower else _color(rng, (70, 130, 55), 30)
        x = rng.uniform(0, width)
        y = rng.uniform(lawn, height)
        _paint_disc(image, x, y, rng.uniform(0.004, 0.014) * unit, color)
    for x in np.arange(rng.uniform(0, unit), width, 0.95 * unit):
        _paint_tree(image, rng, x, lawn, unit)
    return _add_grain(rng, image)


def balloon(rng: np.random.Generator, radius: float) -> np.ndarray:
    """Paints a striped balloon of this radius in pixels, with a basket, amid a clear picture."""
    middle = round(1.8 * radius) + 2
    image = np.zeros((2 * middle, 2 * middle, 4), np.uint8)
    basket_left = middle - 0.18 * radius
    basket_top = middle + 1.25 * radius
    basket_color = _color(rng, (110, 75, 40))
    _paint_box(image, basket_left, basket_top, 0.36 * radius, 0.3 * radius, basket_color)
    colors = (_color(rng, (225, 70, 60), 60), _color(rng, (245, 225, 150), 40))
    for stripe, share in enumerate((1, 0.78, 0.5, 0.18)):
        axes = (round(radius * share), round(radius * 1.15))
        color = _opaque(colors[stripe % 2])
        cv2.ellipse(image, (middle, middle), axes, 0, 0, 360, color, cv2.FILLED, cv2.LINE_AA)
    return _add_grain(rng, image)


def _paint_building(
    image: np.ndarray,
    rng: np.random.Generator,
    left: float,
    street: float,
    width: float,
    unit: float,
) -> None:
    """Paints a wall of random height up from the row `street`, with a roof and windows."""
    top = street - rng.uniform(0.16, 0.5) * unit
    _paint_box(image, left, top, width, street - top, _color(rng, (200, 160, 130), 50))
    _paint_box(image, left, top, width, 0.015 * unit, _color(rng, (120, 60, 50)))
    pitch = rng.uniform(0.035, 0.055) * unit  # From one window to the next.
    for y in np.arange(top + 0.035 * unit, street - pitch, pitch * 1.2):
        for x in np.arange(left + pitch / 3, left + width - pitch * 0.7, pitch):
            is_lit = rng.random() < 0.25
            color = _color(rng, (250, 230, 150) if is_lit else (45, 60, 85))
            _paint_box(image, x, y, pitch / 2, pitch * 0.7, color)


def _paint_tree(
    image: np.ndarray, rng: np.random.Generator, x: float, lawn: float, unit: float
) -> None:
    """Paints a trunk up from the row `lawn`, with a crown of leaves."""
    crown = lawn - rng.uniform(0.2, 0.34) * unit
    trunk_height = lawn - crown + 0.05 * unit
    bark = _color(rng, (90, 62, 42), 10)
    _paint_box(image, x - 0.012 * unit, crown, 0.024 * unit, trunk_height, bark)
    for dx, dy in rng.normal(0, 0.045 * unit, (90, 2)):
        radius = rng.uniform(0.01, 0.028) * unit
        _paint_disc(image, x + dx, crown + dy, radius, _color(rng, (55, 125, 55), 28))


def _paint_box(
    image: np.ndarray, left: float, top: float, width: float, height: float, color: np.ndarray
) -> None:
    top_left = (round(left), round(top))
    bottom_right = (round(left + width), round(top + height))
    cv2.rectangle(image, top_left, bottom_right, _opaque(color), cv2.FILLED)


def _paint_disc(image: np.ndarray, x: float, y: float, radius: float, color: np.ndarray) -> None:
    center = (round(x), round(y))
    cv2.circle(image, center, max(round(radius), 1), _opaque(color), cv2.FILLED, cv2.LINE_AA)


def _color(rng: np.random.Generator, mean: tuple[int, int, int], spread: float = 18) -> np.ndarray:
    """Draws an RGB colour within `spread` levels of a mean."""
    return np.clip(np.array(mean) + rng.uniform(-spread, spread, 3), 20, 245).astype(np.float32)


def _opaque(color: np.ndarray) -> tuple[float, ...]:
    return (*color.tolist(), 255)


def _fractal_noise(
    rng: np.random.Generator, size: Size, largest: float, smallest: float
) -> np.ndarray:
    """Draws noise of unit spread, with features between the two lengths in pixels."""
    total = np.zeros(size, np.float32)
    length = largest
    amplitude = 1.0
    while length >= smallest:
        knots = rng.standard_normal([int(side / length) + 2 for side in size], np.float32)
        total += amplitude * cv2.resize(knots, size[::-1], interpolation=cv2.INTER_CUBIC)
        length /= 2
        amplitude *= 0.7
    return total / max(float(total.std()), 1e-6)


def _add_grain(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Adds grain to every surface, and softens as a lens would, so that sampling does not alias."""
    height, width = image.shape[:2]
    grain = 1 + 0.035 * _fractal_noise(rng, (height, width), 12, 3)
    grainy = image.astype(np.float32)
    grainy[..., :3] *= grain[..., None]
    return np.clip(cv2.GaussianBlur(grainy, (0, 0), 0.7), 0, 255).astype(np.uint8)
