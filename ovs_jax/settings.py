"""Builds nested frozen dataclasses from YAML and command-line overrides, checking every value."""

import copy
import dataclasses
import difflib
import math
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeVar

import yaml

from ovs_jax.errors import InputError

T = TypeVar("T")


def at_least(least: float, *, default: T, most: float = math.inf) -> T:
    """A dataclass field for a number, or a tuple of numbers, that `build` keeps within bounds."""
    return dataclasses.field(default=default, metadata={"bounds": (least, most)})


def parse_yaml(text: bytes, name: str) -> dict[str, Any]:
    """The settings in a YAML file's bytes, in UTF-8 or UTF-16, with or without a byte order mark."""
    try:
        values = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{name}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict | None):
        raise InputError(f"{name}: expected lines of the form 'key: value'")
    return values or {}


def build(
    kind: type[T], values: Mapping[str, Any], overrides: Mapping[str, Any] | None = None
) -> T:
    """An instance of the dataclass `kind` from nested `values`, then `overrides` with dotted keys."""
    merged = copy.deepcopy(dict(values))
    for key, value in (overrides or {}).items():
        if key not in _dotted_keys(kind):
            raise _unknown(key, kind)
        *parents, last = key.split(".")
        section = merged
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        section[last] = value
    return typing.cast(T, _convert(kind, merged, "", kind))


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings with `changes` laid over them."""
    merged = dict(base)
    for key, value in changes.items():
        both_sections = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], value) if both_sections else value
    return merged


def _options(hint: Any) -> tuple[Any, ...]:
    return (
        typing.get_args(hint)
        if typing.get_origin(hint) in (types.UnionType, typing.Union)
        else (hint,)
    )


def _dotted_keys(kind: Any, prefix: str = "") -> Iterator[str]:
    for name, hint in typing.get_type_hints(kind).items():
        yield prefix + name
        if dataclasses.is_dataclass(inner := _options(hint)[0]):
            yield from _dotted_keys(inner, f"{prefix}{name}.")


def _unknown(key: str, root: Any) -> InputError:
    known = list(_dotted_keys(root))
    by_last_part = {name.rpartition(".")[2]: name for name in known}
    close = difflib.get_close_matches(key, known, 1, 0.8) or [
        by_last_part[part]
        for part in difflib.get_close_matches(key.rpartition(".")[2], by_last_part, 1, 0.5)
    ]
    return InputError(
        f"unknown setting {key!r}" + (f"; did you mean {close[0]!r}?" if close else "")
    )


def _convert(hint: Any, value: Any, key: str, root: Any) -> Any:
    if value is None and type(None) in _options(hint):
        return None
    hint = _options(hint)[0]
    if dataclasses.is_dataclass(hint):
        return _convert_section(hint, {} if value is None else value, key, root)
    if typing.get_origin(hint) is Literal:
        if value not in typing.get_args(hint):
            raise InputError(
                f"{key} must be one of {', '.join(map(str, typing.get_args(hint)))}, not {value!r}"
            )
        return value
    if typing.get_origin(hint) is tuple:
        item, *rest = typing.get_args(hint)
        if not isinstance(value, list | tuple) or (rest != [...] and len(value) != len(rest) + 1):
            length = "" if rest == [...] else f" of {len(rest) + 1}"
            raise InputError(f"{key} must be a list{length}, not {value!r}")
        return tuple(_convert(item, each, key, root) for each in value)
    if hint in (int, float):
        return _convert_number(hint, value, key)
    if not isinstance(value, hint):
        raise InputError(
            f"{key} must be {'true or false' if hint is bool else 'text'}, not {value!r}"
        )
    return value


def _convert_number(hint: type, value: Any, key: str) -> Any:
    try:
        number = math.nan if isinstance(value, bool) else float(value)  # YAML reads 2e-4 as text.
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number) or hint(number) != number:
        raise InputError(f"{key} must be a {'whole ' if hint is int else ''}number, not {value!r}")
    return hint(number)


def _convert_section(kind: Any, values: Any, key: str, root: Any) -> Any:
    if not isinstance(values, Mapping):
        raise InputError(f"{key} must be a section of settings, not {values!r}")
    hints, fields = (
        typing.get_type_hints(kind),
        {field.name: field for field in dataclasses.fields(kind)},
    )
    converted = {}
    for name, value in values.items():
        path = f"{key}.{name}" if key else str(name)
        if name not in fields:
            raise _unknown(path, root)
        converted[name] = value = _convert(hints[name], value, path, root)
        if "bounds" in fields[name].metadata and value is not None:
            least, most = fields[name].metadata["bounds"]
            if not all(
                least <= each <= most for each in (value if isinstance(value, tuple) else [value])
            ):
                span = (
                    f"at least {least:g}" if most == math.inf else f"between {least:g} and {most:g}"
                )
                raise InputError(f"{path} must be {span}, not {value}")
    return kind(**converted)
