"""Reads a state folder: to resume where the daemon stopped, or to give its records again."""

import contextlib
import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from fusion.engine.observation import Observation
from fusion.engine.record import Event, Record, rfc3339
from fusion.engine.stored import STATE_VERSION, NewerStateError
from fusion.runtime.config import Config
from fusion.runtime.errors import InputError
from fusion.runtime.journal.core import Core, Hearer, config_of, declarations_of
from fusion.runtime.journal.inputs import Reload, Reset, decode
from fusion.runtime.journal.store import FILE_NAME, DamagedError, Kind, Reader, Row, newer
from fusion.runtime.tally import Tally, log


def _snapshot(reader: Reader, row: Row) -> dict[str, Any]:
    saved: dict[str, Any] = json.loads(zlib.decompress(row.data))
    if saved["learned"]["version"] > STATE_VERSION:
        raise newer(reader.path, "learned state", saved["learned"]["version"], STATE_VERSION)
    return saved


class Playback:
    """Applies rows to a core. With `config`, that holds throughout, in place of the recorded ones."""

    def __init__(self, reader: Reader, tally: Tally, config: Config | None = None, hear: Hearer | None = None) -> None:
        self._hear = hear
        self.core: Core | None = None
        self.relearned = False  # whether an older method's state had to be set aside
        self._reader, self._tally, self._config = reader, tally, config

    def play(self, start: int) -> Iterator[Record | Event]:
        for row in self._reader.rows(start):
            if self.core is None or row.kind is Kind.FRESH_SNAPSHOT:
                self._enter(_snapshot(self._reader, row))
            elif row.kind is Kind.INPUTS:
                for entry in decode(row.data):
                    if self._config is not None and isinstance(entry, Reset):
                        with contextlib.suppress(ValueError):  # this configuration may lack the sensor
                            self.core.apply(entry)
                    elif self._config is None or not isinstance(entry, Reload):
                        yield from self.core.apply(entry)

    def _enter(self, saved: dict[str, Any]) -> None:
        if self.core is not None and not self._tally.quiet:
            since, until = rfc3339(self.core.now + self.core.skew), rfc3339(saved["now"] + saved["skew"])
            log.warning("%s: nothing was recorded from %s to %s", self._reader.path, since, until)
        if self.core is not None and self._config is not None:
            self.core.load(saved, learned=False)
            return
        core = Core(config_of(saved["declarations"]), self._tally)
        try:
            core.load(saved)
        except NewerStateError as error:
            raise newer(self._reader.path, error.what, error.found, error.known) from None
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            if saved["learned"]["version"] == STATE_VERSION:
                raise DamagedError(self._reader.path, f"its snapshot does not load: {error}") from None
            self.relearned = True
            if self.core is not None:
                core = self.core
                core.reconfigure(config_of(saved["declarations"]))
            core.load(saved, learned=False)
        if self._config is not None:
            core.reconfigure(self._config)
        self.core, core.hear = core, self._hear


def resume(reader: Reader, tally: Tally) -> tuple[Core | None, bool]:
    """The core as the last daemon left it, if there was one, and whether it had to be learned again."""
    start = reader.snapshot(newest=True)
    if start is None:
        return None, False
    tally.quiet = True  # all this was reported when it happened
    try:
        playback = Playback(reader, tally)
        for _ in playback.play(start):
            pass
        if playback.relearned:
            log.warning("%s holds what an older method learned; learning again from its journal", reader.path)
            playback.core = None
            for _ in playback.play(reader.snapshot(newest=False) or start):
                pass
        return playback.core, playback.relearned
    finally:
        tally.quiet = False
        tally.clear()


class Recording:
    """A state folder opened for replay. `config` is the one given, or else the last that the daemon ran."""

    def __init__(self, folder: Path, config: Config | None = None) -> None:
        self._folder = folder
        with contextlib.closing(Reader(folder)) as reader:
            start = reader.snapshot(newest=True)
            if start is None:
                raise InputError(f"{folder} has no {FILE_NAME}; give a log or a daemon's state folder")
            rows = reader.rows(start)
            last = _snapshot(reader, next(rows))["declarations"]
            for entry in (entry for row in rows if row.kind is Kind.INPUTS for entry in decode(row.data)):
                if isinstance(entry, Reload):
                    last = entry.declarations
        self.config = config_of(last) if config is None else config
        self.is_changed = not _same(declarations_of(self.config), last)

    def replay(
        self, tally: Tally, hearing: Callable[[Iterable[Observation]], Iterable[Observation]] | None = None
    ) -> Iterator[Record | Event]:
        """The live records and events, or what a changed configuration would have given. Readings pass `hearing`."""
        with contextlib.closing(Reader(self._folder)) as reader:
            hear = None if hearing is None else lambda seen: list(hearing(seen))
            playback = Playback(reader, tally, self.config if self.is_changed else None, hear)
            yield from playback.play(reader.snapshot(newest=False) or 0)


def _same(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """A shard's folder replays with the configuration that all shards share."""
    return one | {"shard": None} == other | {"shard": None}
