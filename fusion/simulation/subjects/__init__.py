"""One module for each kind of estimate: how its truth is drawn, how sensors read it, and how answers are scored."""

from importlib import import_module

from fusion.simulation.scenario import Scenario
from fusion.simulation.subjects.base import Subject


def subject_of(scenario: Scenario) -> Subject:
    kind = scenario.kind()
    module = "fusion.kinds.level.angle_simulated" if kind == "angle" else f"fusion.kinds.{kind}.simulated"
    subject: Subject = import_module(module).Simulated(scenario)
    return subject
