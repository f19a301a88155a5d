"""A vehicle's wheels, or its gyros: each one's latest rate, and the one rate that they agree on."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.engine.member import Member
from fusion.engine.observation import Observation
from fusion.engine.spec import Sensor
from fusion.filtering.declared import Declared, numbers
from fusion.kinds.position.biases import BIAS_MEMORY
from fusion.trust.consensus import median
from fusion.trust.cusum import CEILING, MOST_AGAINST, MOST_FOR, Cusum
from fusion.trust.health import SETTLING
from fusion.trust.noise import CLIP, USUAL_MEMORY
from fusion.trust.outliers import GATE

# A difference of up to this share of a rate is a matter of tyres and of mounting, and no fault.
MATERIAL: Final = 0.2
# Nor is one of this many rad/s between two gyros.
_LEAST_TURN: Final = 0.02
# Readings over which noise is averaged. It depends on the ground, and so changes soon.
_NOISE_MEMORY: Final = 50.0
# A change of this many times the usual may be a spike, and so counts as noise at once.
_SUDDEN: Final = 20.0
# If it is also this many times the largest reading so far, it waits for the next to bear it out.
_UNHEARD_OF: Final = 3.0


@dataclass(slots=True)
class Rate:
    """What is known of one wheel or gyro. `departure` is from its peers: a share of a speed, or a gyro's offset."""

    layout: str
    time: float = -math.inf
    value: float = 0.0
    gap: float = 0.0
    change: float = 0.0
    roughness: float = 0.0  # the mean square of its changes
    variance: float = 0.0  # of the latest reading, as stated or as it seems
    noise: float = 0.0  # the usual variance; motion can take it below 0
    readings: int = 0
    departure: float = 0.0
    comparisons: float = 0.0  # the weight behind `departure`
    fault: Cusum = field(default_factory=Cusum)
    excess: float = 0.0  # how far it last read above what it was checked against, while at fault
    is_outvoted: bool = False  # by its peers or by the fixes
    total: float = 0.0  # its integral since the fixes last checked it; of its size, for a wheel
    largest: float = 0.0
    was_skipped: bool = False

    def outvote(self, since: float, excess: float) -> None:
        self.fault = Cusum(CEILING, True, self.fault.since if self.is_outvoted else since)
        self.is_outvoted, self.excess = True, excess

    def clear(self) -> None:
        self.fault, self.is_outvoted = Cusum(), False


@dataclass(slots=True)
class Vote:
    """The rate of a group. `doubt` is how far it may be wrong while two disagree, and `owed` the integral of that."""

    rate: float = 0.0
    variance: float = 0.0
    gap: float = 0.0
    heard: float = -math.inf
    change: float = 0.0
    doubt: float = 0.0
    owed: float = 0.0
    lapses_at: float = -math.inf


class Rates:
    """A reading is the mean rate since the one before. Until the next comes it is held, and then made good."""

    def __init__(self, members: list[Member], sensors: list[Sensor], are_wheels: bool, learns: bool) -> None:
        self.members, self.are_wheels, self.learns = members, are_wheels, learns
        self.declared = {member.name: Declared(sensors[index]) for index, member in enumerate(members)}
        self.sends_changes = {member.name for index, member in enumerate(members) if sensors[index].deadband}
        self.rates: dict[str, Rate] = {}
        self.vote = Vote()

    def layout(self, sensor: str) -> str:
        return repr((self.are_wheels, self.declared[sensor].bias, self.declared[sensor].gain))

    def live(self, time: float) -> list[Rate]:
        return [self.rates[each.name] for each in self.members if each.holds(self.rates[each.name].time, time)]

    def calibrated(self, rate: Rate) -> float:
        return rate.value - rate.departure * (rate.value if self.are_wheels else 1.0)

    def hear(self, time: float, since: float, readings: list[Observation], may_differ: bool) -> float | None:
        """Takes an instant's readings. Returns the rate's integral from `since`, unless nothing covered that time."""
        vote, late = self.vote, 0.0
        is_covered = time < vote.lapses_at
        for reading in readings:
            if reading.sensor in self.declared:
                before, rate = vote.rate, self.rates[reading.sensor]
                self._note(time, reading, rate)
                if rate.was_skipped:
                    continue
                if self.learns and len(self.members) > 1 and not may_differ:
                    self._compare(time, rate)
                self.count_votes(time)
                began = time if reading.sensor in self.sends_changes else time - rate.gap
                late += (vote.rate - before) * (since - began) if rate.gap else 0.0
                vote.heard, vote.change = time, vote.rate - before
        if len(self.members) > 1 or any(member.presence.offline for member in self.members):
            self.count_votes(time)
        return vote.rate * (time - since) + late if is_covered and time < vote.lapses_at else None

    def _note(self, time: float, reading: Observation, rate: Rate) -> None:
        declared = self.declared[reading.sensor]
        value, stated = declared.calibrated(numbers(reading)[0]), declared.noise_of(reading, 1)
        change = value - rate.value if rate.readings else 0.0
        square = change * change
        may_be_spike = square > _SUDDEN * _SUDDEN * rate.roughness
        is_wild = self.learns and may_be_spike and abs(value) > _UNHEARD_OF * rate.largest > 0
        rate.was_skipped = is_wild and not rate.was_skipped
        if rate.was_skipped:
            return
        timeout = min([member.timeout for member in self.members if member.name == reading.sensor])
        rate.gap = time - rate.time if time - rate.time < timeout else 0.0
        # Successive changes of white noise have the covariance −σ², and those of a random motion have none.
        reversal = -change * rate.change
        memory = min(max(float(rate.readings), 1.0), _NOISE_MEMORY)
        limit = CLIP * rate.roughness if rate.roughness and rate.readings > SETTLING else math.inf
        rate.noise += (max(-limit, min(reversal, limit)) - rate.noise) / memory
        variance = max(rate.noise if stated is None else stated[0][0], square if may_be_spike else 0.0)
        rate.variance = variance / (reading.trust * declared.trust)
        rate.roughness += (min(square, limit) - rate.roughness) / memory
        rate.time, rate.value, rate.change, rate.readings = time, value, change, rate.readings + 1
        rate.total += (abs(self.calibrated(rate)) if self.are_wheels else self.calibrated(rate)) * rate.gap
        rate.largest = max(abs(value), rate.largest * (1 - 1 / BIAS_MEMORY))

    def _compare(self, time: float, rate: Rate) -> None:
        """Tests a reading against its peers', and learns its steady departure from them."""
        voters = [other for other in self.live(time) if other is rate or not other.is_outvoted]
        if len(voters) < 2:
            return
        others = [other for other in voters if other is not rate]
        own, theirs = self.calibrated(rate), median([self.calibrated(other) for other in others])
        centre = median([self.calibrated(voter) for voter in voters]) if len(voters) > 2 else theirs
        noise = median([other.roughness / 2 + other.change * other.change for other in others])
        slack = MATERIAL * abs(centre) + GATE * math.sqrt(min(rate.roughness / 2, CLIP * noise) + noise)
        differs = abs(own - centre) > slack + (0.0 if self.are_wheels else _LEAST_TURN)
        is_new = not self.are_wheels and rate.comparisons < SETTLING
        rate.fault.weigh(time, MOST_FOR if differs and not is_new else -MOST_AGAINST)
        if differs:
            rate.excess = abs(own) - abs(centre) if self.are_wheels else own - centre
        rate.is_outvoted = rate.fault.raised and (rate.is_outvoted or len(voters) > 2)
        if is_new or not (differs or rate.fault.raised):
            basis = rate.value if self.are_wheels else 1.0
            # A wheel that stands tells nothing of its size.
            if not self.are_wheels or MATERIAL * abs(basis) > math.sqrt(noise):
                rate.comparisons = min(rate.comparisons + 1, USUAL_MEMORY)
                memory = USUAL_MEMORY if self.are_wheels else rate.comparisons
                rate.departure += (own - self.vote.rate if self.are_wheels else (own - centre) / 2) / basis / memory

    def count_votes(self, time: float) -> None:
        vote = self.vote
        values: list[float] = []
        variances: list[float] = []
        is_disputed, vote.lapses_at = False, -math.inf
        for member in self.members:
            rate = self.rates[member.name]
            if member.holds(rate.time, time) and not rate.is_outvoted:
                values.append(self.calibrated(rate))
                variances.append(rate.variance)
                vote.gap = rate.gap if len(values) == 1 else max(vote.gap, rate.gap)
                vote.lapses_at = max(vote.lapses_at, rate.time + member.timeout)
                is_disputed = is_disputed or rate.fault.evidence > 0
        if values:
            vote.rate, vote.variance = median(values), median(variances) / len(values)
        vote.doubt = abs(values[0] - vote.rate) if is_disputed and len(values) == 2 else 0.0
        if not vote.doubt:
            vote.owed = 0.0

    def integral_variance(self, time: float, gap: float) -> float:
        """What the `gap` up to `time` adds. Noise adds up in squares, but a disagreement keeps its sign."""
        vote = self.vote
        more, held = vote.doubt * gap, vote.change * vote.change * gap * (time - vote.heard)
        return vote.variance * gap * max(vote.gap, gap) + held + more * (2 * vote.owed + more)

    def disputed(self, time: float) -> list[str]:
        """Two that disagree, with no third to tell which is right."""
        if not self.vote.doubt or not any(rate.fault.raised and not rate.is_outvoted for rate in self.live(time)):
            return []
        return [each.name for each in self.members if each.is_present(time) and not self.rates[each.name].is_outvoted]
