import sys
from io import BufferedReader
from pathlib import Path
from typing import Annotated, cast

import typer

from fusion.cli.terminal import write_records
from fusion.runtime.errors import InputError

# Fewer readings than this are done before a progress bar could be read.
LONG_REPLAY = 20_000


def command(
    logs: Annotated[list[Path], typer.Argument(help="CSV or JSON Lines files, or - for standard input.")],
    config: Annotated[Path | None, typer.Option("--config", "-c", help="The TOML configuration.")] = None,
    sensors: Annotated[str | None, typer.Option(help="With no configuration, fuse the sensors that match.")] = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="A .jsonl or .csv file.")] = None,
) -> None:
    """Run logs through the same engine as the daemon."""
    from rich.console import Console
    from rich.progress import track

    from fusion.runtime.adapters import LogOptions, Message, Sample
    from fusion.runtime.config import load_config
    from fusion.runtime.replay import default_config, observations_in_order, read_log, replay
    from fusion.runtime.tally import Tally, log

    if config is not None and sensors is not None:
        raise InputError("--sensors chooses sensors where there is no configuration; leave out it or -c")
    if out is not None and out.resolve() in [path.resolve() for path in logs]:
        raise InputError(f"{out} is also an input; choose another name for the output")
    settings = None if config is None else load_config(config)
    tally = Tally()
    entries: list[Sample | Message] = []
    for path in logs:
        try:
            with cast(BufferedReader, sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
                entries += read_log(file, str(path), LogOptions(), tally)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
    settings = settings or default_config(entries, sensors)
    observations = observations_in_order(entries, settings, tally)
    quiet = len(observations) < LONG_REPLAY or out is None or not sys.stderr.isatty()
    shown = track(observations, "replaying", console=Console(stderr=True), transient=True, disable=quiet)
    count = write_records(replay(shown, settings, tally), out)
    log.info("%s; wrote %s records", tally.summary(), f"{count:,}")
