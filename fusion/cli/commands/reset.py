from pathlib import Path
from typing import Annotated

import typer


def command(
    config: Annotated[Path, typer.Argument(help="The running daemon's configuration.")],
    estimate: Annotated[str, typer.Argument(help="An estimate, a fleet, or a member as NAME/KEY.")],
    sensor: Annotated[str, typer.Argument(help="The sensor whose probe was replaced.")],
) -> None:
    """Make a running daemon forget what it has learned of one sensor."""
    from fusion.cli.requests import send
    from fusion.runtime.journal.inputs import Reset

    send(config, Reset(estimate, sensor))
