"""Paints the layers of a generated scene: RGBA pictures in 0..255, with the colour premultiplied."""

import cv2
import numpy as np


def clouds(
    rng: np.random.Generator, size: tuple[int, int], largest: float, smallest: float
) -> np.ndarray:
    """Fractal noise of about unit spread, with features between the two lengths in pixels."""
    total, length, strength = np.zeros(size, np.float32), largest, 1.0
    while length >= smallest:
        coarse = rng.standard_normal([int(side / length) + 2 for side in size], np.float32)
        total += strength * cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_CUBIC)
        length, strength = length / 2, strength * 0.7
    return total / max(float(total.std()), 1e-6)


def mountains(rng: np.random.Generator, size: tuple[int, int], unit: float) -> np.ndarray:
    """An opaque backdrop: sky, clouds and two ridges. `unit` is the frame's height in pixels."""
    rows = (np.arange(size[0], dtype=np.float32)[:, None] - size[0] / 2) / unit
    sky = _color(rng, (70, 130, 215)) + np.clip(rows + 0.7, 0, 1)[..., None] * np.array(
        [130, 70, 10], np.float32
    )
    cover = np.clip(clouds(rng, size, unit / 3, 3) * 0.6, 0, 0.95)[..., None]
    image = sky + cover * (245 - sky)
    for level, color in ((-0.17, (110, 125, 160)), (-0.03, (70, 110, 95))):
        ridge = level + 0.06 * clouds(rng, (1, size[1]), unit / 2, 4)
        rock = _color(rng, color) * (1 + 0.13 * clouds(rng, size, unit / 10, 2))[..., None]
        image += np.clip((rows - ridge) * unit, 0, 1)[..., None] * (rock - image)
    return _finish(rng, np.dstack([image, np.full(size, 255)]))


def town(rng: np.random.Generator, size: tuple[int, int], unit: float) -> np.ndarray:
    """A row of buildings with windows, standing on a street."""
    image, left, street = np.zeros((*size, 4), np.uint8), 0.0, size[0] / 2 + 0.27 * unit
    while left < size[1]:
        width, top = rng.uniform(0.12, 0.26) * unit, street - rng.uniform(0.16, 0.5) * unit
        _box(image, left, top, width, street - top, _color(rng, (200, 160, 130), 50))
        _box(image, left, top, width, 0.015 * unit, _color(rng, (120, 60, 50)))
        pitch = rng.uniform(0.035, 0.055) * unit
        for y in np.arange(top + 0.035 * unit, street - pitch, pitch * 1.2):
            for x in np.arange(left + pitch / 3, left + width - pitch * 0.7, pitch):
                _box(
                    image,
                    x,
                    y,
                    pitch / 2,
                    pitch * 0.7,
                    _color(rng, (250, 230, 150) if rng.random() < 0.25 else (45, 60, 85)),
                )
        left += width + rng.uniform(0, 0.1) * unit
    _box(image, 0, street, size[1], size[0], _color(rng, (105, 100, 100), 8))
    return _finish(rng, image)


def park(rng: np.random.Generator, size: tuple[int, int], unit: float) -> np.ndarray:
    """A flowering lawn with a few trees."""
    image, lawn = np.zeros((*size, 4), np.uint8), size[0] / 2 + 0.36 * unit
    _box(image, 0, lawn, size[1], size[0], _color(rng, (75, 135, 60)))
    for _ in range(int(900 * size[1] * (size[0] - lawn) / unit**2)):
        color = (
            _color(rng, (235, 190, 170), 70)
            if rng.random() < 0.3
            else _color(rng, (70, 130, 55), 30)
        )
        _disc(
            image,
            rng.uniform(0, size[1]),
            rng.uniform(lawn, size[0]),
            rng.uniform(0.004, 0.014) * unit,
            color,
        )
    for x in np.arange(rng.uniform(0, unit), size[1], 0.95 * unit):
        crown = lawn - rng.uniform(0.2, 0.34) * unit
        _box(
            image,
            x - 0.012 * unit,
            crown,
            0.024 * unit,
            lawn - crown + 0.05 * unit,
            _color(rng, (90, 62, 42), 10),
        )
        for dx, dy in rng.normal(0, 0.045 * unit, (90, 2)):
            _disc(
                image,
                x + dx,
                crown + dy,
                rng.uniform(0.01, 0.028) * unit,
                _color(rng, (55, 125, 55), 28),
            )
    return _finish(rng, image)


def balloon(rng: np.random.Generator, radius: float) -> np.ndarray:
    """A striped balloon with a basket, in the middle of a clear picture."""
    side = 2 * round(1.8 * radius) + 4
    image, middle = np.zeros((side, side, 4), np.uint8), side / 2
    _box(
        image,
        middle - 0.18 * radius,
        middle + 1.25 * radius,
        0.36 * radius,
        0.3 * radius,
        _color(rng, (110, 75, 40)),
    )
    colors = (_color(rng, (225, 70, 60), 60), _color(rng, (245, 225, 150), 40))
    for stripe, share in enumerate((1, 0.78, 0.5, 0.18)):
        axes = (round(radius * share), round(radius * 1.15))
        cv2.ellipse(
            image,
            (side // 2, side // 2),
            axes,
            0,
            0,
            360,
            (*colors[stripe % 2].tolist(), 255),
            -1,
            cv2.LINE_AA,
        )
    return _finish(rng, image)


def _color(rng: np.random.Generator, mean: tuple[int, int, int], spread: float = 18) -> np.ndarray:
    return np.clip(np.array(mean) + rng.uniform(-spread, spread, 3), 20, 245).astype(np.float32)


def _box(
    image: np.ndarray, x: float, y: float, width: float, height: float, color: np.ndarray
) -> None:
    cv2.rectangle(
        image,
        (round(x), round(y)),
        (round(x + width), round(y + height)),
        (*color.tolist(), 255),
        -1,
    )


def _disc(image: np.ndarray, x: float, y: float, radius: float, color: np.ndarray) -> None:
    cv2.circle(
        image, (round(x), round(y)), max(round(radius), 1), (*color.tolist(), 255), -1, cv2.LINE_AA
    )


def _finish(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Add grain to every surface, and soften as a lens would, so that sampling does not alias."""
    result = image.astype(np.float32)
    result[..., :3] *= (1 + 0.035 * clouds(rng, (image.shape[0], image.shape[1]), 12, 3))[..., None]
    return np.clip(cv2.GaussianBlur(result, (0, 0), 0.7), 0, 255).astype(np.uint8)
