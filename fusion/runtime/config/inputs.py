"""The sensor keys that say where its readings come from."""

from pydantic import field_validator

from fusion.runtime.adapters import installed
from fusion.runtime.config.fields import Section
from fusion.runtime.errors import suggestion


class SensorInput(Section):
    topic: str | None = None
    format: str = "auto"
    field: str | None = None
    column: str | None = None
    unit: str | None = None
    invalid: tuple[float | str, ...] = ()

    @field_validator("topic")
    @classmethod
    def _is_a_filter(cls, topic: str) -> str:
        *parents, last = topic.split("/")
        loose = [level for level in parents if level != "+"] + ([] if last in ("+", "#") else [last])
        if not topic or "\0" in topic or any("+" in level or "#" in level for level in loose):
            raise ValueError(f"{topic!r} is not an MQTT topic; + stands for one whole level, and # for all the last")
        return topic

    @field_validator("format")
    @classmethod
    def _is_installed(cls, name: str) -> str:
        if name not in installed("fusion.formats"):
            raise ValueError(f"{name!r} is not a known format; {suggestion(name, installed('fusion.formats'))}")
        return name
