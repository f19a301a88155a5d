import itertools
import json

import pytest
from paho.mqtt.client import topic_matches_sub

from fusion.runtime.adapters import Message, Sample
from fusion.runtime.config import Config
from fusion.runtime.config.loading import validate
from fusion.runtime.errors import InputError
from fusion.runtime.routing.router import Router
from fusion.runtime.tally import Tally
from fusion.runtime.topics import TopicIndex, with_overlap, without_covered


def config(entry=None, root=None, **sensors):
    return validate(Config, {"estimates": {"tags": {**(entry or {}), "sensors": sensors}}, **(root or {})})


def heard(router, topic):
    return [(seen.estimate, seen.sensor) for seen in router.from_message(Message(topic, b"1", 0))]


def joined(levels, longest):
    return ["/".join(p) for n in range(1, longest + 1) for p in itertools.product(levels, repeat=n) if p != ("",)]


TOPICS = joined(["a", "b", "", "$s"], 4)
FILTERS = [f for f in joined(["a", "", "$s", "+", "#"], 3) if "#" not in f[:-1]]


def test_the_index_finds_what_paho_matches():
    index = TopicIndex()
    for pattern in FILTERS:
        index.add(pattern, pattern)
    for topic in TOPICS:
        assert sorted(index.matching(topic)) == sorted(f for f in FILTERS if topic_matches_sub(f, topic))


def test_a_filter_is_left_out_just_when_another_hears_all_it_does():
    hears = {pattern: {topic for topic in TOPICS if topic_matches_sub(pattern, topic)} for pattern in FILTERS}
    for pair in itertools.combinations(FILTERS, 2):
        assert set().union(*(hears[kept] for kept in without_covered(pair))) == hears[pair[0]] | hears[pair[1]]
        if hears[pair[0]] & hears[pair[1]]:
            assert with_overlap(pair) == list(pair)
    assert with_overlap(["a/+/c", "a/b/#", "a/c/d", "b/#"]) == ["a/+/c", "a/b/#"]
    assert without_covered(["a/b", "a/+", "c/+/d", "c/#", "a/+"]) == ["a/+", "c/#"]


def test_placeholders_name_the_member():
    router = Router(config(a={"topic": "{site}/plug-{id}/+/t"}, b={"topic": "b/{id}/{site}/{id}"}), Tally())
    assert router.topics == ["+/+/+/t", "b/+/+/+"]
    assert heard(router, "barn/plug-Süd 7/x/t") == [("tags/barn/Süd 7", "a")]
    assert heard(router, "b/7/barn/7") == [("tags/barn/7", "b")]
    assert heard(router, "barn/lamp-7/x/t") == heard(router, "b/7/barn/8") == []


@pytest.mark.parametrize("key", ["", "..", "+", "a#", "a\\b", "\x1b[2J", "x" * 65])
def test_an_unsafe_key_is_counted_and_shown_harmlessly(key, caplog):
    router = Router(config(a={"topic": "uwb/{tag}/r"}), Tally())
    assert heard(router, f"uwb/{key}/r") == []
    assert router.tally.skipped == {"bad key": 1}
    assert caplog.messages[0].isprintable()


def test_columns_take_placeholders_too():
    router = Router(config(a={"column": "{tag}_temp"}, b={}, c={"column": "rh"}), Tally())
    names = ["T7_Temp", "T7/b", "T7/rh", "other", "../etc_temp"]
    seen = [(o.estimate, o.sensor) for name in names for o in router.from_sample(Sample(1.0, 0, name=name))]
    assert seen == [("tags/T7", "a"), ("tags/T7", "b"), ("tags/T7", "c")]
    assert router.tally.skipped == {"bad key": 1}


class Counting:
    def __init__(self, sensor):
        self.topics, self.state = [sensor.topic, "gateway"], {"count": 0}

    def decode(self, message):
        self.state["count"] += 1
        yield Sample(self.state["count"])


def test_each_member_has_its_own_decoder_which_is_saved_and_bounded(monkeypatch):
    monkeypatch.setattr("fusion.runtime.routing.router.load_plugin", lambda group, name: Counting)
    settings = config({"fleet": {"limit": 1}}, a={"topic": "t/{tag}", "availability": "gateway"})
    router, restored = Router(settings, Tally()), Router(settings, Tally())
    for key in "xyyzy":
        heard(router, f"t/{key}")
    restored.load(json.loads(json.dumps(router.save())))
    assert {o.estimate: o.value for o in restored.from_message(Message("gateway", b"", 0))} == {
        "tags/y": 4,
        "tags/z": 2,
    }


@pytest.mark.parametrize(
    ("entry", "sensors", "complaint"),
    [
        ({}, {"a": {"topic": "t/{tag}"}, "b": {"topic": "u"}}, r"sensors.b.topic: every sensor .* needs \{tag\}"),
        ({}, {"a": {"topic": "t/{tag}", "column": "{id}_x"}}, "sensors.a.column: every sensor"),
        ({}, {"a": {"topic": "t/{a}-{b}"}}, "two placeholders in one level"),
        ({"fleet": {"limit": 5}}, {"a": {"topic": "t"}}, "fleet: a fleet needs a placeholder"),
        ({"fleet": {"limit": 0}}, {"a": {"topic": "t/{tag}"}}, "fleet.limit"),
    ],
)
def test_a_wrong_fleet_is_refused_at_its_key(entry, sensors, complaint):
    with pytest.raises(InputError, match=complaint):
        config(entry, **sensors)


def test_no_estimate_may_have_a_members_name():
    estimates = {"tags": {"sensors": {"a": {"topic": "t/{tag}"}}}, "tags/7": {"sensors": {"a": {}}}}
    with pytest.raises(InputError, match="names its members like this"):
        validate(Config, {"estimates": estimates})


@pytest.mark.parametrize("numbers", [(1, 2, 3), (0, 1, 2)])
def test_shards_cover_every_estimate_and_member_once(numbers):
    estimates = {f"room{n}": {"sensors": {"a": {"topic": f"t/{n}"}}} for n in range(30)}
    estimates["tags"] = {"sensors": {"a": {"topic": "t/{tag}"}}}
    taken = []
    for number in numbers:
        router = Router(validate(Config, {"estimates": estimates, "shard": f"{number}/3"}), Tally())
        taken.append([name for n in range(30) for name, _ in heard(router, f"t/{n}")])
    assert sorted(itertools.chain(*taken)) == sorted(f"{name}{n}" for name in ("room", "tags/") for n in range(30))
    assert min(map(len, taken)) >= 10


@pytest.mark.parametrize("shard", ["4/3", "1/0", "0/0", "-1/2", "2", "a/b"])
def test_a_wrong_shard_is_refused(shard):
    with pytest.raises(InputError, match="write I/N"):
        config(root={"shard": shard}, a={})
