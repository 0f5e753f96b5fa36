"""`jax.jit`, with traces that can be kept between runs.

JAX's own cache spares XLA's work, but not Python's: tracing the pipeline takes seconds, and needs
Flax to be imported. Until `keep_traces` is called, as the commands do, this is plain `jax.jit`.
"""

import contextlib
import functools
import hashlib
import inspect
import threading
import zlib
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar, cast

import jax

from ovs_jax.runtime.devices import inference_devices
from ovs_jax.runtime.files import complete_or_absent
from ovs_jax.runtime.source import source_digest

R = TypeVar("R")
T = TypeVar("T", bound=type)
_TRACING = threading.RLock()  # Without it, threads that want the same program would each trace it.
_trace_folder: Path | None = None


def keep_traces(folder: Path | None) -> None:
    """Has `compiled` functions keep their traces in a folder, or with None, stop doing so.

    A trace is found by the source on disk, so changes that are made in memory go unnoticed.
    """
    global _trace_folder
    _trace_folder = folder


def compiled(*static: str) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Decorates a function as `jax.jit` does, with the arguments of these names static."""

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        signature = inspect.signature(function)
        jitted = functools.cache(lambda platform: _jit(function, platform, static_argnames=static))
        programs: dict[Any, Callable[..., R]] = {}

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> R:
            arrays = signature.bind(*args, **kwargs).arguments
            statics = {name: arrays.pop(name) for name in static}
            leaves, structure = jax.tree.flatten(arrays)
            if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
                return jitted(None)(**arrays, **statics)  # Only an outermost program has options.
            platform = inference_devices()[0].platform
            if _trace_folder is None:
                return jitted(platform)(**arrays, **statics)

            shapes = [(leaf.shape, leaf.dtype) for leaf in leaves]
            key = (platform, *statics.values(), structure, *shapes)
            if key not in programs:
                path = _trace_folder / _file_name(function, key)
                bound = functools.partial(function, **statics)
                with _TRACING:
                    exported = _load_or_trace(path, lambda: _trace(bound, arrays, platform))
                    programs.setdefault(key, _program(function.__name__, exported, platform))
            return programs[key](*leaves)

        return call

    return decorate


def storable(record: T) -> T:
    """Lets a `compiled` function return this named tuple."""
    name = f"ovs_jax.{record.__name__}"
    return cast(T, jax.export.register_namedtuple_serialization(record, serialized_name=name))


def _jit(function: Callable[..., Any], platform: str | None, **options: Any) -> Callable[..., Any]:
    # XLA uses only half of a CPU's 512-bit vectors unless it is told to.
    compiler_options = {"xla_cpu_prefer_vector_width": 512} if platform == "cpu" else None
    return jax.jit(function, compiler_options=compiler_options, **options)


def _trace(
    function: Callable[..., Any], arrays: dict[str, Any], platform: str
) -> jax.export.Exported:
    """Traces a function of keyword arguments as a function of their leaves."""
    leaves, structure = jax.tree.flatten(arrays)
    flat = jax.jit(lambda *leaves: function(**jax.tree.unflatten(structure, leaves)))
    shapes = [jax.ShapeDtypeStruct(leaf.shape, jax.typeof(leaf).dtype) for leaf in leaves]
    target = "cpu" if platform == "cpu" else jax.export.default_export_platform()
    return jax.export.export(flat, platforms=[target])(*shapes)


def _program(name: str, exported: jax.export.Exported, platform: str) -> Callable[..., Any]:
    def run(*leaves: Any) -> Any:
        return exported.call(*leaves)

    run.__name__ = name  # Profiles show it.
    return _jit(run, platform)


def _file_name(function: Callable[..., Any], key: tuple[Any, ...]) -> str:
    facts = (
        source_digest(),
        jax.__version__,
        metadata.version("flax"),
        jax.export.default_export_platform(),
        jax.enable_x64.value,
        jax.default_matmul_precision.value,
        [getattr(part, "__qualname__", part) for part in key],  # A function's repr has its address.
    )
    return f"{function.__name__}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}.trace"


def _load_or_trace(path: Path, trace: Callable[[], jax.export.Exported]) -> jax.export.Exported:
    with contextlib.suppress(OSError, zlib.error):  # A missing or damaged trace is made again.
        return jax.export.deserialize(bytearray(zlib.decompress(path.read_bytes())))
    exported = trace()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with complete_or_absent(path) as partial:
            partial.write_bytes(zlib.compress(exported.serialize()))
    return exported
