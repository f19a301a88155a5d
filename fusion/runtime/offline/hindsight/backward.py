"""Rauch, Tung and Striebel's backward pass, written for corrections so that it needs no kind's mean.

With the gain G = P⁺·Fᵀ·(P⁻)⁻¹ to the next step, whose update was u, hindsight adds to a step's mean and covariance

    δ = G·(δ′ + u),    Δ = G·(Δ′ + P⁺′ − P⁻′)·Gᵀ
"""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any, Final

import numpy as np

from fusion.confidence.arrays import Array
from fusion.engine.hindsight import Hindsight, Matrix, Step
from fusion.engine.record import Record
from fusion.runtime.offline.spool import Spool

# The entries of covariances in a page, with a step's own cost as this many: a few megabytes.
PAGE = 100_000
_STEP_COST: Final = 16
# Added to the correlation matrix of a prior, so that a component that is known exactly does not make it singular.
_RIDGE: Final = 1e-14


def _append(entries: list[float], matrix: Matrix) -> None:
    for row in matrix:
        entries.extend(row)


class Stretch:
    """An estimate's steps in a row that have one shape. Only the first may come from a step of another."""

    def __init__(self, first: Step, shown: int) -> None:
        self._shown, self._size, self._first = shown, len(first.update), first.transition
        self._times: list[float] = []
        self._began: list[float] = []
        self._frames: list[Any] = []
        self._entries: list[float] = []  # of each step's transition, prior, posterior and update, row by row

    def takes(self, step: Step) -> bool:
        return len(step.update) == self._size and (step.transition is None or len(step.transition[0]) == self._size)

    def add(self, time: float, step: Step) -> None:
        """A transition of 0 gives a gain of 0, so it stands for no link."""
        if step.transition is None or not self._times:
            self._entries.extend([0.0] * (self._size * self._size))
        else:
            _append(self._entries, step.transition)
        _append(self._entries, step.prior)
        _append(self._entries, step.posterior)
        self._entries.extend(step.update)
        self._times.append(time)
        self._began.append(step.began)
        self._frames.append(step.frame)

    def packed(self) -> Any:
        size = self._size
        rows = np.fromiter(self._entries, float, len(self._entries)).reshape(len(self._times), 3 * size + 1, size)
        first = None if self._first is None else np.array(self._first)
        matrices = rows[1:, :size], rows[:, size : 2 * size], rows[:, -1], rows[:, 2 * size : -1]
        return self._shown, (self._times, self._began, self._frames), first, *matrices


class StepLog:
    """Every estimate's steps, in pages."""

    def __init__(self) -> None:
        self.starts: dict[str, float] = {}  # of each estimate's first step
        self._spool = Spool()
        self._ends = [0]
        self._page: dict[str, list[Stretch]] = {}
        self._size = 0

    def add(self, estimate: str, time: float, step: Step, shown: int) -> None:
        stretches = self._page.get(estimate)
        if stretches is None:
            stretches = self._page[estimate] = []
            self.starts.setdefault(estimate, time)
        if not stretches or not stretches[-1].takes(step):
            stretches.append(Stretch(step, shown))
        stretches[-1].add(time, step)
        self._size += _STEP_COST + len(step.update) * len(step.update)
        if self._size >= PAGE:
            self._turn_page()

    def _turn_page(self) -> None:
        self._spool.add({name: [stretch.packed() for stretch in own] for name, own in self._page.items()})
        self._ends.append(self._spool.size)
        self._page, self._size = {}, 0

    def backwards(self) -> Iterator[Any]:
        self._turn_page()
        return reversed_pages(self._spool, self._ends)


def reversed_pages(spool: Spool, ends: list[int]) -> Iterator[Any]:
    # Compiled, a generator expression would read them all at once.
    for number in range(len(ends) - 1, 0, -1):
        yield next(spool.pages(ends[number - 1], ends[number]))


def _gains(posteriors: Array, transitions: Array, priors: Array) -> Array:
    """Solved with correlations, since the components' units may differ by any factor."""
    sds = np.sqrt(np.diagonal(priors, axis1=1, axis2=2).clip(0))
    sds = np.where(sds > 0, sds, 1.0)[:, :, None]
    correlations = priors / sds / sds.transpose(0, 2, 1) + _RIDGE * np.eye(priors.shape[1])
    gains: Array = (np.linalg.solve(correlations, transitions @ posteriors / sds) / sds).transpose(0, 2, 1)
    return gains


class Later:
    """What the pass brings from the steps after: δ′ + u and Δ′ + P⁺′ − P⁻′, and the link to the first of them."""

    def __init__(self) -> None:
        self.time = math.inf
        self.transition: Array | None = None
        self.prior: Array = np.zeros((0, 0))
        self.correction: Array = np.zeros(0)
        self.change: Array = np.zeros((0, 0))
        self.began = math.inf  # of a jump that is being dated back


def _back_over(packed: Any, later: Later) -> Any:
    """Of the steps: from when and until when they hold, their frames, their corrections then and then, and changes."""
    shown, (times, began, frames), first, transitions, priors, updates, posteriors = packed
    count, size = updates.shape
    gains = list(_gains(posteriors[:-1], transitions, priors[1:]))
    is_linked = [*transitions.any(axis=(1, 2)).tolist(), later.transition is not None]
    last = np.zeros((size, len(later.correction)))
    gains.append(
        last if later.transition is None else _gains(posteriors[-1:], later.transition[None], later.prior[None])[0]
    )
    shrinks = posteriors - priors
    corrections, changes, ends = np.zeros((count, size)), np.zeros((count, size, size)), np.zeros((count, size))
    correction, change, jumped = later.correction, later.change, later.began
    for index in range(count - 1, -1, -1):
        if jumped <= times[index] and len(correction) == size:  # the signal was there already
            corrections[index] = ends[index] = correction
            changes[index] = change + (priors[index + 1] if index + 1 < count else later.prior) - posteriors[index]
        elif jumped < math.inf:
            jumped = math.inf
        elif is_linked[index]:
            gain = gains[index]
            corrections[index], changes[index] = gain.dot(correction), gain.dot(change).dot(gain.T)
            ends[index, :shown] = correction[:shown]
        correction, change = corrections[index] + updates[index], changes[index] + shrinks[index]
        jumped = min(jumped, began[index])
    untils = [*times[1:], later.time]
    later.time, later.transition, later.prior = times[0], first, priors[0]
    later.correction, later.change, later.began = correction, change, jumped
    parts = corrections[:, :shown], ends[:, :shown], changes[:, :shown, :shown]
    # A covariance that overflowed leaves the filter's own record.
    return times, untils, frames, *[np.nan_to_num(part, posinf=0, neginf=0) for part in parts]


class Corrections:
    """Runs the pass, and then serves records in order of time."""

    def __init__(self, steps: StepLog) -> None:
        spool, ends, laters = Spool(), [0], {name: Later() for name in steps.starts}
        with np.errstate(all="ignore"):
            for page in steps.backwards():
                spool.add(
                    {name: [_back_over(packed, laters[name]) for packed in own[::-1]] for name, own in page.items()}
                )
                ends.append(spool.size)
        self._starts = steps.starts
        self._pages = reversed_pages(spool, ends)
        self._ahead: dict[str, deque[Any]] = {name: deque() for name in steps.starts}

    def revise(self, record: Record, hindsight: Hindsight) -> None:
        time = record.time
        if time < self._starts.get(record.estimate, math.inf):
            return
        ahead = self._ahead[record.estimate]
        while not ahead or ahead[0][1] <= time:
            if ahead:
                ahead.popleft()
            else:
                for name, stretches in next(self._pages).items():
                    for times, untils, frames, *parts in stretches[::-1]:
                        self._ahead[name].extend(zip(times, untils, frames, *[p.tolist() for p in parts], strict=True))
        since, until, frame, correction, end, change = ahead[0]
        if time > since:  # between two steps the correction is a straight line, as a random walk's is
            share = (time - since) / (until - since)
            correction = [part + share * (end[index] - part) for index, part in enumerate(correction)]
        if correction:
            hindsight.revise(record, frame, correction, change)
