"""The `[mqtt]` table."""

from typing import Final
from urllib.parse import urlsplit

from pydantic import field_validator

from fusion.runtime.config.fields import Section, TopicName

DEFAULT_PORT: Final = 1883


class MqttConfig(Section):
    """With no `url`, the daemon starts an embedded broker on loopback."""

    url: str | None = None
    prefix: TopicName = "fusion"

    @field_validator("url")
    @classmethod
    def _is_an_address(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme != "mqtt" or not parts.hostname or parts.port == 0:
            raise ValueError("write the broker's address like mqtt://127.0.0.1:1883")
        return url

    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url or "")
        return parts.hostname or "127.0.0.1", parts.port or DEFAULT_PORT
