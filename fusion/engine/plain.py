"""Copies the engine's state, and turns it into strict JSON data and back without losing a bit.

State is made of numbers, text, lists, tuples, dictionaries, arrays, enums, and dataclasses of these. A dataclass
becomes an object of its fields and is known again by their names, so its own name and module are free to change.
Whatever else JSON lacks becomes an object with one key, which starts with `@`.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any, Final


class UnknownPartError(ValueError):
    """The data holds an object that none of a codec's classes has the fields of."""


class _Layout:
    def __init__(self, part: Any) -> None:
        self.names: list[str] = [field.name for field in fields(part)]
        self.is_positional = not any(field.kw_only for field in fields(part))
        if not all(field.init for field in fields(part)):
            raise TypeError(f"{part.__name__} cannot be state, since it has a field with init=False")


_layouts: Final[dict[type, _Layout]] = {}  # of each dataclass met so far


def copied(value: Any) -> Any:
    """A copy that shares nothing changeable. It is several times faster than `copy.deepcopy`."""
    if isinstance(value, (float, int, str)) or value is None:
        return value
    part: Any = type(value)
    layout = _layouts.get(part)
    if layout is not None:
        if layout.is_positional:
            return part(*[copied(getattr(value, name)) for name in layout.names])
        return part(**{name: copied(getattr(value, name)) for name in layout.names})
    if isinstance(value, list):
        return [copied(item) for item in value]
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple([copied(item) for item in value])
    if is_dataclass(value):
        _layouts[part] = _Layout(part)
        return copied(value)
    return value if isinstance(value, Enum) else value.copy()


class Codec:
    """Writes and reads state whose dataclasses and enums are all among `parts`."""

    def __init__(self, parts: Iterable[Any]) -> None:
        self._names: dict[type, list[str]] = {}
        self._known: dict[Any, Any] = {}  # each dataclass by the set of its fields, and each enum's members by name
        for part in parts:
            if issubclass(part, Enum):
                marks: dict[Any, Any] = dict(part.__members__)
                self._names[part] = []
            else:
                self._names[part] = _Layout(part).names
                marks = {frozenset(self._names[part]): part}
            if any(mark in self._known for mark in marks):
                raise TypeError(f"{part.__name__} has the fields or members of another part; rename one of them")
            self._known.update(marks)

    def encode(self, value: Any) -> Any:
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else {"@float": str(value)}
        names = self._names.get(type(value))
        if names is not None:
            if isinstance(value, Enum):
                return {"@enum": value.name}
            return {name: self.encode(getattr(value, name)) for name in names}
        if value is None or isinstance(value, (int, str)):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple):
            return {"@tuple": [self.encode(item) for item in value]}
        if isinstance(value, dict):
            return {"@map": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if not hasattr(value, "tolist"):
            raise TypeError(f"a {type(value).__name__} cannot be saved; if it is a dataclass, list it in `parts`")
        return {"@array": self.encode(value.tolist())}

    def decode(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self.decode(item) for item in data]
        if not isinstance(data, dict):
            return data
        if "@float" in data:
            return float(data["@float"])
        if "@tuple" in data:
            return tuple(self.decode(data["@tuple"]))
        if "@map" in data:
            return {self.decode(key): self.decode(item) for key, item in data["@map"]}
        if "@array" in data:
            import numpy as np

            return np.array(self.decode(data["@array"]))
        part = self._known.get(data.get("@enum") or frozenset(data))
        if part is None:
            raise UnknownPartError(f"the saved state holds an unknown part, with {', '.join(data)}")
        return part if "@enum" in data else part(**{key: self.decode(item) for key, item in data.items()})


def objects_with(data: Any, *names: str) -> Iterator[dict[str, Any]]:
    """For a migration: each object within encoded data that has all these fields, to be changed in place."""
    if isinstance(data, (list, dict)):
        for item in list(data.values() if isinstance(data, dict) else data):
            yield from objects_with(item, *names)
        if isinstance(data, dict) and all(name in data for name in names):
            yield data


def rename(data: Any, **names: str) -> Any:
    """For a migration: renames fields, given as old="new", in each object that has them all. Returns the data."""
    for found in objects_with(data, *names):
        found.update({new: found.pop(old) for old, new in names.items()})
    return data
