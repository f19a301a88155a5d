"""The options of the commands that can spread their work."""

from typing import Annotated

import typer

_PANEL = "Many cores or machines"

Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", min=0, help="Work in this many processes; 0 is one a core.", rich_help_panel=_PANEL),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on the Dask cluster with this scheduler.", rich_help_panel=_PANEL),
]
