import json
import time
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import typer

from fusion.runtime.errors import InputError, printable


def command(
    config: Annotated[Path | None, typer.Argument(help="The daemon's configuration, for its broker and units.")] = None,
    url: Annotated[str | None, typer.Option(help="The broker. Left out: mqtt://127.0.0.1:1883.")] = None,
    prefix: Annotated[str | None, typer.Option(help="The daemon's topic prefix. Left out: fusion.")] = None,
    estimates: Annotated[str | None, typer.Option(metavar="GLOB", help="Only the estimates that match.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    timeout: Annotated[float, typer.Option(min=0.1, max=3600, help="The longest wait, in seconds.")] = 5.0,
) -> None:
    """Ask the broker what a running daemon believes. Exits with 1 unless the daemon is online."""
    import asyncio

    from fusion.cli.inquiry import declared_fields, inquire
    from fusion.cli.tables import print_records
    from fusion.runtime.config import load_config
    from fusion.runtime.config.loading import validate
    from fusion.runtime.config.mqtt import MqttConfig

    given = {key: value for key, value in {"url": url, "prefix": prefix}.items() if value is not None}
    loaded = None if config is None else load_config(config)
    declared = {} if loaded is None else loaded.mqtt.model_dump(exclude_unset=True)
    settings = validate(MqttConfig, {**declared, **given})
    answer = asyncio.run(inquire(settings, timeout, time.time()))
    broker = "{}:{}".format(*settings.address())
    if not answer.daemons and not answer.records:
        raise ConnectionError(f"no daemon has published under {settings.prefix}/ on {broker}; check --url and --prefix")
    records = [record for name, record in answer.records.items() if estimates is None or fnmatchcase(name, estimates)]
    if answer.records and not records:
        raise InputError(f"no estimate matches {estimates!r}; there are {', '.join(list(answer.records)[:20])}")

    if as_json:
        print(json.dumps({"status": answer.status(), "daemons": answer.daemons, "estimates": records}))
    else:
        for topic, status in answer.daemons.items():
            print(printable(f"{topic} on {broker}: {status}"))
        print_records(records, time.time(), None if loaded is None else declared_fields(loaded, records))
    if answer.status() != "online":
        raise typer.Exit(1)
