"""What a broker holds of a daemon: its status, and each estimate's retained record."""

import asyncio
import contextlib
import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Final

from fusion.engine.fields import Fields, Role
from fusion.engine.record import rfc3339
from fusion.runtime.config import Config
from fusion.runtime.config.mqtt import MqttConfig
from fusion.runtime.tally import log
from fusion_adapters.connection import connect

# MQTT does not mark the last retained message. They come in a burst, so this long with no new topic ends it.
QUIET: Final = 0.5
# A daemon publishes a timeout within a tick, so a record is overruled only well past its `expires`.
EXPIRY_GRACE: Final = 2.0


@dataclass(slots=True)
class Answer:
    daemons: dict[str, str] = field(default_factory=dict)  # the status on each status topic
    records: dict[str, dict[str, Any]] = field(default_factory=dict)

    def status(self) -> str:
        """`partial` is some shards online and others not."""
        online = [status == "online" for status in self.daemons.values()]
        return "unknown" if not online else "online" if all(online) else "partial" if any(online) else "offline"


def _is_number(value: object) -> bool:
    return value is None or isinstance(value, float | int)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def read_record(payload: bytes, now: float) -> dict[str, Any] | None:
    """The record as it stands at `now`, or `None` for a payload that is not one."""
    try:
        record: dict[str, Any] = json.loads(payload, parse_constant=_refuse)
        datetime.fromisoformat(record["time"])
        expires = record["expires"] and datetime.fromisoformat(record["expires"]).timestamp()
        sizes = [sensor[key] for sensor in record["sensors"].values() for key in ("trust", "noise", "bias")]
        names = [record["estimate"], record["status"], *(sensor["status"] for sensor in record["sensors"].values())]
        if not all(map(_is_number, sizes)) or not all(isinstance(name, str) for name in names):
            return None
        if expires and now > expires + EXPIRY_GRACE and record["value"] is not None:
            reason = f"its last record expired at {rfc3339(int(expires))}"
            kept = {key: record[key] for key in ("estimate", "time", "unit", "kind", "expires", "sensors")}
            return {**kept, "value": None, "sd": None, "status": "stale", "reason": reason}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
    return record


def declared_fields(config: Config, records: list[dict[str, Any]]) -> dict[str, Fields]:
    """For each record that the configuration describes. The daemon may be running another version of it."""
    found = {}
    for record in records:
        estimate = config.find_estimate(record["estimate"])
        if estimate is None or (estimate.kind, estimate.published_unit()) != (record.get("kind"), record.get("unit")):
            continue
        parts = [field for field in estimate.fields if field.path[0] == "value"]
        size = len(record["value"]) if isinstance(record.get("value"), list) else 1
        on_earth = any(part.role is Role.LATITUDE for part in parts)
        if len(parts) == size and on_earth == (record.get("frame") == "geodetic"):
            found[record["estimate"]] = estimate.fields
    return found


async def inquire(settings: MqttConfig, timeout: float, now: float) -> Answer:  # noqa: ASYNC109
    """Listens until no new topic has come for a moment, or for `timeout` seconds."""
    prefix, loop = settings.prefix, asyncio.get_running_loop()
    payloads: dict[str, bytes] = {}
    deadline = loop.time() + timeout
    try:
        async with asyncio.timeout_at(deadline) as whole, connect(settings) as client:
            await client.subscribe([(f"{prefix}/status/#", 0), (f"{prefix}/estimates/#", 0)])
            whole.reschedule(None)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(deadline) as listening:
                    async for message in client.messages:
                        if message.topic.value not in payloads and not listening.expired():
                            listening.reschedule(min(loop.time() + QUIET, deadline))
                        payloads[message.topic.value] = message.payload
    except TimeoutError:
        raise ConnectionError("broker {}:{} did not answer in {:g} s".format(*settings.address(), timeout)) from None
    if payloads and loop.time() >= deadline:
        log.warning("estimates were still arriving after %g s; raise --timeout to hear them all", timeout)

    answer = Answer()
    for topic, payload in sorted(payloads.items()):
        if not payload:
            continue  # a cleared topic
        if topic.startswith(f"{prefix}/status"):
            answer.daemons[topic] = payload.decode(errors="replace")
        elif (record := read_record(payload, now)) is not None:
            answer.records[record["estimate"]] = record
        else:
            log.warning("%s does not hold a record", topic)
    return answer
