"""From a configuration's text and a labelled log to the fitted text."""

import heapq
import math
import tomllib
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Final

import numpy as np

from fusion.engine.record import Record
from fusion.kinds.level.fit import fit_level, truth_at
from fusion.kinds.state.config import Config as StateConfig
from fusion.kinds.state.fit import Truth, fit_state
from fusion.runtime.adapters import LogOptions
from fusion.runtime.config import Config, load_config
from fusion.runtime.config.loading import read_text, validate
from fusion.runtime.errors import InputError, suggestion
from fusion.runtime.fitting.document import rewritten
from fusion.runtime.fitting.labelled import Labelled, read_labelled, with_truth
from fusion.runtime.offline.logs import read_logs
from fusion.runtime.offline.replay import options_for, replay
from fusion.runtime.tally import Tally
from fusion.trust import wording

# The result is tried on this many readings at most, which takes a few seconds.
TRIAL_READINGS: Final = 40_000


@dataclass(frozen=True, slots=True)
class Outcome:
    text: str
    account: str


def _chosen(config: Config, name: str | None) -> str:
    if name is None and len(config.estimates) > 1:
        raise InputError(f"say which estimate the truth is of, with --estimate: {', '.join(config.estimates)}")
    name = next(iter(config.estimates)) if name is None else name
    if name not in config.estimates:
        raise InputError(f"--estimate: there is no {name!r}; {suggestion(name, config.estimates)}")
    estimate = config.estimates[name]
    if estimate.kind not in ("level", "state"):
        raise InputError(f"{name} is of kind {estimate.kind}; a fit is for a level or a state")
    if estimate.placeholders():
        raise InputError(f"{name} is a fleet; fit one member as an estimate of its own, and copy its keys")
    return name


def fit(paths: list[Path], options: LogOptions, config_path: Path, truth: str, name: str | None) -> Outcome:
    config, text = load_config(config_path), read_text(config_path)
    name = _chosen(config, name)
    reading, witness = with_truth(name, tomllib.loads(text)["estimates"][name], config, truth)
    labelled = read_labelled(read_logs(paths, options_for(reading, options), Tally()), reading, witness, Tally())
    estimate = config.estimates[name]
    fitted = fit_state(labelled, estimate) if isinstance(estimate, StateConfig) else fit_level(labelled, estimate)
    if not fitted.sensors:
        raise InputError("no sensor could be fitted; the log needs readings of them at times when it gives the truth")
    text = rewritten(text, name, fitted)
    result = validate(Config, {"estimates": {name: tomllib.loads(text)["estimates"][name]}})
    return Outcome(text, f"fitted {', '.join(fitted.sensors)}{_trial(labelled, result)}")


def _trial(labelled: Labelled, config: Config) -> str:
    """How the engine does with the result. It has seen this log, so another will be harder."""
    readings = islice(heapq.merge(*labelled.readings.values(), key=attrgetter("time")), TRIAL_READINGS)
    records = [r for r in replay(readings, config, Tally()) if isinstance(r, Record) and r.value is not None]
    times = np.array([record.time for record in records])
    (estimate,) = config.estimates.values()
    if isinstance(estimate, StateConfig):
        actual = Truth(labelled.truth, estimate.states).at(times)
        pairs = [(record, estimate.states[index]) for record, index in zip(records, actual, strict=True) if index >= 0]
        if not pairs:
            return ""
        right = np.mean([record.value == state for record, state in pairs])
        loss = -np.mean([math.log(record.details["probabilities"][state] or math.ulp(0)) for record, state in pairs])
        return f"; on this log it is right in {right:.1%} of {len(pairs):,} records, with a log loss of {loss:.3f}"
    errors = np.array([record.value for record in records]) - truth_at(labelled, times)
    errors = errors[~np.isnan(errors)]
    if not len(errors):
        return ""
    error = wording.size(math.sqrt(np.mean(errors**2)), estimate.published_unit())
    return f"; on this log its RMS error is {error} over {len(errors):,} records"
