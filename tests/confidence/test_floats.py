"""The plain-float learners that the engine runs are the general ⊕."""

import math

import numpy as np
import pytest

import fusion.confidence
from fusion.confidence import Boltzmann, Gaussian, Kalman, Measurement, UndefinedUpdateError, floats, oplus
from support import eventually

SEEDS = range(20)


def random_belief(rng, size):
    root = rng.normal(size=(size, size))
    return Gaussian(rng.normal(size=size), root @ root.T)


@pytest.mark.parametrize("seed", SEEDS)
def test_one_number(seed):
    rng = np.random.default_rng(seed)
    mean, variance = rng.normal(), rng.exponential()
    readings = [(rng.normal(), rng.exponential(), rng.choice([0, rng.uniform(), 1])) for _ in range(seed % 5)]
    if seed % 4 == 0:
        readings.append((rng.normal(), 0.0, 1.0))
    general = oplus(Kalman(), [(Measurement(z, noise=r), beta) for z, r, beta in readings], Gaussian(mean, variance))
    expected = pytest.approx((general.mean[0], general.covariance[0, 0]))
    assert floats.kalman_oplus(mean, variance, readings) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_a_level_and_its_rate(seed):
    rng = np.random.default_rng(seed)
    belief, value, noise = random_belief(rng, 2), rng.normal(), rng.exponential()
    general = oplus(Kalman(), [(Measurement(value, [[1, 0]], noise), 1)], belief)
    chart = Kalman.chart
    assert floats.kalman_update_trend(*chart.coordinates(belief), value, noise) == pytest.approx(
        chart.coordinates(general)
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_vector(seed):
    rng = np.random.default_rng(seed)
    belief = random_belief(rng, 4)
    readings = [(rng.normal(), rng.normal(size=4), rng.exponential(), rng.uniform()) for _ in range(5)]
    general = oplus(Kalman(), [(Measurement(z, [h], r), beta) for z, h, r, beta in readings], belief)
    mean, covariance = belief.mean.tolist(), belief.covariance.tolist()
    for value, row, noise, beta in readings:
        floats.kalman_update_vector(mean, covariance, list(enumerate(row)), value - row @ mean, noise / beta)
    assert mean == pytest.approx(general.mean)
    assert covariance == pytest.approx(general.covariance)


@pytest.mark.parametrize("seed", SEEDS)
def test_boltzmann(seed):
    rng = np.random.default_rng(seed)
    prior = [0.0, *rng.dirichlet(np.ones(4)).tolist()]
    evidence = [(rng.normal(0, 10.0 ** (seed % 4), 5).tolist(), rng.uniform(0, 2)) for _ in range(3)]
    evidence += [([0.0, math.inf, 0.0, 0.0, 0.0], float(seed % 2))]
    assert floats.boltzmann_oplus(prior, evidence) == pytest.approx(oplus(Boltzmann(), evidence, prior))
    assert floats.boltzmann_oplus(prior, evidence[::-1]) == floats.boltzmann_oplus(prior, evidence)


def test_contradictions_are_undefined():
    with pytest.raises(UndefinedUpdateError):
        floats.kalman_oplus(0.0, 1.0, [(1.0, 0.0, 1.0), (2.0, 0.0, 1.0)])
    with pytest.raises(UndefinedUpdateError):
        floats.boltzmann_oplus([1.0, 0.0], [([math.inf, 0.0], 1.0)])


def test_every_public_name_loads():
    assert all(callable(getattr(fusion.confidence, name)) for name in fusion.confidence.__all__)
    assert set(fusion.confidence.__all__) <= set(dir(fusion.confidence))
    assert not hasattr(fusion.confidence, "Kalmann")


def test_a_daemon_of_levels_does_not_import_numpy(mosquitto, processes, tmp_path, monkeypatch):
    config = f'[mqtt]\nurl = "{mosquitto.url}"\n[estimates.air.sensors]\nnorth = {{ topic = "north" }}\n'
    (tmp_path / "fusion.toml").write_text(config, encoding="utf-8")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    daemon = processes.fusion("run", tmp_path / "fusion.toml", cwd=tmp_path)
    eventually(lambda: "listening" in daemon.output())

    def has_settled():
        mosquitto.publish("north", next(values))
        return '"ok"' in (mosquitto.read("fusion/estimates/air") or "")

    values = iter(np.random.default_rng(0).normal(20, 0.1, 10_000).tolist())
    eventually(has_settled)
    assert "fusion.confidence" in daemon.output()
    assert "numpy" not in daemon.output()
