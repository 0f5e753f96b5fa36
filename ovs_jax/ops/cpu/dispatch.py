"""Runs CPU code on a CPU, and plain code on any other platform. The choice is made on lowering."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp

P = ParamSpec("P")
T = TypeVar("T")


def with_cpu_kernel(kernel: Callable[..., Any]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Gives a plain operator a kernel that replaces it on a CPU. `__wrapped__` is the plain one."""

    def decorate(plain: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(plain)
        def operator(*args: P.args, **kwargs: P.kwargs) -> T:
            return jax.lax.platform_dependent(
                cpu=lambda: kernel(*args, **kwargs), default=lambda: plain(*args, **kwargs)
            )

        return operator

    return decorate


def cpu_fusion_barrier(function: Callable[..., T], *arguments: Any) -> T:
    """Returns `function(*arguments)`, which a CPU compiles apart from the code around it.

    A gather that XLA fuses with its neighbours can run ten times slower there. XLA moves nothing
    into or out of a branch, so the barrier is a branch that is always taken.
    """
    traced = jax.jit(function)  # All three uses then share one trace.
    shapes = traced.eval_shape(*arguments)

    def never_taken(*_: Any) -> T:
        return jax.tree.map(jnp.zeros_like, shapes)

    def fenced(*arguments: Any) -> T:
        return jax.lax.cond(jax.lax.optimization_barrier(True), traced, never_taken, *arguments)

    return jax.lax.platform_dependent(*arguments, cpu=fenced, default=traced)
