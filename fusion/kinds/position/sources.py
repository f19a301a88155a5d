"""A position's sensors: each one's latest reading, and the first guesses that those allow."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.engine.observation import LARGEST_VALUE, Observation
from fusion.filtering.belief import Matrix
from fusion.filtering.tracker import AWAY, Senses, Terms
from fusion.kinds.position.fix import Sight, extent
from fusion.kinds.position.geometry import View
from fusion.trust.consensus import median
from fusion.trust.shift import JUMP_RUN
from fusion.trust.witness import SETTLING, Part, Witness

# Until its noise is learned, a range is taken to be good to 0.1% of the scene at best, and a bearing to about 2°.
_FIRST_RANGE_NOISE: Final = 0.001
_FIRST_BEARING_NOISE: Final = 0.03
# No anchor's learned variance is less than this share of the typical anchor's.
_LEAST_SHARE_OF_NOISE: Final = 0.5
# Least squares takes no reading to be better than this many roundings of its value.
_ROUNDINGS: Final = 1e6
_OF_A_RANGE: Final[Senses] = ("long for {}, as when the line of sight is obstructed", "short for {}")


@dataclass(slots=True)
class Trail:
    """A sensor's latest reading, calibrated and in the local frame, and how it differs from the one before."""

    time: float = -math.inf
    values: list[float] = field(default_factory=list)
    noise: Matrix | None = None  # as declared
    trust: float = 1.0
    gap: float = math.inf
    change: float = 0.0
    point: list[float] | None = None  # latitude and longitude, as read


class Source:
    """One sensor. `trail` and `witness` are its parts of the estimate's state; `layout` is what they rest on."""

    def __init__(self, name: str, view: View, terms: Terms, length: str | None) -> None:
        self.name, self.view, self.terms = name, view, terms
        self.is_gnss = view.quantity == "gnss"
        self.sizes = [2, 3] if self.is_gnss and view.size == 2 else [view.size]
        self.unit = "rad" if view.is_bearing else f"{length}/s" if length and view.is_of_speed else length
        self.senses = _OF_A_RANGE if view.is_range else AWAY
        calibration = (terms.bias, terms.gain, terms.accuracy, terms.reference)
        self.layout = repr((view.quantity, view.anchor, view.compass, calibration))
        self.trail = Trail()
        self.witness = Witness()
        self.noted: Observation | None = None  # the reading that `trail` was last made from

    def note(self, time: float, values: list[float], noise: Matrix | None, trust: float) -> None:
        trail = self.trail
        if trail.values and time > trail.time:
            trail.gap = time - trail.time
            trail.change = abs(values[0] - trail.values[0]) if len(values) == 1 else math.dist(values, trail.values)
            if self.view.is_bearing:
                trail.change = abs(math.remainder(trail.change, math.tau))
        trail.time, trail.values, trail.noise, trail.trust = time, values, noise, trust
        if trail.change:
            self.witness.stuck = False  # also while there is no track to judge it by

    def was_misjudged(self, sources: "list[Source]") -> bool:
        if self.witness.readings > SETTLING or not self.trail.change:
            return False
        # A sensor whose readings are still wild, as in a wrong unit, was judged rightly.
        return self.witness.was_misjudged(max(self._first_noise(sources), self.trail.change**2))

    def reads_long(self) -> bool:
        shift = self.witness.parts[0].shift
        return self.view.is_range and shift.mean + shift.run * shift.stray > 0

    def meet_afresh(self) -> Witness:
        self.witness = Witness([Part() for _ in range(self.view.size)])
        return self.witness

    def has_scale(self, sources: "list[Source]") -> bool:
        """Whether its noise is declared or guessed. Makes the guess where it can."""
        if self.trail.noise is not None:
            return True
        parts = self.witness.parts
        # A guess that is too high is soon corrected and one too low is not, so the first few may only raise it.
        if self.witness.readings <= JUMP_RUN or not parts[0].noise.usual:
            variance = self._first_noise(sources)
            for part in parts:
                part.guess(max(variance, part.noise.usual))
        return parts[0].noise.usual > 0

    def _first_noise(self, sources: "list[Source]") -> float:
        """A generous variance for a sensor that declares none, or 0 while nothing gives a scale."""
        view = self.view
        if view.size > 1:
            return self.trail.change**2 / view.size
        alike = [source for source in sources if source.trail.values and source.view.quantity == view.quantity]
        change = median([source.trail.change for source in alike if source.trail.change] or [0.0])
        if view.is_bearing:
            change = max(change, _FIRST_BEARING_NOISE)
        elif view.is_range:
            scene = extent([Sight(source.name, source.view, source.trail.values, [0.0]) for source in alike])
            change = max(change, _FIRST_RANGE_NOISE * scene)
        return change * change

    def sight(self, sources: "list[Source]", biases: list[tuple[float, float]], travel: float) -> Sight:
        """The latest reading less its biases, made vaguer by how far the point may have travelled since."""
        trail, values, variances = self.trail, [], []
        for index, part in enumerate(self.witness.parts):
            bias, doubt = biases[index] if biases else (0.0, 0.0)
            noise = trail.noise[index][index] if trail.noise else part.noise.usual or self._first_noise(sources)
            variance = noise / trail.trust + doubt + (0.0 if self.view.is_bearing else travel * travel)
            values.append(trail.values[index] - bias)
            least = max(_ROUNDINGS * math.ulp(abs(values[index]) or 1.0), 1 / LARGEST_VALUE)
            variances.append(min(max(variance, least * least), LARGEST_VALUE * LARGEST_VALUE))
        return Sight(self.name, self.view, values, variances)


def first_speed(sources: list[Source]) -> float:
    """The speed that these sensors' readings show."""
    speeds = [math.hypot(*source.trail.values) for source in sources if source.view.is_of_speed]
    trails = [source.trail for source in sources if not (source.view.is_of_speed or source.view.is_bearing)]
    return max([*speeds, median([trail.change / trail.gap for trail in trails if trail.gap < math.inf] or [0.0])])


def overreach(sources: list[Source]) -> float:
    """The longest range less the shortest, over the distance between their anchors. No point makes it more than 1."""
    near: Source | None = None
    far: Source | None = None
    for source in sources:
        if source.view.is_range and source.trail.gap < math.inf:
            near = source if near is None or source.trail.values[0] < near.trail.values[0] else near
            far = source if far is None or source.trail.values[0] > far.trail.values[0] else far
    if near is None or far is None:
        return 0.0
    # Noise and motion excuse as much as the readings change.
    difference = far.trail.values[0] - near.trail.values[0] - far.trail.change - near.trail.change
    return max(0.0, difference) / (math.dist(near.view.anchor, far.view.anchor) or math.inf)


def pool_noise(sources: list[Source]) -> None:
    """Ranges check each other only weakly, so one that the track happens to follow looks ever more precise."""
    parts: list[Part] = [source.witness.parts[0] for source in sources if source.view.is_range]
    learned = [part.noise for part in parts if part.noise.usual]
    least = _LEAST_SHARE_OF_NOISE * median([noise.usual for noise in learned] or [0.0])
    for noise in learned:
        noise.usual = max(noise.usual, least)
