"""The `[state]`, `[limits]` and `[health]` tables."""

import re
from typing import Annotated, Final

from pydantic import BeforeValidator, Field

from fusion.runtime.config.fields import Duration, FilePath, PositiveDuration, PositiveSize, Section

_BYTES: Final = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def parse_bytes(value: object) -> object:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmg]i?|)b?", value.strip().lower())
    if match is None:
        raise ValueError(f'{value!r} is not a size; write bytes, or text such as "64kB" or "200MB"')
    return round(float(match[1]) * _BYTES[match[2]])


Bytes = Annotated[int, BeforeValidator(parse_bytes), Field(gt=0)]


class StateConfig(Section):
    folder: FilePath | None = None
    journal: bool = True
    write_delay: Duration = 0.0
    max_size: Annotated[Bytes, Field(ge=10**6)] = 200 * 10**6
    max_age: PositiveDuration = 30 * 86_400.0


class LimitsConfig(Section):
    payload: Bytes = 256 * 2**10  # a Sparkplug birth of a thousand metrics fits
    rate: PositiveSize = 1_000.0  # messages a second on one topic
    backlog: Duration = 10.0  # a restart fits, and a level moves little


class HealthConfig(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65_535)] = 9464
