import math
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import fusion.confidence as fc

FISHER, EUCLIDEAN = fc.Fisher(), fc.Euclidean()
GAUSSIAN_FISHER = fc.Riemannian(lambda at: np.diag([1 / at[1], 1 / (2 * at[1] ** 2)]))


def square(target, weights):
    return np.sum((weights - target) ** 2) / 2


def slope(target, weights):
    return weights - target


def relative_entropy(marginal, p):
    cells = marginal.partition(len(p)).items()
    return sum(chance * math.log(p[list(cell)].sum() / chance) for cell, chance in cells)


def expected_square(z, belief):
    return (belief.mean[0] - z) ** 2 + belief.covariance[0, 0]


def shipped(name, rng):
    """The arguments of the checker for one row of the manual's table."""
    p, size = [rng.dirichlet([3, 3, 3, 3])], 4
    events = [set(rng.choice(size, 2, replace=False).tolist())]
    gaussians, z = [fc.Gaussian(rng.normal(), rng.uniform(0.5, 2))], rng.normal()
    masses = [fc.Mass(size, dict(zip(map(frozenset, [{0}, {1, 2}, {2, 3}, {0, 1, 3}]), p[0], strict=True)))]
    weights, targets = [rng.normal(size=2)], [rng.normal(size=2)]
    return {
        "Interpolation": (fc.Interpolation(), events, p, None, lambda a, p: math.log(p[list(a)].sum()), 0, FISHER),
        "Jeffrey": (fc.Jeffrey(), [fc.Marginal(events, [rng.uniform(0.1, 0.9)])], p, None, relative_entropy, 0, FISHER),
        "Imaging": (
            fc.Imaging(lambda a, world: world if world in a else min(a)),
            *(events, p, None, lambda a, p: p[list(a)].sum(), 1, FISHER),
        ),
        "DempsterShafer": (fc.DempsterShafer(), events, masses, None, lambda a, m: m.belief(a), 1, None),
        "Boltzmann": (fc.Boltzmann(), [rng.permutation(size)], p, None, lambda v, p: v.min() - p @ v, 0, FISHER),
        "Bayes": (
            fc.Bayes(),
            *([rng.permutation([0.1, 0.3, 0.5, 0.9])], p, None, lambda lk, p: p @ np.log(lk / lk.max()), 0, FISHER),
        ),
        "Kalman": (
            fc.Kalman(),
            *([fc.Measurement(z)], gaussians, None, lambda _, b: -expected_square(z, b) / 2, 0, GAUSSIAN_FISHER),
        ),
        "Gain": (
            fc.Gain(),
            *([z], gaussians, [(0.3, 2), (0.6, 0.9), (0.9, 30)]),
            *(lambda z, b: -((b.mean[0] - z) ** 2) / 2 - b.covariance[0, 0] ** 2, 0, EUCLIDEAN),
        ),
        "GradientSteps": (
            fc.GradientSteps(square, slope, rate=0.5),
            *(targets, weights, [1, 2, 5], lambda t, w: -square(t, w), 0, EUCLIDEAN),
        ),
        "GradientFlow": (
            fc.GradientFlow(square, slope),
            targets,
            weights,
            [1],
            lambda t, w: -square(t, w),
            0,
            EUCLIDEAN,
        ),
    }[name]


def documented():
    page = (Path(__file__).parents[2] / "docs/reference/confidence.md").read_text(encoding="utf-8")
    lines = page[page.index("| Learner | L1 |") :].split("\n\n")[0].splitlines()
    header, _, *rows = ([cell.strip(" `") for cell in re.split(r"(?<!\\)\|", line)[1:12]] for line in lines)
    words = {"✓": "holds", "✗": "fails", "–": "n/a"}
    return {row[0]: {axiom: words[mark] for axiom, mark in zip(header[1:], row[1:], strict=True)} for row in rows}


TABLE = documented()


@pytest.mark.parametrize(("name", "seed"), [(n, s) for n in TABLE for s in range(1 if n == "GradientFlow" else 2)])
def test_the_manuals_table_is_what_the_checker_finds(name, seed):
    *arguments, degree, certainty, geometry = shipped(name, np.random.default_rng(seed))
    report = fc.check_axioms(*arguments, degree=degree, certainty=certainty, geometry=geometry)
    assert {axiom: verdict.status for axiom, verdict in report.items()} == TABLE[name], report


def learner(update, domain=None):
    return SimpleNamespace(update=update, domain=domain or fc.Fractional(), chart=fc.Vectors())


def pull(z, share, x):
    return x + share * (z - x)


def failures(*arguments, **options):
    return {name: v.counterexample for name, v in fc.check_axioms(*arguments, **options).items() if v.status == "fails"}


def turn(_, time, x):
    return x if time == math.inf else np.array([[1, -1], [1, 1]]) * np.cos(4 * time - math.pi / 2 * (1 - np.eye(2))) @ x


DEGREE = {"degree": lambda z, x: -np.sum((x - z) ** 2) / 2, "certainty": 0, "geometry": EUCLIDEAN}


def test_a_sound_learner_has_no_counterexample():
    assert {v.status for v in fc.check_axioms(learner(pull), [3.0], [1.0, -2.0], **DEGREE).values()} == {"holds"}


@pytest.mark.parametrize(
    ("axiom", "update", "words"),
    [
        ("L1", lambda z, a, x: pull(z, 0.1 + 0.9 * a, x), "gives"),
        ("L2", lambda z, a, x: pull(z, a if a < 0.4 else (1 + a) / 2, x), "jumps"),
        ("L2", lambda z, a, x: pull(z, math.sqrt(a), x), "no derivative"),
        ("L2", lambda z, a, x: pull(z, min(1, a / fc.Fractional().from_weight(1)), x), "corner"),
        ("L3", lambda z, a, x: pull(z, a + math.sin(2 * math.pi * a) / 2, x), "no further update"),
        ("L4", lambda z, a, x: pull(z, a + math.sin(2 * math.pi * a) / 2, x), "comes back"),
        ("L5", lambda z, a, x: pull(z, a * a, x), "gives"),
        ("FC", lambda z, a, x: pull(z, a / 2, x), "gives"),
        ("LB1", lambda z, a, x: pull(z, -a, x), "falls"),
        ("LB2", lambda z, a, x: pull(z + a * (1 - a), a, x), "gives"),
        ("LB3", lambda z, a, x: pull(z + 1, a, x), "not 0"),
        ("LB4", lambda z, a, x: pull(z, 1 - (1 - a) ** 2, x), "the gradient is"),
    ],
)
def test_a_learner_broken_on_purpose_gets_a_counterexample(axiom, update, words):
    found = failures(learner(update), [3.0], [1.0], **DEGREE)[axiom]
    assert (found.observation, found.belief) == (3.0, 1.0)
    assert words in found.reason


def test_a_rotation_is_additive_but_cyclic():
    assert "comes back" in failures(learner(turn, fc.Additive()), [None], [np.array([1.0, 0.0])])["L4"].reason


def test_gain_alone_breaks_l5_and_lists_mend_it():
    alone = SimpleNamespace(
        domain=fc.Fractional(), chart=fc.Moments(), update=lambda z, k, belief: fc.Gain().update(z, (k, 2), belief)
    )
    prior = fc.Gaussian(0, 4)
    first, second = failures(alone, [10], [prior])["L5"].confidences
    twice, once = alone.update(10, second, alone.update(10, first, prior)), alone.domain.combine(first, second)
    assert twice.covariance != pytest.approx(alone.update(10, once, prior).covariance)

    lists, mended = [(0.3,), (0.6, 0.2)], fc.Sequential(alone)
    for early in lists:
        for late in lists:
            joined = mended.update(10, mended.domain.combine(early, late), prior)
            assert joined.covariance == mended.update(10, late, mended.update(10, early, prior)).covariance


def test_lists_collapse_top_from_both_sides_which_the_kalman_pair_does_not_allow():
    assert not failures(fc.Sequential(fc.Interpolation()), [{0}], [[0.5, 0.5]], [(0.3,), (0.6,), (0.6, 0.2)])
    found = failures(fc.Sequential(fc.Gain()), [10], [fc.Gaussian(0, 4)], [((0.3, 2),)])
    assert found["L5"].confidences == (((1.0, 0.0),), ((0.3, 2.0),))


def test_dempster_shafer_is_optimizing_on_probabilities_alone():
    def update(event, alpha, p):
        return fc.DempsterShafer().update(event, alpha, fc.Mass.from_probabilities(p)).pignistic()

    restricted = SimpleNamespace(domain=fc.Fractional(), chart=fc.Simplex(), update=update)
    report = fc.check_axioms(restricted, [{0, 1}], [[0.5, 0.3, 0.2]], degree=lambda a, p: sum(p[:2]), geometry=FISHER)
    assert report["LB4"].status == "holds"

    options = {"degree": lambda a, mass: mass.plausibility(a), "geometry": FISHER}
    assert "LB4" in failures(fc.DempsterShafer(), [{0}], [fc.Mass.simple_support(2, {1}, 0.5)], **options)


def test_nothing_is_claimed_of_what_could_not_be_tried():
    report = fc.check_axioms(fc.Interpolation(), [{1}], [[1, 0]])
    assert [report[axiom].status for axiom in ("L1", "FC", "LB1", "LB4")] == ["holds", "n/a", "n/a", "n/a"]
