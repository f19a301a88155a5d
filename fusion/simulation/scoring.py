"""Runs a world's messages through the engine, and scores the records against the truth."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Final

import numpy as np

from fusion.engine.manager import BeliefManager
from fusion.engine.record import Event, Record
from fusion.runtime.errors import InputError
from fusion.runtime.routing import Router
from fusion.runtime.tally import Tally
from fusion.simulation.baselines import baselines, held
from fusion.simulation.signals import Array
from fusion.simulation.world import World

# Every method needs a start, so this share of the run is not scored.
SETTLING: Final = 0.05
_Z95: Final = 1.96


@dataclass(frozen=True, slots=True)
class Outcome:
    """`answers` has each method's value at each of the world's times, and `errors` its root mean square error."""

    world: World
    records: list[Record]
    events: list[Event]
    answers: dict[str, Array]
    errors: dict[str, float]
    coverage: float  # the share of truths inside fusion's 95% interval


def score(world: World) -> Outcome:
    config = world.scenario.config()
    router = Router(config, Tally())
    observations = [seen for message in world.messages() for seen in router.from_message(message)]
    outputs = list(BeliefManager(config.to_engine()).replay(sorted(observations, key=attrgetter("time"))))
    records = [output for output in outputs if isinstance(output, Record)]
    if all(record.value is None for record in records):
        raise InputError("no sensor in the scenario gives a usable reading")

    # The record that a subscriber would hold at each time; where it has no number, the last one stands.
    shown = np.searchsorted([record.time for record in records], world.times, side="right")
    value = held(np.array([None, *(record.value for record in records)], dtype=float))[shown]
    sd = held(np.array([None, *(record.sd for record in records)], dtype=float))[shown]
    first = int(SETTLING * len(world.times))
    answers = {"fusion": value, **baselines(world, first)}
    errors = {name: float(np.sqrt(np.nanmean((a - world.truth)[first:] ** 2))) for name, a in answers.items()}
    coverage = float(np.mean((np.abs(value - world.truth) <= _Z95 * sd)[first:]))
    return Outcome(world, records, [o for o in outputs if isinstance(o, Event)], answers, errors, coverage)
