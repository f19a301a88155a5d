"""When the sensors leave a group with no value that can be acted on."""

import math
from typing import Final

from fusion.filtering.angles import nearest_turn
from fusion.kinds.level.diagnosis import FAR, Discord
from fusion.kinds.level.health import SIGMAS
from fusion.kinds.level.source import Source
from fusion.trust import wording

# Steady offsets far above the noise are normal. But no two sensors of one thing are this many times it apart.
IRRECONCILABLE: Final = 300.0
# Two headings more than this share of a turn apart have no mean to speak of.
OPPOSED: Final = 1 / 4


def conflict(live: list[Source], discord: Discord, circle: float, time: float, unit: str | None) -> str | None:
    """The reason, if there is one."""
    if not discord.is_raised and _has_a_majority(live):
        return None
    sound = [source for source in live if not source.health.is_named]
    if not sound:
        return "every sensor that still reports was set aside, and nothing can check it" if live else None
    voters = [source for source in sound if source.health.odds < 0] or sound
    low = high = voters[0]
    for source in voters:
        if _position(source) < _position(low):
            low = source
        if _position(source) > _position(high):
            high = source
    gap = abs(nearest_turn(_position(high) - _position(low), 0.0, circle))
    if gap <= max(low.tolerance, high.tolerance):
        return None
    if not (discord.is_raised or _cannot_agree(voters, gap, circle)):
        return None
    lasted = f" for {wording.duration(time - discord.since)}" if discord.is_raised else ""
    return f"{high.name} and {low.name} differ by {wording.size(gap, unit)}{lasted}, and nothing shows which is right"


def _has_a_majority(live: list[Source]) -> bool:
    """The usual case, which needs no look at the others: three are sound, and no accuracy was promised of them."""
    count = 0
    for source in live:
        if source.health.odds < 0 and source.accuracy == 0 and not source.health.is_named:
            count += 1
            if count > 2:
                return True
    return False


def _position(source: Source) -> float:
    return source.standing.view if source.standing.is_believed else source.offset.mean + source.dissent.error


def _cannot_agree(voters: list[Source], gap: float, circle: float) -> bool:
    accuracy, noise, ranged, is_promised = 0.0, 0.0, math.inf, True
    for source in voters:
        accuracy, is_promised = max(accuracy, source.accuracy), is_promised and source.accuracy > 0
        noise = max(noise, max(math.sqrt(source.variance()), source.step()))
        ranged = min(ranged, source.latest.highest - source.latest.lowest)
    if is_promised:
        return gap > 2 * SIGMAS * math.hypot(accuracy, noise)
    if len(voters) > 2:
        return False
    has_scale = any(source.step() > 0 or source.latest.stated > 0 for source in voters)
    return (has_scale and gap > max(IRRECONCILABLE * noise, FAR * ranged)) or 0 < OPPOSED * circle < gap
