"""A level that learns, with rate sensors.

The level's own sensors are fused and judged as if there were no rate. Each rate sensor then carries their sound
readings forward, and counts as far as that predicts them better. A faulty one cannot harm what checks it.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Final

from fusion.engine.estimator import Estimator, Summary
from fusion.engine.hindsight import Hindsight
from fusion.engine.observation import Observation
from fusion.engine.record import SensorReport, SensorStatus, Status
from fusion.engine.spec import Estimate
from fusion.engine.stored import Method, Physical
from fusion.filtering.angles import most_central, nearest_turn, wrapped
from fusion.kinds.level import method
from fusion.kinds.level.flatline import PATIENCE
from fusion.kinds.level.group import Group
from fusion.kinds.level.learned import LearnedLevel
from fusion.kinds.level.method import LevelState
from fusion.kinds.level.rate.bank import RateBank, Reckoning
from fusion.kinds.level.rate.carrier import OUT, Carrier, Hold, Scatter, Sight
from fusion.kinds.level.rate.declared import is_rate, rate_sensors
from fusion.kinds.level.rate.hindsight import CarriedHindsight
from fusion.kinds.level.rate.integral import Integral, Leg
from fusion.kinds.level.rate.scale import Scale
from fusion.kinds.level.running import HALF, TINY, clip, square
from fusion.kinds.level.source import PRECISION, Source
from fusion.trust import wording
from fusion.trust.cusum import Cusum
from fusion.trust.repeats import rounding_variance


@dataclass(slots=True)
class Freeze:
    """A level sensor repeats itself, though its noise is larger than its step."""

    since: float
    repeats: int = 0
    is_stuck: bool = False


@dataclass(slots=True)
class CarriedState:
    unaided: LevelState
    carriers: dict[str, Carrier] = field(default_factory=dict)
    freezes: dict[str, Freeze] = field(default_factory=dict)
    systematic: float = 0.0  # the variance of the level sensors' errors that no filter removes


# It shares the plain level's version, so that either can tell that the other's data is not its own, and not newer.
_PARTS: Final = (CarriedState, Freeze, Carrier, Hold, Scatter, Integral, Leg, RateBank, Reckoning, Scale, Cusum)
METHOD: Final = replace(method.METHOD, parts=(*method.METHOD.parts, *_PARTS))


class CarriedLevel(Estimator):
    def __init__(self, name: str, spec: Estimate, process_noise: float | None, circle: float) -> None:
        super().__init__(name, spec)
        self.rates, self.circle, self.walk = rate_sensors(spec), circle, square(process_noise or 0.0)
        others = {key: sensor for key, sensor in spec.sensors.items() if key not in self.rates}
        self.unaided = LearnedLevel(name, replace(spec, sensors=others), None, None, circle)
        self.member |= self.unaided.member
        self.presence |= self.unaided.presence
        self.members = list(self.member.values())
        self.reported = [member for member in self.members if member.name not in self.unaided.covariates]
        self.state = CarriedState(self.unaided.state)
        self.updates: dict[str, tuple[float, float]] = {}  # what `Carrier.fix` returned at the last instant
        self.restored()

    def objection(self, reading: Observation) -> tuple[str, str] | None:
        if reading.sensor in self.rates:
            return None if is_rate(reading) else super().objection(reading)
        return self.unaided.objection(reading)

    def learn(self, time: float, readings: list[Observation]) -> None:
        carriers: dict[str, Carrier] = self.state.carriers
        rates = {reading.sensor: reading for reading in readings if reading.sensor in carriers}
        for name, reading in rates.items():
            carrier, member = carriers[name], self.member[name]
            carrier.hear(time, *self.rates[name].corrected(reading), member.presence.period(), member.timeout)
        others = [reading for reading in readings if reading.sensor not in carriers]
        self.updates = {}
        if others:
            self._fix(time, others)
        for name, carrier in carriers.items():
            if not (carrier.is_fixed and carrier.is_sound()):  # no evidence, so it keeps no estimate fresh
                self.member[name].presence.usable = -math.inf
        for name, freeze in self.state.freezes.items():
            if freeze.is_stuck:
                self.member[name].presence.usable = freeze.since

    def _fix(self, time: float, readings: list[Observation]) -> None:
        level, before = self.unaided, self.unaided.summarise(time)
        group, _ = self._leading(time)
        trend = group.bank.rate * (time - group.belief.time) if group.bank.filters else 0.0
        level.learn(time, readings)
        after = level.summarise(time)
        group, slope = self._leading(time)
        if before is None or after is None or after.status is Status.STARTING or group.belief.time < time:
            return
        sights = []
        for source in group.live:
            is_sound = source.standing.vote > HALF * source.trust and not source.flatline.is_stuck
            if source.latest.time == time and is_sound and not (source.latest.is_held or source.is_new()):
                own = (source.latest.value - source.offset.mean - group.bank.mean) / (1 + source.frame.slope)
                value = after.value + slope * (own + group.bank.mean + group.belief.shift - group.belief.value)
                if not self._is_frozen(time, source, value):
                    sights.append(_sight(source, value, slope))
        if not sights:
            return
        filtered = 0.0 if level.level.calibration.comparisons else group.bank.variance  # a calibration has its own
        self.state.systematic = max(0.0, square(after.sd) - filtered)
        for name, carrier in self.state.carriers.items():
            member, predicted = self.member[name], before.value + slope * trend
            if carrier.integral.count > 1 and time < carrier.integral.time + member.timeout:
                period = member.presence.period()
                self.updates[name] = carrier.fix(
                    time, sights, predicted, group.bank.interval, self.walk, period, self.circle
                )

    def _leading(self, time: float) -> tuple[Group, float]:
        """The sensors that give the level's quick movements, and the level's slope against theirs."""
        calibrator = self.unaided.calibrator
        if calibrator.leads(time):
            return calibrator.sensors, calibrator.state.slope
        return calibrator.plain_group(time), 1.0

    def _is_frozen(self, time: float, source: Source, value: float) -> bool:
        """A lone sensor has no peer to show that it is stuck, and would put the blame on the rate."""
        freezes, latest, carriers = self.state.freezes, source.latest, self.state.carriers.values()
        noise = min([c.scatters[source.name].variance for c in carriers if source.name in c.scatters], default=0.0)
        if latest.has_changed or not 0 < square(source.step()) < noise:
            freezes.pop(source.name, None)
            return False
        freeze = freezes.setdefault(source.name, Freeze(latest.previous_time))
        freeze.repeats += 1
        if freeze.repeats > 2 * PATIENCE and not freeze.is_stuck:
            gaps = [(nearest_turn(value - mean, 0.0, self.circle), v) for mean, v, _ in self._accounts(time)]
            freeze.is_stuck = bool(gaps) and all(gap * gap > OUT * OUT * (v + noise) for gap, v in gaps)
        return True

    def carrying(self, time: float) -> dict[str, Carrier]:
        carriers = self.state.carriers.items()
        return {name: c for name, c in carriers if self.member[name].is_present(time) and c.is_fixed and c.is_sound()}

    def _accounts(self, time: float) -> list[tuple[float, float, float]]:
        """The level by each rate sensor that can carry it, its variance, and how far that sensor is heeded."""
        return [
            (*carrier.moments(time, self.walk, self.member[name].presence.period()), carrier.share())
            for name, carrier in self.carrying(time).items()
        ]

    def summarise(self, time: float) -> Summary | None:
        unaided, accounts = self.unaided.summarise(time), self._accounts(time)
        if unaided is None or not accounts:
            return unaided
        value, variance, is_agreed = _combined(accounts, self.circle)
        variance += self.state.systematic
        status, reason = Status.OK, None
        if any(m.is_present(time) and m.name not in self.state.freezes for m in self.unaided.reported):
            share = max([share for _, _, share in accounts]) if is_agreed else 0.0
            gap = nearest_turn(unaided.value - value, 0.0, self.circle)
            value += (1 - share) * gap
            variance = share * variance + (1 - share) * (square(unaided.sd or 0.0) + share * gap * gap)
            status, reason = unaided.status, unaided.reason
        elif not is_agreed:
            status, reason = Status.CONFLICT, "the rate sensors disagree, and nothing else can tell which is right"
        value = wrapped(value, self.circle) if self.circle else clip(value, self.lowest, self.highest)
        return Summary(value, math.sqrt(variance), status, reason)

    def assess(self, sensor: str, time: float) -> SensorReport:
        if sensor not in self.rates:
            report, freeze = self.unaided.assess(sensor, time), self.state.freezes.get(sensor)
            if freeze is None or not freeze.is_stuck or report.status is SensorStatus.STUCK:
                return report
            reason = f"has read the same for {wording.duration(time - freeze.since)}, while the rate shows movement"
            return SensorReport(SensorStatus.STUCK, 0.0, report.noise, report.bias, reason, report.gain, report.lag)
        carrier, declared = self.state.carriers[sensor], self.rates[sensor]
        status, reason = carrier.verdict(time, self.circle > 0)
        if not carrier.bank.fixes:
            return SensorReport(status, 0.0)
        learned = carrier.gain()
        gain = declared.gain * (learned or 1.0)
        noise = declared.noise or abs(declared.gain) * math.sqrt(carrier.integral.noise)
        bias = declared.bias + declared.gain * carrier.bias() if carrier.is_sound() else None
        trust = declared.trust * carrier.share() if carrier.is_sound() else 0.0
        return SensorReport(status, trust, noise, bias, reason, gain if learned or gain != 1 else None)

    def unlearn(self, sensor: str) -> None:
        self.state.carriers.pop(sensor, None)
        self.state.freezes.pop(sensor, None)
        for carrier in self.state.carriers.values():
            carrier.scatters.pop(sensor, None)
        self.unaided.unlearn(sensor)
        self.restored()

    def restored(self) -> None:
        carriers = self.state.carriers
        self.state.carriers = {name: carriers.get(name) or Carrier() for name in self.rates}
        self.unaided.state = self.state.unaided
        self.unaided.restored()

    def hindsight(self) -> Hindsight:
        return CarriedHindsight(self)

    def method(self) -> Method:
        return METHOD

    def describe_sensor(self, sensor: str, time: float) -> Physical:
        if sensor in self.rates:
            return super().describe_sensor(sensor, time) | {"since": self.state.carriers[sensor].since()}
        return self.unaided.describe_sensor(sensor, time)

    def describe_belief(self, time: float) -> Physical | None:
        unaided = self.unaided.describe_belief(time)
        return unaided and unaided | (super().describe_belief(unaided["time"]) or {})

    def resume(self, sensors: dict[str, Physical], belief: Physical | None) -> None:
        """A rate's bias is only a first guess, since it is soon learned again."""
        for name, carrier in self.state.carriers.items():
            self.member[name].presence.usable = -math.inf
            if (offset := sensors.get(name, {}).get("offset")) is not None:
                carrier.bank.mixture.bias = (offset - self.rates[name].bias) / self.rates[name].gain
        self.unaided.resume({name: known for name, known in sensors.items() if name not in self.rates}, belief)


def _sight(source: Source, value: float, slope: float) -> Sight:
    least = (
        square(slope) * rounding_variance(source.resolution or source.noise.grain) + square(PRECISION * value) + TINY
    )
    variance, is_stated = square(slope) * source.variance() + TINY, source.latest.stated >= 0
    return Sight(
        source.name, value, variance, least, is_stated, source.confidence() + TINY, source.standing.is_believed
    )


def _combined(accounts: list[tuple[float, float, float]], circle: float) -> tuple[float, float, bool]:
    """Their mean, its variance, and whether most agree. They share their fixes, so no variance is divided."""
    if len(accounts) == 1:
        return accounts[0][0], accounts[0][1], True
    centre = most_central([value for value, _, _ in accounts], circle)
    doubt = min([variance for value, variance, _ in accounts if value == centre])
    gaps = [(nearest_turn(value - centre, 0.0, circle), variance, share) for value, variance, share in accounts]
    near = [(gap, variance, share) for gap, variance, share in gaps if gap * gap <= OUT * OUT * (variance + doubt)]
    is_agreed = 2 * len(near) > len(gaps)
    weighed = [(gap, v, share / v) for gap, v, share in near] if is_agreed else [(gap, v, 1.0) for gap, v, _ in gaps]
    total = sum([weight for _, _, weight in weighed], 0.0)
    mean = sum([gap * (weight / total) for gap, _, weight in weighed], 0.0)
    return centre + mean, sum([(v + square(gap - mean)) * (w / total) for gap, v, w in weighed], 0.0), is_agreed
