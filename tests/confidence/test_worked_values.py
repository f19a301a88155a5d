"""Values computed apart from this library, with an ODE solver at tolerance 1e-12."""

import math

import numpy as np
import pytest

from fusion.confidence import (
    Boltzmann,
    DempsterShafer,
    Gain,
    Gaussian,
    Interpolation,
    Jeffrey,
    KalmanPair,
    Marginal,
    Mass,
    flow,
    interleave,
    jeffrey,
    oplus,
    vector_field,
)

P, A, B = [0.5, 0.3, 0.2], {0, 1}, {1, 2}
LINEAR = Interpolation()
A_AND_B = [0.2922449245, 0.5507183238, 0.1570367517]


def in_turn(learner, evidence, belief):
    for observation, confidence in evidence:
        belief = learner.update(observation, confidence, belief)
    return belief


def close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("evidence", "wanted"),
    [
        ([(A, 0.5)], [0.5625, 0.3375, 0.1]),
        ([(A, 0.3), (A, 0.6)], [0.59, 0.354, 0.056]),
        ([(A, 0.72)], [0.59, 0.354, 0.056]),
        ([(A, 0.5), (B, 0.5)], [0.28125, 0.5544642857, 0.1642857143]),
        ([(B, 0.5), (A, 0.5)], [0.3035714286, 0.5464285714, 0.15]),
    ],
)
def test_interpolation_in_turn(evidence, wanted):
    close(in_turn(LINEAR, evidence, P), wanted)


def test_interpolation_at_once():
    close(oplus(LINEAR, [(A, 0.5), (B, 0.5)], P), A_AND_B)
    close(oplus(LINEAR, [(A, 0.9), (B, 0.2)], P), [0.4986580137, 0.4758927353, 0.0254492510])


@pytest.mark.parametrize(("rounds", "error"), [(10, 1.125e-3), (100, 1.126e-4), (1000, 1.126e-5)])
def test_interleaving_approaches_oplus(rounds, error):
    found = interleave(LINEAR, [(A, 0.5), (B, 0.5)], P, rounds)
    assert np.abs(found - A_AND_B).max() == pytest.approx(error, rel=1e-3)


def test_unequal_weights_towards_full_confidence():
    first, second = vector_field(LINEAR, {0}), vector_field(LINEAR, B)
    close(flow(lambda p: 3 * first(p) + second(p), math.inf, P, LINEAR.chart), [0.75, 0.15, 0.1])
    close(oplus(LINEAR, [({0}, 1), ({0}, 1), ({0}, 1), (B, 1)], P), [0.75, 0.15, 0.1])


def test_dempster_shafer_support():
    close(DempsterShafer().update(A, 0.5, Mass.from_probabilities(P)).pignistic(), [5 / 9, 1 / 3, 1 / 9])


def test_jeffrey_once_or_twice():
    quarter = Marginal([A], [0.25])
    close(jeffrey(quarter, P), [0.15625, 0.09375, 0.75])
    close(in_turn(Jeffrey(), [(quarter, 1), (quarter, 1)], P), [0.15625, 0.09375, 0.75])


def test_boltzmann():
    close(Boltzmann().update([0, 1, 3], 2, P), [0.9240498730, 0.0750339308, 0.0009161963])


@pytest.mark.parametrize(
    ("pairs", "variance"),
    [([(0.3, 2), (0.6, 0.5)], 0.5224), ([(0.72, 0.4027777778)], 0.5224), ([(0.6, 0.5), (0.3, 2)], 0.5818)],
)
def test_gain(pairs, variance):
    belief = in_turn(Gain(), [(10, pair) for pair in pairs], Gaussian(0, 4))
    close([belief.mean[0], belief.covariance[0, 0]], [7.2, variance])


def test_gain_pairs_combine():
    close(KalmanPair().combine((0.3, 2), (0.6, 0.5)), (0.72, 0.4027777778))
