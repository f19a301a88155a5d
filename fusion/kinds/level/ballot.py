"""Weighted medians. A level takes ten in every instant, so a ballot can be used again without making any object."""

from operator import attrgetter
from typing import Final

from mypy_extensions import mypyc_attr

from fusion.kinds.level.running import square

# The middle share of the votes that a median averages, so that it moves smoothly as votes change.
MIDDLE: Final = 0.2
# Compiled, a sort by insertion beats `list.sort` up to this many entries, since that must box each float.
_FEW: Final = 32
_by_value: Final = attrgetter("value")


@mypyc_attr(acyclic=True)
class _Entry:
    def __init__(self) -> None:
        self.value = 0.0
        self.vote = 0.0


class Ballot:
    """Values, each with a vote."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []  # the first `count` are in use
        self.count = 0
        self.total = 0.0

    def clear(self) -> None:
        self.count, self.total = 0, 0.0

    def add(self, value: float, vote: float) -> None:
        if vote > 0:
            if self.count == len(self._entries):
                self._entries.append(_Entry())
            entry = self._entries[self.count]
            entry.value, entry.vote = value, vote
            self.count += 1
            self.total += vote

    def median(self, band: float = MIDDLE) -> float:
        """The mean over the middle `band` of the votes, or 0 with no votes."""
        self._sort()
        low, high = self.total * (1 - band) / 2, self.total * (1 + band) / 2
        below = mean = taken = 0.0
        for index in range(self.count):
            entry = self._entries[index]
            share = min(below + entry.vote, high) - max(below, low)
            if share > 0:
                taken += share
                mean += (entry.value - mean) * (share / taken)
            below += entry.vote
        return mean

    def scatter(self, centre: float) -> float:
        """The mean square distance from `centre`."""
        total = 0.0
        for index in range(self.count):
            entry = self._entries[index]
            total += entry.vote * square(entry.value - centre)
        return total / self.total if self.count else 0.0

    def _sort(self) -> None:
        entries = self._entries
        if self.count > _FEW:
            del entries[self.count :]
            entries.sort(key=_by_value)
            return
        for end in range(1, self.count):
            hole = entries[end]
            value, vote = hole.value, hole.vote
            for index in range(end - 1, -1, -1):
                entry = entries[index]
                if entry.value < value or (entry.value == value and entry.vote <= vote):
                    break
                hole.value, hole.vote, hole = entry.value, entry.vote, entry
            hole.value, hole.vote = value, vote
