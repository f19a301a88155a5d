"""Smooths many estimates on this machine's cores, with the output of a single process.

A task needs all the readings of its estimates, so these and its outputs pass through temporary files.
"""

import heapq
import pickle
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, Final

from fusion.engine.derived import with_derived
from fusion.engine.observation import Observation
from fusion.engine.record import Output, Skipped, log_order
from fusion.runtime.config import Config
from fusion.runtime.offline.hindsight import smoothed
from fusion.runtime.offline.parallel import divide, part_of
from fusion.runtime.offline.workers import Workers

# The merge holds a page of each worker's records: about a megabyte.
_PAGE_LENGTH: Final = 1_000
# No estimate has this name, so a reading of it only lets time pass.
_NOBODY: Final = ""


def smooth_in_parallel(
    observations: Iterable[Observation], config: Config, workers: Workers, brief: bool = False
) -> Iterator[Output]:
    """Takes routed observations, in order of time."""
    counts: Counter[str] = Counter()
    end = 0.0

    def counted() -> Iterator[Observation]:
        nonlocal end
        for reading in observations:
            counts[reading.estimate or ""] += 1
            end = reading.time
            yield reading

    with tempfile.TemporaryDirectory(prefix="fusion-") as folder:
        readings = _save(counted(), Path(folder, "readings"))
        tasks = [
            workers.submit(
                _smooth_part, part_of(config, names), set(names), readings, end, Path(folder, str(number)), brief
            )
            for number, names in enumerate(divide(counts, config, workers.count))
        ]
        outputs = heapq.merge(*[_load(task.result()) for task in tasks], key=log_order)
        yield from with_derived(config.to_engine(), outputs)


def _smooth_part(config: Config, names: set[str], readings: Path, end: float, out: Path, brief: bool) -> Path:
    own = (reading for reading in _load(readings) if reading.estimate in names)
    # Timeouts go on until the whole log's `end`.
    outputs = smoothed(config.to_engine(), chain(own, [Observation(_NOBODY, None, end, estimate=_NOBODY)]), brief)
    return _save((o for o in outputs if not (isinstance(o, Skipped) and o.estimate == _NOBODY)), out)


def _save(items: Iterator[Any], path: Path) -> Path:
    with path.open("wb") as file:
        while page := list(islice(items, _PAGE_LENGTH)):
            pickle.dump(page, file, pickle.HIGHEST_PROTOCOL)
    return path


def _load(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        while file.peek(1):
            yield from pickle.load(file)
