"""The demo: an embedded broker, simulated publishers, the daemon and a live table."""

import asyncio
import contextlib
from functools import partial
from typing import Final

from rich.console import Console
from rich.live import Live

from fusion.cli.tables import records_table
from fusion.engine.record import Record
from fusion.runtime.adapters import Outbox
from fusion.runtime.live.daemon import Daemon
from fusion.runtime.live.supervision import supervise
from fusion.simulation.scenario import load_scenario
from fusion.web.access import DEFAULT_PORT
from fusion.web.sink import WebSink
from fusion_adapters.broker import free_port, with_broker
from fusion_adapters.simulated import publish

# Digits that change faster cannot be read.
REDRAW_SECONDS: Final = 0.25


class TableSink:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._latest: dict[str, Record] = {}

    async def run(self, outbox: Outbox) -> None:
        while True:
            self._latest.update((item.estimate, item) for item in await outbox.take() if isinstance(item, Record))
            fields = {name: record.fields for name, record in self._latest.items()}
            self._live.update(records_table((r.to_dict() for r in self._latest.values()), fields), refresh=True)
            await asyncio.sleep(REDRAW_SECONDS)


async def demonstrate() -> None:
    scenario = load_scenario("demo")
    async with with_broker(scenario.config()) as config:
        page = WebSink({"port": free_port(DEFAULT_PORT)}, config)
        host, port = config.mqtt.address()
        print(scenario.description)
        print(f"Subscribe with: mosquitto_sub -h {host} -p {port} -t '{config.mqtt.prefix}/#' -v\n", flush=True)
        console = Console()
        with contextlib.ExitStack() as ending:
            if not console.is_terminal:
                ending.callback(print)  # Rich leaves the last line open in a pipe
            live = ending.enter_context(Live(console=console, auto_refresh=False))
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(Daemon(config, sinks={"table": TableSink(live), "web": page}).run())
                sensors = partial(publish, scenario, scenario.seed, config.mqtt, repeat=True)
                tasks.create_task(supervise("simulated sensors", sensors))
