"""Reads a state folder: to resume where the daemon stopped, or to give its records again."""

import contextlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from fusion.engine.observation import Observation
from fusion.engine.record import Event, Record, Skipped, rfc3339
from fusion.engine.stored import STATE_VERSION, NewerStateError
from fusion.runtime.config import Config
from fusion.runtime.errors import InputError, printable
from fusion.runtime.journal.core import Core, Listener
from fusion.runtime.journal.inputs import Batch, Input, Reload, Reset, decode
from fusion.runtime.journal.recorded import build, declarations_of, rebuild
from fusion.runtime.journal.snapshot import complete, head_of
from fusion.runtime.journal.store import FILE_NAME, DamagedError, Kind, Reader, Row, newer
from fusion.runtime.tally import Tally, log


def _snapshot(reader: Reader, row: Row) -> dict[str, Any]:
    saved = head_of(row)
    if saved["learned"]["version"] > STATE_VERSION:
        raise newer(reader.path, "learned state", saved["learned"]["version"], STATE_VERSION)
    return saved


def snapshot_before(reader: Reader, time: float) -> int | None:
    """The place of the last snapshot before a time on the host's clock, or else of the oldest."""

    def taken_at(place: int) -> float:
        saved = _snapshot(reader, next(reader.rows(place)))
        return float(saved["now"] + saved["skew"])

    places = reader.snapshots()
    return places[max(bisect_left(places, time, key=taken_at) - 1, 0)] if places else None


class Playback:
    """Applies rows to a core, under the configurations that they record.

    `present` stands in for what cannot be built of those. If it `is_fixed`, it holds throughout.
    """

    def __init__(
        self, reader: Reader, tally: Tally, present: Config, is_fixed: bool = False, hear: Listener | None = None
    ) -> None:
        self.core: Core | None = None
        self.is_exact = True  # whether all was as recorded
        self._reader, self._tally, self._present, self._is_fixed, self._hear = reader, tally, present, is_fixed, hear
        self._replaced: list[tuple[str, str]] = []
        self._reported: set[str] = set()

    def play(self, start: int) -> Iterator[Record | Event]:
        rows = self._reader.rows(start)
        for row in rows:
            if self.core is None or row.kind is Kind.FRESH_SNAPSHOT:
                self._enter(_snapshot(self._reader, row), rows)
            elif row.kind is Kind.INPUTS:
                for entry in decode(row.data):
                    if not isinstance(entry, Reload):
                        yield from self._apply(self.core, entry)
                    elif not self._is_fixed:
                        yield from self._reset_replaced(self.core)
                        yield from self.core.reconfigure(self._rebuild(entry.declarations))
        if self.core is not None:
            yield from self._reset_replaced(self.core)

    @staticmethod
    def _apply(core: Core, entry: Input) -> list[Record | Event]:
        try:
            return core.apply(entry)
        except ValueError:  # a command, for a sensor that this configuration lacks
            return []

    def _reset_replaced(self, core: Core) -> list[Record | Event]:
        """A change from a stand-in does not show the core which sensors have become other devices."""
        replaced, self._replaced = self._replaced, []
        return [output for names in replaced for output in self._apply(core, Reset(*names))]

    def _rebuild(self, declarations: dict[str, Any]) -> Config:
        config, faults, self._replaced = rebuild(declarations, self._present)
        for name, fault in faults.items():
            self.is_exact = False
            if name not in self._reported and not self._is_fixed:
                self._reported.add(name)
                remedy = "is taken as it is declared now" if name in config.estimates else "is left out"
                line = f"{self._reader.path}: {name} cannot be built as it was recorded, and {remedy} ({fault})"
                log.warning("%s", printable(line))
        return config

    def _enter(self, saved: dict[str, Any], rows: Iterator[Row]) -> None:
        if self.core is not None and self.core.now != saved["now"] and not self._tally.quiet:
            since, until = rfc3339(self.core.now + self.core.skew), rfc3339(saved["now"] + saved["skew"])
            log.warning("%s: nothing was recorded from %s to %s", self._reader.path, since, until)
        if self.core is not None and self._is_fixed:
            self.core.load(saved, learned=False)
            return
        self.core = core = Core(self._rebuild(saved.pop("declarations")), self._tally)
        try:
            complete(saved, rows)
            core.load(saved)
        except NewerStateError as error:
            raise newer(self._reader.path, error.what, error.found, error.known) from None
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise DamagedError(self._reader.path, f"its snapshot does not load: {error}") from None
        self.is_exact &= saved["learned"]["version"] == STATE_VERSION
        if self._is_fixed:
            self._reset_replaced(core)
            core.reconfigure(self._present)
        core.hear = self._hear


def resume(reader: Reader, tally: Tally, present: Config) -> tuple[Core | None, bool]:
    """The core as the last daemon left it, if there was one, and whether it follows exactly from the journal."""
    if reader.is_torn:
        log.info("%s: dropped a last write that was cut off, as by a crash or a power cut", reader.path)
    start = reader.snapshot(newest=True)
    if start is None:
        return None, False
    tally.quiet = True  # all this was reported when it happened
    try:
        playback = Playback(reader, tally, present)
        for _ in playback.play(start):
            pass
        return playback.core, playback.is_exact
    finally:
        tally.quiet = False
        tally.clear()


class Recording:
    """A state folder opened for replay. `config` is the one given, or else the last that the daemon ran.

    `end` is when it last had a message, or was last seen running.
    """

    def __init__(self, folder: Path, config: Config | None = None) -> None:
        self._folder = folder
        with contextlib.closing(Reader(folder)) as reader:
            start = reader.snapshot(newest=True)
            if start is None:
                raise InputError(f"{folder} has no {FILE_NAME}; give a log or a daemon's state folder")
            rows = reader.rows(start)
            saved = _snapshot(reader, next(rows))
            last, self.end = saved["declarations"], saved["now"] + saved["skew"]
            for entry in (entry for row in rows if row.kind is Kind.INPUTS for entry in decode(row.data)):
                if isinstance(entry, Reload):
                    last = entry.declarations
                elif isinstance(entry, Batch):
                    self.end = entry.messages[-1].received
        try:
            self.config = config or build(last, Path())
        except InputError as error:
            raise InputError(
                f"{folder}: the configuration that the daemon ran last cannot be built here ({error}); "
                "give the present one with `-c FILE`"
            ) from None
        self.is_changed = not _same(declarations_of(self.config), last)

    def replay(
        self, tally: Tally, hearing: Callable[[Iterable[Observation]], Iterable[Observation]] | None = None
    ) -> Iterator[Record | Event]:
        """The live records and events, or what a changed configuration would have given. Readings pass `hearing`."""
        with contextlib.closing(Reader(self._folder)) as reader:
            hear = None if hearing is None else lambda seen: list(hearing(seen))
            playback = Playback(reader, tally, self.config, self.is_changed, hear)
            yield from playback.play(reader.snapshot(newest=False) or 1)

    def observations(self, tally: Tally) -> Iterator[Observation]:
        """The readings as the daemon dated them, in order of arrival, with `config` holding throughout."""
        heard: list[Observation] = []
        routed = _RoutingTally()
        with contextlib.closing(Reader(self._folder)) as reader:
            for _ in Playback(reader, routed, self.config, True, heard.extend).play(reader.snapshot(newest=False) or 1):
                yield from heard
                heard.clear()
        yield from heard
        tally.read += routed.read
        tally.skipped.update(routed.skipped)


class _RoutingTally(Tally):
    def note(self, skipped: Skipped) -> None:
        """What the engine leaves out is counted when the readings are used again."""


def _same(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """A shard's folder replays with the configuration that all shards share."""
    return one | {"shard": None} == other | {"shard": None}
