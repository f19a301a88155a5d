"""One sensor of a level: what its owner declared, and what has been learned of it."""

import math
from dataclasses import dataclass, field
from typing import Final

from mypy_extensions import mypyc_attr

from fusion.engine.member import Member
from fusion.engine.observation import LARGEST_VALUE, Observation
from fusion.engine.spec import Sensor
from fusion.kinds.level.flatline import Flatline
from fusion.kinds.level.health import Health
from fusion.kinds.level.lag import Lag
from fusion.kinds.level.noise import Noise
from fusion.kinds.level.offset import Dissent, Offset
from fusion.kinds.level.regression import COVARIATE_REACH
from fusion.kinds.level.roughness import Roughness
from fusion.kinds.level.running import HALF, TINY, clip, square
from fusion.trust.repeats import rounding_variance

# Two numbers that differ by less than this share are the same but for arithmetic, and no reading is more exact.
PRECISION: Final = 1e-12
# Readings that give the first guess of a sensor's noise and offset. With its noise stated or within a deadband, only
# its offset must be guessed.
OPENING: Final = 5
SHORT_OPENING: Final = 3
# Noise leaves two sensors level with each other to within this share of it, as a real change in one does not.
LEVEL_WITH: Final = 1 / 3


@mypyc_attr(native_class=False)
@dataclass(frozen=True, slots=True)
class Covariate:
    """As a sensor's `measures`: it reads another quantity, on which the errors of the level's sensors depend."""


@mypyc_attr(native_class=False)
@dataclass(frozen=True, slots=True)
class Effect:
    """A sensor reads `effect` more for each unit by which a covariate is above `usual`, about which that has `sd`."""

    covariate: str
    effect: float
    usual: float
    sd: float


@mypyc_attr(native_class=False)
@dataclass(frozen=True, slots=True)
class Affected:
    """As a sensor's `measures`: it reads the level, with these known effects on top."""

    effects: tuple[Effect, ...]


@dataclass(slots=True)
class Latest:
    """The last reading, with the declared bias and gain removed."""

    value: float = 0.0
    raw: float = 0.0
    opening: list[float] = field(default_factory=list)  # the last three values, while the sensor is new
    time: float = -math.inf
    previous_time: float = -math.inf
    count: int = 0
    lowest: float = math.inf  # of all so far
    highest: float = -math.inf
    missed: int = 0  # instants since
    trust: float = 1.0
    stated: float = -1.0  # the variance that it came with, if not negative
    has_changed: bool = False
    is_held: bool = False  # it was not sent again, but the sensor's silence means the same


@dataclass(slots=True)
class Standing:
    """A sensor's say at the last instant."""

    is_live: bool = False
    is_believed: bool = True  # its last reading was taken as true
    soundness: float = 1.0  # the chance that it is sound, given that some sensor is
    vote: float = 1.0  # that times its trust, as a share of the greatest
    voice: float = 0.0  # the vote that it keeps while it is only just out of line
    view: float = 0.0  # where it puts the level, less the filter's
    heard: float = 0.0  # the group's counts of readings and of changes, when it last spoke
    moved: float = 0.0


@dataclass(slots=True)
class Frame:
    """The baseline's error at the present level, and gain − 1, both relative to the group."""

    base: float = 0.0
    slope: float = 0.0


@dataclass(slots=True)
class Track:
    latest: Latest = field(default_factory=Latest)
    standing: Standing = field(default_factory=Standing)
    noise: Noise = field(default_factory=Noise)
    roughness: Roughness = field(default_factory=Roughness)
    offset: Offset = field(default_factory=Offset)
    dissent: Dissent = field(default_factory=Dissent)
    frame: Frame = field(default_factory=Frame)
    flatline: Flatline = field(default_factory=Flatline)
    health: Health = field(default_factory=Health)
    lag: Lag = field(default_factory=Lag)


class Source:
    def __init__(self, member: Member, sensor: Sensor, trust: float, is_angle: bool, track: Track) -> None:
        self.name, self.member = member.name, member
        self.trust = trust if sensor.trust is None else sensor.trust
        self.bias, self.gain = sensor.bias or 0.0, sensor.gain or 1.0
        self.effects: list[Effect] = list(sensor.measures.effects) if isinstance(sensor.measures, Affected) else []
        self.effect = 0.0  # their sum, at the instant that is being learned
        self.declared = -1.0 if sensor.noise is None else self._variance_of(sensor.noise)
        self.accuracy, self.tolerance = sensor.accuracy or 0.0, sensor.tolerance or 0.0
        self.deadband = (sensor.deadband or 0.0) / self.gain
        self.resolution = (sensor.resolution or 0.0) / self.gain
        self.is_anchor = sensor.bias is not None
        self.is_angle, self.is_reference = is_angle, member.is_reference
        self.is_silenced = False  # by hindsight, which knows that it is more than just out of line
        self.has_known_gain = sensor.gain is not None or is_angle
        self.opening = SHORT_OPENING if self.deadband else OPENING
        self.offered = 0.0  # the value of the reading that is being learned
        # Worked out anew in each instant: the last reading as one of the signal, and its variance; and what it
        # brings to the pool, with what vote.
        self.aligned = self.doubt = 0.0
        self.pooled = self.weight = 0.0
        self.news = 0.0  # between reviews: the change in its reading that the signal's rate does not explain
        self.adopt(track)

    def adopt(self, track: Track) -> None:
        self.track, self.roughness, self.lag = track, track.roughness, track.lag
        self.latest, self.standing, self.noise, self.offset = track.latest, track.standing, track.noise, track.offset
        self.dissent, self.frame, self.flatline, self.health = track.dissent, track.frame, track.flatline, track.health

    def corrected(self, raw: float) -> float:
        return clip((raw - self.bias - self.effect) / self.gain, -LARGEST_VALUE, LARGEST_VALUE)

    def affected(self, covariates: dict[str, float]) -> tuple[float, float]:
        """What they add to a reading, and the variance that one which is silent or far from usual adds to the level."""
        total = doubt = 0.0
        for known in self.effects:
            gap, reach = covariates[known.covariate] - known.usual, COVARIATE_REACH * known.sd
            total += 0.0 if math.isnan(gap) else known.effect * clip(gap, -reach, reach)
            doubt += square(known.effect * (known.sd if math.isnan(gap) else max(0.0, abs(gap) - reach)) / self.gain)
        return total, doubt

    def offer(self, reading: Observation) -> None:
        assert isinstance(reading.value, float)
        self.offered, self.latest.trust = reading.value, reading.trust
        self.latest.stated = self.declared if reading.sd is None else self._variance_of(reading.sd)

    def hear(self, time: float, value: float, change: float) -> float:
        """Takes the reading that was offered, as `value`. Returns the size of the change, if there is one."""
        latest = self.latest
        latest.has_changed = latest.count > 0 and change > PRECISION * abs(value)
        latest.value, latest.raw = value, self.offered
        latest.lowest, latest.highest = min(latest.lowest, value), max(latest.highest, value)
        latest.previous_time, latest.time = latest.time, time
        latest.count, latest.missed, latest.is_held = latest.count + 1, 0, False
        if latest.opening or self.is_new():
            latest.opening = [*latest.opening[-2:], value] if self.is_new() else []
        return change if latest.has_changed else 0.0

    def hold(self, time: float) -> None:
        latest = self.latest
        latest.previous_time, latest.time = latest.time, time
        latest.count, latest.missed, latest.is_held, latest.has_changed = latest.count + 1, 0, True, False

    def is_new(self) -> bool:
        return self.latest.count <= (self.opening if self.latest.stated < 0 else SHORT_OPENING)

    def guess(self) -> float:
        """The last value, or a new sensor's median of three, so that a spike does not become its offset."""
        return sorted(self.latest.opening)[1] if len(self.latest.opening) == 3 else self.latest.value

    def is_spike(self) -> bool:
        """Whether its last reading was refused though it has a vote, and it has not insisted yet."""
        return self.standing.vote > HALF and not (self.standing.is_believed or self.dissent.persists())

    def shows_lag(self) -> bool:
        """Only a sound sensor does, and none that reports only its changes."""
        return self.trust > 0 and self.deadband == 0 and not (self.health.is_named or self.flatline.is_stuck)

    def is_fresh(self) -> bool:
        return self.latest.missed == 0

    def step(self) -> float:
        """The least difference that the sensor can show."""
        return max(self.resolution or self.noise.step, self.deadband)

    def variance(self) -> float:
        """That of the last reading's noise."""
        latest = self.latest
        if latest.stated >= 0:
            variance = max(latest.stated, rounding_variance(self.resolution))
        else:
            variance = self.noise.variance + rounding_variance(self.resolution or self.noise.grain)
        if latest.is_held:
            variance += rounding_variance(2 * self.deadband)
        return variance + square(PRECISION * latest.value) + TINY

    def soundness(self) -> float:
        return 1 / (1 + self.health.fault_odds() + self.flatline.odds())

    def confidence(self) -> float:
        """The β of a reading that is taken as true."""
        return self.trust * self.latest.trust * self.standing.soundness

    def _variance_of(self, sd: float) -> float:
        return square(min(sd / self.gain, LARGEST_VALUE))


def peer_of(source: Source, pair: list[Source]) -> Source:
    return pair[1 if source is pair[0] else 0]


def is_rough(source: Source, present: list[Source]) -> bool:
    """Whether it is the one of a pair that has turned noisy."""
    if len(present) != 2:
        return False
    peer = peer_of(source, present).health
    return LEVEL_WITH * source.roughness.noise() > abs(source.health.excess - peer.excess) and not peer.is_named
