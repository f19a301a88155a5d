import json
import math
import random

import numpy as np
import pytest
from pymap3d import enu2geodetic

from fusion import BeliefManager, Record
from fusion.confidence import Gaussian, Kalman, Measurement
from fusion.kinds.records.intersection import intersect
from fusion.runtime.adapters import Message
from fusion.runtime.config import Config
from fusion.runtime.config.loading import validate
from fusion.runtime.errors import InputError
from fusion.runtime.routing.router import Router
from fusion.runtime.tally import Tally


class Hub:
    def __init__(self, prefix="hub", sources="abc", extra=None, **entry):
        sensors = {name: {"topic": f"{name}/estimates/x"} for name in sources} | (extra or {})
        self.config = validate(Config, {"mqtt": {"prefix": prefix}, "estimates": {"x": {**entry, "sensors": sensors}}})
        self.router, self.manager = Router(self.config, Tally()), BeliefManager(self.config.to_engine())

    def hear(self, topic, document):
        self.manager.observe(*self.router.from_message(Message(topic, json.dumps(document).encode(), 0)))
        return self.shown()

    def take(self, source, value, sd, time=0, **fields):
        return self.hear(f"{source}/estimates/x", {"time": time, "value": value, "sd": sd, **fields})

    def shown(self):
        latest = self.manager.latest("x")
        return latest and json.loads(latest.to_json())


def correlated(rng, count, size):
    """The joint covariance of several estimates' errors, most of which is shared, and each one's own."""
    root = rng.normal(size=(count * size, size + 1)) * rng.lognormal(size=(count * size, 1))
    joint = root @ root.T + 0.01 * np.eye(count * size)
    return joint, [joint[i * size : (i + 1) * size, i * size : (i + 1) * size] for i in range(count)]


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_covariance_covers_the_true_one_whatever_the_correlation(size):
    rng, too_sure = np.random.default_rng(size), 0
    for _ in range(100):
        count = rng.integers(2, 5)
        joint, own = correlated(rng, count, size)
        covariances = [covariance.tolist() for covariance in own]
        # The fusion is linear in the means, so unit errors give its gains.
        gains = np.array([intersect(unit.reshape(count, size).tolist(), covariances)[0] for unit in np.eye(len(joint))])
        claimed = np.array(intersect(np.zeros((count, size)).tolist(), covariances)[1])
        true = gains.T @ joint @ gains
        assert np.linalg.eigvalsh(claimed - true).min() >= -1e-9
        too_sure += np.linalg.eigvalsh(np.linalg.inv(sum(map(np.linalg.inv, own))) - true).min() < 0
    assert too_sure > 20  # taking them as independent fails the same test


@pytest.mark.parametrize("size", [1, 2, 3])
def test_it_is_the_kalman_learner_with_confidences_that_sum_to_one(size):
    rng = np.random.default_rng(size)
    means, covariances = rng.normal(size=(3, size)), correlated(rng, 3, size)[1]
    mean, covariance, shares = intersect(means.tolist(), [c.tolist() for c in covariances])
    evidence = [(Measurement(m, noise=c), share) for m, c, share in zip(means, covariances, shares, strict=True)]
    expected = Kalman().combine(evidence, Gaussian(np.zeros(size), 1e12 * np.eye(size)))
    assert sum(shares) == pytest.approx(1)
    assert mean == pytest.approx(expected.mean, abs=1e-6)
    assert np.array(covariance) == pytest.approx(expected.covariance, abs=1e-6)


def test_the_same_evidence_by_any_number_of_ways_and_times_counts_once():
    hub = Hub()
    for time in range(20):
        for source in "abc":
            record = hub.take(source, 21.0, 0.2, time)
    assert (record["value"], record["sd"], record["status"]) == (21, pytest.approx(0.2), "ok")
    assert record["via"] == ["a/estimates/x", "b/estimates/x", "c/estimates/x"]


def test_two_that_disagree_are_a_conflict_and_a_third_settles_it():
    hub = Hub()
    hub.take("a", 20.0, 0.1)
    record = hub.take("b", 25.0, 0.1)
    assert record["status"] == "conflict"
    assert all(abs(value - record["value"]) <= record["sd"] for value in (20, 25))
    record = hub.take("c", 20.1, 0.1)
    assert (record["status"], record["value"]) == ("degraded", pytest.approx(20.05))
    assert record["sensors"]["b"]["status"] == "offset"


def test_an_old_record_counts_for_less_while_the_quantity_moves():
    hub = Hub()
    for time in range(0, 101, 10):
        hub.take("a", time * 0.1, 0.05, time)
    record = hub.take("b", 10.9, 0.05, 109)
    assert (record["status"], record["value"]) == ("ok", pytest.approx(10.9, abs=0.01))


def test_a_source_is_dropped_when_its_record_expires_or_it_turns_stale():
    hub = Hub(sources="ab")
    hub.take("a", 20.0, 1, expires=30)
    hub.take("b", 21.0, 1, expires=60)
    (record,) = [output for output in hub.manager.advance(31) if isinstance(output, Record)]
    assert (record.time, record.value, record.status, record.expires) == (30, 21, "degraded", 60)
    record = hub.take("b", None, None, 40, status="stale")
    assert (record["value"], record["status"]) == (None, "stale")


def test_a_source_that_does_not_vouch_for_itself_is_a_last_resort():
    hub = Hub()
    assert hub.take("a", 5.0, None, status="starting") is None
    assert hub.take("a", 5.0, 1, 1, status="starting")["status"] == "starting"
    assert hub.take("b", 6.0, 3, 1, status="conflict")["status"] == "conflict"
    record = hub.take("c", 7.0, 1, 1)
    assert (record["value"], record["status"]) == (7, "degraded")


def test_units_are_converted_or_the_mismatch_is_named():
    hub, undeclared = Hub(unit="°C"), Hub()
    record = hub.take("a", 68.0, 0.9, unit="°F")
    assert (record["value"], record["sd"]) == pytest.approx((20, 0.5))
    undeclared.take("a", 20.0, 1, unit="°C")
    record = undeclared.take("b", 68.0, 1, unit="°F")
    assert (record["value"], record["unit"], record["sensors"]["b"]["status"]) == (20, "°C", "invalid")


def test_angles_meet_across_north():
    hub = Hub(kind="angle")
    hub.take("a", 356.0, 3, unit="°")
    record = hub.take("b", math.radians(2), math.radians(3), unit="rad")
    assert (record["value"], record["sd"], record["status"]) == (pytest.approx(359), pytest.approx(3), "ok")


@pytest.mark.parametrize("frame", ["local", "geodetic"])
def test_positions_take_from_each_source_the_direction_it_knows(frame):
    def place(east, north):
        return [east, north] if frame == "local" else list(enu2geodetic(east, north, 0, 60, 179.99999, 0)[:2])

    hub, fields = Hub(kind="position"), {"unit": "m", "frame": frame, "velocity": [1, 0], "kind": "position"}
    hub.take("a", place(-1, 3), None, 0, covariance=[[0.01, 0], [0, 25]], **fields)
    record = hub.take("b", place(4, 0), None, 1, covariance=[[25, 0], [0, 0.01]], **fields)
    assert record["value"] == pytest.approx(place(0, 0), abs=0.01 if frame == "local" else 1e-7)
    assert record["sd"] == pytest.approx([math.sqrt(0.02)] * 2, rel=0.01)
    assert (record["velocity"], record["frame"]) == (pytest.approx([1, 0]), frame)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"value": [1, 2, 3], "sd": [1, 1, 1]}, "wrong length"),
        ({"value": 1}, "wrong length"),
        ({"kind": "level"}, "wrong kind"),
        ({"covariance": [[1, 5], [5, 1]]}, "bad covariance"),
        ({"covariance": [[1], [1, 2]]}, "bad covariance"),
        ({"value": [95, 0], "frame": "geodetic"}, "malformed"),
        ({"value": "here"}, "malformed"),
        ({"time": None}, "malformed"),
    ],
)
def test_a_wrong_record_is_never_used(fields, cause):
    hub = Hub(kind="position")
    record = hub.hear("a/estimates/x", {"time": 0, "value": [1, 2], "sd": [1, 1], **fields})
    assert record is None or record["value"] is None
    assert list(hub.manager.skipped + hub.router.tally.skipped) == [cause]


def test_extreme_records_give_strict_json_and_any_order_or_restart_the_same_bits():
    rng = random.Random(0)
    sizes = [0, 1e-200, 1e-9, 1, 1e9, 1e49]
    records = [
        (rng.choice("abc"), [rng.choice(sizes), -rng.choice(sizes)], rng.choices(sizes, k=2), time // 2 / 4)
        for time in range(200)
    ]
    ordered, jumbled = Hub(kind="position"), Hub(kind="position")
    for record in records:
        ordered.take(*record)
    for record in sorted(records, key=lambda record: record[3] + rng.uniform(0, 2)):
        jumbled.take(*record)
        jumbled.manager = BeliefManager(jumbled.config.to_engine(), json.loads(json.dumps(jumbled.manager.save())))
    assert jumbled.shown() == ordered.shown()


def test_a_plain_sensor_may_stand_beside_records():
    hub = Hub(extra={"probe": {"topic": "probe", "noise": 1}})
    hub.take("a", 20.0, 1)
    record = hub.hear("probe", 21)
    assert (record["value"], record["sd"]) == pytest.approx((20.5, 1))


@pytest.mark.parametrize(
    "topics",
    [
        {"x": "fusion/estimates/x"},
        {"x": "+/estimates/x"},
        {"x": "#"},
        {"x": "fusion/estimates/y", "y": "fusion/estimates/z", "z": "fusion/estimates/x"},
        {"x": "{site}/estimates/x/7"},
        {"x": "fusion/estimates/y/7", "y": "{site}/estimates/x"},
    ],
    ids=str,
)
def test_a_loop_onto_its_own_output_is_refused(topics):
    estimates = {name: {"sensors": {"s": {"topic": topic}}} for name, topic in topics.items()}
    with pytest.raises(InputError, match=r"sensors\.s\.topic: this is a loop"):
        validate(Config, {"estimates": estimates})


def test_a_chain_within_one_daemon_is_no_loop():
    topics = {"x": "fusion/estimates/y", "y": "raw/{tag}", "z": "fusion/estimates/y/{tag}"}
    estimates = {name: {"sensors": {"s": {"topic": topic}}} for name, topic in topics.items()}
    assert list(validate(Config, {"estimates": estimates}).to_engine()) == ["x", "y", "z"]


def test_a_loop_through_other_daemons_is_refused_as_it_closes():
    first, second, third = Hub("p", "ar"), Hub("q", "p"), Hub("r", "q")
    sent = first.take("a", 20.0, 1)
    returned = third.hear("q/estimates/x", second.hear("p/estimates/x", sent))
    assert returned["value"] == 20
    assert first.hear("r/estimates/x", returned) == sent
    assert first.router.tally.skipped == {"loop": 1}
