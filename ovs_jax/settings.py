"""Builds nested frozen dataclasses from YAML and from overrides, checking every value."""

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
# A section with any keys. It is held as sorted (key, value) pairs, so that it can be hashed.
FreeForm = tuple[tuple[str, Any], ...]


def at_least(least: float, *, default: T, most: float = math.inf) -> T:
    """Returns a dataclass field for a number, or a tuple of them, whose bounds `build` checks."""
    return dataclasses.field(default=default, metadata={"bounds": (least, most)})


def parse_yaml(text: bytes, name: str) -> dict[str, Any]:
    """Parses the settings in a YAML file, which may be UTF-8 or UTF-16. `name` is for messages."""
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
    """Builds the dataclass `kind` from nested `values`, and then `overrides` with dotted keys."""
    for key, value in (overrides or {}).items():
        values = _overridden(values, key.split("."), value)
    return typing.cast(T, _convert(kind, values, "", kind))


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lays `changes` over nested settings. A section that names another plugin starts afresh."""
    is_same_plugin = changes.get("plugin", base.get("plugin")) == base.get("plugin")
    merged = dict(base) if is_same_plugin else {}
    for key, value in changes.items():
        are_sections = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if are_sections else value
    return merged


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the dotted key and the value of each of some nested settings."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _overridden(section: Any, path: list[str], value: Any) -> Any:
    """Returns a section in which the setting, or the whole section, at `path` is replaced."""
    if not path:
        return value
    section = section if isinstance(section, Mapping) else {}
    key = path[0]
    if key == "plugin":
        return merge(section, {key: value})
    return {**section, key: _overridden(section.get(key), path[1:], value)}


def _convert(hint: Any, value: Any, key: str, root: Any) -> Any:
    """Checks the value of the setting `key` of the dataclass `root`, and gives it its type."""
    if value is None and type(None) in _union_members(hint):
        return None
    hint = _choose_member(hint, value)
    if dataclasses.is_dataclass(hint):
        return _convert_section(hint, {} if value is None else value, key, root)
    if hint == FreeForm:
        return _convert_free_form(value, key)
    if typing.get_origin(hint) is tuple:
        return _convert_list(hint, value, key, root)
    if hint in (int, float):
        return _convert_number(hint, value, key)
    if typing.get_origin(hint) is Literal:
        choices = typing.get_args(hint)
        if value not in choices:
            raise InputError(f"{key} must be one of {', '.join(choices)}, not {value!r}")
    elif not isinstance(value, hint):
        expected = "true or false" if hint is bool else "text"
        raise InputError(f"{key} must be {expected}, not {value!r}")
    return value


def _union_members(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (types.UnionType, typing.Union)
    return typing.get_args(hint) if is_union else (hint,)


def _choose_member(hint: Any, value: Any) -> Any:
    """Returns a union's first type, or for a section that names a plugin, the type that does."""
    members = _union_members(hint)
    if isinstance(value, Mapping) and "plugin" in value:
        for member in members:
            if "plugin" in getattr(member, "__dataclass_fields__", ()):
                return member
    return members[0]


def _convert_section(kind: Any, values: Any, key: str, root: Any) -> Any:
    if not isinstance(values, Mapping):
        raise InputError(f"{key} must be a section of settings, not {values!r}")
    hints = typing.get_type_hints(kind)
    fields = {field.name: field for field in dataclasses.fields(kind)}
    converted = {}
    for name, value in values.items():
        dotted = f"{key}.{name}" if key else str(name)
        if name not in fields:
            raise _unknown_setting(dotted, root)
        converted[name] = _convert(hints[name], value, dotted, root)
        if "bounds" in fields[name].metadata and value is not None:
            _check_bounds(converted[name], *fields[name].metadata["bounds"], key=dotted)
    return kind(**converted)


def _convert_free_form(value: Any, key: str) -> FreeForm:
    """Takes a section, or the list of pairs that a stored config holds."""

    def hashable(item: Any) -> Any:
        return tuple(map(hashable, item)) if isinstance(item, list | tuple) else item

    try:
        pairs = hashable(sorted(dict(value).items()))
        hash(pairs)
    except (TypeError, ValueError) as error:
        raise InputError(f"{key} must be a section of values or lists, not {value!r}") from error
    return typing.cast(FreeForm, pairs)


def _convert_list(hint: Any, value: Any, key: str, root: Any) -> tuple[Any, ...]:
    item_hints = typing.get_args(hint)
    length = None if item_hints[-1] is ... else len(item_hints)
    if not isinstance(value, list | tuple) or length not in (None, len(value)):
        expected = f"a list of {length}" if length else "a list"
        raise InputError(f"{key} must be {expected}, not {value!r}")
    return tuple(_convert(item_hints[0], item, key, root) for item in value)


def _convert_number(hint: type, value: Any, key: str) -> Any:
    try:
        number = math.nan if isinstance(value, bool) else float(value)  # YAML reads 2e-4 as text.
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number) or hint(number) != number:
        expected = "a whole number" if hint is int else "a number"
        raise InputError(f"{key} must be {expected}, not {value!r}")
    return hint(number)


def _check_bounds(value: Any, least: float, most: float, *, key: str) -> None:
    numbers = value if isinstance(value, tuple) else [value]
    if not all(least <= number <= most for number in numbers):
        bounds = f"at least {least:g}" if most == math.inf else f"between {least:g} and {most:g}"
        raise InputError(f"{key} must be {bounds}, not {value}")


def _unknown_setting(key: str, root: Any) -> InputError:
    """Returns the error for a key that does not exist, with the most similar one that does."""
    known = list(_dotted_keys(root))
    similar = difflib.get_close_matches(key, known, 1, 0.8)
    if not similar:  # It may be in the wrong section.
        by_name = {dotted.rpartition(".")[2]: dotted for dotted in known}
        names = difflib.get_close_matches(key.rpartition(".")[2], by_name, 1, 0.5)
        similar = [by_name[name] for name in names]
    advice = f"; did you mean {similar[0]!r}?" if similar else ""
    return InputError(f"unknown setting {key!r}{advice}")


def _dotted_keys(kind: Any, prefix: str = "") -> Iterator[str]:
    for name, hint in typing.get_type_hints(kind).items():
        yield prefix + name
        for member in filter(dataclasses.is_dataclass, _union_members(hint)):
            yield from _dotted_keys(member, f"{prefix}{name}.")
