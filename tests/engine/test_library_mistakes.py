import math
from datetime import UTC, datetime

import pytest

from fusion import Angle, BeliefManager, Estimate, Level, Observation, Sensor
from fusion.confidence import Gain

SENSORS = {"a": Sensor(), "b": Sensor()}


def manager(**keys):
    return BeliefManager({"x": Estimate(**{"sensors": SENSORS, **keys})})


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [
        (lambda: manager(sensors=["a"]), "map each name"),
        (lambda: manager(sensors={"a": Sensor}), "map each name"),
        (lambda: manager(kind="angle"), "such as Level"),
        (lambda: manager(kind=Angle), "such as Level"),
        (lambda: manager(kind=Level(learner="gain")), "must be an object"),
        (lambda: manager(kind=Level(learner=Gain)), "must be an object"),
        (lambda: manager(kind=Angle(), unit="gon"), "circle="),
        (lambda: Sensor(timeout="5m"), "in seconds"),
        (lambda: Observation("a", 1, datetime(2026, 3, 10)), "with a zone"),
        (lambda: Observation("a", (1, 2), 0, sd=[1, 2]), "covariance"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(mistake, fix):
    with pytest.raises(ValueError, match=fix):
        mistake()


def test_a_datetime_is_a_time():
    assert Observation("a", 1, datetime(2026, 3, 10, 12, tzinfo=UTC)).time == 1_773_144_000


def test_an_angle_in_radians_wraps_at_two_pi():
    vanes = manager(kind=Angle(), unit="rad")
    vanes.observe(Observation("a", math.tau - 0.1, 0), Observation("b", 0.3, 0))
    assert vanes.latest("x").value == pytest.approx(0.1)
