"""An estimate of estimates: the latest record of each source, fused by covariance intersection.

A record sums up all that its source has seen, so it replaces that source's last one and nothing accumulates.
"""

import math
from dataclasses import asdict, dataclass, field, replace
from itertools import combinations
from typing import Any, Final

from fusion.engine.estimator import Estimator, Summary
from fusion.engine.fields import Fields, place, scalar
from fusion.engine.observation import LARGEST_VALUE, Observation, Provenance
from fusion.engine.record import Record, SensorReport, SensorStatus, Status
from fusion.engine.spec import Estimate, require_positive
from fusion.engine.stored import Method, Physical
from fusion.filtering.angles import wrapped
from fusion.filtering.geodesy import to_geodetic, to_local
from fusion.kinds.records.intersection import Matrix, Vector, applied, distance, intersect, inverted, weighted_sum
from fusion.trust import wording

# By the number of dimensions: the standard deviations by which two honest sources differ once in 15,000 records.
AGREEMENT: Final = {1: 4.0, 2: 4.4, 3: 4.7}
# Records over which a source's movement is averaged: enough to steady it, few enough to follow a change of pace.
MOVEMENT_MEMORY: Final = 10
# The least variance, as a share of the whole and outright, so that an exact source can still be inverted.
_ROUNDING: Final = 1e-12
_LEAST_VARIANCE: Final = LARGEST_VALUE**-2
_SOUND: Final = (Status.OK.value, Status.DEGRADED.value)


@dataclass(frozen=True, slots=True, kw_only=True)
class Intersection:
    """`name` is the kind of the sources. An angle comes round after `turn`; only a position has `dimensions` over 1."""

    name: str = "level"
    dimensions: int = 1
    turn: float | None = None
    process_noise: float | None = None

    def __post_init__(self) -> None:
        require_positive(self, "process_noise", or_zero=True)

    def fields(self, spec: Estimate) -> Fields:
        return scalar(spec.unit, self.turn) if self.dimensions == 1 else place(self.dimensions, spec.unit, False)

    def estimator(self, name: str, spec: Estimate) -> Estimator:
        return IntersectionEstimator(name, spec, self)


@dataclass(slots=True)
class Held:
    """A source's latest record. `pace` is its unforeseen squared change per second, seen over gaps of `gap`."""

    time: float
    value: list[float]
    covariance: list[list[float]]
    trust: float
    provenance: Provenance
    withdrawn: bool = False
    changes: int = 0
    pace: float = 0.0
    gap: float = 0.0


@dataclass(slots=True)
class _Verdict:
    summary: Summary | None = None
    unit: str | None = None
    reports: dict[str, SensorReport] = field(default_factory=dict)


class IntersectionEstimator(Estimator):
    state: dict[str, Held]

    def __init__(self, name: str, spec: Estimate, settings: Intersection) -> None:
        super().__init__(name, spec)
        self.settings = settings
        self._geodetic_fields = place(settings.dimensions, spec.unit, on_earth=True)
        self.state = {}
        self._verdict = _Verdict()

    def objection(self, reading: Observation) -> tuple[str, str] | None:
        size, value, provenance = self.settings.dimensions, reading.value, reading.provenance
        if provenance is not None and provenance.kind not in (None, self.kind):
            return "wrong kind", f"the record's kind is {provenance.kind!r}, and this estimate's is {self.kind!r}"
        if size == 1:
            if (objection := super().objection(reading)) is not None:
                return objection
        elif not isinstance(value, tuple) or len(value) != size:
            return "wrong length", f"{value!r} is not {size} numbers; see `dimensions`"
        elif not all(abs(part) <= LARGEST_VALUE for part in value):
            return "not finite", repr(value)
        covariance = self._covariance(reading)
        if covariance is None:
            return "no sd", "beside records, a sensor needs a `noise`, or an `sd` with each reading"
        if not inverted(covariance)[0]:
            return "bad covariance", f"it must be {size}×{size} and positive semi-definite"
        return None

    def _covariance(self, reading: Observation) -> list[list[float]] | None:
        sensor, size = self.spec.sensors[reading.sensor], self.settings.dimensions
        given: Matrix | None = reading.covariance
        if given is None:
            sd = sensor.noise if reading.sd is None else reading.sd
            if sd is None:
                return None
            given = _widened([[0.0] * size] * size, sd * sd)
        if len(given) != size or not all(len(r) == size and all(abs(c) <= LARGEST_VALUE**2 for c in r) for r in given):
            return [[0.0]]
        floor = _ROUNDING * _trace(given) * (size > 1) + _LEAST_VARIANCE
        symmetric = weighted_sum([0.5, 0.5], [given, list(zip(*given, strict=True))])
        return _widened(symmetric, floor + (sensor.accuracy or 0.0) ** 2)

    def update(self, time: float, readings: list[Observation]) -> None:
        for reading in readings:
            if reading.value is None and (reading.provenance or reading.offline) and reading.sensor in self.state:
                self.state[reading.sensor].withdrawn = True
        super().update(time, readings)
        self.retime()

    def learn(self, time: float, readings: list[Observation]) -> None:
        latest: dict[str, Held] = {}
        for reading in readings:
            value: Any = reading.value
            declared = self.spec.sensors[reading.sensor].trust
            held = Held(
                reading.time,
                list(value) if isinstance(value, tuple) else [float(value)],
                self._covariance(reading) or [],
                reading.trust * (1.0 if declared is None else declared),
                reading.provenance or Provenance(),
            )
            # Of a record and its revisions, which share a time, the narrowest has seen the most.
            rival = latest.get(reading.sensor)
            if rival is None or (held.time, -_trace(held.covariance)) > (rival.time, -_trace(rival.covariance)):
                latest[reading.sensor] = held
        for sensor, held in latest.items():
            last = self.state.get(sensor)
            if last is not None and last.provenance.geodetic == held.provenance.geodetic and self.spec.learn:
                gap = held.time - last.time
                surprise = max(part * part for part in self._offset(last, held.time, held))
                held.changes = min(last.changes + 1, MOVEMENT_MEMORY)
                held.pace = last.pace + (surprise / gap - last.pace) / held.changes
                held.gap = last.gap + (gap - last.gap) / held.changes
            self.state[sensor] = held

    def _offset(self, held: Held, time: float, origin: Held) -> list[float]:
        """Where a source expects to be at `time`, measured from `origin`'s value."""
        turn = self.settings.turn
        if held.provenance.geodetic:
            offset = to_local(held.value, [*origin.value, 0.0][:3], len(held.value))
        else:
            offset = [own - other for own, other in zip(held.value, origin.value, strict=True)]
        if turn is not None:
            return [math.remainder(offset[0], turn)]
        velocity = held.provenance.velocity or [0.0] * len(offset)
        return [part + speed * (time - held.time) for part, speed in zip(offset, velocity, strict=True)]

    def _value(self, offset: Vector, origin: Held) -> list[float]:
        if origin.provenance.geodetic:
            return to_geodetic(list(offset), [*origin.value, 0.0][:3])
        value = [own + part for own, part in zip(origin.value, offset, strict=True)]
        turn = self.settings.turn
        return value if turn is None else [wrapped(value[0], turn)]

    def _aged(self, held: Held, time: float) -> Matrix:
        """A record grows vaguer as a random walk would, and past its usual gap as steady movement would."""
        age = time - held.time
        if self.settings.process_noise is not None:
            growth = self.settings.process_noise**2 * age
        else:
            model = held if held.changes else max(self.state.values(), key=lambda other: (other.pace, other.gap))
            growth = model.pace * age * max(1.0, age / model.gap) if model.changes else 0.0
        widened = _widened(held.covariance, min(growth, LARGEST_VALUE**2))
        return weighted_sum([1 / max(held.trust, _ROUNDING)], [widened])

    def retime(self) -> None:
        """A record says when it expires."""
        super().retime()
        for member in self.members:
            held = self.state.get(member.name)
            if held and held.provenance.lifetime is not None and self.spec.sensors[member.name].timeout is None:
                member.timeout = max(0.0, held.provenance.lifetime - (member.presence.usable - held.time))
                member.floor = 0.0

    def record(self, time: float) -> Record:
        self._verdict = self._judge(time)
        record = super().record(time)
        if record.details.get("frame") == "geodetic":  # which only the sources' records can tell
            record.fields = self._geodetic_fields
        return record if record.unit is not None else replace(record, unit=self._verdict.unit)

    def summarise(self, time: float) -> Summary | None:
        return self._verdict.summary

    def assess(self, sensor: str, time: float) -> SensorReport:
        return self._verdict.reports.get(sensor) or SensorReport(SensorStatus.OK, 0.0)

    def unlearn(self, sensor: str) -> None:
        self.state.pop(sensor, None)

    def method(self) -> Method:
        return Method(1, (Held, Provenance))

    def describe_sensor(self, sensor: str, time: float) -> Physical:
        held = self.state.get(sensor)
        if held is None or held.withdrawn:
            return {}
        record = {"time": held.time, "value": held.value, "covariance": held.covariance, "trust": held.trust}
        return {"record": record | asdict(held.provenance)}

    def describe_belief(self, time: float) -> Physical | None:
        return None  # it follows from the records

    def resume(self, sensors: dict[str, Physical], belief: Physical | None) -> None:
        for sensor, known in sensors.items():
            if record := known.get("record"):
                velocity = record["velocity"] and tuple(record["velocity"])
                said = [record[key] for key in ("kind", "unit", "status", "lifetime")]
                provenance = replace(
                    Provenance(*said), via=tuple(record["via"]), velocity=velocity, geodetic=record["geodetic"]
                )
                self.state[sensor] = Held(
                    record["time"], record["value"], record["covariance"], record["trust"], provenance
                )

    def _usable(self, time: float, verdict: _Verdict) -> dict[str, Held]:
        """The sources that are current, comparable and, if any are, sound. Reports on the others."""
        timeouts = self.timeouts()
        current: dict[str, Held] = {}
        for name, held in sorted(self.state.items()):
            if held.withdrawn or time >= self.presence[name].usable + timeouts[name]:
                verdict.reports[name] = SensorReport(SensorStatus.STALE, 0.0, reason="has no current value")
                continue
            unit = self.spec.unit or held.provenance.unit
            first = next(iter(current.values()), held)
            if held.provenance.geodetic != first.provenance.geodetic:
                reason = "is in another frame than the others: latitude and longitude cannot be fused with local metres"
            elif unit is not None and verdict.unit not in (None, unit):
                reason = f"is in {unit} while others are in {verdict.unit}; give this estimate a `unit`"
            else:
                current[name], verdict.unit = held, verdict.unit or unit
                continue
            verdict.reports[name] = SensorReport(SensorStatus.INVALID, 0.0, reason=reason)
        sound = {name: held for name, held in current.items() if held.provenance.status in _SOUND}
        for name, held in current.items():
            if sound and name not in sound and held.provenance.status != Status.STARTING.value:
                verdict.reports[name] = SensorReport(SensorStatus.NOISY, 0.0, reason="does not vouch for its own value")
        return sound or current

    def _judge(self, time: float) -> _Verdict:
        verdict = _Verdict()
        sources = self._usable(time, verdict)
        if not sources:
            return verdict
        covariances = {name: self._aged(held, time) for name, held in sources.items()}
        peers = self._agreeing(sources, covariances, time)
        majority = [name for name in sources if 2 * len(peers[name]) > len(sources)]
        agreed = bool(majority) and all(peers[name].issuperset(majority) for name in majority)
        used = majority if agreed else list(sources)
        origin = min((sources[name] for name in used), key=lambda held: _trace(held.covariance))
        offsets = {name: self._offset(held, time, origin) for name, held in sources.items()}
        mean, covariance, shares = intersect([offsets[name] for name in used], [covariances[name] for name in used])

        for name, held in sources.items():
            gap = [own - fused for own, fused in zip(offsets[name], mean, strict=True)]
            if self.settings.turn is not None:
                gap = [math.remainder(gap[0], self.settings.turn)]
            noise, bias = math.sqrt(_trace(held.covariance) / len(gap)), gap[0] if len(gap) == 1 else None
            if name in used:
                verdict.reports[name] = SensorReport(SensorStatus.OK, held.trust, noise, bias)
            else:
                reason = f"is {wording.size(math.hypot(*gap), verdict.unit)} from the others, which agree"
                verdict.reports[name] = SensorReport(SensorStatus.OFFSET, 0.0, noise, bias, reason)
            if not agreed:  # P + δδᵀ has the source within one standard deviation
                floor = _ROUNDING * sum(part * part for part in gap)
                covariance = weighted_sum([1, 1], [_widened(covariance, floor), [[a * b for b in gap] for a in gap]])
        summary = self._summary(self._value(mean, origin), covariance, shares, [sources[name] for name in used])
        if not agreed:
            summary = replace(summary, status=Status.CONFLICT, reason="the sources differ by more than their sd allows")
        via = sorted({topic for held in sources.values() for topic in held.provenance.via})
        verdict.summary = replace(summary, details={**(summary.details or {}), "via": tuple(via)})
        return verdict

    def _agreeing(self, sources: dict[str, Held], covariances: dict[str, Matrix], time: float) -> dict[str, set[str]]:
        """For each source, those that it agrees with, itself included."""
        peers = {name: {name} for name in sources}
        for one, other in combinations(sources, 2):
            ends = [self._offset(sources[name], time, sources[one]) for name in (one, other)]
            difference = [a - b for a, b in zip(*ends, strict=True)]
            spread = weighted_sum([1, 1], [covariances[one], covariances[other]])
            if distance(difference, spread) <= AGREEMENT[len(difference)]:
                peers[one].add(other)
                peers[other].add(one)
        return peers

    def _summary(self, value: list[float], covariance: Matrix, shares: Vector, used: list[Held]) -> Summary:
        statuses = {held.provenance.status for held in used}
        status, reason = Status.OK, None
        if statuses == {Status.STARTING.value}:
            status, reason = Status.STARTING, "every source is still starting"
        elif statuses.isdisjoint(_SOUND):
            status, reason = Status.CONFLICT, "no source vouches for its own value"
        sd = tuple(math.sqrt(covariance[i][i]) for i in range(len(value)))
        if len(value) == 1:
            return Summary(value[0], sd[0], status, reason)
        moving = [(share, held.provenance.velocity) for share, held in zip(shares, used, strict=True)]
        known = [(share, velocity) for share, velocity in moving if velocity is not None and share > 0]
        total = sum(share for share, _ in known)
        velocities = list(zip(*(velocity for _, velocity in known), strict=True))
        details = {
            "velocity": tuple(applied(velocities, [share / total for share, _ in known])) or None,
            "covariance": tuple(map(tuple, covariance)),
            "frame": "geodetic" if used[0].provenance.geodetic else "local",
        }
        return Summary(tuple(value), sd, status, reason, details)


def _trace(matrix: Matrix) -> float:
    return sum(matrix[i][i] for i in range(len(matrix)))


def _widened(matrix: Matrix, variance: float) -> list[list[float]]:
    return [[entry + variance * (i == j) for j, entry in enumerate(row)] for i, row in enumerate(matrix)]
