"""Which of an instant's readings are true: rival hypotheses are scored by one likelihood."""

import math
from typing import Final

from fusion.confidence.floats import Information
from fusion.kinds.level.bank import Bank
from fusion.kinds.level.offset import MOST_INSISTENCE
from fusion.kinds.level.running import TINY, bell, normal, square
from fusion.kinds.level.source import Source

# Sensors may differ by this share of a large move, through gain, lag or placement.
COUPLING: Final = 0.1
# A move is large beyond this many standard deviations of the pooled noise.
LARGE_MOVE: Final = 10.0
# An offset that changes by fewer standard deviations a reading wanders. A faster one has jumped.
SUDDEN: Final = 12.0
# A jump is backed by this many votes for it to each against. It may fall short by the vote of a doubtful sensor.
MAJORITY: Final = 2.0
DOUBTFUL_VOTE: Final = 0.25
# A hypothesis this many standard deviations from the prediction is a jump, which needs such backing.
LEAP: Final = 10.0
# A sensor with less of a vote than this proposes no hypothesis.
PROPOSING_VOTE: Final = 0.1
# A sensor that is set aside shows where the signal is to within this many of its limits.
ROUGHLY: Final = 3.0
# The least share of the estimate that is taken to come from all else than one reading.
LEAST_REST: Final = 1e-3


class Hypothesis:
    """That these readings are true. `score` is its log odds against all being wild, and `pool` their ⊕."""

    def __init__(self, origin: float) -> None:
        self.origin = origin
        self.believed: list[Source] = []
        self.pool = Information()
        self.score = 0.0
        self.is_backed = False

    def value(self) -> float:
        return self.origin + self.pool.mean() if self.believed else self.origin

    def noise(self) -> float:
        return 1 / self.pool.precision


def _looseness(source: Source) -> float:
    return source.doubt / source.standing.vote


class Association:
    """One instant's choice. `floor` is the variance of all live sensors pooled.

    Unless the `voters` are `everyone` who has a vote, they can back no jump.
    """

    def __init__(self, time: float, bank: Bank, voters: list[Source], floor: float, everyone: bool) -> None:
        self.time, self.bank, self.voters, self.floor, self.everyone = time, bank, voters, floor, everyone
        self.predicted = bank.mean
        for source in voters:
            gain = 1 + source.frame.slope
            source.aligned = bank.mean + (source.latest.value - source.offset.mean - bank.mean) / gain
            source.doubt = (source.variance() + source.offset.variance) / (gain * gain)
        if not all(_looseness(voters[i - 1]) < _looseness(voters[i]) for i in range(1, len(voters))):
            voters.sort(key=self._rank)

    def _rank(self, source: Source) -> tuple[float, float, str]:
        """The surest first. Names decide only between sensors that are alike in all else."""
        return _looseness(source), abs(source.aligned - self.predicted), source.name

    def choose(self) -> Hypothesis:
        """Tries the prediction, and the quartiles of the fresh readings."""
        best = self._test(self.predicted, self.bank.variance)
        if len(best.believed) == len(self.voters) and best.score > 0:
            return best
        fresh = [source for source in self.voters if source.is_fresh()]
        ranked = sorted([(s.aligned, s.doubt) for s in fresh if s.standing.vote > PROPOSING_VOTE])
        last = len(ranked) - 1
        quartiles = [ranked[index] for index in sorted({last // 4, last // 2, last - last // 4})] if ranked else []
        for seed, blur in [(self.predicted, 0.0), *quartiles]:
            rival = self._test(seed, blur)
            is_jump = square(seed - self.predicted) > LEAP * LEAP * (self.bank.innovation + self.bank.variance + blur)
            if rival.score > best.score and (rival.is_backed or not is_jump or not best.believed):
                best = rival
        return best

    def slack(self, value: float) -> float:
        """The variance that a move to `value` adds to every offset."""
        move = square(value - self.predicted)
        return COUPLING * COUPLING * move * square(move / (move + LARGE_MOVE * LARGE_MOVE * self.floor))

    def _test(self, seed: float, blur: float) -> Hypothesis:
        """The hypothesis that the readings near `seed`, which has the variance `blur`, are true."""
        bank, slack, found = self.bank, self.slack(seed), Hypothesis(seed)
        backing = insistence = 0.0
        for source in self.voters:
            standing, value, variance = source.standing, source.aligned, source.doubt + slack
            true, say = standing.soundness * (1 - source.noise.spike_rate), min(1.0, standing.vote / standing.soundness)
            odds = true / (1 - true)
            if source.is_fresh():
                odds /= bank.wild(value, variance)
                fits = odds * normal(value - seed, variance + blur) > 1
                if fits:
                    if found.believed:  # after a move, sensors are as likely to keep their offsets as not
                        gap, loose = value - found.value(), variance / standing.soundness + found.noise()
                        odds *= (normal(gap, loose) + normal(gap, loose * source.doubt / variance)) / 2
                    found.score += (say if found.believed else 1.0) * math.log(odds + TINY)
                    found.pool.add(value - seed, variance, max(source.confidence(), TINY))
                    found.believed.append(source)
            else:  # an earlier reading is in the prediction already, so it only votes
                odds *= bell(value - seed, variance + blur + (self.time - source.latest.time) * bank.growth)
                fits = odds > 1
            backing += standing.vote * (1.0 if fits else -MAJORITY)
            if fits:
                # A sensor that reports only changes will not repeat a reading, so its first one counts in full.
                is_final = source.deadband > 0 and source.latest.has_changed
                insistence += standing.vote * (MOST_INSISTENCE if is_final else source.dissent.insistence)
            if standing.voice:
                rough = variance + square(ROUGHLY * source.health.limit) + square(source.health.excess)
                found.score += math.log(1 + standing.voice / source.noise.spike_rate * bell(value - seed, rough))
        if found.believed:
            found.score += math.log(bank.density(found.value(), found.noise()))
            found.is_backed = self.everyone and backing > -DOUBTFUL_VOTE
            if found.is_backed:
                found.score += insistence
        return found

    def teach(self, chosen: Hypothesis) -> None:
        """Each fresh sensor learns from its error against all but its own reading. The bank has been updated."""
        slack = self.slack(chosen.value())
        for source in self.voters:
            if source.is_fresh():
                source.standing.is_believed = False
        for source in chosen.believed:
            source.standing.is_believed = True
        for source in self.voters:
            if source.is_fresh():
                self._teach(source, slack)

    def _teach(self, source: Source, slack: float) -> None:
        bank, latest, offset, dissent = self.bank, source.latest, source.offset, source.dissent
        is_believed, noise, rest = source.standing.is_believed, source.variance(), 1.0
        if is_believed:
            rest = max(LEAST_REST, 1 - bank.variance * source.confidence() / (source.doubt + slack))
        error = (latest.value - offset.mean - bank.mean) / rest
        expected = noise + offset.variance + square(1 + source.frame.slope) * bank.variance / rest
        is_lone_spike = not is_believed and dissent.run == 0 and error * error > SUDDEN * SUDDEN * expected
        if latest.has_changed and latest.stated < 0 and not is_lone_spike:
            source.noise.learn(error, expected, noise, source.standing.soundness)
        if is_believed:
            source.noise.count_spikes(dissent.run, latest.count)
            offset.learn(error, expected, noise)
            dissent.end()
            return
        dissent.refuse(error, expected, source.noise.spike_rate)
        has_peers = len(self.voters) > 1 or not self.everyone
        if dissent.persists() and dissent.leap < SUDDEN and has_peers:  # its offset has wandered
            offset.restart(offset.mean + error, expected)
            dissent.end()
