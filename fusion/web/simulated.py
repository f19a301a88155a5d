"""The report of a simulation, in which the truth is known."""

from collections import deque
from dataclasses import replace
from operator import attrgetter

from fusion.simulation.scoring import Outcome
from fusion.simulation.world import OFFLINE_START
from fusion.web.report import Report


def report_of(outcome: Outcome, title: str) -> Report:
    world, config = outcome.world, outcome.world.scenario.config()
    report = Report(config, title, OFFLINE_START)
    estimate = outcome.records[0].estimate  # in a fleet, one member's name
    deque(report.hearing(replace(seen, estimate=estimate) for seen in outcome.observations), 0)
    deque(report.following(sorted([*outcome.records, *outcome.events], key=attrgetter("time"))), 0)
    for name, answer in {"truth": world.truth, **outcome.answers}.items():
        if name != "fusion":
            rows = answer.reshape(len(world.times), -1).tolist()
            report.compare(estimate, name, world.times.tolist(), rows)
    remark = f"fusion's 95% interval held the truth {outcome.coverage:.1%} of the time."
    report.score(outcome.measure, outcome.errors, remark)
    return report
