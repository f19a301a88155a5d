import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import expm

import fusion.confidence as fc

SEEDS = pytest.mark.parametrize("seed", range(2))
WORLDS = 4


def close(found, wanted, within=1e-7):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=within)


def bare(learner):
    """Only what a user has to supply, so that nothing comes from a closed form."""
    return SimpleNamespace(domain=learner.domain, update=learner.update, chart=learner.chart)


def chances(rng, size=WORLDS):
    return rng.dirichlet(np.full(size, 3.0))


def event(rng):
    return set(rng.choice(WORLDS, rng.integers(2, WORLDS), replace=False).tolist())


def spread(rng):
    root = rng.normal(size=(2, 2))
    return root @ root.T + np.eye(2)


def nearest(members, world):
    return min(members, key=lambda member: (abs(member - world), member))


def setting(name, rng):
    """A learner, three weighted observations and a belief."""
    learner, observation, belief = {
        "overlapping": (fc.Interpolation(), lambda: event(rng), chances(rng)),
        "disjoint": (fc.Interpolation(), lambda: [{0, 1}, {2}][rng.integers(2)], chances(rng)),
        "one partition": (fc.Jeffrey(), lambda: fc.Marginal([{0, 1}], [rng.random()]), chances(rng)),
        "many partitions": (fc.Jeffrey(), lambda: fc.Marginal([event(rng)], [rng.random()]), chances(rng)),
        "imaging": (fc.Imaging(nearest), lambda: event(rng), chances(rng)),
        "boltzmann": (fc.Boltzmann(), lambda: rng.normal(size=WORLDS), chances(rng)),
        "bayes": (fc.Bayes(), lambda: rng.uniform(0.1, 1, WORLDS), chances(rng)),
        "dempster": (fc.DempsterShafer(), lambda: event(rng), fc.Mass.simple_support(WORLDS, event(rng), 0.4)),
        "kalman": (
            fc.Kalman(),
            lambda: fc.Measurement(rng.normal(), rng.normal(size=(1, 2)), 4),
            fc.Gaussian(rng.normal(size=2), spread(rng)),
        ),
    }[name]
    return learner, [(observation(), rng.uniform(0.1, 0.6)) for _ in range(3)], belief


SETTINGS = pytest.mark.parametrize(
    "name",
    [
        "overlapping",
        "disjoint",
        "one partition",
        "many partitions",
        "imaging",
        "boltzmann",
        "bayes",
        "dempster",
        "kalman",
    ],
)


@SETTINGS
def test_oplus_equals_the_integrated_numerical_field(name):
    learner, evidence, belief = setting(name, np.random.default_rng(1))
    coordinates = learner.chart.coordinates
    integrated = fc.integrate(bare(learner), evidence, belief, tolerance=1e-8)
    close(coordinates(fc.oplus(learner, evidence, belief)), coordinates(integrated), 1e-6)


@SETTINGS
@SEEDS
def test_every_permutation_gives_the_same_bits(name, seed):
    learner, evidence, belief = setting(name, np.random.default_rng(seed))
    results = [fc.oplus(learner, order, belief) for order in itertools.permutations(evidence)]
    assert len({learner.chart.coordinates(result).tobytes() for result in results}) == 1


@SEEDS
def test_gain_follows_its_field_in_the_mean_and_keeps_the_noise_in_the_variance(seed):
    rng, gain = np.random.default_rng(seed), fc.Gain()
    prior = fc.Gaussian(rng.normal(size=2), spread(rng))
    evidence = [(rng.normal(size=2), (rng.uniform(0.1, 0.9), rng.uniform(0.5, 2))) for _ in range(3)]
    weights = np.array([-math.log(1 - k) for _, (k, _) in evidence])
    results = [fc.oplus(gain, order, prior) for order in itertools.permutations(evidence)]
    assert len({gain.chart.coordinates(result).tobytes() for result in results}) == 1

    def field(belief):
        return sum(w * gain.field(z, belief) for w, (z, _) in zip(weights, evidence, strict=True))

    followed = fc.flow(field, 1, prior, gain.chart)
    shares = (1 - math.exp(-weights.sum())) * weights / weights.sum()
    close(results[0].mean, followed.mean)
    close(results[0].covariance, followed.covariance + shares**2 @ [r for _, (_, r) in evidence] * np.eye(2))


def test_the_optimal_gain_is_the_kalman_update():
    prior, coordinates = fc.Gaussian(1, 4), fc.Moments().coordinates
    by_gain = fc.Gain().update(10, fc.Gain.optimal(4, 0.5), prior)
    close(coordinates(by_gain), coordinates(fc.Kalman().update(fc.Measurement(10), 2, prior)))


def test_imaging_at_once_is_a_matrix_exponential():
    learner, evidence, prior = setting("imaging", np.random.default_rng(5))
    identity = np.eye(WORLDS)
    generator = sum(
        -math.log(1 - alpha) * (identity[[nearest(members, world) for world in range(WORLDS)]] - identity)
        for members, alpha in evidence
    )
    close(fc.oplus(learner, evidence, prior), prior @ expm(generator))


@SEEDS
def test_proposition_1_each_beta_is_an_isomorphism(seed):
    rng = np.random.default_rng(seed)
    domain = fc.Fractional(beta=rng.uniform(0.1, 10))
    assert (domain.weight(0), domain.weight(1), domain.from_weight(math.inf)) == (0, math.inf, 1)
    for a, b in rng.random((50, 2)):
        assert domain.weight(a) == pytest.approx(-math.log(1 - a) / domain.beta)
        assert domain.weight(domain.combine(a, b)) == pytest.approx(domain.weight(a) + domain.weight(b))
        assert domain.from_weight(domain.weight(a)) == pytest.approx(a)
        assert (a <= b) == (domain.weight(a) <= domain.weight(b))


@pytest.mark.parametrize(
    ("domain", "members"),
    [
        (fc.Additive(), [0.5, 2, 7]),
        (fc.Fractional(), [0.1, 0.5, 0.8]),
        (fc.Maximum(), [0.1, 0.5, 0.8]),
        (fc.Counting(), [1, 2, 7]),
        (fc.KalmanPair(), [(0.1, 2), (0.5, 0.3), (0.8, 5)]),
        (fc.Lists(fc.Fractional()), [(0.1,), (0.5,), (0.5, 0.2)]),
    ],
)
def test_domains_are_preordered_monoids(domain, members):
    star = domain.combine
    for a, b, c in itertools.product(members, repeat=3):
        assert star(star(a, b), c) == pytest.approx(star(a, star(b, c)))
        assert star(domain.bottom, a) == a == star(a, domain.bottom)
        assert star(a, domain.top) == pytest.approx(domain.top)
        assert domain.at_most(domain.bottom, a) and domain.at_most(a, star(a, b)) and domain.at_most(a, domain.top)
        assert not domain.at_most(domain.top, a)


class Velocities:
    """[0, 1] under (a + b)/(1 + ab): a continuum that does not say how to weigh it. Its weight is atanh."""

    bottom, top = 0.0, 1.0
    check, at_most = fc.Fractional().check, fc.Fractional().at_most

    def combine(self, first, second):
        return (first + second) / (1 + first * second)


class Pull:
    domain, chart = Velocities(), fc.Vectors()

    def update(self, target, confidence, belief):
        return target + (belief - target) * (1 - confidence) / (1 + confidence)


class Ratchet:
    """Raises a number to at least the confidence's square."""

    domain, chart = fc.Maximum(), fc.Vectors()

    def update(self, _, confidence, belief):
        return max(belief, confidence**2)


@SEEDS
@pytest.mark.parametrize(("learner", "seen"), [(Pull(), 3.0), (Ratchet(), None), (bare(fc.Interpolation()), {0})])
def test_theorem_4_the_additive_form_is_a_flow_that_gives_the_same_updates(learner, seen, seed):
    rng, form = np.random.default_rng(seed), fc.AdditiveForm(learner)
    belief = chances(rng) if seen == {0} else rng.uniform(0.1, 0.5)
    for confidence in [0.0, *rng.random(4), 1.0]:
        weight = form.translate(seen, confidence, belief)
        close(form.update(seen, weight, belief), learner.update(seen, confidence, belief))
    s, t = rng.random(2)
    close(form.update(seen, s, form.update(seen, t, belief)), form.update(seen, s + t, belief))
    close(fc.flow(fc.vector_field(learner, seen), t, belief, tolerance=1e-7), form.update(seen, t, belief), 1e-5)


def test_under_max_the_translation_depends_on_the_belief():
    form = fc.AdditiveForm(Ratchet())
    assert form.translate(None, 0.6, 0.49) == 0 < form.translate(None, 0.6, 0.25) < form.translate(None, 0.6, 0.01)


def test_oplus_in_a_domain_of_ones_own():
    weights = np.arctanh([0.3, 0.6])
    target = weights @ [3, -1] / weights.sum()
    close(fc.oplus(Pull(), [(3.0, 0.3), (-1.0, 0.6)], 10.0), target + (10 - target) * math.exp(-2 * weights.sum()))


@SEEDS
@pytest.mark.parametrize("name", ["overlapping", "many partitions", "imaging"])
def test_proposition_5_interleaving_tends_to_oplus(name, seed):
    learner, evidence, belief = setting(name, np.random.default_rng(seed))
    limit = fc.oplus(learner, evidence, belief)
    coarse, fine = (np.abs(fc.interleave(learner, evidence, belief, n) - limit).max() for n in (10, 100))
    assert fine <= coarse / 8 + 1e-9


@SEEDS
def test_proposition_6_boltzmann_climbs_expected_value_in_fisher_geometry(seed):
    rng = np.random.default_rng(seed)
    prior, potential, beta = chances(rng), rng.normal(size=WORLDS), rng.uniform(0.5, 2)
    numerical = fc.Optimizing(lambda v, p: -p @ v, fc.Fisher())
    analytic = fc.Optimizing(lambda v, p: -p @ v, fc.Fisher(), slopes=lambda v, p: -v)
    close(numerical.update(potential, beta, prior), fc.Boltzmann().update(potential, beta, prior))
    close(analytic.update(potential, math.inf, prior), np.eye(WORLDS)[potential.argmin()])


def test_the_natural_gradient_does_not_depend_on_the_coordinates():
    def softmax(logits):
        return np.exp(logits) / np.exp(logits).sum()

    prior, potential = np.array([0.5, 0.3, 0.2]), np.array([0.0, 1, 3])
    learner = fc.Optimizing(lambda v, logits: -softmax(logits) @ v, fc.Fisher(softmax))
    close(softmax(learner.update(potential, 2, np.log(prior))), [0.9240498730, 0.0750339308, 0.0009161963])


@SEEDS
def test_proposition_7_boltzmann_updates_commute_invert_and_add(seed):
    boltzmann, evidence, prior = setting("boltzmann", np.random.default_rng(seed))
    summed = boltzmann.update(sum(beta * v for v, beta in evidence), 1, prior)
    close(fc.oplus(boltzmann, evidence, prior), summed)
    for order in itertools.permutations(evidence):
        close(fc.interleave(boltzmann, order, prior, 1), summed)
    potential, beta = evidence[0]
    close(boltzmann.update(5 - potential, beta, boltzmann.update(potential, beta, prior)), prior)
    close(boltzmann.update([1, 0, 0, 2], math.inf, prior), fc.condition({1, 2}, prior))


def test_boltzmann_survives_extremes():
    close(fc.Boltzmann().update([1e300, 2e300, 1e300], 1e300, [0.25, 0.5, 0.25]), [0.5, 0, 0.5])
    close(fc.Boltzmann().update([0, 2000, 2001], 1, [0, 0.5, 0.5]), [0, 1 / (1 + 1 / math.e), 1 / (1 + math.e)])
    close(fc.oplus(fc.Bayes(), [([1e-300, 1], 1), ([1, 1e-300], 1)] * 5, [0.3, 0.7]), [0.3, 0.7])


@SEEDS
def test_proposition_8_bayes_and_boltzmann_are_each_other(seed):
    rng = np.random.default_rng(seed)
    prior, potentials = chances(rng), rng.uniform(0, 3, (3, WORLDS))
    likelihood = rng.random(WORLDS)
    close(fc.Bayes().update(likelihood, 1, prior), prior * likelihood / (prior @ likelihood))

    model = fc.BayesianModel(potentials)
    outcomes = [set(members) for size in range(4) for members in itertools.combinations(range(3), size)]
    close(sum(model.outcome(outcome) for outcome in outcomes), np.ones(WORLDS))
    joint = sum(prior * model.outcome(outcome) for outcome in outcomes if 1 in outcome)
    close(joint / joint.sum(), fc.Boltzmann().update(potentials[1], 1, prior))
    close(joint, prior * model.likelihood({1}))


@SEEDS
def test_dempster_shafer_plausibility_follows_equation_1(seed):
    rng = np.random.default_rng(seed)
    prior = fc.dempster(*(fc.Mass.simple_support(WORLDS, event(rng), rng.random()) for _ in range(2)))
    seen, alpha, plausible = event(rng), rng.random(), prior.plausibility
    posterior = fc.DempsterShafer().update(seen, alpha, prior)
    for other in [event(rng) for _ in range(5)]:
        wanted = (alpha * plausible(other & seen) + (1 - alpha) * plausible(other)) / (
            1 - alpha + alpha * plausible(seen)
        )
        assert posterior.plausibility(other) == pytest.approx(wanted)
        assert posterior.belief(set(range(WORLDS)) - other) == pytest.approx(1 - wanted)


def test_dempster_shafer_stays_sparse_on_a_large_frame():
    mass = fc.oplus(fc.DempsterShafer(), [(set(range(600)), 0.5), (set(range(400, 1000)), 0.5)], fc.Mass(1000))
    assert len(mass.focal) == 4
    assert mass.belief(set(range(400, 600))) == pytest.approx(0.25)


def test_full_confidence_beside_partial_confidence_is_the_limit_of_a_growing_weight():
    prior, linear = [0.5, 0.3, 0.2], fc.Interpolation()
    close(fc.oplus(linear, [({0, 1}, 1), ({1, 2}, 0.5)], prior), [0.3125, 0.6875, 0], 1e-5)
    close(fc.oplus(linear, [({0, 1}, 1), ({1, 2}, 1)], prior), [0, 1, 0])
    evidence = [([0, 0, 1], math.inf), ([1, 0, 0], 2)]
    close(fc.integrate(fc.Boltzmann(), evidence, prior), fc.oplus(fc.Boltzmann(), evidence, prior), 1e-5)


def test_the_noise_of_a_numerical_field_stalls_neither_a_rest_nor_a_stiff_flow():
    ratios = SimpleNamespace(domain=fc.Fractional(), chart=fc.Vectors(), update=lambda z, a, x: x * (z / x) ** a)
    close(fc.flow(fc.vector_field(ratios, 100), 1e4, 99.0, stiff=True, budget=2000), 100, 1e-6)


def test_a_slow_drift_is_not_taken_for_a_rest():
    close(fc.flow(lambda x: [1, 1e-8] * (1 - x), math.inf, np.zeros(2), tolerance=1e-6, stiff=True), [1, 1], 1e-3)


def test_gradient_learners_on_a_stiff_quadratic():
    curvature = np.array([1.0, 1e5])

    def loss(target, weights):
        return curvature @ (weights - target) ** 2 / 2

    target, start = np.array([1.0, 2.0]), np.zeros(2)
    descent = fc.GradientFlow(loss, lambda target, weights: curvature * (weights - target))
    close(descent.update(target, 1, start), target * (1 - np.exp(-curvature)))
    close(descent.update(target, math.inf, start), target)
    close(fc.GradientSteps(loss, rate=1e-6).update(target, 3, start), target * (1 - (1 - 1e-6 * curvature) ** 3))


@pytest.mark.parametrize("rate", [1e-12, 1e12])
def test_fields_and_flows_do_not_depend_on_the_unit_of_confidence(rate):
    close(fc.flow(lambda x: rate * (3 - x), math.inf, 1.0), 3)
    field = fc.vector_field(fc.Kalman(), fc.Measurement(1, noise=1 / max(rate, 1e-3)))
    np.testing.assert_allclose(field(fc.Gaussian(0, 1)), max(rate, 1e-3) * np.array([1, -1]), rtol=1e-6)


GAUSSIAN, HALVES = fc.Gaussian(0, 1), [0.5, 0.5]
SQUARE = fc.GradientSteps(lambda _, x: x**2, lambda _, x: 2 * x, rate=5)


@pytest.mark.parametrize(
    ("attempt", "error", "words"),
    [
        (lambda: fc.condition({1}, [1, 0]), fc.UndefinedUpdateError, "probability zero"),
        (lambda: fc.jeffrey(fc.Marginal([{1}], [0.5]), [1, 0]), fc.UndefinedUpdateError, "probability zero"),
        (lambda: fc.oplus(fc.DempsterShafer(), [({0}, 1), ({1}, 1)], fc.Mass(2)), fc.UndefinedUpdateError, "conflict"),
        (lambda: fc.Bayes().update([0, 1], 0.1, [1, 0]), fc.UndefinedUpdateError, "rules out every world"),
        (
            lambda: fc.oplus(fc.Bayes(), [([0.9, 0.1], math.inf), ([0.2, 0.8], math.inf)], HALVES),
            fc.UndefinedUpdateError,
            "different worlds",
        ),
        (lambda: fc.flow(lambda x: x[::-1] * [1, -1], math.inf, [1, 0], budget=900), fc.IntegrationError, "no limit"),
        (lambda: fc.flow(lambda x: x * x, 2, 1.0, budget=300), fc.IntegrationError, "no (end|limit)"),
        (lambda: fc.flow(lambda x: 1.0, math.inf, 1.0, budget=300), fc.IntegrationError, "no (end|limit)"),
        (lambda: SQUARE.update(None, math.inf, 1.0), fc.IntegrationError, "diverge"),
        (lambda: SQUARE.update(None, 1.5, 1.0), fc.OutsideDomainError, "whole number"),
        (lambda: fc.oplus(SQUARE, [(0, 1), (1, 1)], 1.0), fc.UnsupportedError, "not a continuum"),
        (lambda: fc.Interpolation().update({0}, 1.5, HALVES), fc.OutsideDomainError, r"\[0, 1\], not at 1.5"),
        (lambda: fc.Bayes().update(HALVES, math.nan, HALVES), fc.OutsideDomainError, "nan"),
        (lambda: fc.Bayes().update(HALVES, "1", HALVES), fc.OutsideDomainError, "'1'"),
        (lambda: fc.Gain().update(1, 0.5, GAUSSIAN), fc.OutsideDomainError, "a pair"),
        (lambda: fc.Gain().update([1, 2], (0.5, 1), GAUSSIAN), fc.ShapeError, "length 1"),
        (lambda: fc.Boltzmann().update([1, 2, 3], 1, HALVES), fc.ShapeError, "3 entries; the belief has 2"),
        (lambda: fc.condition({2}, HALVES), fc.ShapeError, "from 0 to 1"),
        (lambda: fc.condition({0}, [0.5, 0.6]), fc.ShapeError, "sum to 1"),
        (lambda: fc.image([1, 0], HALVES), fc.ShapeError, "nearest to itself"),
        (lambda: fc.Marginal([{0, 1}, {1}], HALVES), fc.ShapeError, "overlap"),
        (lambda: fc.flow(lambda x: [1, 2], 1, 1.0), fc.ShapeError, "2 components"),
    ],
)
def test_errors_are_named_and_say_what_was_wrong(attempt, error, words):
    with pytest.raises(error, match=words):
        attempt()
