"""What every command shares: one-line errors, exit statuses, plugins and the progress bar."""

import contextlib
import importlib
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ovs_jax.cli.interrupts import run_interruptibly
from ovs_jax.errors import InputError, printable


def run(program: str, action: Callable[[], int | None]) -> int:
    """Returns the exit status of `action`. A bad input or an interruption ends it with one line."""

    def reporting_errors() -> int:
        try:
            return action() or 0
        except (InputError, OSError) as error:
            complain(program, describe_error(error))
            return 1

    return run_interruptibly(program, reporting_errors)


def describe_error(error: InputError | OSError) -> str:
    """Returns an error's cause, without an error number."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def complain(program: str, message: str) -> None:
    """Prints one line on stderr."""
    print(f"{program}: {printable(message)}", file=sys.stderr)


def import_plugins(names: Iterable[str]) -> None:
    """Imports the Python files and modules that --plugin names, which register their parts."""
    for name in names:
        if name.endswith(".py"):
            _import_file(Path(name))
        elif all(part.isidentifier() for part in name.split(".")):
            _import_module(name)
        else:
            raise InputError(f"{name}: a plugin is a .py file, or the name of a module")


def _import_file(path: Path) -> None:
    """Imports a file as a module of its folder, where a worker process can then find it too."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    sys.path.append(str(path.resolve().parent))
    imported = getattr(_import_module(path.stem), "__file__", None)
    if imported is None or not path.samefile(imported):
        raise InputError(f"{path}: another module is called {path.stem}; rename the file")


def _import_module(name: str) -> object:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(f"plugin {name}: there is no module {error.name}") from error


@contextlib.contextmanager
def needs_train_extra() -> Iterator[None]:
    """Says how to get a library that the block misses, in place of a traceback."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = "in the project's folder, run: pip install '.[train]'"
        raise InputError(f"{error.name} is not installed; {advice}") from error


@contextlib.contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[float, int | None], None]]:
    """Gives a `Progress` callback that draws a bar on a terminal, from its first call on."""
    from tqdm import tqdm

    bar: tqdm | None = None
    lock = threading.Lock()

    def open_bar(total: int | None) -> tqdm:
        with_total = "{percentage:3.0f}% |{bar}| {n:.0f}/{total:.0f} frames, {remaining} left"
        return tqdm(
            total=total,
            bar_format=with_total if total else "{n:.0f} frames",
            disable=quiet or not sys.stderr.isatty(),
            leave=False,
            mininterval=0.2,
            delay=0.2,
            smoothing=0.05,
        )

    def advance(frames: float, total: int | None) -> None:
        nonlocal bar
        with lock:
            if bar is None:
                bar = open_bar(total)
            if total:
                bar.total = max(total, bar.n + frames)  # A header may promise too few.
            bar.update(frames)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
