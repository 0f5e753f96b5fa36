"""MeshFlow (Liu, Tan, Yuan, Sun and Zeng, 2016): each vertex's path is smoothed, less so in fast motion."""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy

from ovs_jax.geometry import Canvas
from ovs_jax.stabilizers.common.camera import as_pairs, vertices
from ovs_jax.stabilizers.common.profiles import MESH, smooth_profiles, vertex_paths
from ovs_jax.types import FrameMotion, Model, Move, PairMotion


def meshflow(steps: Iterable[FrameMotion], canvas: Canvas, model: Model) -> Iterator[Move]:
    """A warp for each step."""

    def smoother(links: list[PairMotion], span: float) -> np.ndarray:
        paths = vertex_paths(links, canvas)
        paths, strength = paths.reshape(len(paths), -1), adaptive_strength(paths, canvas)
        # Minimise Σ |P - C|² + λ Σ w |P(t) - P(r)|². This σ makes the result about as smooth as a Gaussian of `span`.
        time, sigma = np.arange(len(paths)), max(0.64 * span, 1e-3) ** (2 / 3)
        ties = (
            np.exp(-0.5 * ((time[:, None] - time) / sigma) ** 2)
            * (strength[:, None] + strength)
            / 2
        )
        return (paths - np.linalg.solve(np.diag(1 + ties.sum(1)) - ties, paths)).reshape(-1, *MESH)

    return smooth_profiles(steps, canvas, model, smoother)


def adaptive_strength(paths: np.ndarray, canvas: Canvas) -> np.ndarray:
    """The paper's λ for each frame, from the length and the anisotropy of the affine motion into it."""
    basis = np.insert(as_pairs(vertices(paths.shape[1:], canvas).ravel()), 2, 1, 1)
    affine = np.linalg.pinv(basis) @ as_pairs(
        np.diff(paths, axis=0, prepend=paths[:1]).reshape(len(paths), -1)
    )
    travel = np.linalg.norm(affine[:, 2] / canvas.size[::-1], axis=1)
    larger, smaller = np.linalg.svd(affine[:, :2] + np.eye(2), compute_uv=False).T
    return scipy.ndimage.gaussian_filter1d(
        np.minimum(0.95 - 1.93 * travel, 5.83 * smaller / larger - 4.88).clip(0), 1
    )
