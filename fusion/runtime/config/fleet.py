"""An estimate's `fleet` table, and the `shard` key that divides estimates among daemons."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field

from fusion.engine.fleet import DEFAULT_IDLE, DEFAULT_LIMIT
from fusion.runtime.config.fields import PositiveDuration, Section
from fusion.runtime.errors import InputError


class FleetConfig(Section):
    limit: int = Field(default=DEFAULT_LIMIT, ge=1)
    idle: PositiveDuration = DEFAULT_IDLE


def parse_shard(value: object) -> tuple[int, int]:
    """Some tools count from 1 and some from 0. Shard 0 is shard N, so either way N daemons cover everything once."""
    text = "/".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    found = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if found is None or not int(found[1]) <= int(found[2]) > 0:
        raise InputError(f"{text!r} is not a shard; write I/N, such as 2/3 for the second of three daemons")
    return int(found[1]), int(found[2])


Shard = Annotated[tuple[int, int], BeforeValidator(parse_shard)]
