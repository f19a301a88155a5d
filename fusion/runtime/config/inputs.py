"""The sensor keys that say where its readings come from."""

import re
from collections.abc import Mapping
from datetime import timedelta, timezone, tzinfo
from typing import Annotated, Any, Final, Self

from pydantic import AfterValidator, BeforeValidator, field_validator, model_validator

from fusion.runtime.config.fields import Section
from fusion.runtime.errors import suggestion
from fusion.runtime.plugins import installed, load_plugin

# Topics of sources on this machine. MQTT reserves a leading $, so no device on a broker can have one of these.
LOCAL: Final = "$local/"


def is_local(topic: str) -> bool:
    return topic.startswith(LOCAL)


def zone_named(name: str) -> tzinfo:
    if offset := re.fullmatch(r"(?:UTC)?(?:([-+])([01]?\d)(?::?([0-5]\d))?)?", name):
        span = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
        return timezone(-span if offset[1] == "-" else span)
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ValueError(f'{name!r} is not a time zone; write it like "Europe/Berlin", "UTC" or "+01:00"') from None


def _filter(topic: str) -> str:
    *parents, last = topic.split("/")
    loose = [level for level in parents if level != "+"] + ([] if last in ("+", "#") else [last])
    if not topic or "\0" in topic or any("+" in level or "#" in level for level in loose):
        raise ValueError(f"{topic!r} is not an MQTT topic; + stands for one whole level, and # for all the last")
    return topic


def _names(names: Any) -> str | tuple[str, ...] | None:
    if names is None or (isinstance(names, str) and names):
        return names
    if isinstance(names, list | tuple) and names and all(isinstance(name, str) and name for name in names):
        return names[0] if len(names) == 1 else tuple(names)
    raise ValueError(f'this must be a name in quotes, or a list of them such as ["lat", "lon"], not {names!r}')


def _availability(topic: Any) -> str | bool:
    if not isinstance(topic, str | bool):
        raise ValueError("this must be a topic, or false to ignore what the device says of itself")
    return _filter(topic) if isinstance(topic, str) else topic


def _conditions(table: Any) -> dict[str, str | int | float | bool]:
    """TOML reads an unquoted `a.b = 1` as a table within a table."""
    if not isinstance(table, Mapping):
        raise ValueError("this must be a table, such as { id = 77 }")
    conditions: dict[str, str | int | float | bool] = {}
    for key, wanted in table.items():
        if isinstance(wanted, Mapping):
            conditions.update({f"{key}.{inner}": value for inner, value in _conditions(wanted).items()})
        elif isinstance(wanted, str | int | float):
            conditions[key] = wanted
        else:
            raise ValueError(f"{key} must be one number, text, true or false")
    return conditions


TopicFilter = Annotated[str, AfterValidator(_filter)]


class SensorInput(Section):
    topic: TopicFilter | None = None
    format: str = "auto"
    field: Annotated[str | tuple[str, ...] | None, BeforeValidator(_names)] = None
    where: Annotated[Mapping[str, str | int | float | bool], BeforeValidator(_conditions)] = {}
    time_field: str | None = None
    sd_field: str | None = None
    trust_field: str | None = None
    timezone: str | None = None
    availability: Annotated[str | bool, BeforeValidator(_availability)] = True
    column: Annotated[str | tuple[str, ...] | None, BeforeValidator(_names)] = None
    unit: str | None = None
    invalid: tuple[float | str, ...] = ()

    def columns(self, name: str) -> tuple[str, ...]:
        """What the sensor called `name` reads in a table: one column, or one for each part of a vector."""
        return self.column if isinstance(self.column, tuple) else (self.column or name,)

    @field_validator("format")
    @classmethod
    def _is_installed(cls, name: str) -> str:
        if name not in installed("fusion.formats"):
            raise ValueError(f"{name!r} is not a known format; {suggestion(name, installed('fusion.formats'))}")
        return name

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str | None) -> str | None:
        if name is not None:
            zone_named(name)
        return name

    @model_validator(mode="after")
    def _suits_its_format(self) -> Self:
        self.check_format()
        return self

    def check_format(self) -> None:
        """Raises `ValueError` if its format cannot read it."""
        if self.topic is not None and self.format != "auto":
            load_plugin("fusion.formats", self.format)(self)

    def named_parts(self) -> tuple[tuple[str, ...], ...]:
        """The spellings of each part, where a reading may be an object such as `{"x": 1, "y": 2}`."""
        return ()
