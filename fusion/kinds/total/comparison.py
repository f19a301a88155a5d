"""Compares what counters have counted since they last agreed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median, median_low
from typing import Final

from fusion.engine.record import SensorStatus
from fusion.engine.spec import Sensor
from fusion.kinds.total.counter import Counter

# Counters disagree beyond this many standard deviations, and one at fault is sound again within the second.
DISAGREE: Final = 3.0
AGREE: Final = 2.0
# A counter is stuck once its peers have counted this many steps, of the coarser of the two, and it has counted none.
STUCK_STEPS: Final = 6.0
# The share of a learned gain that each round keeps.
GAIN_KEPT: Final = 0.8


@dataclass(slots=True)
class Source:
    """A counter, and its standing. When it had counted `mark`, the total was `anchor`."""

    counter: Counter
    anchor: float | None = None
    mark: float = 0.0
    mark_variance: float = 0.0
    missed: dict[str, float] = field(default_factory=dict)  # what each peer has counted since it last moved
    counted: float = 0.0  # a fading sum of its rises, over the rounds in which it was sound
    expected: float = 0.0  # the same of the total's rises
    calibrated: bool = False  # those two are against a reference
    error: float = 0.0  # the standard deviation that its gain has put into the total
    status: SensorStatus = SensorStatus.OK
    reason: str | None = None
    is_noisy: bool = False

    def gain(self) -> float | None:
        return self.counted / self.expected if self.counted > 0 < self.expected else None

    @property
    def is_counted(self) -> bool:
        """A jump is left out of its count, so a counter that has jumped is still used."""
        return self.status not in (SensorStatus.STUCK, SensorStatus.DRIFTING)

    def calibration(self) -> float:
        """The gain that is taken out of its count. Only a reference gives one."""
        return (self.gain() or 1.0) if self.calibrated else 1.0

    def set_status(self, status: SensorStatus, reason: str | None = None) -> None:
        self.status, self.reason = status, reason

    def learn_gain(self, rise: float, total: float, has_reference: bool) -> None:
        """At the end of a round. A gain that a reference gave is not changed without one."""
        if self.calibrated and not has_reference:
            return
        kept = GAIN_KEPT if self.calibrated == has_reference else 0.0
        self.counted = kept * self.counted + rise * self.calibration()
        self.expected = kept * self.expected + total - (self.anchor or 0.0)
        self.calibrated = has_reference


@dataclass(slots=True)
class View:
    """The total at the horizon, by one counter. `variance` leaves out the doubt that all of them share."""

    name: str
    source: Source
    sensor: Sensor
    step: float  # since the last horizon
    rise: float  # since its anchor
    value: float
    variance: float
    raw_variance: float  # as if no reference had calibrated it
    grain: float
    is_exact: bool  # its count at the horizon is known to within a step

    @property
    def trust(self) -> float:
        return self.sensor.trust or 1.0

    @property
    def is_reference(self) -> bool:
        return self.sensor.reference

    @property
    def tolerance(self) -> float:
        return self.sensor.tolerance or 0.0

    def agrees(self, other: "View", within: float, is_raw: bool = False) -> bool:
        sd = math.sqrt((self.raw_variance if is_raw else self.variance) + other.variance)
        return abs(self.value - other.value) <= max(within * sd, self.tolerance, other.tolerance)


def outvoted(view: View, voters: Sequence[View], within: float) -> bool:
    """By a reference, or else by most of the others.

    Gauges of one make part from a reference together, in wind or drizzle. So one that most of its peers bear out is
    not held to its calibration.
    """
    others = [voter for voter in voters if voter is not view]
    references = [voter for voter in others if voter.is_reference]
    peers = [] if view.is_reference else [voter for voter in others if not voter.is_reference]
    is_raw = bool(references) and 2 * sum(view.agrees(peer, within) for peer in peers) > len(peers)
    judges = references or peers
    return 2 * sum(not view.agrees(judge, within, is_raw) for judge in judges) > len(judges)


def missed_by(view: View, peers: Sequence[View]) -> float:
    """What most peers have counted while this one stood still, if that is too much for a sound counter. Else 0."""
    amounts = [(view.source.missed.get(peer.name, 0.0), peer.grain) for peer in peers if peer is not view]
    beyond = [amount if amount > STUCK_STEPS * max(view.grain, grain) else 0.0 for amount, grain in amounts]
    missed = median_low(beyond) if beyond else 0.0
    return missed if missed > view.tolerance else 0.0


def excess(view: View, voters: Sequence[View]) -> tuple[float, float]:
    """What it has counted since its anchor, and what the others have."""
    others = [voter for voter in voters if voter is not view]
    middle = median(voter.value for voter in [other for other in others if other.is_reference] or others)
    return view.rise, view.rise + middle - view.value
