"""The second half of the fine stage, Eq. 3-12: affinities and B⁰, then propagation."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.alignment.affinity import extrapolated_flow, fixed_affinity, measured_over
from ovs_jax.alignment.fine import FineInputs
from ovs_jax.config import Config
from ovs_jax.ops.filters import blur, double, halve
from ovs_jax.ops.propagate import propagate
from ovs_jax.ops.sample import pixel_grid
from ovs_jax.types import Variables

_BARE = 0.25  # Confidence.
_STILL = 1e-3  # Cells.
# ImageNet's, for an encoder that starts from it.
_MEAN, _SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def refine(
    inputs: FineInputs, variables: Variables, config: Config, *, train: bool = False, **options: Any
) -> tuple[Array, Variables]:
    """The flow B from the aligned neighbour to the reference over the whole canvas, in cells; and, when
    training, the network's new batch statistics. `inputs` may be a batch; `options` go to the network."""
    if not config.fine.halved:
        return _propagated(inputs, 1, variables, config, train, options)
    say = inputs.confidence + 1e-4 * inputs.shared
    small = jax.tree.map(halve, inputs._replace(aligned_to_ref=inputs.aligned_to_ref * say))
    small = small._replace(
        aligned_to_ref=small.aligned_to_ref / (small.confidence + 1e-4 * small.shared + 1e-12)
    )
    flow, statistics = _propagated(small, 2, variables, config, train, options)
    return measured_over(double(flow, inputs.shared.shape[-3:-1]), inputs), statistics


def _propagated(
    inputs: FineInputs,
    spacing: int,
    variables: Variables,
    config: Config,
    train: bool,
    options: dict[str, Any],
) -> tuple[Array, Variables]:
    sizes = config.fine.network
    statistics: Any = {}
    affinity, initial = (
        fixed_affinity(inputs, spacing),
        extrapolated_flow(inputs, spacing),
    )  # XLA drops the unused.
    if spacing > 1 and config.coarse.kind != "none":
        # As in Eq. 2, B⁰ ends with the shared view, and propagation carries it outward. That would take too many
        # steps on the full grid, or for the camera's whole motion.
        initial *= inputs.shared > 0
    if sizes is not None:
        from ovs_jax.models.unet import (
            AffinityUNet,
        )  # Flax takes a while to import, and `fast` never needs it.

        stacked = network_input(inputs)
        if sizes.context:
            stacked = jnp.concatenate(
                [stacked, _context(inputs, initial, config.canvas.stride)], -1
            )
        (kappa, flow), statistics = AffinityUNet(sizes, config.precision, **options).apply(
            variables["fine"],
            stacked.reshape(-1, *stacked.shape[-3:]),
            train,
            mutable=["batch_stats"] * train,
        )
        kappa, flow = (
            jnp.moveaxis(kappa.reshape(*stacked.shape[:-1], -1), -1, 0),
            flow.reshape(*stacked.shape[:-1], 2),
        )
        flow = (
            flow / config.canvas.stride
        )  # The head speaks in pixels, so that a step of Adam is a small one.
        if sizes.context:
            flow *= _support(inputs, spacing)
        if sizes.base == "formula":
            affinity, initial = affinity * jnp.exp(jnp.clip(kappa, -10, 10)), initial + flow
        else:
            affinity, initial = kappa + 1 / len(kappa), inputs.aligned_to_ref + flow
    return propagate(
        initial, affinity, inputs.shared, config.fine.steps, config.fine.slow_update
    ), dict(statistics)


def network_input(inputs: FineInputs) -> Array:
    """The 15 channels of Eq. 3, with zeros where a picture holds nothing."""
    return jnp.concatenate(
        [
            (inputs.reference - _MEAN) / _SPREAD * inputs.reference_mask,
            (inputs.aligned - _MEAN) / _SPREAD * inputs.aligned_mask,
            inputs.reference_mask,
            inputs.aligned_mask,
            inputs.shared,
            inputs.aligned_to_ref,
            inputs.ref_to_aligned,
            inputs.reference_edges * inputs.reference_mask,
            inputs.aligned_edges * inputs.aligned_mask,
        ],
        -1,
    )


def _support(inputs: FineInputs, spacing: int) -> Array:
    """How far the flow head is believed, in 0..1: where there is texture nearby, and anything moves at all.
    Its teacher invents motion on bare walls, and a chain would add that up."""
    nearby = blur(jnp.concatenate([inputs.confidence, inputs.shared], -1), 4 / spacing)
    texture = nearby[..., :1] / (nearby[..., 1:] + 1e-4)
    motion = jnp.mean(
        jnp.abs(inputs.coarse) + jnp.abs(inputs.aligned_to_ref), (-3, -2, -1), keepdims=True
    )
    return texture**2 / (texture**2 + _BARE**2) * motion**2 / (motion**2 + _STILL**2)


def _context(inputs: FineInputs, initial: Array, stride: int) -> Array:
    """What Eq. 3 leaves out and extrapolation needs. Flows are compressed, since tenths of a pixel matter."""
    rows, columns = inputs.coarse.shape[-3:-1]
    place = (
        (pixel_grid(rows, columns) - np.array([columns - 1, rows - 1]) / 2) / max(rows, columns) * 4
    )
    turned = place[..., ::-1] * np.array([-1, 1])

    def along(field: Array) -> Array:
        return field * (inputs.coarse * field).sum((-3, -2, -1), keepdims=True) / (field**2).sum()

    # What the coarse stage does besides shifting and rolling the picture tells of depth and of walking.
    zoom = along(place)
    bend = inputs.coarse - inputs.coarse.mean((-3, -2), keepdims=True) - along(turned) - zoom
    flows = jnp.concatenate([inputs.aligned_to_ref, initial, bend, zoom], -1)
    place = jnp.broadcast_to(place, zoom.shape)
    return jnp.concatenate([jnp.arcsinh(4 * stride * flows), inputs.confidence, place], -1)
