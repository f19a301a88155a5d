"""Sorts more entries than fit in memory."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import itemgetter
from typing import Any, Final, TypeVar

from fusion.runtime.offline.spool import Spool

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
    spool, spans = Spool(), []
    while run:
        start = spool.size
        try:
            for first in range(0, len(run), _PAGE_LENGTH):
                spool.add(run[first : first + _PAGE_LENGTH])
        except OSError as error:
            raise OSError(
                f"cannot sort the log in the temporary folder ({error.strerror}); set TMPDIR to one with more room"
            ) from None
        spans.append((start, spool.size))
        run.clear()
        run = sorted(islice(source, run_length), key=by_time)
    yield from heapq.merge(*(chain.from_iterable(spool.pages(*span)) for span in spans), key=by_time)
