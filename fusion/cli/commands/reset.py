from pathlib import Path
from typing import Annotated

import typer

from fusion.runtime.errors import InputError, printable, suggestion

# A daemon answers within milliseconds. One shard may lack the estimate while another has it, so a refusal waits too.
ANSWER_TIME = 5.0


def command(
    config: Annotated[Path, typer.Argument(help="The running daemon's configuration.")],
    estimate: Annotated[str, typer.Argument(help="An estimate, a fleet, or a member as NAME/KEY.")],
    sensor: Annotated[str, typer.Argument(help="The sensor whose probe was replaced.")],
) -> None:
    """Make a running daemon forget what it has learned of one sensor."""
    import asyncio
    import contextlib
    import json
    import secrets

    from fusion.runtime.config import load_config
    from fusion_adapters.connection import connect
    from fusion_adapters.mqtt import reset_topic

    settings = load_config(config)
    try:
        sensors = settings.estimate_of(estimate).sensors
    except KeyError:
        raise InputError(f"{config} has no estimate {estimate!r}; {suggestion(estimate, settings.estimates)}") from None
    if sensor not in sensors:
        raise InputError(f"{estimate} has no sensor {sensor!r}; {suggestion(sensor, sensors)}")

    async def ask() -> str | None:
        topic, request = reset_topic(settings), {"estimate": estimate, "sensor": sensor, "id": secrets.token_hex(8)}
        error = f"no daemon answered on {topic}; check that it runs, and that the broker lets you write there"
        async with connect(settings.mqtt) as client:
            await client.subscribe(f"{topic}/result")
            await client.publish(topic, json.dumps(request), qos=1)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(ANSWER_TIME):
                    async for message in client.messages:
                        with contextlib.suppress(ValueError, KeyError, TypeError):
                            answer = json.loads(message.payload)
                            if answer["id"] == request["id"]:
                                if answer["error"] is None:
                                    return None
                                error = f"the daemon answered: {answer['error']}"
        return error

    if (error := asyncio.run(ask())) is not None:
        raise OSError(error)
    print(printable(f"{estimate}.{sensor} was reset"))
