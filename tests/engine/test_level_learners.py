import math

import pytest

from fusion.confidence import Bayes, Gain, Kalman, UndefinedUpdateError
from fusion.engine.learners import apply_learner, default_trust, require_level_learner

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
        require_level_learner(Bayes())
