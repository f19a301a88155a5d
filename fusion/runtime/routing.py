"""Turns messages and logged samples into observations, as the configuration says."""

from dataclasses import dataclass

from fusion.engine.observation import Observation
from fusion.runtime.adapters import Decoder, Message, Sample, load_plugin
from fusion.runtime.config import Config
from fusion.runtime.config.estimate import SensorConfig
from fusion.runtime.tally import Tally
from fusion.runtime.units import Conversion, conversion


def topic_matches(pattern: str, topic: str) -> bool:
    """MQTT's rule: + is any one level, and # is the rest."""
    wanted, levels = pattern.split("/"), topic.split("/")
    if topic.startswith("$") and wanted[0] in ("+", "#"):
        return False
    if wanted[-1] == "#":
        wanted, levels = wanted[:-1], levels[: len(wanted) - 1]
    return len(wanted) == len(levels) and all(w in ("+", level) for w, level in zip(wanted, levels, strict=True))


@dataclass(frozen=True, slots=True)
class Route:
    """The way to one sensor of one estimate."""

    estimate: str
    sensor: str
    config: SensorConfig
    unit: str | None
    units: Conversion


class Router:
    def __init__(self, config: Config, tally: Tally) -> None:
        self.tally = tally
        self.by_column: dict[str, list[Route]] = {}
        self.by_topic: dict[str, list[tuple[Route, Decoder]]] = {}
        for estimate_name, estimate in config.estimates.items():
            for name, sensor in estimate.sensors.items():
                route = Route(estimate_name, name, sensor, estimate.engine_unit(name), estimate.units(name))
                self.by_column.setdefault(sensor.column or name, []).append(route)
                if sensor.topic is not None:
                    decoder: Decoder = load_plugin("fusion.formats", sensor.format)(sensor)
                    for topic in decoder.topics:
                        self.by_topic.setdefault(topic, []).append((route, decoder))
        self._wildcards = [topic for topic in self.by_topic if "+" in topic or "#" in topic]

    def from_message(self, message: Message) -> list[Observation]:
        listeners = self.by_topic.get(message.topic, [])
        for pattern in self._wildcards:
            if topic_matches(pattern, message.topic):
                listeners = listeners + self.by_topic[pattern]
        observations = []
        for route, decoder in listeners:
            try:
                samples = list(decoder.decode(message))
            except ValueError as error:
                self.tally.skip("malformed", message.topic, str(error))
                continue
            for sample in samples:
                if message.retained and sample.time is None:
                    self.tally.skip("retained, of unknown age")
                else:
                    observations += self._observe(route, sample, message.received, message.topic)
        return observations

    def from_sample(self, sample: Sample) -> list[Observation]:
        routes = self.by_column.get(sample.name, ())
        return [seen for route in routes for seen in self._observe(route, sample, 0.0, sample.place)]

    def _observe(self, route: Route, sample: Sample, arrival: float, place: str) -> list[Observation]:
        self.tally.read += 1
        value, units = None, route.units
        if sample.value is None or sample.value in route.config.invalid:
            self.tally.skip("no value", place, f"from {route.sensor}")
        else:
            try:
                if sample.unit is not None and route.config.unit is None:
                    units = conversion(sample.unit, route.unit)
                value = route.config.interpret(sample.value, units)
            except (ValueError, OverflowError) as error:
                self.tally.skip("malformed", place, f"{route.sensor}: {error}")
        time = arrival if sample.time is None else sample.time
        sd = None if sample.sd is None else sample.sd * units.scale
        covariance = sample.covariance and tuple(tuple(c * units.scale**2 for c in row) for row in sample.covariance)
        try:
            return [Observation(route.sensor, value, time, sd, sample.trust, route.estimate, covariance)]
        except ValueError as error:
            self.tally.skip("malformed", place, f"{route.sensor}: {error}")
            return []
