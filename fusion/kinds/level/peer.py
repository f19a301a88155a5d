"""One sensor of a level: what was declared of it, what has been learned, and the verdict."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.kinds.level.calibration import Calibration
from fusion.trust.consensus import SD_PER_MAD, median
from fusion.trust.cusum import Cusum
from fusion.trust.noise import Noise
from fusion.trust.outliers import Reliability
from fusion.trust.repeats import Repeats, rounding_variance
from fusion.trust.shift import JUMP_RUN, SHIFT_MEMORY, Shift

# Five differences: their median survives one spike.
FIRST_READINGS: Final = 6
# A sensor is not called noisy until its usual noise rests on this many readings.
SEASONED: Final = 40


@dataclass(slots=True)
class Dossier:
    """All that is learned of one sensor."""

    readings: int = 0
    is_live: bool = False
    last_value: float = 0.0  # with the declared calibration undone
    last_error: float = 0.0  # how far that lay from where it was expected
    first_values: list[float] = field(default_factory=list)
    first_errors: list[float] = field(default_factory=list)
    last_trust: float = 1.0
    last_noise: float = 0.0  # the usual variance of its last reading, declared or learned
    calibration: Calibration = field(default_factory=Calibration)
    shift: Shift = field(default_factory=Shift)
    noise: Noise = field(default_factory=Noise)
    repeats: Repeats = field(default_factory=Repeats)
    reliability: Reliability = field(default_factory=Reliability)
    shifted: Cusum = field(default_factory=Cusum)
    # The panel's findings at its last sitting.
    deviation: float = 0.0
    surprise: float = 0.0
    is_far: bool = False  # its steady offset is far outside its peers' spread
    memory: float = SHIFT_MEMORY
    share: float = 0.0
    # The verdict: "" or the fault's name.
    fault: str = ""
    fault_since: float = 0.0
    unsupported: int = 0  # readings for which the named fault's own test has been clear
    probation: float = 0.0  # how many such readings it must serve, for having relapsed
    sound_run: float = math.inf  # readings since it was last forgiven


class Peer:
    """A sensor's declarations, with its dossier. A size is 0 where none was declared, and `noise` is then negative."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.trust = 1.0
        self.noise = -1.0
        self.accuracy = 0.0
        self.step = 0.0
        self.deadband = 0.0
        self.bias = 0.0
        self.gain = 1.0
        self.is_reference = False
        self.is_anchor = False  # its bias is known, so it fixes the zero
        self.has_known_gain = False
        self.period = 0.0  # between its readings, as of this sitting
        self.dossier = Dossier()

    def is_new(self) -> bool:
        """Its first readings are still being gathered."""
        return self.dossier.noise.usual == 0

    def votes(self) -> bool:
        return self.dossier.is_live and not self.dossier.fault and not self.is_new()

    def has_worked(self) -> bool:
        repeats = self.dossier.repeats
        return not self.is_new() and (repeats.changes > 0 or not repeats.stuck)

    def responds(self) -> bool:
        """It follows the signal, though perhaps wrongly."""
        return self.dossier.is_live and self.dossier.fault != "stuck" and not self.is_new()

    def voice(self) -> float:
        return self.trust * self.dossier.last_trust

    def shift_variance(self) -> float:
        """Of its present shift. The error of a value that is held or repeated does not average out."""
        return self.dossier.shift.variance + self.repeated(rounding_variance(self.resolution()))

    def repeated(self, variance: float) -> float:
        """What remains of an error after averaging, if it changes only when the reading does."""
        share = self.dossier.repeats.mean_run / (1 + self.dossier.repeats.mean_run)
        return self.held_variance() + variance * share * share

    def held_variance(self) -> float:
        return rounding_variance(2 * self.deadband)

    def resolution(self) -> float:
        return self.step or self.dossier.repeats.resolution()

    def is_echo(self) -> bool:
        """Its last reading is an old value sent again, which has been taken in already."""
        repeats = self.dossier.repeats
        return repeats.run > 0 and not self.deadband and repeats.echoes() and not repeats.is_frozen()

    def usual_noise(self, sd: float | None) -> float:
        """The variance of a sound reading. Flat is not precise: it is never below that of rounding."""
        if sd is not None:
            return sd * sd
        if self.noise >= 0:
            return self.noise * self.noise
        step = 0.0 if self.is_new() else self.resolution()
        return max(self.dossier.noise.usual, rounding_variance(step))

    def meet(self) -> None:
        """Keeps one of the first readings."""
        self.dossier.first_values = [*self.dossier.first_values[1 - FIRST_READINGS :], self.dossier.last_value]

    def place(self, level: float) -> None:
        """Takes a first guess at its offset from the estimate."""
        dossier = self.dossier
        dossier.first_errors = [*dossier.first_errors[1 - FIRST_READINGS :], dossier.last_value - level]
        dossier.calibration.offset = median(dossier.first_errors)
        dossier.calibration.count = len(dossier.first_errors) / 2  # a median is worth about half its readings

    def latest(self) -> float:
        """A new sensor's present value, proof against one spike unless it reports only changes."""
        values = self.dossier.first_values
        return median(values[-JUMP_RUN:]) if len(values) >= JUMP_RUN and not self.deadband else values[-1]

    def is_known_enough(self) -> bool:
        is_described = self.dossier.last_noise > 0 or self.step > 0
        return len(self.dossier.first_values) >= (JUMP_RUN if is_described else FIRST_READINGS)

    def first_noise(self) -> float:
        """A first guess at the variance, or 0 if the readings show none."""
        if self.dossier.last_noise > 0:
            return self.dossier.last_noise
        return rounding_variance(self.step) or self.first_change() / 2

    def first_change(self) -> float:
        """The typical squared change among its first readings."""
        values = self.dossier.first_values
        changes = [abs(values[index] - values[index - 1]) for index in range(1, len(values))]
        typical = SD_PER_MAD * median(changes) if changes else 0.0
        return typical * typical

    def admit(self, noise: float, shift: float) -> None:
        dossier = self.dossier
        dossier.noise.usual = dossier.last_noise = noise
        dossier.shift.mean = shift
        dossier.shift.count = dossier.calibration.count
        dossier.shift.variance = noise / dossier.shift.count
        dossier.first_values, dossier.first_errors = [], []

    def reconsider(self) -> None:
        """If its first readings prove to have been a few, sent many times, what they taught was far too sure."""
        dossier, repeats = self.dossier, self.dossier.repeats
        if repeats.run or repeats.changes > FIRST_READINGS or not repeats.echoes():
            return
        change = min(repeats.mean_change, repeats.changes * repeats.least_change)  # proof against a spike
        dossier.noise.usual = max(dossier.noise.usual, change * change)
        dossier.calibration.count = dossier.shift.count = 1.0
        dossier.shift.variance = dossier.noise.usual
        dossier.shifted, dossier.noise.noisy = Cusum(), Cusum()
        dossier.sound_run, dossier.probation = math.inf, 0.0
