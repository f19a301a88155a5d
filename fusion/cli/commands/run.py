from pathlib import Path
from typing import Annotated

import typer

from fusion.cli.terminal import run_until_stopped


def command(config: Annotated[Path, typer.Argument(help="The TOML configuration.")]) -> None:
    """Run the daemon until Ctrl-C or SIGTERM."""
    from fusion.runtime.config import load_config
    from fusion.runtime.daemon import Daemon
    from fusion.runtime.tally import log
    from fusion_adapters.broker import with_broker

    loaded = load_config(config)

    async def serve() -> None:
        async with with_broker(loaded) as settings:
            daemon = Daemon(settings)
            try:
                await daemon.run()
            finally:
                log.info("%s", daemon.tally.summary())

    run_until_stopped(serve())
