"""The live loop: sources in, one core, a journal and sinks out."""

import asyncio
import contextlib
import logging
import math
import secrets
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Final

from fusion.engine.channel import NEVER_HEARD
from fusion.engine.record import Event, Record
from fusion.runtime.adapters import Acknowledgement, Sink, Source
from fusion.runtime.config import Config
from fusion.runtime.errors import InputError, printable
from fusion.runtime.journal.core import Core
from fusion.runtime.journal.inputs import Batch, Command, Expect, Input, LinkChange, Reload, Resume, jump_of
from fusion.runtime.journal.links import BROKER, cannot_keep_up
from fusion.runtime.journal.recorded import declarations_of
from fusion.runtime.live import systemd
from fusion.runtime.live.commands import dispatch
from fusion.runtime.live.inbox import SourceInbox
from fusion.runtime.live.intake import Intake, steady
from fusion.runtime.live.running import RunningAdapters
from fusion.runtime.tally import Tally, log

if TYPE_CHECKING:
    from fusion.runtime.journal.recorder import Recorder

# How late a timeout can be announced.
TICK: Final = 0.1
# Timeouts wait this long for a backlog that may hold the missing readings.
BACKLOG_WAIT: Final = 3.0
# How often the warnings that were held back are summarised.
SUMMARY_PERIOD: Final = 600.0


class Daemon:
    """Runs the configuration's adapters, and any further ones that it is handed. Nothing is opened before `run`.

    `state` is the state folder, in place of the configuration's.
    """

    def __init__(
        self,
        config: Config,
        sources: Mapping[str, Source] | None = None,
        sinks: Mapping[str, Sink] | None = None,
        state: Path | None = None,
    ) -> None:
        self.tally = Tally()
        self._config = config
        self._folder = state or config.state.folder
        if state is None and config.state.folder is not None and config.shard is not None:
            self._folder = config.state.folder / f"shard-{config.shard[0]}"
        self._client_id: str | None = None
        self._core = Core(config, self.tally)
        self._intake = Intake(config.limits, self.tally)
        self._recorder: Recorder | None = None
        self._adapters = RunningAdapters(self, self._inbox, sources or {}, sinks or {})
        self._adapters.open_outboxes(self._adapters.build(config))  # which also refuses a bad table now
        self._inboxes: dict[str, SourceInbox] = {}
        self._resumed_at = -math.inf
        self._reloading = asyncio.Lock()

    async def run(self) -> None:
        """Runs until cancelled. Raises `InputError` for a state folder that must not be used."""
        if self._folder is not None:
            self._resume(self._folder)
        self._core.hear = self._adapters.show
        self._expect()
        recording = None if self._recorder is None else asyncio.create_task(self._recorder.run())
        try:
            await self._adapters.switch_to(self._adapters.build(self._with_session(self._config)))
            systemd.notify("READY=1")
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_time())
                while True:
                    await self._intake.ready.wait()
                    self._drain()
                    if recording is not None and recording.done():
                        recording.result()
        finally:
            systemd.notify("STOPPING=1")
            await self._stop(recording)

    def _resume(self, folder: Path) -> None:
        from fusion.runtime.journal import playback, store
        from fusion.runtime.journal.recorder import Recorder

        with contextlib.ExitStack() as on_failure:
            locked = None
            with contextlib.suppress(OSError):  # the recorder tries again, and says why it cannot
                locked = store.lock(folder)
                on_failure.callback(store.unlock, locked)
            with contextlib.closing(store.Reader(folder)) as reader:
                # The broker knows a session by this name, and keeps the messages that the journal has not seen.
                self._client_id = reader.client_id() or f"fusion{secrets.token_hex(8)}"
                core, is_exact = playback.resume(reader, self.tally, self._config)
                is_saved = is_exact and self._config.state.journal and reader.ends_with_a_snapshot()
            on_failure.pop_all()
        self._core = core or self._core
        self._recorder = Recorder(folder, self._config.state, self._client_id, locked, self._core)
        # Each run starts from a snapshot, so that frequent restarts cannot make the journal's tail ever longer.
        if not is_saved:
            self._recorder.snapshot(fresh=not is_exact)
        now = self._intake.now()
        if core is None:
            log.info("recording in %s", folder)
        else:
            log.info("resuming from %s", folder)
            for source in sorted({BROKER, *core.links.by_source}):
                self._apply(LinkChange(source, "stopped", core.now + core.skew))
            if now < core.now + core.skew:
                # With no clock battery, nothing tells how long the daemon was away, so a backlog may be of any age.
                self._apply(jump_of(now - core.now - core.skew - self._config.limits.backlog))
            for source in sorted(core.links.by_source.keys() - {BROKER}):  # only a broker keeps a backlog
                self._apply(LinkChange(source, "up", now))
            self._resumed_at = steady()
            self._declare(self._config)

    def _expect(self) -> None:
        self._intake.add(Expect(self._intake.now()))

    def _with_session(self, config: Config) -> Config:
        """As the adapters are told it: with this daemon's own session and state folder."""
        name = config.mqtt.client_id
        if name is not None and config.shard is not None:  # shards share a file, and must not share a session
            name += f"-{config.shard[0]}"
        mqtt = config.mqtt.model_copy(update={"client_id": name or self._client_id})
        state = config.state.model_copy(update={"folder": self._folder})
        return config.model_copy(update={"mqtt": mqtt, "state": state})

    def _inbox(self, source: str) -> SourceInbox:
        if source not in self._inboxes:
            self._inboxes[source] = SourceInbox(source, self._intake, partial(dispatch, self.execute))
        return self._inboxes[source]

    def _declare(self, config: Config) -> None:
        topics = self._core.router.topics
        if config.declarations_text() != self._core.config.declarations_text():
            self._publish(self._core.reconfigure(config))
            self._record(Reload(declarations_of(config)))
            self._inbox(BROKER).retired_topics |= set(topics).difference(self._core.router.topics)

    async def reload(self, config: Config) -> None:
        """Changes to another configuration. Raises `InputError`, with nothing changed, if it cannot."""
        async with self._reloading:
            if config.state.folder != self._config.state.folder:
                raise InputError("state.folder cannot change while the daemon runs; restart it")
            plan = self._adapters.build(self._with_session(config))
            self._drain()
            self._declare(config)
            self._expect()
            self._config, self._intake.limits = config, config.limits
            if self._recorder is not None:
                self._recorder.configure(config.state)
            await self._adapters.switch_to(plan)

    def execute(self, command: Command) -> None:
        """Applies it after all that came before it. Raises `ValueError`, with nothing changed, for an unknown name."""
        self._drain()
        self._apply(command)
        if isinstance(command, Resume):
            self._expect()
        if self._recorder is not None:
            self._recorder.hurry()
        log.info("%s", printable(f"{command.estimate}.{command.sensor} {command.outcome}, and {command.consequence}"))

    def records(self) -> list[Record]:
        """Each estimate's latest record."""
        return self._core.records()

    def received(self) -> int:
        return self._intake.received

    def is_recording(self) -> bool:
        return self._recorder is not None and self._recorder.failure is None

    def failures(self) -> dict[str, str]:
        """What is wrong with each part that is not working."""
        failures = self._adapters.failures()
        if self._recorder is not None and self._recorder.failure is not None:
            failures["not recording"] = self._recorder.failure
        if BROKER in self._intake.links and self._intake.links[BROKER][0] == "down":
            failures.setdefault(f"source {BROKER}", "the broker does not answer")
        if behind := self._behind():
            failures["overloaded"] = cannot_keep_up(behind)
        return failures

    def _behind(self) -> float:
        return self._core.links.behind(time.time() - self._core.skew)

    def _drain(self) -> None:
        started, messages = time.monotonic(), 0
        for entry, acknowledgements in self._intake.take():
            messages += len(entry.messages) if isinstance(entry, Batch) else 0
            if entry is not None:
                self._apply(entry, acknowledgements)
            else:
                self._acknowledge(acknowledgements)
        self._intake.note_work(messages, time.monotonic() - started)

    def _apply(self, entry: Input, acknowledgements: Sequence[Acknowledgement] = ()) -> None:
        started = time.monotonic()
        outputs = self._core.apply(entry)
        if outputs:
            self._publish(outputs)
        self._record(entry, time.monotonic() - started)
        self._acknowledge(acknowledgements)

    def _record(self, entry: Input, work: float = 0.0) -> None:
        if self._recorder is not None:
            self._recorder.record(entry, work)

    def _acknowledge(self, acknowledgements: Sequence[Acknowledgement]) -> None:
        if self._recorder is not None:
            self._recorder.acknowledge(acknowledgements)
        else:
            for acknowledge in acknowledgements:
                acknowledge()

    def _publish(self, outputs: list[Record | Event]) -> None:
        self._adapters.publish(outputs)
        for event in outputs:
            if isinstance(event, Event):
                subject = event.estimate if event.sensor is None else f"{event.estimate}.{event.sensor}"
                line = f"{subject} is {event.status}: {event.reason}"
                level = logging.WARNING if event.reason.startswith(NEVER_HEARD) else logging.INFO
                self.tally.say(level, "status", line, estimate=event.estimate, sensor=event.sensor, status=event.status)

    async def _keep_time(self) -> None:
        watchdog = systemd.watchdog_period()
        summarised = signalled = last = steady()
        stalled = was_behind = False
        while True:
            await asyncio.sleep(TICK)
            # After a stall of this process, what came meanwhile is read before anyone is called silent.
            stalled, last = not stalled and steady() - last > 2 * TICK, steady()
            self._intake.release_held()
            for inbox in self._inboxes.values():
                inbox.look()
            now = self._intake.now()
            self._drain()
            if (tick := self._core.tick_at(now)) and not stalled and not self._awaits_the_broker():
                self._apply(tick)
            if bool(behind := self._behind()) != was_behind:
                was_behind = not was_behind
                line = cannot_keep_up(behind) if behind else "the daemon has caught up with its input"
                self.tally.say(logging.WARNING, "load", line)
            if self._recorder is not None:
                self._recorder.watch()
            if watchdog is not None and last - signalled >= watchdog:
                signalled = last
                systemd.notify("WATCHDOG=1")
            if last - summarised >= SUMMARY_PERIOD:
                summarised = last
                self.tally.catch_up()

    def _awaits_the_broker(self) -> bool:
        """Before a sensor is called silent, its readings may yet come in a backlog, or the link prove dead."""
        state, since = self._intake.links.get(BROKER, ("catching up", self._resumed_at))
        if state == "catching up":
            return steady() - since < BACKLOG_WAIT
        return self._inbox(BROKER).is_in_doubt()

    async def _stop(self, recording: asyncio.Task[None] | None) -> None:
        if self._recorder is not None:
            await self._recorder.settle()
        await self._adapters.stop("source")
        self._inbox(BROKER).link("stopped")
        self._drain()
        await self._adapters.stop("sink", "health")
        if recording is not None and self._recorder is not None:
            recording.cancel()
            await self._recorder.close()
