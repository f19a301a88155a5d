"""One sensor: what was declared of it, what has been learned, and whether it can be used."""

import math
from dataclasses import dataclass, field
from enum import Enum
from typing import Final

from fusion.engine.member import Member
from fusion.engine.observation import LARGEST_VALUE, Observation, Value
from fusion.engine.spec import Sensor
from fusion.kinds.attitude.inertial import ACCELEROMETER, COMPASS, GRAVITY, GYRO, Inertial
from fusion.kinds.attitude.rotation import DEGREE, ZERO, ZEROS, Rows, Vector, applied, length, minus, rows_plus
from fusion.kinds.attitude.stream import Stream

# A reading stands in for the next one for this many periods.
FRESH_PERIODS: Final = 3.0
# Beyond the widest range of any gyro, and of any accelerometer that is fit for this.
FASTEST: Final = 4000 * DEGREE
STRONGEST: Final = 400 * GRAVITY
# A force or a field of less than this, in any unit, is none.
WEAKEST: Final = 1e-20


class Fault(Enum):
    NONE = "none"
    WRONG_UNIT = "wrong unit"
    STUCK = "stuck"
    OFFSET = "offset"
    NOISY = "noisy"


@dataclass(slots=True)
class Diagnosis:
    """The fault that keeps a sensor out, and the evidence for each sort. Turns are in radians."""

    fault: Fault = Fault.NONE
    since: float = 0.0
    apart: float = 0.0  # from its peers, when it was last too far
    unexplained: Vector = ZERO  # the turn that others saw while it was frozen
    claimed: Vector = ZERO  # how far a gyro says that gravity and the field moved: in sum, and along the way
    claimed_path: float = 0.0
    seen_path: float = 0.0  # how far they did

    def judge(self, time: float, fault: Fault, holds: bool) -> None:
        if holds and self.fault is not fault and self.fault is not Fault.WRONG_UNIT:
            self.fault, self.since = fault, time
        elif not holds and self.fault is fault:
            self.fault = Fault.NONE


@dataclass(slots=True)
class SourceState:
    stream: Stream = field(default_factory=Stream)
    diagnosis: Diagnosis = field(default_factory=Diagnosis)


class Source:
    def __init__(self, member: Member, sensor: Sensor) -> None:
        measures: Inertial = sensor.measures
        self.name, self.member = member.name, member
        self.quantity: str = measures.quantity
        self.is_gyro, self.is_accelerometer = self.quantity == GYRO, self.quantity == ACCELEROMETER
        self.mounting: Rows = rows_plus(ZEROS, measures.mounting(), 1 / (sensor.gain or 1.0))
        self.trust: float = 1.0 if sensor.trust is None else sensor.trust
        self.declared_noise: float | None = sensor.noise
        self.stream, self.diagnosis = Stream(), Diagnosis()

    def bind(self, state: SourceState) -> None:
        self.stream, self.diagnosis = state.stream, state.diagnosis

    def objection(self, value: Value) -> tuple[str, str] | None:
        if isinstance(value, str):
            return "not a number", repr(value)
        if not isinstance(value, tuple) or len(value) != 3:
            return "wrong length", f"{value} is not three numbers: x, y and z"
        size = length((value[0], value[1], value[2]))
        if not size <= LARGEST_VALUE:
            return "not finite", repr(value)
        if self.is_gyro:
            if size > FASTEST:
                return "out of range", f'{size:.3g} rad/s is beyond any gyro; if it is in degrees, give it unit = "°/s"'
        elif size < WEAKEST:
            return "out of range", "all three numbers are 0, which points nowhere"
        elif self.is_accelerometer and size > STRONGEST:
            return "out of range", f"{size:.3g} m/s² is beyond any accelerometer; give its `unit` or `gain`"
        return None

    def hear(self, reading: Observation) -> None:
        given, stream = reading.value, self.stream
        assert isinstance(given, tuple)
        value = applied(self.mounting, (given[0], given[1], given[2]))
        if self.is_gyro:
            stream.clipping.watch(reading.time, stream.time, value, stream.latest)
        stream.hear(reading.time, value, self.trust * reading.trust)

    def period(self) -> float:
        return self.member.presence.period()

    def noise(self) -> float:
        return math.sqrt(self.stream.noise_variance) if self.declared_noise is None else self.declared_noise

    def value(self) -> Vector:
        return minus(self.stream.latest, self.stream.offset)

    def is_sound(self) -> bool:
        return self.diagnosis.fault is Fault.NONE

    def is_fresh(self, time: float) -> bool:
        return time - self.stream.time <= FRESH_PERIODS * self.period()

    def is_clipped(self) -> bool:
        return self.stream.clipping.ended == self.stream.time


class Sources:
    """An estimate's sensors. Each sort is in order of name, so that their order in a file cannot matter."""

    def __init__(self, sources: list[Source]) -> None:
        self.named = {source.name: source for source in sources}
        ordered = [self.named[name] for name in sorted(self.named)]
        self.gyros = [source for source in ordered if source.is_gyro]
        self.accelerometers = [source for source in ordered if source.is_accelerometer]
        self.compasses = [source for source in ordered if source.quantity == COMPASS]

    def witnesses(self) -> list[Source]:
        """An accelerometer and a compass, to show how the body turned in the last step."""
        return usable(self.accelerometers)[:1] + usable(self.compasses)[:1]


def heard(sources: list[Source]) -> list[Source]:
    """Those that had readings in the last step."""
    return [source for source in sources if source.stream.count]


def usable(sources: list[Source]) -> list[Source]:
    return [source for source in heard(sources) if source.is_sound()]
