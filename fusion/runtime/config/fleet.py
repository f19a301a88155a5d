"""An estimate's `fleet` table, and the `shard` key that divides estimates among daemons."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from fusion.engine.fleet import DEFAULT_IDLE, DEFAULT_LIMIT
from fusion.runtime.config.fields import PositiveDuration, Section


class FleetConfig(Section):
    limit: int = Field(default=DEFAULT_LIMIT, ge=1)
    idle: PositiveDuration = DEFAULT_IDLE


def _parse_shard(value: object) -> object:
    if isinstance(value, list | tuple):
        return value
    found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(value))
    if found is None:
        raise ValueError(f"{value!r} is not a shard; write I/N, such as 2/3 for the second of three daemons")
    return int(found[1]), int(found[2])


def _is_a_part(shard: tuple[int, int]) -> tuple[int, int]:
    if shard[1] < 1 or not 0 <= shard[0] <= shard[1]:
        raise ValueError(f"there is no shard {shard[0]}/{shard[1]}; in I/N, I runs from 1 to N")
    return shard


# Some tools count from 1 and some from 0. Shard 0 is shard N, so either way N daemons cover everything once.
Shard = Annotated[tuple[int, int], BeforeValidator(_parse_shard), AfterValidator(_is_a_part)]
