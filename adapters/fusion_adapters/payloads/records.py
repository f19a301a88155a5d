"""`format = "record"`: the records that a daemon publishes, as the readings of an estimate of estimates."""

import json
from collections.abc import Iterator
from typing import Annotated, Any, Final

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from fusion.engine.observation import LARGEST_VALUE, Provenance
from fusion.runtime.adapters import Message, Sample
from fusion.runtime.config.inputs import SensorInput
from fusion.runtime.values import parse_time

# As many estimates as one daemon serves.
MOST_ANCESTORS: Final = 10_000
_POLE: Final = 90.0

_Number = Annotated[float, Field(strict=True, ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
_Vector = Annotated[tuple[_Number, ...], Field(min_length=2, max_length=3)]
_Time = Annotated[float, BeforeValidator(lambda raw: parse_time(raw))]


class _Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    time: _Time
    value: _Number | _Vector | None
    sd: _Number | _Vector | None = None
    covariance: tuple[tuple[float, ...], ...] | None = None
    velocity: _Vector | None = None
    frame: str = "local"
    unit: str | None = None
    kind: str | None = None
    status: str = "ok"
    expires: _Time | None = None
    via: tuple[str, ...] = Field(default=(), max_length=MOST_ANCESTORS)


def record_sample(document: Any) -> Sample | None:
    """`None` for a record whose source cannot yet say how good its value is."""
    try:
        record = _Record.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        place = f"`{problem['loc'][0]}`: " if problem["loc"] else ""
        raise ValueError(f'not a record ({place}{problem["msg"]}); for plain readings set format = "auto"') from None
    value, sd, covariance = record.value, record.sd, record.covariance
    if value is not None and sd is None and covariance is None:
        return None
    if isinstance(sd, tuple):
        diagonal = tuple(tuple(size * size * (i == j) for j in range(len(sd))) for i, size in enumerate(sd))
        sd, covariance = None, covariance or diagonal
    size = len(value) if isinstance(value, tuple) else 0
    geodetic = size > 0 and record.frame == "geodetic"
    if isinstance(value, tuple) and geodetic and abs(value[0]) > _POLE:
        raise ValueError(f"{value[0]:g} is not a latitude")
    velocity = record.velocity if size and len(record.velocity or ()) == size else None
    unit = None if geodetic else record.unit
    lifetime = None if record.expires is None else record.expires - record.time
    provenance = Provenance(record.kind, unit, record.status, lifetime, record.via, velocity, geodetic)
    return Sample(value, record.time, sd, unit=unit, covariance=covariance, provenance=provenance)


class RecordDecoder:
    def __init__(self, sensor: SensorInput) -> None:
        self.topics = [sensor.topic] if sensor.topic else []

    def decode(self, message: Message) -> Iterator[Sample]:
        if message.payload.strip():  # an empty one clears a retained record
            sample = record_sample(json.loads(message.payload))
            if sample is not None:
                yield sample
