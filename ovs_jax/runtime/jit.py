"""`jax.jit`, with its traces kept between runs. JAX's own cache spares XLA's work, but not Python's: tracing the
pipeline takes seconds, and needs Flax imported."""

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

R = TypeVar("R")
T = TypeVar("T", bound=type)
_TRACING = threading.RLock()  # Threads that want the same program would each make it.


def compiled(*static: str) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """As `jax.jit` with these static arguments. Where JAX has a cache folder, the traces are kept in it too."""

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        signature = inspect.signature(function)
        plain = functools.cache(lambda platform: _jit(function, platform, static_argnames=static))
        programs: dict[Any, Callable[..., Any]] = {}

        @functools.wraps(function)
        def call(*positional: Any, **named: Any) -> Any:
            given = signature.bind(*positional, **named).arguments
            fixed = {name: given.pop(name) for name in static}
            leaves, structure = jax.tree.flatten(given)
            folder, device = jax.config.values["jax_compilation_cache_dir"], inference_devices()[0]
            if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
                return plain(None)(**given, **fixed)  # Only the outermost program may have options.
            if not folder or "://" in folder:
                return plain(device.platform)(**given, **fixed)
            key = (
                device.platform,
                *fixed.values(),
                structure,
                *((leaf.shape, leaf.dtype) for leaf in leaves),
            )

            def trace() -> jax.export.Exported:
                flat = jax.jit(
                    lambda *leaves: function(**jax.tree.unflatten(structure, leaves), **fixed)
                )
                platform = (
                    "cpu" if device.platform == "cpu" else jax.export.default_export_platform()
                )
                shapes = (
                    jax.ShapeDtypeStruct(leaf.shape, jax.typeof(leaf).dtype) for leaf in leaves
                )
                return jax.export.export(flat, platforms=[platform])(*shapes)

            if key not in programs:
                path = Path(folder, _name(function, (jax.export.default_export_platform(), *key)))
                with _TRACING:
                    programs[key] = programs.get(key) or _program(
                        function, _kept(path, trace), device.platform
                    )
            return programs[key](*leaves)

        return call

    return decorate


@functools.cache
def source_digest() -> str:
    """Of this package's source, which changes between releases too."""
    return hashlib.sha256(
        b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))
    ).hexdigest()[:16]


def storable(bundle: T) -> T:
    """Lets a `compiled` function return this named tuple."""
    return cast(
        T,
        jax.export.register_namedtuple_serialization(
            bundle, serialized_name=f"ovs_jax.{bundle.__name__}"
        ),
    )


def _jit(function: Callable[..., Any], platform: str | None, **options: Any) -> Callable[..., Any]:
    """XLA uses only half of a CPU's 512-bit vectors unless it is told to."""
    wide = {"xla_cpu_prefer_vector_width": 512} if platform == "cpu" else None
    return jax.jit(function, compiler_options=wide, **options)


def _program(
    function: Callable[..., Any], exported: jax.export.Exported, platform: str
) -> Callable[..., Any]:
    def run(*leaves: Any) -> Any:
        return exported.call(*leaves)

    run.__name__ = function.__name__  # For profiles.
    return _jit(run, platform)


def _name(function: Callable[..., Any], key: tuple[Any, ...]) -> str:
    settings = [
        jax.config.values[name] for name in ("jax_enable_x64", "jax_default_matmul_precision")
    ]
    facts = (
        source_digest(),
        jax.__version__,
        metadata.version("flax"),
        settings,
        [getattr(each, "__qualname__", each) for each in key],
    )
    return f"{function.__name__}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}.trace"


def _kept(path: Path, trace: Callable[[], jax.export.Exported]) -> jax.export.Exported:
    with contextlib.suppress(
        OSError, zlib.error
    ):  # A trace that is missing or damaged is made again.
        return jax.export.deserialize(bytearray(zlib.decompress(path.read_bytes())))
    exported = trace()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with complete_or_absent(path) as partial:
            partial.write_bytes(zlib.compress(exported.serialize()))
    return exported
