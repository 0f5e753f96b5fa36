"""Teacher flows, which label real frames: DIS's flow on the frames before their rims are hidden."""

from typing import NamedTuple

import cv2
import numpy as np

from ovs_jax.data.sequences import FrameSequence
from ovs_jax.geometry import Canvas, pixel_grid
from ovs_jax.runtime import trees

_FLOWS_PER_WINDOW = 8  # The teacher is slow.
# Chains run along the frame's edge, mostly just outside it, so flows count most in a band there.
_BAND_DEPTH = -4  # Its middle, in analysis pixels inside the edge.
_BAND_SIGMA = 10
_WEIGHT_OFF_BAND = 0.1


class TeacherFlow(NamedTuple):
    """Labels for a few of a window's flows."""

    link_index: np.ndarray  # (flows,): 2 × the link's frame, plus 1 for its backward flow.
    flow: np.ndarray  # (flows, rows, columns, 2), on the canvas's grid, in analysis pixels.
    weight: np.ndarray  # (flows, rows, columns)


def draw_teacher_flows(
    sequence: FrameSequence,
    homographies: np.ndarray,
    connected: np.ndarray,
    rng: np.random.Generator,
    canvas: Canvas,
    rim: int,
) -> TeacherFlow:
    """Labels some random flows of a window.

    Args:
        sequence: The frames, with their rims.
        homographies: (frames - 1, 3, 3), from each centre to the next, in analysis pixels.
        connected: (frames,), false after a cut.
        rng: Chooses the flows.
        canvas: The centres' canvas.
        rim: The rims' width, in the frames' pixels.
    """
    to_frame = _analysis_to_frame(sequence.mask.shape[1:], canvas, rim)
    nodes = cv2.perspectiveTransform(canvas.nodes().astype(float), to_frame).astype(np.float32)
    edge_weight = _edge_weight(canvas)

    def label(link_index: int) -> TeacherFlow:
        link, is_backward = divmod(link_index, 2)
        start, end = (link, link - 1) if is_backward else (link - 1, link)
        homography = np.linalg.matrix_power(homographies[link - 1], end - start)
        guess = to_frame @ homography @ np.linalg.inv(to_frame)
        dense = teacher_flow(sequence.frames[start], sequence.frames[end], guess)
        flow = cv2.remap(dense, nodes, None, cv2.INTER_LINEAR)
        is_real = cv2.remap(sequence.mask[start], nodes, None, cv2.INTER_NEAREST)
        is_real *= cv2.remap(sequence.mask[end], nodes + flow, None, cv2.INTER_NEAREST)
        return TeacherFlow(
            link_index=np.array(link_index, np.int32),
            flow=(flow / np.diag(to_frame)[:2]).astype(np.float32),
            weight=(is_real * connected[link] * edge_weight).astype(np.float32),
        )

    chosen = rng.permutation(range(2, 2 * len(connected)))[:_FLOWS_PER_WINDOW]
    return trees.stack([label(link_index) for link_index in chosen])


def teacher_flow(reference: np.ndarray, neighbor: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Measures a flow (H, W, 2) carefully, between 8-bit RGB frames, from a homography's guess."""
    first, second = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (reference, neighbor))
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    size = first.shape[::-1]
    aligned = cv2.warpPerspective(second, guess, size, first.copy(), flags, cv2.BORDER_TRANSPARENT)
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    dis.setFinestScale(1)
    pixels = pixel_grid(*first.shape)
    return cv2.perspectiveTransform(pixels + dis.calc(first, aligned, None), guess) - pixels


def _analysis_to_frame(frame_size: tuple[int, ...], canvas: Canvas, rim: int) -> np.ndarray:
    """Returns the matrix from analysis pixels to the pixels of a frame with its rim."""
    scale_x = (frame_size[1] - 2 * rim) / canvas.width
    scale_y = (frame_size[0] - 2 * rim) / canvas.height
    return np.array(
        [[scale_x, 0, (scale_x - 1) / 2 + rim], [0, scale_y, (scale_y - 1) / 2 + rim], [0, 0, 1]]
    )


def _edge_weight(canvas: Canvas) -> np.ndarray:
    """Returns how much the flow at each node counts, (rows, columns)."""
    half_extent = np.array([canvas.width, canvas.height]) / 2
    depth = (half_extent - np.abs(canvas.nodes() + 0.5 - half_extent)).min(-1)
    return _WEIGHT_OFF_BAND + np.exp(-((depth - _BAND_DEPTH) ** 2) / (2 * _BAND_SIGMA**2))
