"""Replays a log with hindsight: a run that finds the faults, one that leaves them out, and a pass back over its steps.

All that grows with the log goes to temporary files, a page at a time. docs/design/hindsight.md describes the method.
"""

from collections.abc import Iterable, Iterator, Mapping

from fusion.engine.derived import sensed, with_derived
from fusion.engine.estimator import Estimator
from fusion.engine.fleet import fleet_of
from fusion.engine.hindsight import Hindsight
from fusion.engine.manager import BeliefManager
from fusion.engine.observation import Observation
from fusion.engine.record import Output, Record
from fusion.engine.spec import Estimate
from fusion.runtime.offline.hindsight.backward import Corrections, StepLog
from fusion.runtime.offline.hindsight.pages import OutputLog, ReadingLog
from fusion.runtime.offline.hindsight.runs import FirstRun, SecondRun
from fusion.runtime.offline.making import brief_estimator, made_by


def smoothed(
    estimates: Mapping[str, Estimate], observations: Iterable[Observation], brief: bool = False
) -> Iterator[Output]:
    """What `BeliefManager(estimates).replay(observations)` gives, with each record using the whole log."""
    return with_derived(estimates, _smoothed(sensed(estimates), observations, brief))


def _smoothed(estimates: Mapping[str, Estimate], observations: Iterable[Observation], brief: bool) -> Iterator[Output]:
    readings, steps, outputs = ReadingLog(), StepLog(), OutputLog()
    # By name, in order: a member of a fleet that is forgotten and comes back is a new estimator.
    first_runs: dict[str, list[FirstRun]] = {}
    revisers: dict[str, Hindsight] = {}

    def first(name: str, spec: Estimate) -> Estimator:
        estimator = brief_estimator(name, spec)
        estimator.run = run = FirstRun(estimator.hindsight())
        first_runs.setdefault(name, []).append(run)
        return estimator

    def second(name: str, spec: Estimate) -> Estimator:
        runs = first_runs[name]
        run = runs.pop(0) if runs else FirstRun(spec.resolved_kind().estimator(name, spec).hindsight())
        estimator: Estimator = run.hindsight.again()
        hindsight = revisers[name if name in estimates else fleet_of(name, estimates) or name] = estimator.hindsight()
        hindsight.declared = spec
        estimator.run, estimator.is_brief = SecondRun(hindsight, run.episodes, steps), brief
        return estimator

    for _ in BeliefManager(made_by(first, estimates)).replay(readings.keeping(observations)):
        pass
    for output in BeliefManager(made_by(second, estimates)).replay(readings.again()):
        outputs.add(output)
    corrections = Corrections(steps)
    for output in outputs.again():
        if isinstance(output, Record) and output.value is not None:
            name = output.estimate
            corrections.revise(output, revisers.get(name) or revisers[fleet_of(name, estimates) or name])
        yield output
