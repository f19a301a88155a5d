"""The stored format's own rules: versions, migrations, and what a kind gets by default."""

import json
import math
import pickle
from dataclasses import dataclass, field, fields, is_dataclass, replace
from enum import Enum
from pathlib import Path

import numpy as np
import pytest

from attitude_support import Body, still
from fusion import BeliefManager, Estimate, Level, Observation, Rate, Sensor, SensorReport, SensorStatus, State
from fusion.confidence import DempsterShafer, Jeffrey
from fusion.engine import packing
from fusion.engine.estimator import Estimator, Summary
from fusion.engine.fields import scalar
from fusion.engine.packing import Packer
from fusion.engine.plain import Codec, copied, objects_with
from fusion.engine.stored import ENGINE, ENGINE_PARTS, STATE_VERSION, Method, parts_of
from fusion.runtime.config.loading import load_config
from stored import plant

ESTIMATES = load_config(plant.CONFIGURATION).to_engine()


def as_json(data):
    return json.loads(json.dumps(data, allow_nan=False, sort_keys=True))


def names(part):
    """A method never stores that a sensor is paused."""
    return [field.name for field in fields(part)] if is_dataclass(part) else part.__members__.keys() - {"PAUSED"}


def shape(parts):
    return sorted(" ".join(sorted(names(part))) for part in parts)


def test_what_is_stored_changes_its_shape_only_with_its_version():
    """Where this fails, raise the version, write a migration, and add a new entry. Never change a released one."""
    pinned = json.loads(Path(__file__).with_name("shapes.json").read_text(encoding="utf-8"))
    shapes = {f"engine {STATE_VERSION}": shape(ENGINE_PARTS)}
    estimates = ESTIMATES | Body(still, 0.1).estimates()
    tank = Estimate(sensors={"gauge": Sensor(), "flow": Sensor(measures=Rate())}, kind=Level(process_noise=1))
    estimates |= {"rate": tank, "textbook rate": replace(tank, learn=False)}
    for name in ("air", "textbook", "tag", "room", "cart", "hub", "body", "rate", "textbook rate"):
        estimator = estimates[name].kind.estimator(name, estimates[name])
        method = estimator.method()
        shapes[f"{name} {method.version}"] = shape(parts_of(method.parts, type(estimator.state)))
    changed = {key: found for key, found in shapes.items() if found != pinned.get(key)}
    assert not changed, json.dumps(changed, indent=1)


def test_a_restart_changes_no_bit_of_any_kind_even_for_late_readings():
    steady, restarted = BeliefManager(ESTIMATES), BeliefManager(ESTIMATES)
    for step in range(90, 130):  # in which the references leave and some sensors slip
        if step in (90, 91, 92, 95, 115, 127):
            restarted = BeliefManager(ESTIMATES, as_json(restarted.save()))
        readings = plant.readings(step, 0.0) + (plant.readings(step - 1.5, 0.0) if step in (95, 127) else [])
        assert restarted.observe(*readings) == steady.observe(*readings)
    saved = restarted.save(), steady.save()
    for each in saved:
        for name, estimate in each["estimates"].items():
            # Where the first checkpoint lies changes no result. All that a late reading can still reach must agree.
            timeline = estimate["timeline"]
            del timeline["before"], timeline["closed"]
            start = timeline["newest"] - ESTIMATES[name.split("/")[0]].lateness
            timeline["instants"] = [each for each in ENGINE.decode(timeline["instants"]) if each[0].time >= start]
    assert saved[0] == saved[1]


class Trend(Enum):
    UP = 1
    DOWN = 2


@dataclass(frozen=True, kw_only=True)
class Peak:
    value: float
    trend: Trend


@dataclass
class Peaks:
    highest: float = -math.inf
    by_sensor: dict[str, list[Peak | None]] = field(default_factory=dict)


@dataclass(frozen=True)
class Highest:
    """A kind that says nothing of storage, unless it is given a `method`."""

    name = "highest"
    method: Method | None = field(default=None, compare=False)

    def estimator(self, name, spec):
        return HighestEstimator(name, spec)

    def fields(self, spec):
        return scalar(spec.unit)


class HighestEstimator(Estimator):
    def __init__(self, name, spec):
        super().__init__(name, spec)
        self.state = Peaks()

    def method(self):
        return self.spec.kind.method or super().method()

    def learn(self, time, readings):
        for reading in readings:
            trend = Trend.UP if reading.value > self.state.highest else Trend.DOWN
            self.state.by_sensor[reading.sensor] = [None, Peak(value=reading.value, trend=trend)]
            self.state.highest = max(self.state.highest, reading.value)

    def summarise(self, time):
        return Summary(self.state.highest, 0.5) if self.state.by_sensor else None

    def assess(self, sensor, time):
        return SensorReport(SensorStatus.OK, 1.0, noise=0.5)

    def unlearn(self, sensor):
        self.state.by_sensor.pop(sensor, None)


def highest(saved=None, method=None):
    return BeliefManager({"x": Estimate(sensors={"a": Sensor()}, kind=Highest(method))}, saved)


@pytest.fixture
def saved():
    manager = highest()
    manager.observe(Observation("a", 7.0, 0), Observation("a", 3.0, 2))
    return as_json(manager.save())


def test_a_kind_is_stored_with_no_code_of_its_own(saved):
    stored = saved["estimates"]["x"]
    assert stored["belief"] == {"time": 2, "mean": [7], "covariance": [[0.25]]}
    assert (stored["sensors"]["a"]["noise"], stored["sensors"]["a"]["period"]) == (0.5, 2)
    manager = highest(saved)
    assert as_json(manager.save()) == saved
    manager.observe(Observation("a", 8.0, 1))
    assert manager.latest("x").value == 8


def test_migrations_run_in_turn_on_the_present_state_and_on_that_before_the_open_instants(saved):
    def renamed(data):
        data["highest"] = data.pop("top")
        return data

    def doubled(data):
        return data | {"highest": 14.0} if data["highest"] == 7 else data

    for data in objects_with(saved, "highest", "by_sensor"):
        data["top"] = data.pop("highest")
    untouched = as_json(saved)
    manager = highest(saved, Method(3, migrations={1: renamed, 2: doubled}))
    assert manager.latest("x").value == 14
    manager.observe(Observation("a", 8.0, 1))
    assert manager.latest("x").value == 8
    assert saved == untouched


def test_a_version_with_no_migration_is_not_read(saved):
    manager = highest(saved, Method(3, migrations={2: lambda data: data}))
    assert manager.latest("x").value is None
    manager.observe(Observation("a", 5.0, 3))
    assert manager.latest("x").value == 5


def test_a_newer_version_is_refused(saved):
    with pytest.raises(ValueError, match="learned state has version 3, and this release reads up to 2"):
        highest(saved | {"version": 3})
    saved["estimates"]["x"]["method"]["version"] = 2
    with pytest.raises(ValueError, match="method of x has version 2, and this release reads up to 1"):
        highest(saved)


def test_every_sort_of_value_is_copied_and_stored_whole():
    peaks = Peaks(math.nan, {"@map": [Peak(value=-0.0, trend=Trend.DOWN)], "value": []})
    value, codec = {(1, "a"): [peaks, math.inf, np.eye(2), True, 0.0, 0], 3: ([],)}, Codec([Peaks, Peak, Trend])
    written, others = repr(value), [copied(value), codec.decode(as_json(codec.encode(value)))]
    packers = Packer([Peaks, Peak, Trend]), Packer([Peaks])
    packings = [packer.pack(value) for packer in packers]
    data, arrays = packings[0]
    assert packing.as_json(data, codec.encode(arrays), packers[0].table) == codec.encode(value)
    peaks.by_sensor["value"].append(None)
    value[3][0].append(1)
    value[1, "a"][2][0, 0] = 5
    others += map(Packer.unpack, packers, packings)
    assert [repr(other) for other in others] == [written] * 4


def test_packed_bytes_can_name_no_code():
    with pytest.raises(ValueError, match=r"math\.sqrt is not plain data"):
        Packer([]).unpack((pickle.dumps([math.sqrt, 0]), []))


def test_a_part_that_could_not_be_read_back_is_refused_at_once():
    with pytest.raises(TypeError, match=r"Peak cannot be saved.*`parts`"):
        Codec([Peaks]).encode([Peak(value=1.0, trend=Trend.UP)])
    with pytest.raises(TypeError, match="Twin has the fields"):
        Codec([Peaks, dataclass(type("Twin", (Peaks,), {}))])


def test_a_model_whose_function_is_renamed_keeps_its_belief():
    manager = BeliefManager({"cart": ESTIMATES["cart"]})
    for step in range(20):
        manager.observe(*plant.readings(step, 0.0))
    renamed = replace(ESTIMATES["cart"], kind=replace(plant.cart, move=lambda *given: plant.roll(*given)))
    assert BeliefManager({"cart": renamed}, as_json(manager.save())).save() == manager.save()


@pytest.mark.parametrize("learners", [(Jeffrey(), DempsterShafer()), (DempsterShafer(), Jeffrey())])
def test_a_state_takes_another_learner(learners):
    saved = None
    for time, learner in enumerate(learners):
        spec = Estimate(sensors={"a": Sensor(trust=0.9)}, kind=State(states=["on", "off"], dwell=1e3, learner=learner))
        manager = BeliefManager({"x": spec}, saved)
        manager.observe(Observation("a", "on", time))
        saved = manager.save()
    assert (manager.latest("x").value, manager.latest("x").status) == ("on", "ok")
