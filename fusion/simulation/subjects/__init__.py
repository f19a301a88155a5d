"""One module for each kind of estimate: how its truth is drawn, how sensors read it, and how answers are scored."""

from importlib import import_module

from fusion.simulation.scenario import Scenario
from fusion.simulation.subjects.base import Subject


def subject_of(scenario: Scenario) -> Subject:
    subject: Subject = import_module(f"{__name__}.{scenario.kind()}").Simulated(scenario)
    return subject
