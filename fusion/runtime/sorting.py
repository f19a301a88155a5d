"""Sorts more entries than fit in memory."""

import heapq
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import itemgetter
from typing import IO, Any, Final, TypeVar

Timed = TypeVar("Timed", bound=tuple[Any, ...])

# About 20 MB of readings are sorted at once.
RUN_LENGTH: Final = 100_000
# The merge holds one page of each run: 50 MB for a hundred million readings.
_PAGE_LENGTH: Final = 256

by_time: Final = itemgetter(0)


def in_time_order(entries: Iterable[Timed], run_length: int = RUN_LENGTH) -> Iterator[Timed]:
    """A stable sort by the first item. Only what is longer than one run goes through a temporary file."""
    source = iter(entries)
    run = sorted(islice(source, run_length), key=by_time)
    if len(run) < run_length:
        yield from run
        return
    with tempfile.TemporaryFile(prefix="fusion-sort-") as file:
        spans = []
        while run:
            start = file.tell()
            for first in range(0, len(run), _PAGE_LENGTH):
                pickle.dump(run[first : first + _PAGE_LENGTH], file, pickle.HIGHEST_PROTOCOL)
            spans.append((start, file.tell()))
            run.clear()
            run = sorted(islice(source, run_length), key=by_time)
        yield from heapq.merge(*(_read_run(file, *span) for span in spans), key=by_time)


def _read_run(file: IO[bytes], position: int, end: int) -> Iterator[Any]:
    while position < end:
        file.seek(position)
        page = pickle.load(file)
        position = file.tell()
        yield from page
