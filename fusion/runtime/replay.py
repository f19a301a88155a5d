"""Runs logs through the same router and engine as the daemon.

logs = read_logs(paths)
config = default_config(logs)
outputs = replay(observations(logs, config, tally), config, tally)
"""

import fnmatch
from collections.abc import Iterable, Iterator
from operator import itemgetter

from fusion.engine.manager import BeliefManager
from fusion.engine.observation import Observation
from fusion.engine.record import Event, Record, Skipped
from fusion.runtime.adapters import Sample
from fusion.runtime.config import Config
from fusion.runtime.errors import InputError
from fusion.runtime.logs import Logs
from fusion.runtime.quantities import require_one_quantity
from fusion.runtime.routing import Router
from fusion.runtime.sorting import in_time_order
from fusion.runtime.tally import Tally, log


def default_config(logs: Logs, pattern: str | None = None) -> Config:
    """One estimate, `value`, of the log's sensors that match the pattern."""
    units = {name: sensor.unit for name, sensor in logs.sensors.items() if sensor.numeric}
    taken = {name: units[name] for name in sorted(units) if fnmatch.fnmatchcase(name, pattern or "*")}
    if not units:
        raise InputError("the log has no numeric readings")
    if not taken:
        raise InputError(f"no sensor matches {pattern!r}; the log has {', '.join(sorted(units))}")
    require_one_quantity(taken)
    log.info("fusing %s", ", ".join(taken))
    sensors = {name: {"unit": unit} for name, unit in taken.items()}
    return Config.model_validate({"estimates": {"value": {"sensors": sensors}}})


def observations(logs: Logs, config: Config, tally: Tally) -> Iterator[Observation]:
    """What the configured sensors read, in order of time."""
    router = Router(config, tally)
    routed = (
        seen
        for item in logs.samples()
        for seen in (router.from_sample(item) if isinstance(item, Sample) else router.from_message(item))
    )
    if not logs.topics:
        return routed
    # Messages are decoded in the order of their arrival, but a payload may carry an earlier time.
    return map(itemgetter(1), in_time_order((seen.time, seen) for seen in routed))


def replay(observations: Iterable[Observation], config: Config, tally: Tally) -> Iterator[Record | Event]:
    for output in BeliefManager(config.to_engine()).replay(observations):
        if isinstance(output, Skipped):
            tally.note(output)
        else:
            yield output
