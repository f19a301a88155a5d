"""Fuses counters by what they count. docs/kinds/totals.md gives the method."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Final

from fusion.confidence.floats import Information
from fusion.engine.estimator import Estimator, Summary
from fusion.engine.hindsight import Hindsight
from fusion.engine.observation import Observation
from fusion.engine.record import Record, SensorReport, SensorStatus, Status
from fusion.engine.spec import Estimate
from fusion.engine.stored import Method, Physical
from fusion.kinds.total.comparison import AGREE, DISAGREE, Source, View, excess, missed_by, outvoted
from fusion.kinds.total.counter import Counter, Habits
from fusion.kinds.total.hindsight import TotalHindsight
from fusion.trust import wording

HOUR: Final = 3600.0
# A round lasts this many of the coarsest counter's steps, so that gains and not rounding decide a comparison.
ROUND_STEPS: Final = 30.0
# The share of a learned gain that each round keeps.
GAIN_KEPT: Final = 0.8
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


@dataclass(slots=True)
class Ledger:
    """Totals are counted from the first reading, and published with `zero` added."""

    sources: dict[str, Source] = field(default_factory=dict)
    zero: float | None = None
    horizon: float = -math.inf  # up to when all counters that are present have reported
    settled: float = 0.0  # the total then
    base: float = 0.0  # and as this round began
    doubt: float = 0.0  # the variance from what no counter saw
    error: float = 0.0  # the standard deviation from past conflicts and from counters that are gone
    dispute: float = 0.0  # and from this round's conflict
    conflict: str | None = None
    ahead: float = 0.0  # counted since the horizon
    blur: float = 0.0  # the variance from rounding and from the age of the readings
    rate: float = 0.0


def _from_version_1(data: Any) -> Any:
    for _, source in data["sources"]["@map"]:
        source["counter"]["reset"] = None
    return data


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
            peers = [s.counter for n, s in self._present(time).items() if n != name and _counts(s)]
            source = sources[name]
            if source.counter.broken == math.inf:
                source.counter.rejoin(time, value)
                source.anchor, source.missed = None, {}
                _blame(source, SensorStatus.OK, None)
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
                self._judge(views)
            self._fuse(views)
        for source in present.values():
            counter = source.counter
            if counter.broken is not None and counter.broken <= horizon:
                self._anchor(source)
                counter.broken, counter.jump = None, 0.0
                if source.status is SensorStatus.STUCK and not source.missed:
                    _blame(source, SensorStatus.OK, None)
            counter.trim(horizon)

    def _views(self, sources: dict[str, Source], before: float) -> list[View]:
        shared = min((source.counter.doubt for source in sources.values()), default=0.0)
        has_reference = any(self.spec.sensors[name].reference for name in sources)
        views = []
        for name, source in sources.items():
            sensor, counter, anchor = self.spec.sensors[name], source.counter, source.anchor or 0.0
            count, between = counter.count_at(self.state.horizon)
            step, rise = count - counter.count_at(before)[0], (count - source.mark) / _calibration(source)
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

    def _judge(self, views: list[View]) -> None:
        state = self.state
        for view in views:
            self._judge_stillness(view, views)
        voters = [view for view in views if _counts(view.source)]
        losers = [view for view in voters if outvoted(view, voters, DISAGREE)]
        if any(not view.step and view.rise < excess(view, voters)[1] for view in losers):
            return  # its next step, or the lack of one, will tell whether it is slow or stuck
        if losers and len(losers) == len(voters):
            counts = ", ".join(f"{view.name} {wording.size(view.rise, self.unit)}" for view in voters)
            state.conflict = f"the counters disagree, and nothing shows which is right; they counted {counts}"
            return
        for view in losers:
            own, others = (wording.size(amount, self.unit) for amount in excess(view, voters))
            _blame(view.source, SensorStatus.DRIFTING, f"counted {own} while the others counted {others}")
        # Early in a round, all agree.
        if voters and not losers and self._progress(voters) >= 1 / 2:
            if not any(outvoted(view, voters, AGREE) for view in voters):
                state.conflict = None
            for view in views:
                is_open = view.source.status is not SensorStatus.STUCK and view.source.counter.broken is None
                if is_open and not outvoted(view, voters, AGREE):
                    _blame(view.source, SensorStatus.OK, None)

    def _progress(self, sound: list[View]) -> float:
        """The share of the round that has passed."""
        return (self.state.settled - self.state.base) / (ROUND_STEPS * max(view.grain for view in sound))

    def _judge_stillness(self, view: View, views: list[View]) -> None:
        source = view.source
        if view.step:
            source.missed = {}
            if source.status is SensorStatus.STUCK:
                source.counter.broken = self.state.horizon  # it starts anew, whether or not it makes up what it missed
            return
        peers = [peer for peer in views if peer is not view and _counts(peer.source)]
        for peer in peers:
            source.missed[peer.name] = source.missed.get(peer.name, 0.0) + peer.step
        if missed := missed_by(view, peers):
            amount = wording.size(missed, self.unit)
            if source.status is not SensorStatus.STUCK:
                self.state.conflict = None
            _blame(source, SensorStatus.STUCK, f"counted nothing while the others counted {amount}")

    def _fuse(self, views: list[View]) -> None:
        state = self.state
        sound = [view for view in views if _counts(view.source)]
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
            self._judge_jump(view, sound)
        # In the middle of a burst, nothing tells how much of it each counter has behind it.
        if self._progress(sound) >= 1 and all(view.is_exact for view in sound):
            self._end_round(views, sound)

    def _judge_jump(self, view: View, sound: list[View]) -> None:
        counter = view.source.counter
        if not counter.jump or counter.broken is None or counter.broken > self.state.horizon:
            return
        if self.state.settled - view.value > counter.jump / 2:  # the others saw it too
            counter.fastest = max(counter.fastest, *(peer.source.counter.fastest for peer in sound))
        elif view.source.status is SensorStatus.OK and counter.jump > view.tolerance:
            size = wording.size(counter.jump, self.unit)
            _blame(view.source, SensorStatus.OFFSET, f"jumped by {size}, which was not counted")

    def _end_round(self, views: list[View], sound: list[View]) -> None:
        state = self.state
        has_reference = any(view.is_reference for view in sound)
        for view in views:
            source = view.source
            is_sound = source.status is SensorStatus.OK and source.counter.broken is None and not state.conflict
            if is_sound and self.spec.learn and not view.is_reference and len(sound) > 1:
                _learn_gain(view, state.settled, has_reference)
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
        heeded = {name: source for name, source in anchored.items() if _counts(source)} or anchored
        marks = {name: source.counter.count_at(state.horizon) for name, source in heeded.items()}
        rises = {name: (s.counter.count - marks[name][0]) / _calibration(s) for name, s in heeded.items()}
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
            rate.add(counter.rate() / _calibration(source), variance, trust)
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
        trust = (declared.trust or 1.0) if _counts(source) else 0.0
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
        return Method(2, migrations={1: _from_version_1})

    def promises(self) -> dict[str, Any]:
        return {"published": self.published}

    def adopt_promises(self, saved: Mapping[str, Any]) -> None:
        self.published = saved.get("published")

    def resume(self, sensors: dict[str, Physical], belief: Physical | None) -> None:
        self.state.zero = self.published


def _counts(source: Source) -> bool:
    """A jump is left out of its count, so a counter that has jumped still counts."""
    return source.status not in (SensorStatus.STUCK, SensorStatus.DRIFTING)


def _calibration(source: Source) -> float:
    return (source.gain() or 1.0) if source.calibrated else 1.0


def _blame(source: Source, status: SensorStatus, reason: str | None) -> None:
    source.status, source.reason = status, reason


def _learn_gain(view: View, total: float, has_reference: bool) -> None:
    source = view.source
    if source.calibrated and not has_reference:
        return
    kept = GAIN_KEPT if source.calibrated == has_reference else 0.0
    source.counted = kept * source.counted + view.rise * _calibration(source)
    source.expected = kept * source.expected + total - (source.anchor or 0.0)
    source.calibrated = has_reference
