"""The state kind, from a configuration's text to its records."""

import itertools
import json
import math
import random
import tomllib

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.stats import norm

from fusion import BeliefManager, Estimate, Event, Observation, Sensor, Skipped, State, Switch
from fusion.confidence import Fractional, Simplex
from fusion.runtime.config import Config
from fusion.runtime.config.loading import validate
from fusion.runtime.errors import InputError
from fusion.simulation.scenario import load_scenario
from fusion.simulation.scoring import score
from fusion.simulation.world import simulate

STATES = ["a", "b", "c"]
LEARNERS = ["bayes", "interpolate", "dempster-shafer", "jeffrey"]
NORMALS = "{ likelihood = { a = { mean = 0, sd = 1 }, b = { mean = 3, sd = 1 }, c = { mean = 6, sd = 2 } } }"


def manager(keys="", saved=None, **sensors):
    text = f'[estimates.x]\nkind = "state"\nstates = {STATES}\n{keys}\n[estimates.x.sensors]\n'
    text += "".join(f"{name} = {table}\n" for name, table in (sensors or dict.fromkeys("pqr", "{}")).items())
    return BeliefManager(validate(Config, tomllib.loads(text)).to_engine(), saved)


def say(engine, time, **values):
    return engine.observe(*(Observation(sensor, value, time) for sensor, value in values.items()))


def chances(engine, key="probabilities"):
    return list(engine.latest("x").details[key].values())


def test_with_learning_off_bayes_is_the_forward_algorithm():
    engine = manager(
        "learn = false\ndwell = 20\nprior = [0.5, 0.3, 0.2]",
        label="{ error_rate = 0.2 }",
        switch='{ detects = ["b", "c"], hit_rate = 0.7, false_alarm_rate = 0.05, trust = 0.5 }',
        number=NORMALS,
    )
    rng, belief, time = random.Random(1), np.array([0.5, 0.3, 0.2]), 0.0
    generator = np.tile(belief, (3, 1)) - np.eye(3)
    generator /= 20 * -(belief @ np.diag(generator))  # one change in 20 s
    for _ in range(50):
        label, on, number = rng.choice(STATES), rng.random() < 0.5, rng.uniform(0, 6)
        say(engine, time, label=label, switch="on" if on else "off", number=number)
        belief = belief * [0.8 if state == label else 0.1 for state in STATES] * norm.pdf(number, [0, 3, 6], [1, 1, 2])
        belief *= np.sqrt([0.05, 0.7, 0.7] if on else [0.95, 0.3, 0.3])
        belief /= belief.sum()
        assert chances(engine) == pytest.approx(belief)
        gap = rng.expovariate(0.2)
        time, belief = time + gap, belief @ expm(generator * gap)


def test_each_state_stays_for_its_own_dwell():
    engine = manager("learn = false\ndwell = { a = 10, b = 100, c = 1000 }", p="{ error_rate = 0, timeout = 9 }")
    for start, state, dwell in [(0, "a", 10), (5, "b", 100), (10, "c", 1000)]:
        say(engine, start, p=state)
        say(engine, start + 0.01, p="a|b|c")
        assert 1 - engine.latest("x").details["probabilities"][state] == pytest.approx(0.01 / dwell, rel=0.01)


@pytest.mark.parametrize(
    ("learner", "said", "wanted"),
    [
        ("interpolate", {"p": "a|b"}, [0.5625, 0.3375, 0.1]),
        ("interpolate", {"p": "a|b", "q": "b|c"}, [0.2922449245, 0.5507183238, 0.1570367517]),
        ("dempster-shafer", {"p": "a|b"}, [5 / 9, 1 / 3, 1 / 9]),
        ("jeffrey", {"p": "c"}, [0.25, 0.15, 0.6]),
    ],
)
def test_the_engine_gives_the_papers_values(learner, said, wanted):
    engine = manager(f'learner = "{learner}"\nlearn = false\nprior = [0.5, 0.3, 0.2]')
    say(engine, 0, **said)
    assert chances(engine) == pytest.approx(wanted)


def test_dempster_shafer_starts_from_ignorance_and_returns_to_it():
    engine = manager('learner = "dempster-shafer"\ndwell = 10', p="{ timeout = 1e6 }", q="{}")
    say(engine, 0, p="a", q="a|b")
    assert chances(engine, "belief") == pytest.approx([0.5, 0, 0])
    assert chances(engine, "plausibility") == pytest.approx([1, 0.5, 0.25])
    say(engine, 1000, p="a|b|c")
    assert chances(engine, "belief") + chances(engine, "plausibility") == pytest.approx([0, 0, 0, 1, 1, 1])


def test_off_is_evidence_and_no_value_is_not():
    engine = manager(pir='{ detects = "a", hit_rate = 0.6, false_alarm_rate = 0.2 }')
    say(engine, 0, pir=None)
    assert engine.latest("x").value is None
    say(engine, 1, pir="OFF")
    assert chances(engine) == pytest.approx([0.2, 0.4, 0.4])


@pytest.mark.parametrize(
    ("table", "value", "words"),
    [
        ("{}", "d", "'d' is not one of a, b, c"),
        ("{}", "a|d", "'d' is not one of a, b, c"),
        ("{}", 450.0, "needs a `likelihood`"),
        ("{}", (1.0, 2.0), "is a list"),
        ('{ detects = "a" }', "ajar", "neither on nor off"),
        (NORMALS, "a", "not a number"),
        (NORMALS, math.inf, "inf"),
    ],
)
def test_a_reading_that_makes_no_sense_is_named_and_moves_nothing(table, value, words):
    engine = manager(p=table, q="{}")
    outputs = [output for time in range(3) for output in say(engine, time, p=value)]
    assert words in next(output.detail for output in outputs if isinstance(output, Skipped))
    record = engine.latest("x")
    assert (record.value, record.status, record.sensors["p"].status) == (None, "stale", "invalid")


def test_a_wild_number_is_not_proof():
    engine = manager("dwell = 100", p=NORMALS)
    for time in range(10):
        say(engine, time, p=0.1 * (time % 2))
    say(engine, 10, p=1e4)
    assert engine.latest("x").value == "a"


@pytest.mark.parametrize(
    ("keys", "table"), [("", "{ error_rate = 0 }"), ('learner = "dempster-shafer"', "{ trust = 1 }")]
)
def test_certainties_that_contradict_are_a_conflict(keys, table):
    engine = manager(keys, p=table, q=table)
    say(engine, 0, p="a", q="b")
    assert engine.latest("x").status == "conflict"
    assert chances(engine) == pytest.approx([1 / 3] * 3)
    say(engine, 1, p="b", q="b")
    assert (engine.latest("x").status, engine.latest("x").value) == ("ok", "b")


def story(sensors, fault=None, seed=0, length=320):
    """Each instant's truth and labels. The first sensor has the fault from 100 to 250."""
    rng = random.Random(seed)
    for time in range(length):
        truth = time // 40 % 3
        said = {s: STATES[truth if rng.random() > 0.1 else (truth + rng.randint(1, 2)) % 3] for s in sensors}
        if fault and 100 <= time < 250:
            said[sensors[0]] = {"swapped": STATES[(truth + 1) % 3], "frozen": "b", "random": rng.choice(STATES)}[fault]
        yield time, STATES[truth], said


def follow(engine, instants):
    """The share of right answers, and the sensors' events."""
    right, events = [], []
    for time, truth, said in instants:
        events += [output for output in say(engine, time, **said) if isinstance(output, Event) and output.sensor]
        right.append(engine.latest("x").value == truth)
    return np.mean(right), events


@pytest.mark.parametrize(
    ("learner", "fault", "status"),
    [*((learner, "random", "noisy") for learner in LEARNERS), ("bayes", "frozen", "stuck")],
)
def test_a_sensor_that_keeps_contradicting_is_named_and_later_forgiven(learner, fault, status):
    right, events = follow(manager(f'learner = "{learner}"\ndwell = 40'), story("pqr", fault))
    assert [(event.sensor, event.status) for event in events] == [("p", status), ("p", "ok")]
    assert 100 < events[0].time < 140
    assert 250 < events[1].time < 310
    assert right > 0.9


def test_sound_sensors_are_left_alone_and_the_pace_is_learned():
    right, events = follow(manager(), story("pqr", length=600))
    assert events == []
    assert right > 0.98


def test_two_sensors_cannot_outvote_each_other_however_fast_one_talks():
    engine = manager("dwell = 1000", p="{}", q="{}")
    for time in range(200):
        say(engine, time, p="a", **({} if time % 10 else {"q": "b"}))
    assert engine.latest("x").status == "conflict"
    assert "p says a, q says b" in engine.latest("x").reason
    assert chances(engine) == pytest.approx([0.5, 0.5, 0], abs=0.02)


def test_a_reference_outvotes_the_rest():
    engine = manager("dwell = 1000", p="{ reference = true }", q="{}", r="{}")
    for time in range(30):
        say(engine, time, p="a", q="b", r="b")
    record = engine.latest("x")
    assert (record.value, [report.trust for report in record.sensors.values()]) == ("a", [1, 0, 0])


@pytest.mark.parametrize("learner", LEARNERS)
def test_neither_the_order_of_arrival_nor_a_restart_changes_a_bit(learner):
    keys, rng = f'learner = "{learner}"', random.Random(2)
    instants = itertools.islice(story("pqr", "swapped"), 90, 125)
    readings = [Observation(sensor, value, time) for time, _, said in instants for sensor, value in said.items()]
    ordered, jumbled = manager(keys), manager(keys)
    list(ordered.replay(readings))
    for count, reading in enumerate(sorted(readings, key=lambda reading: reading.time + rng.uniform(0, 3))):
        jumbled.observe(reading)
        if count == 60:
            jumbled = manager(keys, json.loads(json.dumps(jumbled.save(), allow_nan=False)))
    assert jumbled.latest("x").to_json() == ordered.latest("x").to_json()


@pytest.mark.parametrize(
    ("keys", "table", "words"),
    [
        ("prior = [0.5, 0.5]", "{}", "3 probabilities"),
        ("dwell = { a = 1, b = 2 }", "{}", "one entry for each of a, b, c"),
        ('learner = "kalman"', "{}", "cannot learn a state"),
        ("", '{ detects = "d" }', "some, and not all, of a, b, c"),
        ("", "{ hit_rate = 0.5 }", "detects"),
        ("", '{ detects = "a", error_rate = 0.1 }', "keep one of them"),
        ("", "{ error_rate = 0.7 }", "guessing"),
        ("", "{ noise = 1 }", "likelihood"),
        ("", "{ edges = [1], likelihood = { a = [1], b = [1], c = [1] } }", "2 shares"),
    ],
)
def test_a_mistaken_configuration_says_what_to_change(keys, table, words):
    with pytest.raises(InputError, match=words):
        manager(keys, p=table)


def test_the_office_scenario_beats_a_vote_and_names_only_the_faulty_camera():
    outcome = score(simulate(load_scenario("office").model_copy(update={"duration": 27 * 3600.0}), 3))
    assert outcome.errors["fusion"] < outcome.errors["vote"] / 2
    assert {event.sensor for event in outcome.events} == {None, "desk-camera"}


def test_a_program_may_name_one_state_to_detect_and_give_an_array_as_prior():
    room = State(states=["empty", "occupied"], prior=np.array([0.5, 0.5]))
    engine = BeliefManager({"x": Estimate(sensors={"pir": Sensor(measures=Switch("occupied"))}, kind=room)})
    say(engine, 0, pir="on")
    assert chances(engine) == pytest.approx([0.1, 0.9])


@pytest.mark.parametrize(
    ("keys", "advice"),
    [({"states": [0, 1]}, "names"), ({"prior": {"a": 1}}, "as a list"), ({"dwell": {"a": 1}}, "as a list")],
)
def test_a_programs_mistakes_are_explained(keys, advice):
    with pytest.raises(ValueError, match=advice):
        State(**{"states": STATES} | keys)


@pytest.mark.parametrize(
    ("result", "why"), [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: [math.nan] * 3, "sum to 1")]
)
def test_a_broken_learner_is_a_conflict_that_keeps_the_belief(result, why):
    class Broken:
        domain, chart = Fractional(), Simplex()

        def update(self, *_):
            return result()

    engine = BeliefManager({"x": Estimate(sensors={"p": Sensor()}, kind=State(states=STATES, learner=Broken()))})
    say(engine, 0, p="a")
    assert engine.latest("x").status == "conflict"
    assert why in engine.latest("x").reason
    assert chances(engine) == pytest.approx([1 / 3] * 3)
