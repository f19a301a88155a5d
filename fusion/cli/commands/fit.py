import sys
from pathlib import Path
from typing import Annotated

import typer

from fusion.cli import logs as reading
from fusion.cli.terminal import check_is_no_input
from fusion.runtime.errors import InputError


def command(
    paths: Annotated[list[Path], typer.Argument(metavar="LOG...", help="Logs or tables, or - for standard input.")],
    config: Annotated[Path, typer.Option("--config", "-c", help="The TOML configuration to start from.")],
    truth: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="The column, or the sensor, that gives the truth. Default: reference or consensus.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The file to write. Default: standard output.")
    ] = None,
    estimate: Annotated[str | None, typer.Option(help="The estimate to fit, where there are several.")] = None,
    timezone: reading.Timezone = None,
    date_order: reading.DateOrder = None,
    repeated_hour: reading.RepeatedHour = None,
    decimal: reading.Decimal = None,
    time_column: reading.TimeColumn = None,
    period: reading.Period = None,
    sheet: reading.Sheet = None,
    by_file: reading.ByFile = False,
) -> None:
    """Learn a state's likelihoods or a level's calibrations from a log."""
    from fusion.runtime.fitting.fit import fit
    from fusion.runtime.tally import log
    from fusion_adapters.replacing import replacing

    if out is not None:
        check_is_no_input(out, paths)
    options = reading.log_options(timezone, date_order, repeated_hour, decimal, time_column, period, sheet, by_file)
    outcome = fit(paths, options, config, truth, estimate)
    if out is None:
        sys.stdout.buffer.write(outcome.text.encode())
    else:
        try:
            with replacing(out, like=config) as draft:  # a configuration may be private
                draft.write_text(outcome.text, encoding="utf-8")
        except OSError as error:
            raise InputError(f"{out}: {error.strerror}") from None
    for line in (*outcome.notes, outcome.account):
        log.info("%s", line)
