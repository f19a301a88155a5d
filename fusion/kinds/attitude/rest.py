"""Notices that the body is at rest, when all that a gyro reads is its bias."""

from dataclasses import dataclass, field
from typing import Final

from fusion.filtering.belief import Belief, Row
from fusion.filtering.innovation import Reading
from fusion.kinds.attitude.checks import shows_turns
from fusion.kinds.attitude.inertial import GYRO
from fusion.kinds.attitude.motion import BIAS, doubt_gyro
from fusion.kinds.attitude.readings import reading
from fusion.kinds.attitude.rotation import DEGREE, ZERO, Vector, cross, length, minus, parts, plus, square, vector_at
from fusion.kinds.attitude.source import Source
from fusion.trust.outliers import GATE_SQUARED

# At rest, a step's mean rate and the direction of its mean force stay this near to the first ones.
STEADY_RATE: Final = 0.75 * DEGREE
STEADY_FORCE: Final = 1.2 * DEGREE
# Seconds before a rest counts: where gravity or the field rules out a slow turn, and where neither does.
SHORTEST_REST: Final = 1.0
UNPROVEN_REST: Final = 3.0
# How far a turn must have been able to move gravity or the field: to be ruled out, and to overrule the known bias.
VISIBLE: Final = 0.5 * DEGREE
CERTAIN: Final = 2 * DEGREE
# They are compared over at most these seconds, so that a turn stays a small angle.
LONGEST_COMPARISON: Final = 5.0
# No gyro is further off than this.
LARGEST_BIAS: Final = 20 * DEGREE
# The noise of a mean rate over one second, and how far a bias may differ from one rest to the next.
REST_NOISE: Final = 0.03 * DEGREE
BIAS_SHIFT: Final = 0.2 * DEGREE


@dataclass(slots=True)
class Rest:
    seconds: float = 0.0
    rate: Vector = ZERO  # as it began
    directions: dict[str, Vector] = field(default_factory=dict)  # of the witnesses, `compared` seconds ago
    compared: float = 0.0
    proof: float = 0.0  # by how much more a turn would have moved a witness than it did move, squared

    def watch(self, seconds: float, rate: Vector, bias: Vector, witnesses: list[Source]) -> None:
        """Takes a step's mean rate, as read."""
        surplus, is_felt = minus(rate, bias), False
        is_steady = length(minus(rate, self.rate)) < STEADY_RATE and length(rate) < LARGEST_BIAS
        self.seconds, self.compared, self.proof = self.seconds + seconds, self.compared + seconds, 0.0
        for witness in witnesses:
            now = witness.stream.pointing()
            change = minus(now, self.directions.setdefault(witness.name, now))
            is_felt = is_felt or (witness.is_accelerometer and length(change) < STEADY_FORCE)
            if shows_turns(witness, surplus):
                margin = square(plus(change, cross(surplus, now), self.compared)) - square(change)
                is_steady, self.proof = is_steady and margin > -VISIBLE * VISIBLE, max(self.proof, margin)
        if not (is_steady and is_felt):
            self.seconds, self.rate = 0.0, rate
        if not self.seconds or self.compared > LONGEST_COMPARISON:
            self.directions, self.compared = {witness.name: witness.stream.pointing() for witness in witnesses}, 0.0

    def observe(self, belief: Belief, rate: Vector, noise: float) -> Reading | None:
        """A reading of the bias, unless the body may be turning."""
        if self.seconds < (SHORTEST_REST if self.proof > VISIBLE * VISIBLE else UNPROVEN_REST):
            return None
        surplus, score = minus(rate, vector_at(belief.mean, BIAS)), 0.0
        rows = [Row(part, [(BIAS + axis, 1.0)]) for axis, part in enumerate(parts(surplus))]
        for row in rows:
            score += row.innovation * row.innovation / (belief.variance_of(row) + noise + BIAS_SHIFT * BIAS_SHIFT)
        if score > GATE_SQUARED:
            if self.proof < CERTAIN * CERTAIN:
                return None
            doubt_gyro(belief, length(surplus) * self.seconds, length(surplus))
        return reading(GYRO, rows, noise, 1.0)
