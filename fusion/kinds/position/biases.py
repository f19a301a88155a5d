"""The biases of a position's sensors, which are learned as further components of its belief."""

from dataclasses import dataclass, field
from typing import Final

from fusion.filtering.belief import Belief, Row
from fusion.kinds.position.sources import Source
from fusion.trust.consensus import SD_PER_MAD, median
from fusion.trust.health import SETTLING

# An anchor's bias is taken to be about twice its noise, and to change by one noise in this many readings.
BIAS_VARIANCE: Final = 4.0
BIAS_MEMORY: Final = 5000.0


@dataclass(slots=True)
class Biases:
    """A bias is a mean and a variance for each number of the sensor's reading."""

    places: dict[str, int] = field(default_factory=dict)  # where in the belief each sensor's bias begins
    parked: dict[str, list[tuple[float, float]]] = field(default_factory=dict)  # those of absent sensors

    def of(self, source: Source, belief: Belief) -> list[tuple[float, float]]:
        place = self.places.get(source.name)
        if place is None:
            return self.parked.get(source.name) or []
        return [
            (belief.mean[index], belief.covariance[index][index]) for index in range(place, place + source.view.size)
        ]

    def apply(self, source: Source, rows: list[Row], belief: Belief) -> None:
        """Makes a reading's rows allow for the sensor's bias, once it has one, and lets that bias drift."""
        place = self.places.get(source.name) or self._admit(source, belief)
        if not place:
            return
        accuracy = source.declared.accuracy
        for number, row in enumerate(rows):
            index, usual = place + number, source.health.axes[number].usual
            row.innovation -= belief.mean[index]
            row.slopes.append((index, 1.0))
            # A bias that nothing reveals stays as uncertain as at first, and does not grow without end.
            line = belief.covariance[index]
            if line[index] < (BIAS_VARIANCE * usual if accuracy is None else accuracy * accuracy):
                line[index] += (usual if accuracy is None else accuracy * accuracy) / BIAS_MEMORY

    def _admit(self, source: Source, belief: Belief) -> int:
        biases = self.parked.pop(source.name, None) or _first_biases(source)
        if not biases:
            return 0
        self.places[source.name] = len(belief.mean)
        for mean, variance in biases:
            belief.append(mean, variance)
        return self.places[source.name]

    def revise(self, excluded: Source, belief: Belief) -> None:
        """Takes back what was learned from a sensor that has just been excluded."""
        health, place = excluded.health, self.places.get(excluded.name)
        if not health.jumped:
            # It drifted, and so had pushed some of its error onto the others.
            for index in range(min(self.places.values(), default=len(belief.mean)), len(belief.mean)):
                belief.covariance[index][index] += belief.mean[index] * belief.mean[index]
        elif place and excluded.view.is_range and abs(belief.mean[place] + health.shift()) < belief.mean[place] / 2:
            # It has dropped most of its bias, which was therefore an obstruction that has ended.
            belief.covariance[place][place] += belief.mean[place] * belief.mean[place]
            belief.mean[place] += health.shift()
            health.reset_tests()

    def scatter(self, sources: list[Source], belief: Belief) -> float:
        """The typical difference of an anchor's bias from the others'. One odd anchor does not raise it."""
        means = [belief.mean[self.places[s.name]] for s in sources if s.view.is_range and s.name in self.places]
        if not means:
            return 0.0
        centre = median(means)
        return SD_PER_MAD * median([abs(mean - centre) for mean in means])

    def park(self, sensor: str, belief: Belief) -> None:
        """Takes a bias out of the belief, so that a reading's cost depends only on the anchors in reach."""
        start = self.places.pop(sensor)
        end = min([place for place in self.places.values() if place > start], default=len(belief.mean))
        self.parked[sensor] = [(belief.mean[index], belief.covariance[index][index]) for index in range(start, end)]
        for _ in range(start, end):
            belief.remove(start)
        self.places = {name: place - (end - start) * (place > start) for name, place in self.places.items()}


def _first_biases(source: Source) -> list[tuple[float, float]]:
    declared, health = source.declared, source.health
    if declared.accuracy is not None:
        return [(0.0, declared.accuracy**2)] * source.view.size if declared.accuracy else []
    if not source.view.is_range or declared.bias is not None or declared.reference or health.readings < SETTLING:
        return []
    return [(0.0, BIAS_VARIANCE * health.axes[0].usual + (0.0 if health.jumped else health.shift() ** 2))]
