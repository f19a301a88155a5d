"""Writes inputs and snapshots from a thread, and acknowledges messages once they are on the disk."""

import asyncio
import contextlib
import math
import sqlite3
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Final

from fusion.runtime.adapters import Acknowledgement, Unhurried
from fusion.runtime.config.operation import StateConfig
from fusion.runtime.errors import InputError
from fusion.runtime.journal.core import Core
from fusion.runtime.journal.inputs import Input, encode
from fusion.runtime.journal.snapshot import Snapshot, take_snapshot
from fusion.runtime.journal.store import Kind, Row, Writer, is_damage, is_locked, lock, unlock
from fusion.runtime.tally import log

# What nobody waits for is gathered for this long, to spare a flash card.
LINGER: Final = 1.0
# Acknowledgements that can wait let this long pass between writes, each of which costs as much as a few messages.
SPACING: Final = 0.1
# A disk that is this many bytes or seconds behind counts as failed, so that memory stays bounded and messages flow.
MOST_WAITING: Final = 8 * 2**20
LONGEST_WRITE: Final = 10.0
RETRY: Final = 2.0
REMINDER: Final = 600.0
# A restart repeats the work since the last snapshot, so one is taken after this many seconds of work. It holds up
# the engine, so it also waits for this many times its own cost.
RESTART_WORK: Final = 2.0
SNAPSHOT_RARITY: Final = 50
# Packed estimates take no time to gather, but they wear the disk. This many bytes of them count as a second.
PACKED_PACE: Final = 50e6
# Old rows go a snapshot's worth at a time, so the limits on size and age each span this many snapshots.
SEGMENTS: Final = 16
LONGEST_SEGMENT: Final = 6 * 3600.0
# With the journal off, this much learning can be lost.
SNAPSHOT_ONLY_PERIOD: Final = 300.0


class Recorder:
    """While `failure` is set nothing is recorded, and a fresh snapshot is tried every few seconds."""

    def __init__(self, folder: Path, settings: StateConfig, client_id: str, locked: int | None, core: Core) -> None:
        self.folder, self.settings = folder, settings
        self.failure: str | None = None
        self._client_id, self._lock, self._core = client_id, locked, core
        self._thread = ThreadPoolExecutor(1, "journal")
        self._writer: Writer | None = None
        self._write_failure: str | None = None  # the thread's last failure: only a fresh snapshot may follow it
        self._damage: str | None = None  # and nothing may follow this
        self._rows: list[Row | Snapshot] = []
        self._frames: list[bytes] = []
        self._acknowledgements: list[Acknowledgement] = []
        self._committing: list[Acknowledgement] = []
        self._waiting_bytes = 0
        self._writing_since, self._wrote_at = math.inf, 0.0
        self._sync_at = math.inf  # when what has been recorded is to be made safe, unless all is
        self._urgent = asyncio.Event()
        self._broken = False  # whether inputs have gone unrecorded since the last snapshot
        self._warned_at = -math.inf
        self._snapshot_at, self._snapshot_cost, self._work, self._bytes = time.monotonic(), 0.0, 0.0, 0

    def record(self, entry: Input, work: float = 0.0) -> None:
        """Takes an input that the core has just applied, in `work` seconds."""
        self._work += work
        if self._broken or not self.settings.journal:
            self._bytes += 1
            return
        frame = encode(entry)
        self._frames.append(frame)
        if self._sync_at == math.inf:  # the loop may look at it a `LINGER` late
            self._sync_at = time.monotonic() + self.settings.write_delay - LINGER
        self._bytes += len(frame)
        self._waiting_bytes += len(frame)
        if self._waiting_bytes > MOST_WAITING:
            self._fail("the disk cannot keep up")
        elif self._waiting_bytes > min(self.settings.max_size, MOST_WAITING) / SEGMENTS:
            self._urgent.set()

    def hurry(self) -> None:
        """Makes what came so far safe at once, which with the journal off takes a snapshot."""
        if not self.settings.journal and not self._broken:
            self.snapshot()
        self._sync_now()

    def _sync_now(self) -> None:
        self._sync_at = -math.inf
        self._urgent.set()

    def acknowledge(self, acknowledgements: Sequence[Acknowledgement]) -> None:
        """Calls them once all that was recorded before them is safe."""
        if self._broken or (self._sync_at == self._writing_since == math.inf and not self._acknowledgements):
            for acknowledge in acknowledgements:
                acknowledge()
        elif acknowledgements:
            if not all(isinstance(each, Unhurried) for each in acknowledgements):
                self._sync_now()
            elif not self._acknowledgements:
                asyncio.get_running_loop().call_later(self._wrote_at + SPACING - time.monotonic(), self._urgent.set)
            self._acknowledgements += acknowledgements

    async def settle(self) -> None:
        """Gives the acknowledgements that are delayed, while their sources can still send them."""
        if self._acknowledgements or self._committing:
            self.acknowledge([(settled := asyncio.Event()).set])
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(settled.wait(), LINGER)

    def snapshot(self, fresh: bool = False) -> None:
        started = time.monotonic()
        self._close_row()
        kind = Kind.FRESH_SNAPSHOT if fresh or self._broken or not self.settings.journal else Kind.SNAPSHOT
        snapshot = take_snapshot(self._core, kind)
        self._rows.append(snapshot)
        self._broken, self._work, self._bytes = False, 0.0, 0
        self._snapshot_at = time.monotonic()
        self._snapshot_cost = self._snapshot_at - started + snapshot.packed_bytes() / PACKED_PACE
        self._sync_now()

    def configure(self, settings: StateConfig) -> None:
        switched, self.settings = settings.journal != self.settings.journal, settings
        self.snapshot(fresh=switched)

    def _snapshot_is_due(self) -> bool:
        age = time.monotonic() - self._snapshot_at
        if self._broken:
            return age >= max(RETRY, SNAPSHOT_RARITY * self._snapshot_cost)
        if not self.settings.journal:
            return self._bytes > 0 and age >= SNAPSHOT_ONLY_PERIOD
        return (
            self._bytes >= self.settings.max_size / SEGMENTS
            or age >= min(self.settings.max_age / SEGMENTS, LONGEST_SEGMENT)
            or self._work >= max(RESTART_WORK, SNAPSHOT_RARITY * self._snapshot_cost)
        )

    def _close_row(self) -> None:
        if self._frames:
            self._rows.append(Row(Kind.INPUTS, self._core.now, b"".join(self._frames)))
            self._frames = []

    def watch(self) -> None:
        """Call often: it notices a write that hangs."""
        if not self._broken and time.monotonic() - self._writing_since > self._patience():
            self._fail("the disk does not answer")

    def _patience(self) -> float:
        """Packing a snapshot takes several times as long as taking it, which is no fault of the disk."""
        return LONGEST_WRITE + SNAPSHOT_RARITY * self._snapshot_cost

    async def run(self) -> None:
        """Starts each commit as soon as the last ends, so that a slow disk makes groups larger, not queues longer."""
        loop = asyncio.get_running_loop()
        while True:
            timer = loop.call_later(LINGER, self._urgent.set)
            await self._urgent.wait()
            timer.cancel()
            if self._snapshot_is_due():
                self.snapshot()
            await self.commit()

    async def commit(self) -> None:
        self._urgent.clear()
        self._close_row()
        rows, self._rows, self._waiting_bytes = self._rows, [], 0
        self._committing += self._acknowledgements
        self._acknowledgements = []
        if rows:
            self._wrote_at = time.monotonic()
        is_delayed = time.monotonic() < self._sync_at < math.inf
        if not is_delayed:
            self._sync_at = math.inf
        # With nothing to write, it looks whether the journal is still there.
        if rows or not self.failure:
            self._writing_since = time.monotonic()
            writing = self._thread.submit(self._write, rows, self.settings, is_delayed)
            # Shielded, or a stop could cancel these rows and still write the ones after them.
            failure = await asyncio.shield(asyncio.wrap_future(writing))
            self._writing_since = math.inf
            if failure is not None:
                self._fail(failure)
            elif self.failure is not None and not self._broken:
                self.failure, self._warned_at = None, -math.inf
                log.warning("recording again in %s", self.folder)
        if not is_delayed:
            self._release()

    def _release(self) -> None:
        done, self._committing = self._committing, []
        for acknowledge in done:
            acknowledge()

    def _fail(self, failure: str) -> None:
        self.failure, self._broken, self._snapshot_at = failure, True, time.monotonic()
        self._rows, self._frames, self._waiting_bytes, self._sync_at = [], [], 0, math.inf
        self._committing += self._acknowledgements
        self._acknowledgements = []
        self._release()
        if time.monotonic() - self._warned_at >= REMINDER:
            self._warned_at = time.monotonic()
            log.error(
                "NOT RECORDING in %s: %s. Estimates are still published, but a restart would lose what is learned "
                "from now on; trying again every few seconds",
                self.folder,
                failure,
            )

    def _write(self, rows: list[Row | Snapshot], settings: StateConfig, is_delayed: bool) -> str | None:
        """Runs in the thread. Returns what went wrong, if anything."""
        if self._damage or (self._write_failure and not (rows and rows[0].kind is Kind.FRESH_SNAPSHOT)):
            return self._damage or self._write_failure
        try:
            self._writer = self._writer or self._open_writer()
            if settings.write_delay and len(rows) == 1 and isinstance(rows[0], Row):
                self._writer.append_lazily(rows[0])
            elif rows:
                self._writer.append(rows)
            if not is_delayed:
                self._writer.sync()
            self._writer.check()
            if any(row.kind is not Kind.INPUTS for row in rows):
                room = settings.max_size * (1 - 2 / SEGMENTS) if settings.journal else 0
                self._writer.prune(room, rows[-1].time - settings.max_age)
        except (sqlite3.Error, OSError, InputError) as error:
            self._close_writer()
            if isinstance(error, sqlite3.Error) and is_damage(error):
                self._damage = f"the journal is damaged ({error}); move the folder away and restart"
            self._write_failure = self._damage or (error.strerror if isinstance(error, OSError) else None) or str(error)
        else:
            self._write_failure = None
        return self._write_failure

    def _open_writer(self) -> Writer:
        if self._lock is not None and not is_locked(self.folder, self._lock):
            gone, self._lock = self._lock, None
            unlock(gone)
        if self._lock is None:
            self._lock = lock(self.folder)
        return Writer(self.folder, self._client_id)

    def _close_writer(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None

    async def close(self) -> None:
        """Writes what is left, with a snapshot so that the next start is quick."""
        try:
            self.snapshot()
            async with asyncio.timeout(self._patience()):
                await self.commit()
                await asyncio.wrap_future(self._thread.submit(self._close_writer))
        except TimeoutError:
            self._fail("the disk does not answer")
        finally:
            self._thread.shutdown(wait=False)
            if self._lock is not None:
                unlock(self._lock)
