"""Runs a scenario's world, giving the truth and the messages that the sensors send."""

import json
import zlib
from dataclasses import dataclass
from operator import attrgetter
from typing import Final

import numpy as np

from fusion.runtime.adapters import Message
from fusion.simulation.scenario import TOPIC_PREFIX, Scenario
from fusion.simulation.signals import Array

# 2026-01-01T00:00:00Z: an offline run needs some date, and a fixed one keeps it reproducible.
OFFLINE_START: Final = 1_767_225_600.0


@dataclass(frozen=True, slots=True)
class World:
    """`readings` has a value for each of `times`, or NaN, for each sensor."""

    scenario: Scenario
    times: Array
    truth: Array
    readings: dict[str, Array]

    def messages(self) -> list[Message]:
        """Annotated observations, in order of arrival."""
        messages = []
        for name, sensor in self.scenario.sensors.items():
            notes = sensor.model_dump(include={"sd", "trust"}, exclude_none=True)
            sent = ~np.isnan(self.readings[name])
            for time, value in zip(self.times[sent].tolist(), self.readings[name][sent].tolist(), strict=True):
                payload = json.dumps({"value": value, "time": time, **notes}).encode()
                messages.append(Message(f"{TOPIC_PREFIX}/{name}", payload, time + sensor.delay))
        return sorted(messages, key=attrgetter("received"))


def simulate(scenario: Scenario, seed: int, start: float = OFFLINE_START) -> World:
    schedules = {name: sensor.schedule(scenario.duration) for name, sensor in scenario.sensors.items()}
    times = np.unique(np.concatenate(list(schedules.values())))
    truth = scenario.signal.sample(times, np.random.default_rng([seed]))
    readings = {}
    for name, sensor in scenario.sensors.items():
        # A stream for each name, so that editing one sensor leaves the others' noise as it was.
        rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        ticks = np.searchsorted(times, schedules[name])
        readings[name] = np.full(len(times), np.nan)
        readings[name][ticks] = sensor.read(schedules[name], truth[ticks], rng)
    return World(scenario, start + times, truth, readings)
