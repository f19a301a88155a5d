import math

import numpy as np
import pytest

from fusion import BeliefManager, Estimate, Level, Observation, Sensor
from fusion.confidence import Bayes, Gain, Kalman, UndefinedUpdateError
from fusion.engine.learners import apply_learner, default_trust, level_learner

READINGS = [(10, 1, 0.5), (13, 4, 0.75), (99, 1, 0)]


def test_trust_is_a_share_of_precision_for_kalman_and_a_gain_for_gain():
    assert (default_trust(Kalman()), default_trust(Gain())) == (1, 0.5)
    assert apply_learner(Kalman(), 0, 4, [(10, 2, 0.5)]) == pytest.approx((5, 2))
    assert apply_learner(Gain(), 0, 4, [(10, 2, 0.3)]) == pytest.approx((3, 0.49 * 4 + 0.09 * 2))


def test_the_first_belief_comes_from_the_readings_alone():
    assert apply_learner(Kalman(), 7, math.inf, READINGS) == pytest.approx(apply_learner(Kalman(), 7, 1e12, READINGS))
    assert apply_learner(Gain(), 7, math.inf, READINGS) == pytest.approx((12, 1 / 9 + 16 / 9))
    with pytest.raises(UndefinedUpdateError):
        apply_learner(Kalman(), 0, math.inf, [(1, 0, 1), (2, 0, 1)])


def test_a_learner_of_states_is_refused():
    with pytest.raises(ValueError, match="cannot learn a level"):
        level_learner(Bayes())


class OwnKalman(Kalman):
    """The same rule, which the level cannot know to be so."""


def sine_errors(learner):
    """The error and the sd at each second."""
    rng = np.random.default_rng(0)
    estimate = Estimate(sensors=dict.fromkeys("abc", Sensor()), kind=Level(learner=learner))
    manager, seen = BeliefManager({"wave": estimate}), []
    for time in range(600):
        truth = 10 * math.sin(time / 30)
        manager.observe(*[Observation(name, rng.normal(truth, 0.3), time) for name in "abc"])
        seen.append((manager.latest("wave").value - truth, manager.latest("wave").sd))
    return np.array(seen[100:]).T


def test_naming_the_kalman_learner_changes_nothing():
    assert sine_errors(Kalman()).tolist() == sine_errors(None).tolist()


@pytest.mark.parametrize(("learner", "worse"), [(OwnKalman(), 1.1), (Gain(), 1.6)])
def test_any_learner_is_given_the_predicted_movement(learner, worse):
    (errors, sds), (usual, _) = sine_errors(learner), sine_errors(None)
    assert errors.std() < worse * usual.std()
    assert np.mean(abs(errors) < 1.96 * sds) > 0.9
