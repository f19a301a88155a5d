"""The adapters that a daemon runs: built from the configuration, supervised, and exchanged at a reload."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

from fusion.engine.observation import Observation
from fusion.engine.record import Event, Record
from fusion.runtime.config import Config
from fusion.runtime.errors import InputError, printable
from fusion.runtime.live.inbox import SourceInbox
from fusion.runtime.live.outbox import BoundedOutbox
from fusion.runtime.live.status import DaemonStatus
from fusion.runtime.live.supervision import supervise
from fusion.runtime.plugins import load_plugin

# How long a sink that is being stopped has to publish what it holds.
FLUSH_TIME: Final = 1.0
# An adapter that has run this long since its last failure counts as working.
SETTLING_TIME: Final = 1.0

Key: TypeAlias = tuple[str, str]  # its role and its name


@dataclass(slots=True)
class Slot:
    """One adapter. `basis` is what it was built from. A reload that leaves that alone leaves the adapter running."""

    adapter: Any
    basis: object
    task: asyncio.Task[None] | None = None
    failure: str | None = None


Plan: TypeAlias = tuple[Config, dict[Key, Slot]]


class RunningAdapters:
    """An adapter may have these methods besides `run`:

    - `reconfigure(config)`, to be told of changed estimates where it would be rebuilt;
    - for a sink, `recall(records)`, to be given the latest records before it runs;
    - for a sink, `hear(observations)`, to be shown the readings;
    - `problem()`, to say what is wrong although it runs, or `None`.
    """

    def __init__(
        self,
        daemon: DaemonStatus,
        inbox: Callable[[str], SourceInbox],
        sources: Mapping[str, Any],
        sinks: Mapping[str, Any],
    ) -> None:
        self._daemon, self._inbox = daemon, inbox
        self._given = {"source": sources, "sink": sinks}
        self._slots: dict[Key, Slot] = {}
        self._outboxes: dict[str, BoundedOutbox] = {}

    def build(self, config: Config) -> Plan:
        """Starts nothing. MQTT is always among the sources and the sinks."""
        slots: dict[Key, Slot] = {}
        for role, tables in (("source", config.sources), ("sink", config.sinks)):
            for name, table in {"mqtt": {}, **tables}.items():
                options = dict(table)
                try:
                    adapter = load_plugin(f"fusion.{role}s", str(options.pop("type", name)))(options, config)
                except ValueError as error:
                    raise InputError(f"{role}s.{name}: {error}") from None
                estimates = None if hasattr(adapter, "reconfigure") else config.declarations_text()
                slots[role, name] = Slot(adapter, (table, config.mqtt, estimates))
            slots.update({(role, name): Slot(adapter, None) for name, adapter in self._given[role].items()})
        if config.health is not None:
            from fusion.runtime.live.health import HealthServer

            slots["health", "server"] = Slot(HealthServer(config.health, self._daemon), config.health)
        return config, slots

    def open_outboxes(self, plan: Plan) -> None:
        """A rebuilt sink takes over its outbox, with whatever came while it was being exchanged."""
        self._outboxes = {name: self._outboxes.get(name) or BoundedOutbox() for role, name in plan[1] if role == "sink"}

    async def switch_to(self, plan: Plan) -> None:
        config, slots = plan
        stale = [key for key, old in self._slots.items() if key not in slots or slots[key].basis != old.basis]
        await self._stop(stale)
        self.open_outboxes(plan)
        for (role, name), slot in slots.items():
            if (role, name) in self._slots:
                if hasattr(running := self._slots[role, name].adapter, "reconfigure"):
                    running.reconfigure(config)
                continue
            if role == "sink" and hasattr(slot.adapter, "recall"):
                slot.adapter.recall(self._daemon.records())
            self._slots[role, name] = slot
            slot.task = asyncio.create_task(supervise(f"{role} {name}", self._job(role, name, slot)))

    def _job(self, role: str, name: str, slot: Slot) -> Callable[[], Any]:
        ends = [self._inbox(name)] if role == "source" else [self._outboxes[name]] if role == "sink" else []

        async def job() -> None:
            settled = asyncio.get_running_loop().call_later(SETTLING_TIME, setattr, slot, "failure", None)
            try:
                await slot.adapter.run(*ends)
            except Exception as error:
                slot.failure = printable(str(error) or type(error).__name__)
                if role == "source":
                    self._inbox(name).link("down")
                raise
            finally:
                settled.cancel()

        return job

    def publish(self, outputs: Sequence[Record | Event]) -> None:
        for outbox in self._outboxes.values():
            outbox.extend(outputs)

    def show(self, observations: Sequence[Observation]) -> None:
        for (role, name), slot in self._slots.items():
            if role == "sink" and hasattr(slot.adapter, "hear"):
                try:
                    slot.adapter.hear(observations)
                except Exception as error:
                    self._daemon.tally.skip("sink error", f"sink {name}", repr(error))

    def failures(self) -> dict[str, str]:
        failures = {" ".join(key): slot.failure for key, slot in self._slots.items() if slot.failure}
        for (role, name), slot in self._slots.items():
            # An attempt to connect can hang for longer than it takes to settle.
            if role == "source" and getattr(slot.adapter, "is_connected", True) is False:
                failures.setdefault(f"{role} {name}", "not connected")
            if callable(ask := getattr(slot.adapter, "problem", None)) and (problem := ask()):
                failures.setdefault(f"{role} {name}", printable(str(problem)))
        return failures

    async def stop(self, *roles: str) -> None:
        await self._stop([key for key in self._slots if key[0] in roles])

    async def _stop(self, keys: Sequence[Key]) -> None:
        busy = [self._outboxes[n] for role, n in keys if role == "sink" and not self._slots[role, n].failure]
        if busy:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(FLUSH_TIME):
                    for outbox in busy:
                        await outbox.flushed.wait()
        tasks = [task for key in keys if (task := self._slots.pop(key).task) is not None]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks)
