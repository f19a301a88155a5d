"""The trust that sensors of a vector earn: outliers, exclusion by the others, conflicts, and moves of the world."""

import math
from typing import Final, TypeAlias

from fusion.engine.member import Member
from fusion.engine.observation import LARGEST_VALUE
from fusion.engine.record import SensorReport, SensorStatus
from fusion.filtering.belief import Belief
from fusion.filtering.declared import Declared
from fusion.filtering.innovation import Innovation, Reading, oplus
from fusion.filtering.loop import Trust
from fusion.trust import wording
from fusion.trust.consensus import median
from fusion.trust.health import INLIER, Health
from fusion.trust.outliers import GATE_SQUARED, inlier_weight
from fusion.trust.shift import JUMP_RUN

# Less confidence than this changes no digit that anyone reads.
_NEGLIGIBLE: Final = 1e-9
# A reading whose leverage is within this of 1 decides its own prediction, so the others cannot check it.
_UNCHECKED: Final = 1e-6

# How a sensor that reads above the others is described, and one that reads below, with a place for the duration.
Phrases: TypeAlias = tuple[str, str]
AWAY: Final[Phrases] = ("away from the others for {}", "away from the others for {}")


class LearnedTrust(Trust):
    """Sensors check each other where they read the same components. Unless it `learns`, all is as declared.

    `members` are the sensors that measure. Their `health` is part of the kind's state.
    """

    def __init__(self, members: list[Member], declared: dict[str, Declared], learns: bool) -> None:
        self.members = members
        self.declared = declared
        self.learns = learns
        self.health: dict[str, Health] = {}

    def live(self, time: float) -> list[str]:
        """The sensors that have given a usable reading within their timeout."""
        return [member.name for member in self.members if member.is_present(time)]

    def sound(self, time: float) -> list[str]:
        return [name for name in self.live(time) if self.health[name].is_sound()]

    def redundancy(self, sensor: str, others: list[str]) -> int:
        """Below 0 if the others cannot check this sensor, 0 if they just can, and above if they check each other."""
        return len(self._peers(sensor, others)) - 1

    def _peers(self, sensor: str, others: list[str]) -> list[str]:
        read = set(self.health[sensor].components)
        return [name for name in others if name != sensor and read.intersection(self.health[name].components)]

    def noises(self, reading: Reading, stated: list[float] | None) -> list[float]:
        health, noises = self.health[reading.sensor], []
        for index, axis in enumerate(health.axes):
            variance = axis.learned(self.declared[reading.sensor].resolution) if stated is None else stated[index]
            # An exact reading is still judged by some scale: the rounding of its own digits.
            axis.usual = variance or max(math.ulp(reading.values[index]), 1 / LARGEST_VALUE) ** 2
            disagreement = axis.shift.mean * axis.shift.mean if health.disputed else 0.0
            noises.append(axis.noise.variance(axis.usual) + disagreement)
        return noises

    def accept_move(self, time: float, innovations: list[Innovation]) -> list[Innovation]:
        """The world has moved when a sensor and a majority of it and its peers each give a run of outliers."""
        moved: list[Innovation] = []
        if not self.learns:
            return moved
        for innovation in innovations:
            read = {index for row in innovation.rows for index, _ in row.slopes}
            self.health[innovation.sensor].components = sorted(read)
        for innovation in innovations:
            health = self.health[innovation.sensor]
            if health.outlier_run < JUMP_RUN - 1 or innovation.squared_score() <= GATE_SQUARED:
                continue
            peers = self._peers(innovation.sensor, self.sound(time))
            agreeing = [name for name in peers if self.health[name].outlier_run >= JUMP_RUN - 1]
            has_vote = health.is_sound() or not (peers or health.stuck)
            if has_vote and 2 * (len(agreeing) + 1) > len(peers) + 1:
                moved.append(innovation)
                for name in [innovation.sensor, *agreeing]:
                    self.health[name].reset_tests()
        return moved

    def weigh(self, innovations: list[Innovation], prior: Belief) -> None:
        for innovation in innovations:
            self._set_weight(innovation)
        if self.learns and len(innovations) > 1:
            self._leave_one_out(innovations, prior)

    def _set_weight(self, innovation: Innovation) -> None:
        health = self.health[innovation.sensor]
        innovation.weight = inlier_weight(innovation.squared_score()) if self.learns else 1.0
        confidence = 0.0 if health.stuck else innovation.trust * innovation.weight * health.confidence()
        innovation.confidence = confidence if confidence > _NEGLIGIBLE else 0.0

    def _leave_one_out(self, innovations: list[Innovation], prior: Belief) -> None:
        """Tests each reading against the instant's others too, and discounts the worst until the rest agree."""
        for _ in innovations:
            posterior = prior.copy()
            step = oplus(innovations, posterior.covariance, None)
            for innovation in innovations:
                confidence = innovation.confidence
                for index, row in enumerate(innovation.rows):
                    # Taking a reading back out divides its residual and predicted variance by 1 − leverage.
                    variance, noise = posterior.variance_of(row), innovation.noises[index]
                    kept = 1 - variance / (noise / confidence + row.nonlinearity) if confidence else 1.0
                    if kept > _UNCHECKED:
                        innovation.residuals[index] = (row.innovation - row.along(step)) / kept
                        innovation.predicted_variances[index] = variance / kept + row.nonlinearity
            inliers = [each for each in innovations if each.weight >= INLIER and each.confidence]
            if len(inliers) < 2 or all(each.squared_score() <= GATE_SQUARED for each in inliers):
                return
            worst, names = max(inliers, key=Innovation.squared_score), [each.sensor for each in inliers]
            if self.declared[worst.sensor].reference or self.redundancy(worst.sensor, names) < 1:
                return
            self._set_weight(worst)

    def learn(self, time: float, innovations: list[Innovation]) -> str | None:
        if not self.learns:
            return None
        for innovation in innovations:
            name, residuals, variances = innovation.sensor, innovation.residuals, innovation.predicted_variances
            health = self.health[name]
            frozen = health.watch_repeats(time, innovation.values, residuals, variances)
            health.stuck = frozen and (health.stuck or self.redundancy(name, self.sound(time)) >= 0)
            health.learn(time, residuals, variances, innovation.weight, self._peer_noise_ratio(name, health))
        worst: Innovation | None = None
        for innovation in innovations:
            health = self.health[innovation.sensor]
            is_alarm = health.offset.raised and health.is_sound()
            if is_alarm and (worst is None or innovation.squared_score() > worst.squared_score()):
                worst = innovation
        return worst.sensor if worst is not None and self._exclude(time, worst.sensor) else None

    def _peer_noise_ratio(self, sensor: str, health: Health) -> float:
        """A rise in noise that the other sensors share is a change in the motion, and no fault."""
        if not any(axis.noise.noisy.evidence for axis in health.axes):
            return 1.0
        return median([other.noise_ratio() for name, other in self.health.items() if name != sensor] or [1.0])

    def _exclude(self, time: float, sensor: str) -> bool:
        """Excludes a sensor whose offset test is raised if the others outvote it. If they only tie, it is disputed."""
        health, sound = self.health[sensor], self.sound(time)
        redundancy = self.redundancy(sensor, sound)
        others = [self.health[name] for name in sound if name != sensor]
        if redundancy < 0 or self.declared[sensor].reference:
            return False
        alone_jumped = health.jumped and not health.disputed and not any(other.outlier_run for other in others)
        health.excluded = redundancy > 0 or alone_jumped or any(self.declared[name].reference for name in sound)
        health.disputed = not health.excluded
        if health.excluded:
            # It had pulled the belief along, and so made the others look wrong.
            for other in others:
                if not other.jumped:
                    other.reset_tests()
        return health.excluded

    def dispute(self, time: float) -> tuple[str, list[str]] | None:
        """The reason for a conflict, and the sensors that it is about."""
        if not any(health.disputed for health in self.health.values()):
            return None
        sound = self.sound(time)
        names = [name for name in sound if self.health[name].disputed and self.redundancy(name, sound) >= 0]
        return (f"{', '.join(sound)} disagree, and too few are left to outvote one", names) if names else None

    def report(self, sensor: str, time: float, unit: str | None, bias: float | None, phrases: Phrases) -> SensorReport:
        """`bias` is what has been calibrated away."""
        health, declared = self.health[sensor], self.declared[sensor]
        trust, usual, now = declared.trust, 0.0, 0.0
        for axis in health.axes:
            usual += axis.usual
            now += axis.noise.variance(axis.usual)
        if not (self.learns and usual):
            return SensorReport(SensorStatus.OK, trust, declared.noise, declared.bias)
        noise = math.sqrt(now / len(health.axes))
        if health.stuck:
            lasted = wording.duration(time - max([axis.repeats.since for axis in health.axes]))
            reason = f"has given the same reading for {lasted} while the others saw a change"
            return SensorReport(SensorStatus.STUCK, 0.0, noise, bias, reason)
        if health.excluded:
            shift, lasted = health.shift(), wording.duration(time - health.offset.since)
            phrase = phrases[0] if shift > 0 else phrases[1]
            reason = f"has read {wording.size(shift, unit)} {phrase.format(lasted)}"
            status = SensorStatus.OFFSET if health.jumped else SensorStatus.DRIFTING
            return SensorReport(status, trust * health.confidence(), noise, (bias or 0.0) + shift, reason)
        trust *= (1 - health.reliability.spike_rate) * usual / now
        if health.is_noisy():
            before = wording.size(math.sqrt(usual / len(health.axes)), unit)
            reason = f"scatters by {wording.size(noise, unit)}, where {before} is usual"
            return SensorReport(SensorStatus.NOISY, trust, noise, bias, reason)
        return SensorReport(SensorStatus.OK, trust, noise, bias)
