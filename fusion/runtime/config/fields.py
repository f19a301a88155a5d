"""The building blocks of every configuration table."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Final

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from fusion.runtime.errors import suggestion

_TIME_UNITS: Final = {
    "us µs": 1e-6,
    "ms": 1e-3,
    "s sec secs second seconds": 1.0,
    "m min mins minute minutes": 60.0,
    "h hr hrs hour hours": 3600.0,
    "d day days": 86_400.0,
    "w week weeks": 604_800.0,
}
_SECONDS: Final = {word: seconds for words, seconds in _TIME_UNITS.items() for word in words.split()}
_TERM: Final = re.compile(rf"(\d+(?:\.\d+)?|\.\d+)\s*({'|'.join(sorted(_SECONDS, key=len, reverse=True))})\s*")


class KeyedError(ValueError):
    """A fault found by looking at a whole table, that belongs to one key inside it."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


class Section(BaseModel):
    """A table that refuses unknown keys and suggests the one that was meant."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if isinstance(table, Mapping) and cls.model_config["extra"] == "forbid":
            known = _keys_of(cls)
            for key in table:
                if key not in known:
                    raise KeyedError(f"unknown key; {suggestion(key, known)}", key)
        return table


@cache
def _keys_of(section: type[Section]) -> list[str]:
    return [field.alias or name for name, field in section.model_fields.items()]


def parse_duration(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError('a duration is seconds, or text such as "250ms" or "5m"')
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if text and not _TERM.sub("", text):
        return sum(float(number) * _SECONDS[unit] for number, unit in _TERM.findall(text))
    try:
        return float(text)
    except ValueError:
        raise ValueError(f'{value!r} is not a duration; write seconds, or text such as "250ms" or "5m"') from None


def _topic_safe(name: str) -> str:
    if not name or not name.isprintable() or set(name) & set("+#"):
        raise ValueError(f"{name!r} goes into an MQTT topic, so it cannot be empty or hold +, # or control characters")
    return name


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    """A relative path starts at the folder of the file that holds it, wherever the command is run."""
    return Path((info.context or {}).get("folder", ""), path.expanduser())


FilePath = Annotated[Path, AfterValidator(_beside_the_file)]
Duration = Annotated[float, BeforeValidator(parse_duration), Field(ge=0)]
PositiveDuration = Annotated[Duration, Field(gt=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[float, Field(ge=0)]
PositiveSize = Annotated[float, Field(gt=0)]
TopicName = Annotated[str, AfterValidator(_topic_safe)]
