"""The record that defines a training stage, and what the stages' losses share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ovs_jax.alignment.affinity import Training
from ovs_jax.plugins import Loss
from ovs_jax.training.config import TrainConfig
from ovs_jax.types import Variables

Seed = tuple[int, int]
Terms = dict[str, Array]  # Named scalars. "loss" is the total.
Pictures = dict[str, np.ndarray]
_CHOICE_STREAM = 2  # Beside the streams of random numbers in `data.pairs`.


class SampleScore(NamedTuple):
    """The validation of one sample."""

    row: np.ndarray  # Numbers for `Validation.summarize`.
    # How much the sample moves, in any unit, whatever the networks make of it. Those that move
    # most are drawn.
    motion: float = 0


class Validation(NamedTuple):
    """How a stage is validated.

    Attributes:
        forward: Maps (variables, samples, their prediction, config) to outputs, on the devices.
        score: Maps (sample, output, config) to one sample's score, on the host.
        summarize: Maps all samples' rows to named figures.
        draw: Maps (sample, output, config) to named pictures, in 8-bit RGB.
    """

    forward: Callable[..., Any]
    score: Callable[[Any, Any, TrainConfig], SampleScore]
    summarize: Callable[[np.ndarray], dict[str, float]]
    draw: Callable[[Any, Any, TrainConfig], Pictures] = lambda sample, output, config: {}


class Diagnostics(NamedTuple):
    """Figures that are logged beside the loss, in training and in validation, and change nothing.

    Attributes:
        measure: Maps (prediction, samples, config) to terms, which are means over the batch.
        summarize: Maps all terms' means over many batches to the figures, such as their ratios.
    """

    measure: Callable[[Any, Any, TrainConfig], Terms] = lambda prediction, samples, config: {}
    summarize: Callable[[dict[str, float]], dict[str, float]] = dict


@dataclass(frozen=True)
class Stage:
    """What one kind of run trains, on what, and to what end.

    A *sample* is a pytree of arrays, and *samples* is such a pytree with a batch's first axis.

    Attributes:
        networks: The networks that it trains, if the pipeline has them.
        network_setting: The setting under `pipeline` that gives it a network, for messages.
        draw_sample: Maps (examples, number, seed, config) to a sample, on the host.
        predict: Maps (variables, samples, config, training) to a prediction, and to any new batch
            statistics under their network's name.
        loss: Maps (prediction, samples, config) to terms, which are means over the batch.
        validation: How it is validated.
        diagnostics: What else it logs.
        takes_sequences: Whether a sample is made of `data.frames` frames, and not of one or two.
        select: Maps (samples, step, config) to the part of them that a step trains on.
        precompute: Maps (the variables that do not learn, samples, config) to other samples, once
            for all the steps that reuse them.
    """

    networks: tuple[str, ...]
    network_setting: str
    draw_sample: Callable[[Sequence[Any], int, Seed, TrainConfig], Any]
    predict: Callable[[Variables, Any, TrainConfig, Training | None], tuple[Any, Variables]]
    loss: Loss
    validation: Validation
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    takes_sequences: bool = False
    select: Callable[[Any, Array, TrainConfig], Any] = lambda samples, step, config: samples
    precompute: Callable[..., Any] | None = None


def choice_rng(seed: Seed, number: int) -> np.random.Generator:
    """Returns the source of a stage's own random choices for sample `number`."""
    return np.random.default_rng((*seed, _CHOICE_STREAM, number))


def with_total(terms: Terms, weights: Iterable[float]) -> Terms:
    """Adds "loss" to some terms, as their weighted sum."""
    weighted = [weight * term for weight, term in zip(weights, terms.values(), strict=True)]
    return {"loss": jnp.asarray(sum(weighted)), **terms}


def length(vectors: Array | np.ndarray) -> Array:
    """Returns the lengths of vectors (..., 2), smoothed so that a length of 0 has a gradient."""
    return jnp.sqrt(jnp.sum(vectors**2, -1) + 1e-8)


def quarter_turn(vectors: Array) -> Array:
    """Turns vectors (..., 2) by 90°, from x towards y."""
    return vectors[..., ::-1] * jnp.array([-1, 1])
