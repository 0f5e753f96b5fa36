"""The public function that takes one pair of frames through Section 3 of the paper."""

from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from ovs_jax.alignment import align as aligner
from ovs_jax.alignment.extrapolate import coarse_view, extrapolate, pad_to_canvas
from ovs_jax.api.frame_arrays import as_array, as_clip, as_frames
from ovs_jax.config import Config
from ovs_jax.errors import InputError
from ovs_jax.geometry import Canvas
from ovs_jax.motion.measure import AlignerInput, extract_features, measure
from ovs_jax.motion.thumbnails import thumbnail, to_rgb
from ovs_jax.ops.mesh import densify
from ovs_jax.runtime.devices import to_numpy
from ovs_jax.types import Variables
from ovs_jax.weights.load import Preset, load_model


class AlignedPair(NamedTuple):
    """Each step of Section 3 for one pair, as NumPy arrays.

    They are (H, W, channels) over the padded canvas, which is the reference at the analysis size
    with `canvas.pad` pixels around it. Flows are (x, y) in those pixels, and pictures are RGB in
    0..1. What only the fine stage makes is None if it is switched off.

    Attributes:
        canvas: The canvas's geometry.
        reference: I_i, with black padding.
        coarse: The coarse stage's flow. Warping the padded neighbour backward by it gives
            `aligned`.
        aligned: Î_{i-1}, black where it holds nothing.
        shared: M̃, one channel: 1 where both frames see the scene.
        affinity: The raw κ, (rows, columns, 81) on the grid that it was predicted on. That is every
            pixel for the `paper` preset. `ops.propagate` gives the order of the taps.
        initial: B⁰, on the same grid as `affinity`.
        flow: B, from `aligned` to the reference, after propagation.
        image: Î^e, the neighbour as the reference's camera would see it.
        mask: M̂^e, one channel: 1 where `image` holds something.
    """

    canvas: Canvas
    reference: np.ndarray
    coarse: np.ndarray
    aligned: np.ndarray
    shared: np.ndarray | None
    affinity: np.ndarray | None
    initial: np.ndarray | None
    flow: np.ndarray
    image: np.ndarray
    mask: np.ndarray

    def __repr__(self) -> str:
        arrays = list(self._asdict().items())[1:]
        shapes = [f"{name}={getattr(array, 'shape', None)}" for name, array in arrays]
        return f"AlignedPair({self.canvas}, {', '.join(shapes)})"


def align(
    reference: Any, neighbor: Any, *, preset: Preset = None, weights: str | Path | None = None
) -> AlignedPair:
    """Aligns a neighbouring frame to a reference, and returns every intermediate result.

    Args:
        reference: (H, W, 3) RGB or (H, W) grey, in any type that `stabilize` takes.
        neighbor: A nearby frame of the same shape.
        preset: A preset's name, or a model from `load_model`. The default is "paper", unless
            `weights` bring their own pipeline.
        weights: A training workdir, or an exported weights file.
    """
    pictures = [as_array(reference, "reference"), as_array(neighbor, "neighbor")]
    if pictures[0].shape != pictures[1].shape or pictures[0].ndim not in (2, 3):
        shapes = " and ".join(str(picture.shape) for picture in pictures)
        raise InputError(f"expected two pictures of one shape, (H, W, 3) or (H, W), not {shapes}")
    clip = as_clip(as_frames(pictures), fps=1)
    if preset is None and weights is None:
        preset = "paper"
    config, variables = load_model(preset, weights).for_pairs()

    canvas = Canvas.fit(*clip.size, config.canvas)
    rgbs = [to_rgb(thumbnail(frame.planes, canvas.size), clip.levels) for frame in clip.frames()]
    first, second = (extract_features(rgb, canvas, config) for rgb in rgbs)
    pair = measure(first, second, canvas, config)
    return AlignedPair(canvas, **to_numpy(_run_pair(pair, rgbs, variables, canvas, config)))


@jax.jit(static_argnames=("canvas", "config"))
def _run_pair(
    pair: AlignerInput, rgbs: list[jax.Array], variables: Variables, canvas: Canvas, config: Config
) -> dict[str, Any]:
    reference, neighbor = (pad_to_canvas(rgb / 255, canvas) for rgb in rgbs)
    alignment = aligner.align(*pair.views, pair.measurements, variables, canvas, config)
    aligned = coarse_view(neighbor, alignment)
    image, mask = extrapolate(neighbor, alignment)
    results = {
        "reference": reference.image * reference.mask,
        "coarse": densify(alignment.aligned_to_neighbor, canvas.padded_size),
        "aligned": aligned.image * aligned.mask,
        "flow": densify(alignment.aligned_to_ref, canvas.padded_size),
        "image": image.clip(0, 1),
        "mask": mask,
    }
    if alignment.shared is None or alignment.affinities is None:
        return {**results, "shared": None, "affinity": None, "initial": None}
    return {
        **results,
        "shared": densify(alignment.shared, canvas.padded_size).clip(0, 1),
        "affinity": alignment.affinities.affinity,
        "initial": canvas.to_pixels(alignment.affinities.initial),
    }
