"""Describes how a player turns and mirrors a clip's stored frames before it shows them."""

from typing import NamedTuple

import numpy as np


class Orientation(NamedTuple):
    """A mirroring from left to right, if any, followed by quarter turns counter-clockwise."""

    turns: int = 0  # From 0 to 3.
    mirrored: bool = False

    @property
    def swaps_axes(self) -> bool:
        """Whether rows become columns."""
        return self.turns % 2 == 1

    def inverse(self) -> "Orientation":
        """Returns the orientation that undoes this one. A mirrored one undoes itself."""
        return self if self.mirrored else Orientation(-self.turns % 4)

    def image(self, image: np.ndarray) -> np.ndarray:
        """Reorients an image (H, W, ...)."""
        return np.rot90(image[:, ::-1] if self.mirrored else image, self.turns)

    def size(self, size: tuple[int, int]) -> tuple[int, int]:
        """Returns an image's (height, width) once it is reoriented."""
        return size[::-1] if self.swaps_axes else size

    def vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Reorients displacements (..., 2), given as (x, y) with y pointing down."""
        x, y = vectors[..., 0], vectors[..., 1]
        if self.mirrored:
            x = -x
        for _ in range(self.turns):
            x, y = y, -x
        return np.stack([x, y], -1)

    def flow(self, flow: np.ndarray) -> np.ndarray:
        """Reorients a field of displacements (H, W, 2), such as a warp."""
        return self.vectors(self.image(flow))
