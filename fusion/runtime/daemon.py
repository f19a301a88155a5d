"""The live loop: sources in, one belief manager, sinks out."""

import asyncio
import logging
import time
from collections.abc import Mapping
from functools import partial
from typing import Any, Final

from fusion.engine.manager import BeliefManager
from fusion.engine.record import Event, Output, Record, Skipped
from fusion.runtime.adapters import Message, Sink, Source, load_plugin
from fusion.runtime.config import Config
from fusion.runtime.errors import InputError, printable
from fusion.runtime.outbox import BoundedOutbox
from fusion.runtime.routing import Router
from fusion.runtime.supervision import supervise
from fusion.runtime.tally import Tally

log = logging.getLogger("fusion")

# How late a timeout can be announced.
TICK: Final = 0.1
# Messages that may wait for the engine before sources are made to wait.
INBOX_SIZE: Final = 1_000


def build_adapters(role: str, tables: Mapping[str, Mapping[str, Any]], config: Config) -> dict[str, Any]:
    """`role` is `sources` or `sinks`. MQTT is always among them."""
    adapters = {}
    for name, table in {"mqtt": {}, **tables}.items():
        options = dict(table)
        try:
            adapters[name] = load_plugin(f"fusion.{role}", str(options.pop("type", name)))(options, config)
        except ValueError as error:
            raise InputError(f"{role}.{name}: {error}") from None
    return adapters


class Daemon:
    """Runs the configuration's adapters, and any further ones that it is handed."""

    def __init__(
        self, config: Config, sources: Mapping[str, Source] | None = None, sinks: Mapping[str, Sink] | None = None
    ) -> None:
        self.tally = Tally()
        self._manager = BeliefManager(config.to_engine())
        self._router = Router(config, self.tally)
        self._sources: dict[str, Source] = {**build_adapters("sources", config.sources, config), **(sources or {})}
        self._sinks: dict[str, Sink] = {**build_adapters("sinks", config.sinks, config), **(sinks or {})}
        self._inbox: asyncio.Queue[Message] = asyncio.Queue(INBOX_SIZE)
        self._outboxes = {name: BoundedOutbox() for name in self._sinks}

    async def run(self) -> None:
        """Runs until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for name, sink in self._sinks.items():
                tasks.create_task(supervise(f"sink {name}", partial(sink.run, self._outboxes[name])))
            for name, source in self._sources.items():
                tasks.create_task(supervise(f"source {name}", partial(source.run, self._inbox)))
            tasks.create_task(self._keep_time())
            while True:
                messages = [await self._inbox.get()]
                messages += [self._inbox.get_nowait() for _ in range(self._inbox.qsize())]
                observations = [seen for message in messages for seen in self._router.from_message(message)]
                self._publish(self._manager.observe(*observations))

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            if self._inbox.empty():
                self._publish(self._manager.advance(time.time()))

    def _publish(self, outputs: list[Output]) -> None:
        published: list[Record | Event] = []
        for output in outputs:
            if isinstance(output, Skipped):
                self.tally.note(output)
                continue
            if isinstance(output, Event):
                subject = output.estimate if output.sensor is None else f"{output.estimate}.{output.sensor}"
                log.info("%s", printable(f"{subject} is {output.status}: {output.reason}"))
            published.append(output)
        for outbox in self._outboxes.values():
            outbox.extend(published)
