"""A fence against XLA's fusion on a CPU, where a gather that is fused with its neighbours can run ten times slower."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

T = TypeVar("T")


def cpu_fusion_barrier(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, compiled by itself on a CPU.

    XLA moves nothing into or out of a branch, so this is one that is always taken. On an accelerator XLA can see
    that, and drops it.
    """
    traced = jax.jit(function)  # So that finding its shapes is the only trace.
    shapes = traced.eval_shape(*arguments)
    always = jax.lax.platform_dependent(
        cpu=lambda: jax.lax.optimization_barrier(True), default=lambda: jnp.array(True)
    )
    return jax.lax.cond(always, traced, lambda *_: jax.tree.map(jnp.zeros_like, shapes), *arguments)
