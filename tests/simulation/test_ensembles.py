import tomllib

import pytest

from fusion import Event
from fusion.runtime.config.loading import read_toml
from fusion.runtime.errors import InputError
from fusion.runtime.offline.workers import Workers
from fusion.simulation.ensembles import run_ensemble
from fusion.simulation.scenario import scenario_of, shipped
from fusion.simulation.scoring import score
from fusion.simulation.sweep import parse_variation, sweep
from fusion.simulation.world import simulate

SMALL = """
duration = 60
sensors.a = { period = 1, noise = 0.1, faults = [{ kind = "drift", start = 30, size = SIZE }] }
"""


def shortened(name, **changes):
    return scenario_of(read_toml(shipped()[name]) | changes)


def test_forgetting_makes_room_for_a_fleet_larger_than_its_limit():
    fleet = {"members": 4, "stagger": "45m", "limit": 2, "idle": "20m"}
    ensemble = run_ensemble(shortened("fleet", duration="1h", fleet=fleet), 1)
    assert list(ensemble.scored) == ["crate/1", "crate/2", "crate/3", "crate/4"]
    assert all(outcome.errors["fusion"] < 0.15 for outcome in ensemble.scored.values())
    assert sum(isinstance(output, Event) and output.status == "forgotten" for output in ensemble.outputs) == 3


def test_a_hub_is_as_good_and_as_honest_as_its_daemons():
    scored = run_ensemble(shortened("hub", duration="3h"), 1).scored
    daemons = [outcome for name, outcome in scored.items() if name.startswith("daemon ")]
    assert scored["hub"].errors["fusion"] <= max(outcome.errors["fusion"] for outcome in daemons)
    assert scored["hub"].coverage >= min(outcome.coverage for outcome in daemons)


def test_a_sweep_gives_what_each_edited_file_would():
    table = tomllib.loads(SMALL.replace("SIZE", "0"))
    rows = list(sweep(table, "small", range(3, 5), ["sensors.a.faults.0.size=1,5"], Workers(1)))
    assert [(row["sensors.a.faults.0.size"], row["seed"]) for row in rows] == [(1, 3), (1, 4), (5, 3), (5, 4)]
    edited = scenario_of(tomllib.loads(SMALL.replace("SIZE", "5")))
    assert rows[3]["fusion"] == score(simulate(edited, 4)).errors["fusion"] != rows[1]["fusion"]


def test_values_are_toml_or_plain_words():
    assert parse_variation("estimate.window=0,30s, 1m") == ("estimate.window", [0, "30s", "1m"])
    assert parse_variation("estimate.range=[0, 1],[0, 2]")[1] == [[0, 1], [0, 2]]


@pytest.mark.parametrize(
    ("variation", "complaint"),
    [
        ("sensors.a.noise", "KEY=VALUE"),
        ("sensors.a.nois=1", "did you mean 'noise'"),
        ("sensors.a.noise=1,-1", "with sensors.a.noise=-1"),
        ("sensors.a.faults.7.size=1", "no table"),
        ("duration.x.y=1", "no table"),
        ("seed=1,2", "use --seeds"),
    ],
)
def test_a_wrong_variation_is_refused_before_any_run(variation, complaint):
    with pytest.raises(InputError, match=complaint):
        next(sweep(tomllib.loads(SMALL.replace("SIZE", "0")), "small", range(1), [variation], Workers(1)))
