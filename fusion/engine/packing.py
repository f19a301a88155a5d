"""State as a few kilobytes that nothing can change, without losing a bit. It is far quicker than JSON.

The bytes are a pickle of numbers, text and lists alone. Each list is a container's items or a dataclass's fields, and
then a tag that says which. With a packer's `table`, they can be read whatever has become of the classes.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import fields
from enum import Enum
from operator import attrgetter
from typing import Any, Final, TypeAlias

from fusion.engine.plain import copied
from fusion.engine.plain_pickle import dumps, loads

# The bytes, and copies of what they cannot hold, such as arrays.
Packing: TypeAlias = tuple[bytes, list[Any]]

# The tags. From `_FIRST_PART` on they are places in the table.
_LIST: Final = 0
_TUPLE: Final = 1
_MAP: Final = 2
_OTHER: Final = 3
_FIRST_PART: Final = 4


class _Part:
    """A dataclass, or one member of an enum."""

    def __init__(self, tag: int, source: Any) -> None:
        self.tag, self.source = tag, source
        self.is_member = isinstance(source, Enum)
        own = () if self.is_member else fields(source)
        self.names: list[str] = [field.name for field in own]
        self.is_positional = not any(field.kw_only for field in own)
        # With the class last, it gives a tuple even for one field, and a place for the tag.
        self.read: Callable[[Any], Any] = attrgetter(*self.names, "__class__")


class Packer:
    """For state that is mostly made of the dataclasses and enums in `parts`."""

    def __init__(self, parts: Iterable[Any]) -> None:
        self._parts: list[_Part] = []
        self._classes: dict[Any, _Part] = {}
        self._members: dict[Any, dict[Any, int]] = {}
        for part in parts:
            if issubclass(part, Enum):
                self._members[part] = {member: self._add(member).tag for member in part}
            elif fields(part) and all(field.init for field in fields(part)):
                self._classes[part] = self._add(part)
        self.table: list[Any] = [part.source.name if part.is_member else part.names for part in self._parts]

    def _add(self, source: Any) -> _Part:
        self._parts.append(_Part(_FIRST_PART + len(self._parts), source))
        return self._parts[-1]

    def pack(self, value: Any) -> Packing:
        others: list[Any] = []
        return dumps(self._flat([value, _LIST], others)), others

    def _flat(self, node: list[Any], others: list[Any]) -> list[Any]:
        for index in range(len(node) - 1):
            item = node[index]
            sort: Any = type(item)
            if sort is float:
                number: float = item
                if number == 0.0 and math.copysign(1.0, number) > 0:
                    node[index] = b""  # a quarter of all numbers, in two bytes and not nine
            elif not (sort is bool or sort is int or sort is str or item is None):
                node[index] = self._node(item, sort, others)
        return node

    def _node(self, value: Any, sort: Any, others: list[Any]) -> list[Any]:
        part = self._classes.get(sort)
        node: list[Any]
        if part is not None:
            node = list(part.read(value))
            node[-1] = part.tag
        elif sort is list or sort is tuple:
            node = list(value)
            node.append(_LIST if sort is list else _TUPLE)
        elif sort is dict:
            node = [*value, *value.values(), _MAP]
        elif sort in self._members and value in self._members[sort]:
            return [self._members[sort][value]]
        else:
            others.append(copied(value))
            return [len(others) - 1, _OTHER]
        return self._flat(node, others)

    def unpack(self, packing: Packing) -> Any:
        return self._built(loads(packing[0]), packing[1])[0]

    def _built(self, node: list[Any], others: list[Any]) -> Any:
        tag: int = node.pop()
        for index in range(len(node)):
            item = node[index]
            if isinstance(item, list):
                node[index] = self._built(item, others)
            elif isinstance(item, bytes):
                node[index] = 0.0
        if tag >= _FIRST_PART:
            part = self._parts[tag - _FIRST_PART]
            if part.is_member:
                return part.source
            return part.source(*node) if part.is_positional else part.source(**dict(zip(part.names, node, strict=True)))
        if tag == _LIST:
            return node
        if tag == _TUPLE:
            return tuple(node)
        if tag == _OTHER:
            return copied(others[node[0]])
        half = len(node) // 2
        return {node[index]: node[half + index] for index in range(half)}


def as_json(data: bytes, others: list[Any], table: list[Any]) -> Any:
    """What a `Codec` gives for the value that was packed. `others` are in that form already."""
    return _encoded(loads(data), others, table)[0]


def _encoded(node: Any, others: list[Any], table: list[Any]) -> Any:
    if isinstance(node, bytes):
        return 0.0
    if not isinstance(node, list):
        return {"@float": str(node)} if isinstance(node, float) and not math.isfinite(node) else node
    tag, items = node[-1], [_encoded(item, others, table) for item in node[:-1]]
    if tag >= _FIRST_PART:
        names = table[tag - _FIRST_PART]
        return {"@enum": names} if isinstance(names, str) else dict(zip(names, items, strict=True))
    if tag == _MAP:
        half = len(items) // 2
        return {"@map": [[items[index], items[half + index]] for index in range(half)]}
    return items if tag == _LIST else {"@tuple": items} if tag == _TUPLE else others[items[0]]
