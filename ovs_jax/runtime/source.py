"""A digest of the code that a result depends on, so that nothing stored by other code is reused."""

import functools
import hashlib
import secrets
import sys
from pathlib import Path

_plugin_digests: set[str] = set()


def source_digest() -> str:
    """Returns a digest of this package's source, and of every registered plugin's."""
    digests = [_digest_of(Path(__file__).parents[1]), *sorted(_plugin_digests)]
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:16]


def add_plugin_source(plugin: object) -> None:
    """Makes `source_digest` cover the package, or the single file, that defines a plugin.

    Code with no file, as in a notebook, gets a digest that no other process will have.
    """
    module_name = getattr(plugin, "__module__", None) or ""
    top_level = sys.modules.get(module_name.partition(".")[0])
    file = Path(getattr(top_level, "__file__", None) or "")
    if not file.is_file():
        _plugin_digests.add(secrets.token_hex())
    else:
        _plugin_digests.add(_digest_of(file.parent if file.name == "__init__.py" else file))


@functools.cache
def _digest_of(path: Path) -> str:
    files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
