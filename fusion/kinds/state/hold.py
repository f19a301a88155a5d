"""One sensor's held value, and what its past says of it. Past values weigh by how long they stood."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Final

from fusion.kinds.state.evidence import Reading, Switch
from fusion.kinds.state.schedule import Schedule

# False alarms are assumed to be rare, since nothing else tells one switch's misses from another's false alarms.
FIRST_FALSE_ALARM_RATE: Final = 0.02
# The number of changes that the first rates are worth.
_HIT_WEIGHT: Final = 5
_FALSE_ALARM_WEIGHT: Final = 50
# Changes remembered: about a week of a motion sensor.
MEMORY: Final = 500
# Early changes are forgotten sooner, since they were explained with rates that were still wrong.
_FIRST_MEMORY: Final = 10
# A switch may be stuck once it has been on for this many times its longest.
_OVERLONG: Final = 4.0
# Changes after which its rates and its longest time on mean something.
_CHANGES_TO_KNOW: Final = 30
# Seconds over which what was seen behind a shut door is forgotten. It bounds the harm of a door that was not heard.
_RECALL: Final = 3600.0
# The chance that the state has changed all the same, by another way in or in a lost message.
_UNSEEN_CHANGE: Final = 0.05
# Of the time in which a switch misses someone, the share in which it has not seen them at all since the door shut.
_NEVER_SEEN: Final = 0.2


def kept_after(changes: int) -> float:
    """The share of what was learned that outlasts one more change."""
    return 1 - 1 / min(MEMORY, _FIRST_MEMORY + changes / 2)


@dataclass(slots=True)
class Duty:
    """How long a switch was watched, and for how much of that it was on."""

    on: float = 0.0
    watched: float = 0.0

    def add(self, span: float, is_on: bool) -> None:
        self.on += span * is_on
        self.watched += span

    def fade(self, kept: float) -> None:
        self.on *= kept
        self.watched *= kept

    def share(self, first: float, looks: float, weight: float) -> float:
        """The share of the time on, as seen in `looks`, beside a `first` guess that is worth `weight` of them."""
        return (looks * self.on / self.watched + weight * first) / (looks + weight) if self.watched else first


@dataclass(slots=True)
class Hold:
    """A switch's or a door's `value` is "on" or "off". `trust` is its last reading's, and 0 once the hold has ended."""

    value: Reading
    since: float
    heard: float
    trust: float = 1.0
    schedule: Schedule = field(default_factory=Schedule)
    changes: int = 0
    longest_on: float = 0.0
    hits: Duty = field(default_factory=Duty)
    false_alarms: Duty = field(default_factory=Duty)
    recalled: Duty = field(default_factory=Duty)  # since the doors were shut
    recalled_changes: float = 0.0
    missed: float = 0.0  # seconds for which peers were on since it turned off, beyond their false alarms

    def is_on(self) -> bool:
        return self.value == "on"

    def hear(self, time: float, value: Reading, trust: float) -> bool:
        """Returns whether the value changed."""
        changed = value != self.value
        self.schedule.hear(time - self.heard, changed)
        if not self.trust:  # nobody knows what it did meanwhile
            self.since = time
        if changed:
            self.longest_on = max((1 - 1 / MEMORY) * self.longest_on, (time - self.since) * self.is_on())
            kept = kept_after(self.changes)
            self.hits.fade(kept)
            self.false_alarms.fade(kept)
            self.value, self.since, self.changes = value, time, self.changes + 1
            self.recalled_changes, self.missed = self.recalled_changes + 1, 0.0
        self.heard, self.trust = time, trust
        return changed

    def is_known(self) -> bool:
        return self.changes >= _CHANGES_TO_KNOW

    def is_overlong(self, time: float) -> bool:
        return self.is_on() and self.is_known() and time - self.since > _OVERLONG * self.longest_on

    def learn(self, span: float, detectable: float) -> None:
        """A step of online EM. `detectable` is the chance that the state was one that the switch detects."""
        self.hits.add(span * detectable, self.is_on())
        self.false_alarms.add(span * (1 - detectable), self.is_on())

    def learned(self, switch: Switch, all_changes: int) -> Switch:
        """With the learned rates. Its peers' changes count as looks too, or a dead switch would keep its hit rate."""
        looks = min(self.changes, MEMORY)
        false_alarm = self.false_alarms.share(FIRST_FALSE_ALARM_RATE, looks, _FALSE_ALARM_WEIGHT)
        hit = self.hits.share(
            switch.hit_rate, max(looks, min(all_changes - self.changes, _CHANGES_TO_KNOW)), _HIT_WEIGHT
        )
        return replace(switch, hit_rate=max(hit, false_alarm), false_alarm_rate=false_alarm)

    def remember(self, span: float) -> None:
        kept = math.exp(-span / _RECALL)
        self.recalled.fade(kept)
        self.recalled.add(_RECALL * (1 - kept), self.is_on())
        self.recalled_changes *= kept

    def forget(self) -> None:
        self.recalled, self.recalled_changes = Duty(), 0.0

    def recall(self, on: Sequence[float], usual: Sequence[float]) -> list[float]:
        """The likelihood of "off", given that the state is as it was since the doors were shut.

        `on` is the chance of being on in each state. Each change is a fresh look, and time alone is none.
        """
        if not all(0 < rate < 1 for rate in on):
            return [1 - rate for rate in on]
        if not self.recalled.on:
            return [(1 - rate) * (_NEVER_SEEN if rate > min(on) else 1.0) for rate in on]
        share, looks = self.recalled.on / self.recalled.watched, 1 + self.recalled_changes
        logs = [looks * (share * math.log(rate) + (1 - share) * math.log1p(-rate)) for rate in on]
        past = _relative([math.exp(log - max(logs)) for log in logs], usual)
        present = _relative([1 - rate for rate in on], usual)
        return [(1 - _UNSEEN_CHANGE) * then + _UNSEEN_CHANGE * now for then, now in zip(past, present, strict=True)]


def _relative(likelihood: list[float], usual: Sequence[float]) -> list[float]:
    """Scaled so that a mixture of these is a mixture of their posteriors."""
    total = math.fsum(chance * share for chance, share in zip(likelihood, usual, strict=True))
    return [chance / total for chance in likelihood]
