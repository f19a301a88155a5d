"""What the kinds with a vector state share: weighing an instant's readings, ⊕, and the verdicts on sensors."""

import math
from abc import abstractmethod
from typing import Final, TypeAlias

from mypy_extensions import mypyc_attr

from fusion.engine.estimator import Estimator
from fusion.engine.observation import LARGEST_VALUE, Observation
from fusion.engine.record import SensorReport, SensorStatus
from fusion.engine.spec import Estimate, Sensor
from fusion.filtering.belief import Belief, Matrix, Row, decorrelate, diagonal, factor
from fusion.filtering.motion import Agility
from fusion.trust import wording
from fusion.trust.consensus import median
from fusion.trust.outliers import GATE_SQUARED, inlier_weight
from fusion.trust.witness import BELIEVED, Witness

# Less confidence than this changes no digit that anyone reads.
_NEGLIGIBLE: Final = 1e-9
# A reading that alone decides its own prediction, to within this share, has no peer to be judged by.
_UNCHECKED: Final = 1e-6

# How a sensor that reads above the others is described, and one that reads below, with a place for the duration.
Senses: TypeAlias = tuple[str, str]
AWAY: Final[Senses] = ("away from the others for {}", "away from the others for {}")


class Terms:
    """What was declared of a sensor, with the defaults filled in."""

    def __init__(self, sensor: Sensor) -> None:
        self.trust = 1.0 if sensor.trust is None else float(sensor.trust)
        self.gain = float(sensor.gain or 1.0)
        self.resolution = float(sensor.resolution or 0.0)
        self.noise = None if sensor.noise is None else float(sensor.noise)
        self.bias = None if sensor.bias is None else float(sensor.bias)
        self.accuracy = None if sensor.accuracy is None else float(sensor.accuracy)
        self.reference = bool(sensor.reference)

    def calibrated(self, value: float) -> float:
        return (value - (self.bias or 0.0)) / self.gain

    def noise_of(self, reading: Observation, size: int) -> Matrix | None:
        """The covariance of a reading, if it or its sensor declares one."""
        if reading.covariance is not None:
            return [list(line[:size]) for line in reading.covariance[:size]]
        sd = self.noise if reading.sd is None else reading.sd
        return None if sd is None else diagonal([sd * sd] * size)


class Testimony:
    """A reading as independent rows, linearised at the prior. `residuals` and `doubts` leave its own voice out."""

    def __init__(self, sensor: str, witness: Witness, values: list[float], rows: list[Row], trust: float) -> None:
        self.sensor = sensor
        self.witness = witness
        self.values = values
        self.rows = rows
        self.trust = trust
        self.weight = 1.0
        self.variances: list[float] = []
        self.residuals: list[float] = []
        self.doubts: list[float] = []

    def surprise(self) -> float:
        worst = 0.0
        for index, residual in enumerate(self.residuals):
            variance = self.variances[index] + self.doubts[index]
            if residual:
                worst = max(worst, residual * residual / variance if variance else math.inf)
        return worst

    def confidence(self) -> float:
        confidence = 0.0 if self.witness.stuck else self.trust * self.weight * self.witness.standing()
        return confidence if confidence > _NEGLIGIBLE else 0.0


def numbers(reading: Observation) -> list[float]:
    value = reading.value
    return [value] if isinstance(value, float) else list(value) if isinstance(value, tuple) else []


@mypyc_attr(allow_interpreted_subclasses=True)
class Tracker(Estimator):
    """An extended Kalman filter in which each reading has the confidence that its sensor has earned."""

    def __init__(self, name: str, spec: Estimate) -> None:
        super().__init__(name, spec)
        self.learns = bool(spec.learn)
        self.terms = {sensor: Terms(declared) for sensor, declared in spec.sensors.items()}

    @abstractmethod
    def witnesses(self) -> dict[str, Witness]:
        """The part of `state` that holds them."""

    @abstractmethod
    def spare(self, sensor: str, others: list[str]) -> int:
        """Below 0 if the others cannot check this sensor, 0 if they just can, and above if they check each other."""

    def vector_objection(self, reading: Observation, sizes: list[int], has_noise: bool) -> tuple[str, str] | None:
        if isinstance(reading.value, str):
            return "not a number", repr(reading.value)
        parts = numbers(reading)
        for part in parts:
            if not abs(part) <= LARGEST_VALUE:
                return "not finite", repr(reading.value)
        if len(parts) not in sizes:
            return "wrong length", f"{parts} has {len(parts)}; this sensor reads {' or '.join(map(str, sizes))}"
        covariance = reading.covariance
        if covariance is not None:
            if len(covariance) not in sizes or any(len(line) != len(covariance) for line in covariance):
                return "bad covariance", f"it must be {sizes[0]}×{sizes[0]}, as a list of rows"
            if not all(abs(entry) <= LARGEST_VALUE for line in covariance for entry in line):
                return "bad covariance", "it must be finite"
            try:
                factor([list(line) for line in covariance])
            except ValueError as error:
                return "bad covariance", str(error)
        elif not (self.learns or has_noise or reading.sd is not None):
            return "no sd", "with `learn` off, give the sensor a `noise` or each reading an `sd`"
        return None

    def live(self, time: float) -> list[str]:
        """The sensors that have given a usable reading within their timeout."""
        return [member.name for member in self.members if time < member.presence.usable + member.timeout]

    def testimony(
        self, name: str, trust: float, values: list[float], rows: list[Row], noise: Matrix | None, belief: Belief
    ) -> Testimony:
        """With no `noise`, the sensor's witness must hold a guess at it."""
        witness = self.witnesses()[name]
        variances: list[float] = []
        if noise is not None:
            rows, variances = (rows, noise[0]) if len(rows) == 1 else decorrelate(rows, noise)
        testimony = Testimony(name, witness, values, rows, trust)
        for index, part in enumerate(witness.parts):
            row = rows[index]
            variance = variances[index] if variances else part.learned(self.terms[name].resolution)
            # An exact reading is still judged by some scale: the rounding of its own digits.
            part.usual = variance or max(math.ulp(values[index]), 1 / LARGEST_VALUE) ** 2
            discord = part.shift.mean * part.shift.mean if witness.disputed else 0.0
            testimony.variances.append(part.noise.variance(part.usual) + discord)
            testimony.residuals.append(row.residual)
            testimony.doubts.append(belief.variance_of(row) + row.slack)
        return testimony

    def combine(self, testimonies: list[Testimony], belief: Belief, agility: Agility | None = None) -> None:
        """⊕: all are linearised at the prior and add their information to it, so their order cannot matter."""
        if self.learns:
            for testimony in testimonies:
                testimony.weight = inlier_weight(testimony.surprise())
            if len(testimonies) > 1:
                self._cross_examine(testimonies, belief)
        _absorb(testimonies, belief, agility)

    def _cross_examine(self, testimonies: list[Testimony], prior: Belief) -> None:
        """Judges each reading by its simultaneous peers too, who may know far more than the prior."""
        for _ in testimonies:
            posterior = prior.copy()
            _absorb(testimonies, posterior, None)
            moved = [after - prior.mean[index] for index, after in enumerate(posterior.mean)]
            for testimony in testimonies:
                confidence = testimony.confidence()
                for index, row in enumerate(testimony.rows):
                    # Taking a reading back out divides its residual and doubt by 1 − leverage.
                    doubt = posterior.variance_of(row)
                    kept = 1 - doubt / (testimony.variances[index] / confidence + row.slack) if confidence else 1.0
                    if kept > _UNCHECKED:
                        testimony.residuals[index] = (row.residual - row.along(moved)) / kept
                        testimony.doubts[index] = doubt / kept + row.slack
            believed = [
                testimony for testimony in testimonies if testimony.weight >= BELIEVED and testimony.confidence()
            ]
            if len(believed) < 2 or all(testimony.surprise() <= GATE_SQUARED for testimony in believed):
                return
            worst = max(believed, key=Testimony.surprise)
            if self.terms[worst.sensor].reference or self.spare(worst.sensor, [t.sensor for t in believed]) < 1:
                return
            worst.weight = inlier_weight(worst.surprise())

    def judge(self, time: float, testimonies: list[Testimony]) -> str | None:
        """Lets each witness learn, and decides what a raised suspicion means. Names a sensor just set aside."""
        for testimony in testimonies:
            witness, name = testimony.witness, testimony.sensor
            residuals, doubts = testimony.residuals, testimony.doubts
            frozen = witness.watch_repeats(time, testimony.values, residuals, doubts)
            witness.stuck = frozen and (witness.stuck or self.spare(name, self.sound(time)) >= 0)
            witness.hear(time, residuals, doubts, testimony.weight, self._crowd(name, witness))
        suspects = [t for t in testimonies if t.witness.offset.raised and t.witness.is_sound()]
        if not suspects:
            return None
        worst = max(suspects, key=Testimony.surprise)
        self._try(time, worst.sensor)
        return worst.sensor if worst.witness.aside else None

    def _crowd(self, sensor: str, witness: Witness) -> float:
        """When all the sensors are restless, it is the motion that has changed."""
        if not any(part.noise.noisy.evidence for part in witness.parts):
            return 1.0
        return median([other.unrest() for name, other in self.witnesses().items() if name != sensor] or [1.0])

    def sound(self, time: float) -> list[str]:
        return [name for name in self.live(time) if self.witnesses()[name].is_sound()]

    def _try(self, time: float, sensor: str) -> None:
        witnesses, sound = self.witnesses(), self.sound(time)
        witness, spare = witnesses[sensor], self.spare(sensor, sound)
        others = [witnesses[name] for name in sound if name != sensor]
        if spare < 0 or self.terms[sensor].reference:
            return
        alone_jumped = witness.jumped and not witness.disputed and not any(other.objections for other in others)
        if spare > 0 or alone_jumped or any(self.terms[name].reference for name in sound):
            witness.aside, witness.disputed = True, False
            # It had pulled the belief along, and so made the others look wrong.
            for other in others:
                if not other.jumped:
                    other.acquit()
        else:
            witness.disputed = True

    def dispute(self, time: float) -> tuple[str, list[str]] | None:
        """The reason for a conflict, and the sensors that it is about."""
        witnesses = self.witnesses()
        if not any(witness.disputed for witness in witnesses.values()):
            return None
        sound = self.sound(time)
        names = [name for name in sound if witnesses[name].disputed and self.spare(name, sound) >= 0]
        return (f"{', '.join(sound)} disagree, and too few are left to outvote one", names) if names else None

    def report(self, sensor: str, time: float, unit: str | None, bias: float | None, senses: Senses) -> SensorReport:
        """`bias` is what has been calibrated away."""
        witness, declared = self.witnesses()[sensor], self.terms[sensor]
        trust, usual, now = declared.trust, 0.0, 0.0
        for part in witness.parts:
            usual += part.usual
            now += part.noise.variance(part.usual)
        if not (self.learns and usual):
            return SensorReport(SensorStatus.OK, trust, declared.noise, declared.bias)
        noise = math.sqrt(now / len(witness.parts))
        if witness.stuck:
            lasted = wording.duration(time - max([part.repeats.since for part in witness.parts]))
            reason = f"has given the same reading for {lasted} while the others saw a change"
            return SensorReport(SensorStatus.STUCK, 0.0, noise, bias, reason)
        if witness.aside:
            shift, lasted = witness.shift(), wording.duration(time - witness.offset.since)
            reason = f"has read {wording.size(shift, unit)} " + (senses[0] if shift > 0 else senses[1]).format(lasted)
            status = SensorStatus.OFFSET if witness.jumped else SensorStatus.DRIFTING
            return SensorReport(status, trust * witness.standing(), noise, (bias or 0.0) + shift, reason)
        trust *= (1 - witness.reliability.spike_rate) * usual / now
        if witness.is_noisy():
            before = wording.size(math.sqrt(usual / len(witness.parts)), unit)
            reason = f"scatters by {wording.size(noise, unit)}, where {before} is usual"
            return SensorReport(SensorStatus.NOISY, trust, noise, bias, reason)
        return SensorReport(SensorStatus.OK, trust, noise, bias)


def _absorb(testimonies: list[Testimony], belief: Belief, agility: Agility | None) -> None:
    prior = belief.mean.copy()
    for testimony in testimonies:
        confidence = testimony.confidence()
        if not confidence:
            continue
        for index, row in enumerate(testimony.rows):
            residual = row.residual - (row.along(belief.mean) - row.along(prior))
            spread, variance = belief.absorb(row, residual, testimony.variances[index] / confidence + row.slack)
            if agility is not None:
                agility.learn(row, residual, spread, variance)
