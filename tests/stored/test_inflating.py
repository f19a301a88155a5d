"""A snapshot's estimates are read one at a time, or an upgrade would need more memory than the release did."""

import json
import tracemalloc
import zlib

import pytest

from fusion import Estimate, Sensor
from fusion.engine.manager import BeliefManager
from fusion.runtime.journal import inflating
from fusion.runtime.journal.snapshot import head_of
from fusion.runtime.journal.store import Kind, Row

STATE = {"now": -1.25e-7, "a": {}, "learned": {"estimates": {'é"}': {"b": [1, {"c": "},"}]}, "n": 12.5}, "z": 123}}


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_the_text_may_be_cut_anywhere(separators, monkeypatch):
    monkeypatch.setattr(inflating, "_CHUNK", 1)
    monkeypatch.setattr(inflating, "_RATIO", 10**6)
    data = zlib.compress(json.dumps(STATE, separators=separators).encode(), 0)
    found = inflating.inflate(data, ("learned", "estimates"))
    found["learned"]["estimates"] = {name: state() for name, state in found["learned"]["estimates"].items()}
    assert found == STATE
    with pytest.raises(ValueError, match="not whole"):
        inflating.inflate(data[:-9], ("learned", "estimates"))


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_they_are_never_all_held_as_objects(monkeypatch):
    monkeypatch.setattr(inflating, "_CHUNK", 500)
    saved = BeliefManager({"x": Estimate(sensors=dict.fromkeys("abc", Sensor()))}).save()
    text = json.dumps({"learned": {"estimates": dict.fromkeys(range(60), saved["estimates"]["x"])}}).encode()
    row = Row(Kind.SNAPSHOT, 0.0, zlib.compress(text))
    assert peak_of(lambda: head_of(row)) < peak_of(lambda: json.loads(text)) / 2
