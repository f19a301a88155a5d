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
from fusion.simulation.subject import subject_of

# 2026-01-01T00:00:00Z: an offline run needs some date, and a fixed one keeps it reproducible.
OFFLINE_START: Final = 1_767_225_600.0


@dataclass(frozen=True, slots=True)
class World:
    """`truth`, and each sensor's `readings`, have a number or a row of them for each of `times`. NaN is silence."""

    scenario: Scenario
    times: Array
    truth: Array
    readings: dict[str, Array]

    def messages(self) -> list[Message]:
        """Annotated observations, in order of arrival."""
        messages, subject = [], subject_of(self.scenario)
        for name, sensor in self.scenario.sensors.items():
            notes = sensor.model_dump(include={"sd", "trust"}, exclude_none=True)
            sent = ~np.isnan(self.readings[name]).reshape(len(self.times), -1).any(axis=1)
            for time, value in zip(self.times[sent].tolist(), self.readings[name][sent].tolist(), strict=True):
                payload = json.dumps({"value": subject.payload(name, value), "time": time, **notes}).encode()
                messages.append(Message(f"{TOPIC_PREFIX}/{name}", payload, time + sensor.delay))
        return sorted(messages, key=attrgetter("received"))


def simulate(scenario: Scenario, seed: int, start: float = OFFLINE_START) -> World:
    subject = subject_of(scenario)
    schedules = {name: sensor.schedule(scenario.duration) for name, sensor in scenario.sensors.items()}
    times = np.unique(np.concatenate(list(schedules.values())))
    truth = subject.truth(times, np.random.default_rng([seed]))
    readings = {}
    for name, schedule in schedules.items():
        # A stream for each name, so that editing one sensor leaves the others' noise as it was.
        rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        ticks = np.searchsorted(times, schedule)
        values = subject.read(name, times, truth, ticks, rng)
        readings[name] = np.full((len(times), *values.shape[1:]), np.nan)
        readings[name][ticks] = values
    return World(scenario, start + times, truth, readings)
