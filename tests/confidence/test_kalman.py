import itertools
import math

import numpy as np
import pytest
from filterpy.kalman import update

from fusion.confidence import (
    Gaussian,
    Kalman,
    Measurement,
    OutsideDomainError,
    ShapeError,
    UndefinedUpdateError,
    oplus,
)

KALMAN = Kalman()


def covariance(rng, size):
    root = rng.normal(size=(size, size))
    return root @ root.T + 0.1 * np.eye(size)


def measurement(rng, states):
    size = rng.integers(1, 4)
    return Measurement(rng.normal(size=size), rng.normal(size=(size, states)), covariance(rng, size))


@pytest.mark.parametrize("seed", range(10))
def test_oplus_matches_filterpy_and_ignores_order(seed):
    rng = np.random.default_rng(seed)
    prior = Gaussian(rng.normal(size=4), covariance(rng, 4))
    evidence = [(measurement(rng, 4), rng.uniform(0.1, 3)) for _ in range(3)]
    mean, spread = prior.mean, prior.covariance
    for seen, beta in evidence:
        mean, spread = update(mean, spread, seen.value, seen.noise / beta, seen.matrix)
    results = [oplus(KALMAN, order, prior) for order in itertools.permutations(evidence)]
    np.testing.assert_allclose(results[0].mean, mean, atol=1e-9)
    np.testing.assert_allclose(results[0].covariance, spread, atol=1e-9)
    assert len({result.mean.tobytes() + result.covariance.tobytes() for result in results}) == 1


@pytest.mark.parametrize("seed", range(10))
def test_covariance_stays_sound_across_extreme_scales(seed):
    rng = np.random.default_rng(seed)
    scales = 10.0 ** rng.integers(-9, 9, size=4)
    belief = Gaussian(np.zeros(4), covariance(rng, 4) * np.outer(scales, scales))
    for _ in range(40):
        seen = Measurement(rng.normal(), rng.normal(size=(1, 4)) / scales)
        belief = KALMAN.update(seen, 10.0 ** rng.integers(-15, 15), belief)
        sd = np.sqrt(np.diag(belief.covariance))
        assert np.isfinite(belief.covariance).all()
        assert (belief.covariance == belief.covariance.T).all()
        assert np.linalg.eigvalsh(belief.covariance / np.outer(sd, sd)).min() > -1e-12


def test_no_confidence_ignores_and_full_confidence_replaces():
    prior, first = Gaussian([0, 0], [[4, 1], [1, 1]]), Measurement(10, [[1, 0]])
    assert KALMAN.update(first, 0, prior) is prior
    certain = KALMAN.update(first, math.inf, prior)
    np.testing.assert_allclose(certain.mean, [10, 2.5])
    np.testing.assert_allclose(certain.covariance, [[0, 0], [0, 0.75]])
    np.testing.assert_allclose(KALMAN.update(first, math.inf, certain).mean, certain.mean)
    with pytest.raises(UndefinedUpdateError):
        KALMAN.update(Measurement(11, [[1, 0]]), math.inf, certain)


def test_bad_arguments_raise_named_errors():
    with pytest.raises(OutsideDomainError):
        KALMAN.update(Measurement(1), -1, Gaussian(0, 1))
    with pytest.raises(ShapeError, match="2 states"):
        KALMAN.update(Measurement([1, 2]), 1, Gaussian(0, 1))
    with pytest.raises(ShapeError, match="positive semi-definite"):
        KALMAN.update(Measurement(1, noise=-1), 1, Gaussian(0, 1))
    with pytest.raises(ShapeError, match="finite"):
        Measurement(math.nan)


@pytest.mark.parametrize(("seen", "belief"), [(3, Gaussian(0, 1)), (Measurement(3), (0, 1))])
def test_a_bare_number_or_pair_is_refused_by_name(seen, belief):
    with pytest.raises(ShapeError, match="Kalman's"):
        Kalman().update(seen, 1, belief)
