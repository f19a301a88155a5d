"""Fuses counters by what they count. docs/kinds/totals.md gives the method."""

import math
from collections.abc import Mapping
from statistics import median
from typing import Any, Final

from fusion.confidence.floats import Information
from fusion.engine.estimator import Estimator, Summary
from fusion.engine.hindsight import Hindsight
from fusion.engine.observation import Observation
from fusion.engine.record import Record, SensorReport, SensorStatus, Status
from fusion.engine.spec import Estimate
from fusion.engine.stored import Method, Physical
from fusion.kinds.total.comparison import Source, View
from fusion.kinds.total.counter import Counter, Habits
from fusion.kinds.total.hindsight import TotalHindsight
from fusion.kinds.total.ledger import Ledger, from_version_1
from fusion.kinds.total.verdicts import judge, judge_jump

HOUR: Final = 3600.0
# A reference has this share of `gain_sd`.
REFERENCE_SHARE: Final = 0.1
# Until a reference has calibrated it, a counter may have this many times `gain_sd` and still be sound.
UNCALIBRATED: Final = 4.0
# Where only counters at fault are left, what they count is uncertain by this share.
FAULTY_SD: Final = 0.5
# The start waits this long for counters that have not reported. Many report every five minutes.
LONGEST_START: Final = 330.0
# What a house can use or a cloud can drop in an hour, however quiet its counter has been so far.
ORDINARY: Final = {
    **{"Wh": 50_000.0, "kWh": 50.0, "MWh": 0.05, "mm": 100.0, "in": 4.0},
    **{"L": 10_000.0, "l": 10_000.0, "gal": 2_500.0, "ft³": 350.0, "ft3": 350.0},
}
# In m³, and in any unit that is not known.
OTHER_ORDINARY: Final = 10.0
# One glitch is a reboot. This many in recent readings are a fault, which ends below the second.
NOISY_GLITCHES: Final = 2.5
CALM_GLITCHES: Final = 0.25


class TotalEstimator(Estimator):
    """`published` is outside `state`, because no rollback can take back what subscribers were told."""

    state: Ledger

    def __init__(self, name: str, spec: Estimate, gain_sd: float, rate_unit: str) -> None:
        super().__init__(name, spec)
        self.gain_sd, self.rate_unit = gain_sd, rate_unit
        self.state = Ledger()
        self.published: float | None = None

    def _habits(self, name: str) -> Habits:
        sensor = self.spec.sensors[name]
        wrap = None if sensor.measures is None else sensor.measures.at / (sensor.gain or 1.0)
        least_step = max(sensor.resolution or 0.0, sensor.deadband or 0.0, math.sqrt(12) * (sensor.noise or 0.0))
        ordinary = ORDINARY.get(self.unit or "", OTHER_ORDINARY) / HOUR
        return Habits(self.presence[name].period(), self.member[name].timeout, ordinary, wrap, least_step)

    def update(self, time: float, readings: list[Observation]) -> None:
        """A reading that hindsight keeps out takes with it what its counter counted. One with no trust is a gap."""
        super().update(time, readings)
        for reading in readings:
            source = self.state.sources.get(reading.sensor)
            is_offered = reading.value is not None and reading.trust > 0
            if source is not None and is_offered and self.presence[reading.sensor].usable < time:
                source.counter.broken = math.inf

    def learn(self, time: float, readings: list[Observation]) -> None:
        sources = self.state.sources
        for reading in readings:
            assert isinstance(reading.value, float)
            name, sensor = reading.sensor, self.spec.sensors[reading.sensor]
            value = (reading.value - (sensor.bias or 0.0)) / (sensor.gain or 1.0)
            if name not in sources:
                sources[name] = Source(Counter.first(time, value))
                continue
            peers = [s.counter for n, s in self._present(time).items() if n != name and s.is_counted]
            source = sources[name]
            if source.counter.broken == math.inf:
                source.counter.rejoin(time, value)
                source.anchor, source.missed = None, {}
                source.set_status(SensorStatus.OK)
                continue
            source.counter.hear(time, value, self._habits(name), peers)
            source.is_noisy = source.counter.glitches > (CALM_GLITCHES if source.is_noisy else NOISY_GLITCHES)
        present = self._present(time)
        for name, source in present.items():
            if self.spec.sensors[name].deadband is not None and source.counter.held is None:
                source.counter.extend(time, source.counter.count)  # its silence means "unchanged"
        self._settle(present)
        self._look_ahead(time, present)
        if self.state.zero is None:
            self._start(time)

    def _present(self, time: float) -> dict[str, Source]:
        return {name: s for name, s in sorted(self.state.sources.items()) if self.member[name].is_present(time)}

    def _settle(self, present: dict[str, Source]) -> None:
        """Moves the horizon on as far as the counters allow, and compares them there."""
        state = self.state
        horizon = min(source.counter.end for source in present.values())
        if horizon <= state.horizon:
            return
        before, state.horizon = state.horizon, horizon
        views = self._views({name: s for name, s in present.items() if s.anchor is not None}, before)
        if not views:
            state.settled, state.ahead = state.settled + state.ahead, 0.0
            if before > -math.inf:  # no counter covers the time between, as after a pause of all
                state.error += max(source.counter.flow() for source in present.values()) * (horizon - before)
        else:
            if self.spec.learn:
                judge(state, views, self.unit)
            self._fuse(views)
        for source in present.values():
            counter = source.counter
            if counter.broken is not None and counter.broken <= horizon:
                self._anchor(source)
                counter.broken, counter.jump = None, 0.0
                if source.status is SensorStatus.STUCK and not source.missed:
                    source.set_status(SensorStatus.OK)
            counter.trim(horizon)

    def _views(self, sources: dict[str, Source], before: float) -> list[View]:
        shared = min((source.counter.doubt for source in sources.values()), default=0.0)
        has_reference = any(self.spec.sensors[name].reference for name in sources)
        views = []
        for name, source in sources.items():
            sensor, counter, anchor = self.spec.sensors[name], source.counter, source.anchor or 0.0
            count, between = counter.count_at(self.state.horizon)
            step, rise = count - counter.count_at(before)[0], (count - source.mark) / source.calibration()
            grain = counter.grain(self._habits(name))
            is_raw = has_reference and not (sensor.reference or source.calibrated)
            # The gain's part is by the common rise, or a counter would count for more the less it counts.
            spread = self.gain_sd * max(self.state.settled - anchor, 0.0)
            rest = grain * grain / 6 + between + source.mark_variance + (counter.doubt - shared)
            raw_variance = rest + UNCALIBRATED * UNCALIBRATED * spread * spread
            variance = raw_variance if is_raw else rest + spread * spread
            is_exact = between <= grain * grain
            views.append(View(name, source, sensor, step, rise, anchor + rise, variance, raw_variance, grain, is_exact))
        return views

    def _fuse(self, views: list[View]) -> None:
        state = self.state
        sound = [view for view in views if view.source.is_counted]
        if not sound:
            step = median(view.step for view in views)
            state.settled, state.error = state.settled + step, state.error + FAULTY_SD * abs(step)
            return
        # A reference decides alone, unless it may have missed something that the others saw.
        heeded = [view for view in sound if view.is_reference and view.source.counter.broken is None] or sound
        total = Information()
        for view in heeded:
            total.add(view.value, view.variance, view.trust)
        rise, state.settled, state.doubt = total.mean() - state.settled, total.mean(), 0.0
        for view in heeded:
            weight = view.trust / view.variance / total.precision
            state.doubt += weight * view.source.counter.doubt
            view.source.error += weight * rise * self.gain_sd * (REFERENCE_SHARE if view.is_reference else 1.0)
        state.dispute = max(abs(view.value - state.settled) for view in heeded) if state.conflict else 0.0
        for view in views:
            judge_jump(state, view, sound, self.unit)
        # In the middle of a burst, nothing tells how much of it each counter has behind it.
        if state.progress(sound) >= 1 and all(view.is_exact for view in sound):
            self._end_round(views, sound)

    def _end_round(self, views: list[View], sound: list[View]) -> None:
        state = self.state
        has_reference = any(view.is_reference for view in sound)
        for view in views:
            source = view.source
            is_sound = source.status is SensorStatus.OK and source.counter.broken is None and not state.conflict
            if is_sound and self.spec.learn and not view.is_reference and len(sound) > 1:
                source.learn_gain(view.rise, state.settled, has_reference)
            self._anchor(source)
        state.base, state.error, state.dispute = state.settled, state.error + state.dispute, 0.0

    def _anchor(self, source: Source) -> None:
        source.anchor = self.state.settled
        source.mark, source.mark_variance = source.counter.count_at(self.state.horizon)
        if source.counter.broken is None or source.counter.broken <= self.state.horizon:
            source.counter.doubt = self.state.doubt

    def _look_ahead(self, time: float, present: dict[str, Source]) -> None:
        """Adds what was counted since the horizon. A counter counts for less the coarser and the older its news."""
        state = self.state
        anchored = {name: s for name, s in present.items() if s.anchor is not None and s.counter.end >= state.horizon}
        heeded = {name: source for name, source in anchored.items() if source.is_counted} or anchored
        marks = {name: source.counter.count_at(state.horizon) for name, source in heeded.items()}
        rises = {name: (s.counter.count - marks[name][0]) / s.calibration() for name, s in heeded.items()}
        if not rises:
            return
        pace = max(max(rises.values()) / (time - state.horizon) if time > state.horizon else 0.0, 0.0)
        ahead, rate, unseen = Information(), Information(), Information()
        for name, source in heeded.items():
            counter, trust = source.counter, self.spec.sensors[name].trust or 1.0
            habits = self._habits(name)
            grain, lag = (
                counter.grain(habits),
                max(max(pace, state.rate) * (time - counter.end), counter.withheld(habits)),
            )
            variance = grain * grain / 6 + lag * lag + marks[name][1]
            ahead.add(rises[name], variance, trust)
            rate.add(counter.rate() / source.calibration(), variance, trust)
            unseen.add(lag, variance, trust)
        state.ahead, state.rate = ahead.mean(), rate.mean()
        state.blur = 1 / ahead.precision + unseen.mean() * unseen.mean()

    def _start(self, time: float) -> None:
        """At the reference's first reading, or else at the median of all, once those that will come have come."""
        sources, sensors = self.state.sources, self.spec.sensors
        awaited = [m for m in self.members if m.is_heeded and m.name not in sources and time < m.overdue()]
        references = [name for name in sources if sensors[name].reference]
        waited = time - min(source.counter.began for source in sources.values())
        if not references and any(sensors[member.name].reference or waited < LONGEST_START for member in awaited):
            return
        now = self.state.settled + self.state.ahead
        self.state.zero = median(sources[name].counter.reading for name in references or sources) - now

    def summarise(self, time: float) -> Summary:
        state = self.state
        if state.zero is None:
            return Summary(None, None, Status.STARTING, "waits for each counter's first reading, to start from")
        total = state.zero + state.settled + state.ahead
        value = total if self.published is None else max(total, self.published)
        errors = [source.error for source in state.sources.values()]
        sd = math.hypot(*errors, state.error + state.dispute, value - total, math.sqrt(state.doubt + state.blur))
        details = {"rate": state.rate * HOUR, "rate_unit": self.rate_unit}
        return Summary(value, sd, Status.CONFLICT if state.conflict else Status.OK, state.conflict, details)

    def record(self, time: float) -> Record:
        record = super().record(time)
        if isinstance(record.value, float):
            self.published = record.value
        return record

    def assess(self, sensor: str, time: float) -> SensorReport:
        source, declared = self.state.sources.get(sensor), self.spec.sensors[sensor]
        if source is None:
            return SensorReport(SensorStatus.OK, 0.0)
        status, reason = source.status, source.reason
        if status is SensorStatus.OK and source.is_noisy:
            status, reason = SensorStatus.NOISY, "often sends a wild reading and then returns; those are not counted"
        trust = (declared.trust or 1.0) if source.is_counted else 0.0
        noise = source.counter.grain(self._habits(sensor)) / math.sqrt(12) if source.counter.steps else None
        gain = source.gain()
        return SensorReport(status, trust, noise, None, reason, gain * (declared.gain or 1) if gain else declared.gain)

    def hindsight(self) -> Hindsight:
        return TotalHindsight(self)

    def interrupt(self, sensor: str) -> None:
        """What it counts meanwhile is left out, as when a gauge is rinsed."""
        source = self.state.sources.get(sensor)
        if source is not None:
            source.counter.broken, self.state.conflict = math.inf, None

    def unlearn(self, sensor: str) -> None:
        source = self.state.sources.pop(sensor, None)
        if source is not None:
            self.state.error = math.hypot(self.state.error, source.error)
            self.state.conflict = None
        for other in self.state.sources.values():
            other.missed.pop(sensor, None)

    def describe_sensor(self, sensor: str, time: float) -> Physical:
        source = self.state.sources.get(sensor)
        return super().describe_sensor(sensor, time) | {"calibrated": source is not None and source.calibrated}

    def method(self) -> Method:
        return Method(2, migrations={1: from_version_1})

    def promises(self) -> dict[str, Any]:
        return {"published": self.published}

    def adopt_promises(self, saved: Mapping[str, Any]) -> None:
        self.published = saved.get("published")

    def resume(self, sensors: dict[str, Physical], belief: Physical | None) -> None:
        self.state.zero = self.published
