"""A level or an angle with learned trust. docs/trust.md describes the method."""

import math
from dataclasses import dataclass, field
from typing import Any, Final

from fusion.engine.estimator import Estimator, Summary
from fusion.engine.learners import default_trust
from fusion.engine.observation import Observation
from fusion.engine.record import SensorReport, SensorStatus, Status
from fusion.engine.spec import Estimate
from fusion.filtering.angles import nearest_turn, wrapped
from fusion.kinds.level.calibration import Calibration, Calibrator
from fusion.kinds.level.group import Group, GroupState
from fusion.kinds.level.running import clip
from fusion.kinds.level.source import Source, Track


@dataclass(slots=True)
class LevelState:
    tracks: dict[str, Track] = field(default_factory=dict)
    sensors: GroupState = field(default_factory=GroupState)
    references: GroupState = field(default_factory=GroupState)
    calibration: Calibration = field(default_factory=Calibration)
    covariates: dict[str, float] = field(default_factory=dict)


class LearnedLevel(Estimator):
    def __init__(self, name: str, spec: Estimate, process_noise: float | None, learner: Any, circle: float) -> None:
        super().__init__(name, spec)
        walk = None if process_noise is None else process_noise * process_noise
        trust = 1.0 if learner is None else default_trust(learner)
        self.circle = circle
        self.covariates = [n for n in sorted(spec.sensors) if spec.sensors[n].measures is not None]
        self.sources = {
            n: Source(self.member[n], spec.sensors[n], trust, circle > 0, len(spec.sensors) > 1) for n in sorted(spec.sensors) if n not in self.covariates
        }
        self.members = [m for m in self.members if m.name in self.sources]
        sources = list(self.sources.values())
        self.sensors = Group([s for s in sources if not spec.sensors[s.name].reference], walk, learner, circle)
        self.references = Group([s for s in sources if spec.sensors[s.name].reference], walk, learner, circle)
        self.calibrator = Calibrator(self.sensors, self.references)
        self.state = LevelState({n: Track() for n in self.sources})
        self.restored()
        self.consensus: Consensus | None = None

    def restored(self) -> None:
        state = self.level = self.state
        for name, source in self.sources.items():
            source.adopt(state.tracks.get(name) or Track())
        self.sensors.adopt(state.sensors)
        self.references.adopt(state.references)
        self.calibrator.state = state.calibration

    def learn(self, time: float, readings: list[Observation]) -> None:
        by: dict[str, list[Observation]] = {}
        for r in readings:
            by.setdefault(r.sensor, []).append(r)
        readings = [sorted(v, key=lambda r: r.value)[len(v) // 2] for v in by.values()]
        for r in readings:
            if r.sensor in self.covariates:
                self.level.covariates[r.sensor] = r.value
        ordinary = [r for r in readings if r.sensor in self.sensors.by_name]
        truths = [r for r in readings if r.sensor in self.references.by_name]
        if ordinary:
            self.sensors.step(time, ordinary); self.consensus = 1
        if truths:
            self.references.step(time, truths)
        if self.references.known and self.consensus is not None and len(self.level.covariates) == len(self.covariates):
            cov = [self.level.covariates[n] for n in self.covariates]
            if truths:
                s = self.references.live[0]
                self.calibrator.compare(time, self.consensus, s.latest.value, s.variance(), cov)
            self.calibrator.combine(self.consensus, cov, self.calibrator.has_reference(time))

    def summarise(self, time: float) -> Summary | None:
        group = self.sensors if self.sensors.known else self.references
        if not group.known:
            return None
        value, variance = group.belief.value, group.variance_at(time)
        if not math.isnan(self.level.calibration.result):
            value, variance = self.calibrator.moments(time)
        elif self.references.known:
            value, variance = self.references.belief.value, self.references.variance_at(time)
        status = Status.STARTING if group.bank.instants < 18 else Status.CONFLICT if group.discord.is_raised else Status.OK
        return Summary(wrapped(value, self.circle), math.sqrt(variance), status, "x")

    def assess(self, sensor: str, time: float) -> SensorReport:
        s = self.sources[sensor]
        h = self.calibrator.health(s, self.calibrator.has_reference(time))
        return SensorReport(h.status, s.confidence(), math.sqrt(s.variance()), s.frame.base, f"{abs(h.size):.0f} x" if h.is_named else None)

    def unlearn(self, sensor: str) -> None:
        pass
