"""One scenario over many seeds and values of its keys."""

import math
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import product
from typing import Any, Final

from fusion.runtime.errors import InputError
from fusion.runtime.offline.workers import Workers
from fusion.simulation.ensembles import figures
from fusion.simulation.scenario import Scenario, scenario_of

# Days of work for a large cluster. More is a slip of the finger.
MOST_RUNS: Final = 1_000_000
# Every combination is checked and held before the first run, so that a bad value wastes no time.
MOST_COMBINATIONS: Final = 10_000


def parse_variation(text: str) -> tuple[str, list[Any]]:
    """`sensors.door.noise=0.1,0.3`: a key's path, and TOML values or plain words."""
    path, _, values = text.partition("=")
    if not path.strip() or not values.strip():
        raise InputError(f"--vary: write {text!r} as KEY=VALUE,VALUE, such as sensors.door.noise=0.1,0.3")
    return path.strip(), _toml_list(values) or [(_toml_list(word) or [word.strip()])[0] for word in values.split(",")]


def _toml_list(text: str) -> list[Any]:
    try:
        return list(tomllib.loads(f"values = [{text}]")["values"])
    except (tomllib.TOMLDecodeError, RecursionError):
        return []


def _varied(table: Mapping[str, Any], values: Mapping[str, Any], file: str) -> Scenario:
    varied = deepcopy(dict(table))
    for path, value in values.items():
        *parents, last = path.split(".")
        inner: Any = varied
        try:
            for key in parents:
                inner = inner[int(key)] if isinstance(inner, list) else inner.setdefault(key, {})
            inner[int(last) if isinstance(inner, list) else last] = value
        except (ValueError, IndexError, AttributeError, TypeError):
            raise InputError(f"--vary: {file} has no table that could hold {path}") from None
    try:
        return scenario_of(varied, file)
    except InputError as error:
        raise InputError(" with ".join([str(error), *(f"{path}={value}" for path, value in values.items())])) from None


def sweep(
    table: Mapping[str, Any], file: str, seeds: range, variations: Sequence[str], workers: Workers
) -> Iterator[dict[str, Any]]:
    """A row for each combination of values and each seed: those, and then the run's figures."""
    choices = dict(map(parse_variation, variations))
    if len(choices) < len(variations) or "seed" in choices:
        raise InputError("--vary: give each key once, with all its values; for seeds, use --seeds")
    count = math.prod(map(len, choices.values()))
    if count > MOST_COMBINATIONS or count * len(seeds) > MOST_RUNS:
        raise InputError(f"a sweep has at most {MOST_COMBINATIONS:,} combinations and {MOST_RUNS:,} runs; split it")
    settings = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
    scenarios = [_varied(table, values, file) for values in settings]
    results = workers.map(figures, product(scenarios, seeds))
    for (values, seed), result in zip(product(settings, seeds), results, strict=True):
        yield {**values, "seed": seed, **result}
