"""Replays each shipped scenario and compares it with the copy kept here, so that a numerical change shows in a diff.

After a change that is meant, `python tests/golden/test_golden.py` writes the copies again.
"""

import json
from pathlib import Path

import pytest

from fusion import Event, Record
from fusion.simulation.ensembles import run_ensemble
from fusion.simulation.scenario import load_scenario, shipped
from fusion.simulation.scoring import score
from fusion.simulation.world import simulate

KEPT_RECORDS = 24  # each depends on all before it, so a few spread over the run show any change
DIGITS = 9
SCENARIOS = sorted(shipped())


def nearly(number):
    return pytest.approx(float(number), rel=1e-7, abs=1e-10)


def replayed(name):
    """Every event, and an even sample of the records."""
    scenario = load_scenario(name)
    if scenario.fleet or scenario.hub:
        outputs = run_ensemble(scenario, seed=1).outputs
    else:
        outcome = score(simulate(scenario, seed=1))
        outputs = sorted([*outcome.records, *outcome.events], key=lambda output: output.time)
    records = [output for output in outputs if isinstance(output, Record)]
    kept = {id(record) for record in records[:: -max(1, len(records) // KEPT_RECORDS)]}
    return [output.to_json() for output in outputs if id(output) in kept or isinstance(output, Event)]


def copy_of(name):
    return Path(__file__).with_name(f"{name}.jsonl")


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_scenario_replays_as_it_did(name):
    now, before = replayed(name), copy_of(name).read_text(encoding="utf-8").splitlines()
    assert len(now) == len(before)
    for line, kept in zip(now, before, strict=True):
        assert json.loads(line) == json.loads(kept, parse_float=nearly)


if __name__ == "__main__":
    for name in SCENARIOS:
        rounded = [
            json.loads(line, parse_float=lambda text: float(f"{float(text):.{DIGITS}g}")) for line in replayed(name)
        ]
        copy_of(name).write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rounded), "utf-8")
