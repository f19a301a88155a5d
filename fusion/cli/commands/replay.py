import sys
from datetime import UTC
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fusion.cli import logs as reading
from fusion.cli.terminal import check_is_no_input, write_rows
from fusion.cli.workers import Jobs, Scheduler
from fusion.runtime.errors import InputError

_PANEL = "What is written"


def command(
    paths: Annotated[
        list[Path], typer.Argument(metavar="LOG...", help="Logs, tables, a state folder, or - for standard input.")
    ],
    config: Annotated[Path | None, typer.Option("--config", "-c", help="The TOML configuration.")] = None,
    globs: Annotated[
        list[str] | None,
        typer.Option(
            "--sensors", metavar="GLOB", help="With no configuration, fuse those that match. May be repeated."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            help="A .jsonl, .csv, .parquet or .lp file. With {log} in its name, one for each log by itself.",
        ),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="HTML", help="Write the findings and charts to a file.")
    ] = None,
    smooth: Annotated[
        bool,
        typer.Option("--smooth", help="Let each record use the whole log, with hindsight.", rich_help_panel=_PANEL),
    ] = False,
    every: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION", help="One record for each estimate on a grid, such as 15m.", rich_help_panel=_PANEL
        ),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="From this time on: 2026-03-10, or 7d before the log's end.", rich_help_panel=_PANEL
        ),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Up to this time, which is left out.", rich_help_panel=_PANEL)
    ] = None,
    with_sensors: Annotated[
        bool,
        typer.Option(
            "--with-sensors",
            help="Add each sensor's calibrated reading, trust and status to a table.",
            rich_help_panel=_PANEL,
        ),
    ] = False,
    timezone: reading.Timezone = None,
    date_order: reading.DateOrder = None,
    repeated_hour: reading.RepeatedHour = None,
    decimal: reading.Decimal = None,
    time_column: reading.TimeColumn = None,
    period: reading.Period = None,
    sheet: reading.Sheet = None,
    by_file: reading.ByFile = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Run logs through the same engine as the daemon."""
    from fusion.runtime.config import load_config
    from fusion.runtime.offline.cleaning import Cleaning, Wanted, rare_collections
    from fusion.runtime.offline.defaults import default_config
    from fusion.runtime.offline.logfile import is_bag_folder
    from fusion.runtime.offline.logs import read_logs
    from fusion.runtime.offline.progress import Progress
    from fusion.runtime.offline.replay import observations, options_for, summary
    from fusion.runtime.offline.resampling import Grid
    from fusion.runtime.offline.stretch import parse_step, parse_stretch
    from fusion.runtime.offline.workers import start_workers
    from fusion.runtime.tally import Tally, log
    from fusion_adapters.outputs import check_output_name
    from fusion_adapters.replacing import replacing

    sensors = ",".join(globs) if globs else None
    out = None if out == Path("-") else out
    if config is not None and sensors is not None:
        raise InputError("--sensors chooses sensors where there is no configuration; leave out it or -c")
    if out is not None:
        check_output_name(out)
        check_is_no_input(out, paths)
    if report is not None:
        from fusion.web.report import Report, check_destination

        check_destination(report, paths)
    settings = None if config is None else load_config(config)
    choices = timezone, date_order, repeated_hour, decimal, time_column, period, sheet, by_file
    options = reading.log_options(*choices)
    is_table = out is not None and out.suffix.lower() != ".jsonl"
    if with_sensors and not is_table:
        log.info(
            "JSON has each sensor's trust, status and bias anyway; --with-sensors is for a table, such as -o a.csv"
        )
    wanted = Wanted(
        smooth=smooth,
        stretch=parse_stretch(since, until, options.zone),
        grid=None if every is None else Grid(parse_step(every, "--every"), options.zone or UTC),
        is_table=is_table,
        with_sensors=with_sensors and is_table,
    )
    if out is not None and "{log}" in str(out):
        from fusion.cli.separately import output_paths, replay_separately

        if report is not None:
            raise InputError("a report is of one replay; leave out --report, or {log} from the output's name")
        files = output_paths(paths, out)
        with start_workers(jobs, scheduler) as workers:
            replay_separately(paths, files, settings, sensors, partial(reading.log_options, *choices), wanted, workers)
        return
    is_folder = any(path.is_dir() and not is_bag_folder(path) for path in paths)
    if (jobs is not None or scheduler is not None) and is_folder and not smooth:
        raise InputError("a state folder is replayed in one process; leave out --jobs and --scheduler")
    if scheduler is not None and smooth:
        raise InputError("--smooth keeps the log in this machine's files; use --jobs, or {log} in the output's name")
    tally, unread = Tally(), Tally()
    with (
        rare_collections(),
        start_workers(jobs, scheduler) as workers,
        Progress(draw=out is not None or not sys.stdout.isatty()) as progress,
    ):
        title = ", ".join(path.name for path in paths)
        if is_folder:
            from fusion.runtime.journal.playback import Recording

            if len(paths) > 1 or sensors is not None:
                raise InputError("a state folder is replayed whole and alone; leave out --sensors and other logs")
            recording = Recording(paths[0], settings)
            if recording.is_changed:
                log.info("the configuration differs from the daemon's, so this is what would have happened")
            settings, end = recording.config, recording.end
        else:
            logs = read_logs(
                paths, options_for(settings, options), unread, lambda count: progress.show("checking", count)
            )
            settings = settings or default_config(logs, sensors)
            seen = progress.through(
                "replaying", observations(logs, settings, tally), logs.count, "smoothing" if smooth else None
            )
            end = logs.last
        stretch = wanted.stretch.times(end)
        gathered = None if report is None else Report(settings, title, stretch=stretch)
        cleaning = Cleaning(settings, wanted, *stretch, gathered)
        rows = cleaning.of_journal(recording, tally, workers) if is_folder else cleaning.of_log(seen, tally, workers)
        # A report takes the place of standard output, as a file does.
        count = write_rows(rows, out) if out or not report else sum(1 for _ in rows)
    if gathered is not None and report is not None:
        with replacing(report) as draft:
            gathered.write(draft)
    log.info("%s", summary(tally, unread, count))
