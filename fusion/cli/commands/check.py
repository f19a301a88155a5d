from pathlib import Path
from typing import Annotated

import typer

from fusion.runtime.errors import InputError, printable


def command(config: Annotated[Path, typer.Argument(help="The TOML configuration.")]) -> None:
    """Validate a configuration, and show what it will do."""
    from fusion.runtime.config import load_config
    from fusion.runtime.daemon import Daemon

    loaded = load_config(config)
    try:
        Daemon(loaded)
    except InputError as error:
        raise InputError(f"{config}: {error}") from None
    for name, estimate in loaded.estimates.items():
        unit = estimate.published_unit()
        print(printable(f"{name}: {estimate.kind}" + (f" in {unit}" if unit else "")))
        for sensor_name, sensor in estimate.sensors.items():
            source = f"topic {sensor.topic}" if sensor.topic else "no topic, so replay only"
            print(printable(f"  {sensor_name}: {source}"))
    print(printable(f"{config} is valid"))
