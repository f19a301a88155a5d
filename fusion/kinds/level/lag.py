"""How far each sensor lags behind the mean of its peers. It is reported, and corrects nothing.

Behind a first-order lag τ, peers − own = τ · d(own)/dt. That is fitted to the means of blocks of readings, with a term
in the level for a difference in gain. The peers' rate is the instrument, so that noise in a rate does not shrink τ.
"""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.kinds.level.running import TINY, square

# Readings of the slowest sensor in a block. Fewer leave a rate too noisy, and more miss a quick signal.
BLOCK: Final = 8
# Blocks that are remembered, and the fewest that say anything.
REMEMBERED: Final = 2000.0
FEWEST: Final = 20.0
# Times that the signal must have risen and fallen. With fewer, a drift or a change of peers could pass for a lag.
FEWEST_SWINGS: Final = 2.0
# Standard errors by which a lag must stand out. It is judged again after every block, so three would be too few.
SIGNIFICANT: Final = 6.0
# Blocks that are spaced more unevenly than this hold a silence, and give no rate.
UNEVEN: Final = 2.0


@dataclass(slots=True)
class Block:
    """A sensor's mean reading and mean time, and the mean of those of its peers."""

    own: float = 0.0
    own_time: float = 0.0
    peers: float = 0.0
    peers_time: float = 0.0
    readings: int = 0
    voices: int = 0


@dataclass(slots=True)
class Fit:
    """The means and covariances of four terms: the level, its own rate, the peers' rate, and the gap to the peers."""

    level: float = 0.0
    own: float = 0.0
    peers: float = 0.0
    gap: float = 0.0
    level_level: float = 0.0
    level_own: float = 0.0
    level_peers: float = 0.0
    level_gap: float = 0.0
    own_own: float = 0.0
    own_peers: float = 0.0
    peers_peers: float = 0.0
    gap_own: float = 0.0
    gap_peers: float = 0.0
    gap_gap: float = 0.0

    def learn(self, share: float, level: float, own: float, peers: float, gap: float) -> None:
        """Takes each term's distance from its mean."""
        kept = 1 - share
        self.level += share * level
        self.own += share * own
        self.peers += share * peers
        self.gap += share * gap
        self.level_level = kept * (self.level_level + share * level * level)
        self.level_own = kept * (self.level_own + share * level * own)
        self.level_peers = kept * (self.level_peers + share * level * peers)
        self.level_gap = kept * (self.level_gap + share * level * gap)
        self.own_own = kept * (self.own_own + share * own * own)
        self.own_peers = kept * (self.own_peers + share * own * peers)
        self.peers_peers = kept * (self.peers_peers + share * peers * peers)
        self.gap_own = kept * (self.gap_own + share * gap * own)
        self.gap_peers = kept * (self.gap_peers + share * gap * peers)
        self.gap_gap = kept * (self.gap_gap + share * gap * gap)


@dataclass(slots=True)
class Lag:
    filling: Block = field(default_factory=Block)
    last: Block = field(default_factory=Block)
    before: Block = field(default_factory=Block)
    fit: Fit = field(default_factory=Fit)
    blocks: float = 0.0
    misfit: float = 0.0  # the last block's
    jitter: float = 0.0  # the mean square change in that
    seconds: float = 0.0  # 0 unless it is significant, and longer than the time between readings

    def hear(self, time: float, value: float) -> None:
        block = self.filling
        block.readings += 1
        block.own += (value - block.own) / block.readings
        block.own_time += (time - block.own_time) / block.readings

    def close(self) -> None:
        """A block's rate comes from those on either side, whose noise is not its own."""
        before, block, after = self.before, self.last, self.filling
        first, second = block.own_time - before.own_time, after.own_time - block.own_time
        is_even = max(first, second) < UNEVEN * min(first, second) and after.peers_time > before.peers_time
        if is_even and before.voices == block.voices == after.voices:
            peers_rate = (after.peers - before.peers) / (after.peers_time - before.peers_time)
            gap = block.peers + peers_rate * (block.own_time - block.peers_time) - block.own
            self._learn(block.own, (after.own - before.own) / (first + second), peers_rate, gap)
            length = (first + second) / 2
            if self.seconds < length / block.readings or self._swings(length) < FEWEST_SWINGS:
                self.seconds = 0.0
        before.own, before.own_time, before.readings = 0.0, 0.0, 0
        self.before, self.last, self.filling = block, after, before

    def _swings(self, length: float) -> float:
        """In the remembered blocks of this length. A sine's angular frequency is its rate's spread over its own."""
        frequency = math.sqrt(max(self.fit.own_peers, 0.0) / (self.fit.level_level + TINY))
        return self.blocks * length * frequency / math.tau

    def _learn(self, level: float, own: float, peers: float, gap: float) -> None:
        fit = self.fit
        level, own, peers, gap = level - fit.level, own - fit.own, peers - fit.peers, gap - fit.gap
        self.blocks = min(self.blocks + 1, REMEMBERED)
        share, self.seconds = 1 / self.blocks, 0.0
        fit.learn(share, level, own, peers, gap)
        # The slopes on the level, and then the covariances that it does not explain.
        spread = fit.level_level + TINY
        own_slope, gap_slope = fit.level_own / spread, fit.level_gap / spread
        own_own = fit.own_own - own_slope * fit.level_own
        peers_peers = fit.peers_peers - fit.level_peers / spread * fit.level_peers
        strength = fit.own_peers - own_slope * fit.level_peers
        if not (strength > TINY and peers_peers > TINY):
            return
        gap_gap, gap_own = fit.gap_gap - gap_slope * fit.level_gap, fit.gap_own - gap_slope * fit.level_own
        lag = (fit.gap_peers - gap_slope * fit.level_peers) / strength
        misfit = gap - lag * own - (gap_slope - lag * own_slope) * level
        self.jitter += share * (square(misfit - self.misfit) - self.jitter)
        self.misfit = misfit
        scatter = max(gap_gap - 2 * lag * gap_own + lag * lag * own_own, TINY)
        # Misfits with a correlation φ from block to block, as from drift, count as (1 − φ) / (1 + φ) of a block each.
        independent = self.blocks * min(1.0, self.jitter / max(4 * scatter - self.jitter, TINY))
        error = math.sqrt(scatter * peers_peers / max(independent, TINY)) / strength
        if self.blocks >= FEWEST and SIGNIFICANT * error < lag < math.inf:
            self.seconds = lag


def close_blocks(lags: list[Lag], time: float) -> None:
    """Gives each block the mean of the others."""
    values = times = 0.0
    for lag in lags:
        values, times = values + lag.filling.own, times + (lag.filling.own_time - time)
    for lag in lags:
        block, peers = lag.filling, len(lags) - 1
        block.peers, block.peers_time = (values - block.own) / peers, time + (times - (block.own_time - time)) / peers
        block.voices = peers
        lag.close()
