"""Which of a configuration's sensors can be heard, and for each that cannot, why."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Final

from fusion.runtime.adapters import Message, Source
from fusion.runtime.config import Config
from fusion.runtime.config.inputs import is_local
from fusion.runtime.config.placeholders import subscription
from fusion.runtime.live.supervision import surely_cancellable
from fusion.runtime.routing.router import Router
from fusion.runtime.tally import Tally
from fusion.runtime.topics import TopicIndex, topic_matches, without_covered
from fusion_adapters.survey.listening import listen

_LONGEST_EXCERPT: Final = 120


class SensorCheck(Tally):
    """Follows one sensor through a router of its own, so that every complaint is known to be that sensor's."""

    def __init__(self, config: Config, estimate: str, sensor: str) -> None:
        super().__init__()
        whole = config.estimates[estimate]
        tables: dict[str, object] = {whole.table_of(name): {} for name in whole.inputs()}
        tables[whole.table_of(sensor)] = {sensor: whole.inputs()[sensor]}
        alone = whole.model_copy(update={**tables, "unit": whole.published_unit()})
        self.router = Router(config.model_copy(update={"estimates": {estimate: alone}}), self)
        self._sensor, self._range = whole.inputs()[sensor], whole.range if sensor in whole.sensors else None
        self._unit = None if getattr(self._sensor, "measures", None) == "gnss" else alone.engine_unit(sensor)
        self.local = is_local(self._sensor.topic or "")
        self.heard = False
        self.result = ""

    def skip(self, cause: str, place: str = "", detail: str = "") -> None:
        if not self.heard and cause != "repeat":
            self.result = "heard, but it has no value" if cause == "no value" else f"heard, but {cause}: {detail}"

    def hear(self, message: Message) -> None:
        if not self.result and topic_matches(subscription(self._sensor.topic or ""), message.topic):
            excerpt = message.payload[:_LONGEST_EXCERPT].decode(errors="replace")
            self.result = f"its topic is heard, but with no reading for this `field` and `where`: {excerpt}"
        for seen in self.router.from_message(replace(message, retained=False)):
            if seen.offline:
                self.result = "its device says that it is offline"
            elif seen.value is not None:
                shown = f"{seen.value:.6g}" if isinstance(seen.value, float) else str(seen.value)
                self.result = f"heard {shown} {self._unit or ''}".rstrip()
                if self._range and isinstance(seen.value, float) and not self._range[0] <= seen.value <= self._range[1]:
                    self.result += ", which is out of range"
                if message.retained:
                    self.result += ", only as a retained message"
                self.heard = self.heard or not message.retained


class Checks:
    """`sensors` are by estimate and sensor. `failures` say which links did not work."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self.sensors = {
            (name, sensor_name): SensorCheck(config, name, sensor_name)
            for name, estimate in config.own_estimates().items()
            for sensor_name, sensor in estimate.inputs().items()
            if sensor.topic is not None
        }
        self.failures: list[str] = []
        self._index: TopicIndex[SensorCheck] = TopicIndex()
        for check in self.sensors.values():
            for topic in check.router.topics:
                self._index.add(topic, check)
        self._awaited = set(self.sensors.values())
        self._finished = asyncio.Event()
        self._links = 0

    def hear(self, message: Message) -> None:
        for check in dict.fromkeys(self._index.matching(message.topic)):
            check.hear(message)
            if check.heard:
                self._awaited.discard(check)
        if not self._awaited:
            self._finished.set()

    async def put(self, message: Message, acknowledge: Callable[[], object] | None = None) -> None:
        """Acknowledges nothing, since the daemon has yet to get it."""
        self.hear(message)

    async def run(self, sources: Mapping[str, Source]) -> None:
        """Returns once every sensor has been heard, or every link has ended."""
        work: dict[str, Awaitable[None]] = {f"sources.{name}": source.run(self) for name, source in sources.items()}
        topics = [topic for check in self.sensors.values() for topic in check.router.topics if not is_local(topic)]
        if topics and self._config.mqtt.url is not None:
            work["mqtt"] = listen(self._config.mqtt, without_covered(topics), self.hear)
        self._links = len(work)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._follow(name, link)) for name, link in work.items()]
            if tasks:
                await self._finished.wait()
            for task in tasks:
                task.cancel()

    async def _follow(self, name: str, link: Awaitable[None]) -> None:
        try:
            await surely_cancellable(link)
        except (OSError, ValueError) as error:
            self.failures.append(f"{name}: {error}")
        self._links -= 1
        if not self._links:
            self._finished.set()
