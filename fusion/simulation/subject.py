"""What the simulator needs of a kind. The defaults suit any number or vector with a standard deviation."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Final

import numpy as np

from fusion.engine.record import Record
from fusion.simulation.scenario import Scenario
from fusion.simulation.signals import Array

Z95: Final = 1.96


def held(values: Array) -> Array:
    """The latest value at each time, as a home-automation hub keeps it."""
    missing = np.isnan(values).reshape(len(values), -1).any(axis=1)
    latest: Array = values[np.maximum.accumulate(np.where(missing, 0, np.arange(len(values))))]
    return latest


def stacked(entries: list[Any], shape: tuple[int, ...]) -> Array:
    return np.array([np.full(shape, np.nan) if entry is None else entry for entry in entries], dtype=float)


class Subject(ABC):
    """Arrays have a row for each time. NaN is silence."""

    measure = "RMS error"
    scenario_class: ClassVar[type[Scenario]] = Scenario
    takes_records_as_readings = False  # whether a hub of this kind could, which is then a baseline

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.estimate = scenario.config().estimates[scenario.name]

    @abstractmethod
    def truth(self, times: Array, rng: np.random.Generator) -> Array:
        """Called once, before `read`."""

    @abstractmethod
    def read(self, sensor: str, times: Array, truth: Array, ticks: Any, rng: np.random.Generator) -> Array:
        """The sensor's readings at those `ticks` of `times` and `truth`."""

    @abstractmethod
    def baselines(self, times: Array, truth: Array, readings: dict[str, Array], first_scored: int) -> dict[str, Array]:
        """What people use in place of fusion."""

    def payload(self, sensor: str, reading: Any) -> Any:
        return reading

    def answer(self, record: Record) -> Any:
        """The record's value, in the terms of the truth."""
        return record.value

    def miss(self, answers: Array, truth: Array) -> Array:
        return answers - truth

    def error(self, answers: Array, truth: Array) -> float:
        return float(np.sqrt(np.nanmean(np.sum(self.miss(answers, truth).reshape(len(truth), -1) ** 2, axis=1))))

    def uncertainty(self, record: Record) -> Any:
        """What `covers` needs of a record, or `None`."""
        return record.sd

    def covers(self, answers: Array, uncertainties: Array, truth: Array) -> Any:
        """Whether the truth was among the likeliest 95%."""
        return np.abs(self.miss(answers, truth)) <= Z95 * uncertainties


def subject_of(scenario: Scenario) -> Subject:
    subject: Subject = scenario.subject_class()(scenario)
    return subject
