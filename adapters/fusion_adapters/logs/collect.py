"""Gathers readings into the blocks that replay is quick with."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Final, TypeAlias, TypeVar

from fusion.runtime.adapters import Readings

Item = TypeVar("Item")
# time, name, value, line
Reading: TypeAlias = tuple[float, str, Any, int]

_BLOCK_LENGTH: Final = 5_000


def collected(readings: Iterable[Reading], units: Mapping[str, str]) -> Iterator[Readings]:
    source = iter(readings)
    while block := list(islice(source, _BLOCK_LENGTH)):
        times, names, values, lines = zip(*block, strict=True)
        yield Readings(times, names, values, lines, units)


def interleaved(columns: Sequence[Sequence[Item]]) -> list[Item]:
    """The cells, row by row."""
    cells: list[Any] = [None] * (len(columns) * len(columns[0]))
    for position, column in enumerate(columns):
        cells[position :: len(columns)] = column
    return cells


def spread(column: Sequence[Item], readings_per_row: int) -> Sequence[Item]:
    """A row's cell, once for each of its readings."""
    return column if readings_per_row == 1 else interleaved([list(column)] * readings_per_row)
