"""A long configuration is parsed in pieces, and its estimates that are alike are held once. Neither may show."""

import copy
import json
import pickle
import sys
import tomllib

import pytest
from pydantic import BaseModel

from fusion.engine import roster
from fusion.runtime.adapters import Message
from fusion.runtime.config import alike, root
from fusion.runtime.config.alike import MANY, patterns
from fusion.runtime.config.loading import Config, read_toml, validate
from fusion.runtime.errors import InputError
from fusion.runtime.journal.core import Core
from fusion.runtime.journal.inputs import Batch, LinkChange
from fusion.runtime.routing import router
from fusion.runtime.tally import Tally

NOW = 1.8e9


def table(name, **keys):
    return {"unit": "°C", "sensors": {"a": {"topic": f"{name}/a", **keys}, "b": {"topic": f"{name}/b", "unit": "K"}}}


def many(**more):
    return validate(Config, {"estimates": {f"e{n}": table(f"e{n}") for n in range(MANY)} | more})


def test_each_estimate_is_as_if_it_were_declared_alone():
    odd = {"noisy": table("n", noise=1), "fleet": table("f/{key}"), "wild": table("w/+"), "sum": {"formula": "e1 + e2"}}
    config = many(**odd)
    assert len({id(pattern) for pattern in patterns(config.estimates).values()}) == 1 + len(odd)
    few = validate(Config, {"estimates": {name: table(name) for name in ("e1", "e2")} | odd})
    assert {name: config.estimates[name] for name in few.estimates} == few.estimates
    assert {name: config.to_engine()[name] for name in few.estimates} == few.to_engine()
    assert config.declarations()["estimates"]["e7"] == table("e7")
    assert config.declarations_text() == json.dumps(config.declarations())


def assigned(config):
    config.estimates["e2"] = config.estimates.pop("e3")
    config.estimates["e0"].sensors.pop("b")
    return config.to_engine(), Core(config, Tally()).router.topics


def build_models(part):
    """Pydantic 2.10 cannot serialize a model as `Any` while its build is deferred, however few the estimates."""
    if isinstance(part, BaseModel):
        type(part).model_rebuild()
        part = dict(part)
    for each in part.values() if isinstance(part, dict) else ():
        build_models(each)


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@pytest.mark.parametrize(
    "use",
    [
        lambda config: isinstance(config.estimates, dict) and config.estimates.get("e2") is config.estimates["e2"],
        lambda config: config.model_dump(include={"estimates": {"e2"}}),
        lambda config: config.model_dump(serialize_as_any=True),
        lambda config: config.model_dump_json(serialize_as_any=True),
        lambda config: config.model_copy(deep=True).estimates,
        lambda config: pickle.loads(pickle.dumps(config)).estimates,
        lambda config: (config == many(), config.estimates != many(e2=table("moved")).estimates),
        lambda config: config.estimates | {"x": None},
        lambda config: {"x": None} | config.estimates,
        lambda config: {**config.estimates},
        lambda config: Config(estimates=copy.copy(config.estimates)).declarations()["estimates"]["e2"],
        lambda config: {id(each) for each in config.estimates.values()} >= {id(config.estimate_of("e2"))},
        assigned,
    ],
)
def test_a_program_can_do_all_that_it_could_with_few(use, monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "MANY", 5)
    build_models(many())
    expected = use(many())
    for module in (alike, root):
        monkeypatch.setattr(module, "MANY", 5)
    assert type(many().estimates) is alike.AlikeEstimates
    assert expected and use(many()) == expected


def test_fields_and_columns_may_differ_too():
    def config(**keys):
        own = {f"e{n}": table(f"e{n}", field=f"f{n}", column=f"c{n}") for n in range(MANY)}
        return validate(Config, {"estimates": own | keys})

    core = Core(config(), Tally())
    assert len({id(pattern) for pattern in patterns(core.config.estimates).values()}) == 1
    core.apply(Batch("mqtt", [Message(f"e{n}/a", b'{"f0": 0, "f4": 4, "f5": 5}', NOW) for n in (4, 5)]))
    assert [(record.estimate, record.value) for record in core.records()] == [("e4", 4), ("e5", 5)]
    assert [(route.estimate, route.sensor) for route in core.router.routes_for("c7")] == [("e7", "a")]
    changed = config(e4=table("e4", field="other", column="c4"), e5=table("e5", field="f5", column="other"))
    assert {output.estimate for output in core.reconfigure(changed)} == {"e4"}


@pytest.mark.parametrize(
    ("more", "complaint"),
    [
        ({"x": table("a+b")}, "estimates.x.sensors.a.topic"),
        ({"w": table("w", field="f"), "x": table("x", field="")}, "estimates.x.sensors.a.field"),
        ({"x+": table("x")}, "goes into an MQTT topic"),
        ({"x": {"sensors": {"a": 1}}}, "estimates.x.sensors.a: this must be a table"),
        ({"x": table("#", field="value") | {"sensors": {"a": {"topic": "#"}}}}, "this is a loop"),
        (
            {
                name: table(topic, format="sparkplug", field="t")
                for name, topic in [("x", "spBv1.0/g/DDATA/n"), ("y", "y")]
            },
            "estimates.y.sensors.a",
        ),
    ],
)
def test_a_mistake_among_many_is_named(more, complaint):
    with pytest.raises(InputError, match=complaint):
        many(**more)


def test_each_hears_its_own_topics_and_a_reload_resets_only_the_sensor_that_moved(monkeypatch):
    monkeypatch.setattr(router, "MOST_BLANK_LISTENERS", 1)
    monkeypatch.setattr(router, "MANY_TOPICS", 1)
    core = Core(many(), Tally())
    for time in range(3):
        core.apply(Batch("mqtt", [Message(f"e{n}/a", b"%d" % n, NOW + time) for n in (3, 4, 5)]))
    assert [(record.estimate, record.value) for record in core.records()] == [("e3", 3), ("e4", 4), ("e5", 5)]
    assert len(core.router._listeners) <= 2
    assert {output.estimate for output in core.reconfigure(many(e4=table("moved")))} == {"e4"}
    assert core.apply(Batch("mqtt", [Message("moved/a", b"9", NOW + 3)]))[0].estimate == "e4"


def test_it_hurries_only_from_when_the_daemon_is_far_behind_until_it_has_caught_up():
    core = Core(many(), Tally())
    core.apply(Batch("mqtt", [Message("e1/a", b"1", NOW)]))
    spares = []
    for state, behind in [("behind", 3), ("behind", 6), ("behind", 3), ("up", 0)]:
        core.apply(LinkChange("mqtt", state, NOW - behind))
        spares.append(core.manager._roster.is_hurried)
    assert spares == [False, True, True, False]


ESTIMATES = "".join(f'[estimates.e{n}]\nsensors.a.topic = "{n}"\n' for n in range(2 * MANY + 1))


@pytest.mark.parametrize(
    "text",
    [
        f'shard = "1/2"\n[mqtt]\nprefix = "p"\n{ESTIMATES}[state]\njournal = false\n',
        f'{ESTIMATES}[estimates.e0.sensors.b]\ntopic = "b"\n',
        f"[sinks.a]\n{ESTIMATES}[sinks.b]\n",
        f"note = '''\n{ESTIMATES}'''\n",
    ],
    ids=["plain", "an estimate goes on", "another table goes on", "in a string"],
)
def test_pieces_give_what_the_whole_does(tmp_path, text):
    (tmp_path / "f.toml").write_text(text)
    assert read_toml(tmp_path / "f.toml") == tomllib.loads(text)


def test_an_estimate_that_is_declared_again_in_another_piece_is_refused(tmp_path):
    (tmp_path / "f.toml").write_text(f"{ESTIMATES}[estimates.e0]\n")
    with pytest.raises(InputError, match=f"twice .at line {4 * MANY + 3}"):
        read_toml(tmp_path / "f.toml")


def test_after_an_outage_many_estimates_turn_stale_a_part_at_a_time():
    count = roster.AT_HAND + roster.MOST_WOKEN + 50
    tables = {f"e{n}": {"sensors": {"a": {"topic": f"e{n}", "timeout": 300}}} for n in range(count)}
    core = Core(validate(Config, {"estimates": tables}), Tally())
    for n in range(count):
        core.apply(Batch("mqtt", [Message(f"e{n}", b"20", NOW + n / 100)]))
    steps = []
    while tick := core.tick_at(NOW + 3600):
        steps.append(len({output.estimate for output in core.apply(tick) if output.status == "stale"}))
    assert len(steps) == 2
    assert sum(steps) == count
