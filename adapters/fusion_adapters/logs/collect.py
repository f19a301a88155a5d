"""Gathers readings that come one by one into the blocks that replay is quick with."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Final, TypeAlias

from fusion.runtime.adapters import Readings

# time, name, value, line
Reading: TypeAlias = tuple[float, str, Any, int]

BLOCK_LENGTH: Final = 5_000


def collected(readings: Iterable[Reading], units: Mapping[str, str]) -> Iterator[Readings]:
    source = iter(readings)
    while block := list(islice(source, BLOCK_LENGTH)):
        times, names, values, lines = zip(*block, strict=True)
        yield Readings(times, names, values, lines, units)
