"""Listens for a limited time, in a session of its own that leaves a running daemon undisturbed."""

import time
from collections.abc import Callable, Sequence

from pydantic import TypeAdapter, ValidationError

from fusion.runtime.adapters import Message
from fusion.runtime.config.fields import Duration
from fusion.runtime.config.mqtt import MqttConfig
from fusion.runtime.errors import InputError
from fusion_adapters.connection import connect


async def listen(broker: MqttConfig, topics: Sequence[str], hear: Callable[[Message], None]) -> None:
    """Runs until cancelled, and publishes nothing. Raises `ConnectionError`."""
    async with connect(broker) as client:
        await client.subscribe([(topic, 0) for topic in topics])
        async for message in client.messages:
            hear(Message(message.topic.value, message.payload, time.time(), message.retain))


def duration(text: str) -> float:
    """The seconds that `--listen` gives."""
    try:
        return float(TypeAdapter(Duration).validate_python(text))
    except ValidationError:
        raise InputError(f"--listen: {text!r} is not a duration; write it like 30s or 5m") from None
