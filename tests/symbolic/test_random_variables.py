"""The laws of sympy.stats, against SciPy's and against sums done by hand."""

import numpy as np
import pytest
import sympy as sp
from checks import agrees
from scipy import stats as reference
from sympy import Interval, Rational, exp, oo, stats

from replica import Average, InputError, Theory
from replica.models import Perceptron, SmoothNetwork, Spectrum
from replica.problem import laws
from replica.symbolic.average import expectation
from replica.symbolic.distribution import Distribution

k, p, w, x = sp.symbols("k p w x")
HALF = sp.S.Half
GAPPED = stats.ContinuousRV(x, HALF, Interval(0, 1) + Interval(5, 6))
PAIR = stats.Normal("X", [0, 1], [[1, HALF], [HALF, 2]])

DENSITIES = [
    (stats.Arcsin("u", 1, 3), reference.arcsine(1, 2)),
    (stats.ChiSquared("u", 1), reference.chi2(1)),
    (stats.ContinuousRV(x, exp(-x), Interval(0, oo)), reference.expon()),
    (stats.Frechet("u", 5, 2, -1), reference.invweibull(5, -1, 2)),
    (stats.GammaInverse("u", 3, 2), reference.invgamma(3, scale=2)),
    (stats.Kumaraswamy("u", 1, 3), reference.beta(1, 3)),
    (stats.Pareto("u", 1, 1.5), reference.pareto(1.5)),
    (stats.UniformSum("u", 2), reference.triang(0.5, 0, 2)),
]


def half_variance(law):
    return SmoothNetwork((w - law) ** 2 / 2, [w]).solve(P=10, digits=10)["eps_min"]


@pytest.mark.parametrize(("u", "law"), DENSITIES)
def test_a_density_is_averaged_and_drawn_from_as_in_scipy(u, law):
    assert agrees(Average(u, u).evalf(10), law.mean(), 10)
    read, zeros = Distribution.of(u), np.zeros(4000)
    assert reference.kstest(laws.draw(read, zeros, np.random.default_rng(0)), law.cdf).pvalue > 1e-3
    assert laws.mean(read, zeros[:1]) == pytest.approx(law.mean())


def test_laws_that_scipy_lacks_have_their_closed_forms():
    u = stats.Kumaraswamy("u", 2, 3)
    assert agrees(Average(exp(-u), u).evalf(10), "0.6461124795184368", 10)
    u = stats.Davis("u", 2, 4, 1)
    assert agrees(Average(u, u).evalf(10), (1 + 2 * sp.zeta(3) / (3 * sp.zeta(4))).evalf(), 10)
    # A Poisson mixture of beta laws.
    u, terms = stats.BetaNoncentral("u", 2, 1, 1), np.arange(30)
    mean = reference.poisson.pmf(terms, 0.5) @ ((2 + terms) / (3 + terms))
    assert agrees(Average(u, u).evalf(6), mean, 6)


def test_a_support_with_a_gap_is_drawn_from_on_both_sides():
    drawn = laws.draw(Distribution.of(GAPPED), np.zeros(4000), np.random.default_rng(0))
    assert abs(np.mean(drawn > 5) - 0.5) < 0.03 and not np.any((drawn > 1) & (drawn < 5))
    assert agrees(Average(GAPPED, GAPPED).evalf(10), 3, 10)


def test_a_parameter_is_the_decimal_that_was_typed():
    u = stats.Gamma("u", 2.5, 0.1)
    assert agrees(Average(u, u).evalf(30), "0.25", 30)


@pytest.mark.parametrize(
    ("u", "mean"),
    [
        (stats.Binomial("u", 3, Rational(1, 3), succ=2, fail=2), 6),
        (stats.Bernoulli("u", 0.3, k, k), k),
        (stats.Bernoulli("u", p, k, 1), p * k + 1 - p),
        (stats.FiniteRV("u", {0: 1 / 3, 3: 2 / 3}), 2),
        (stats.DiscreteRV(x, x / 6, sp.FiniteSet(1, 2, 3)), Rational(7, 3)),
        (stats.Binomial("u", stats.Die("n", 2), HALF), Rational(3, 4)),
        (stats.Normal("u", stats.Normal("m", 3, 1), stats.Die("s", 2)), 3),
    ],
)
def test_each_outcome_keeps_its_weight(u, mean):
    assert sp.expand(Average(u, u) - mean) == 0
    assert sp.expand(expectation(x, x, Distribution.of(u)) - mean) == 0


def test_children_of_one_parent_are_averaged_together():
    chance = stats.Uniform("c", 0, 1)
    first, second = stats.Bernoulli("a", chance), stats.Bernoulli("b", chance)
    assert agrees(Average(first * second, first, second).evalf(10), 1 / 3, 10)
    assert agrees(Average(first * chance, chance, first).evalf(10), 1 / 3, 10)
    with pytest.raises(InputError, match="b is not independent"):
        Average(first * second, first)


def test_correlated_gaussians_keep_their_covariance():
    # The sum has mean 1 and variance 4.
    assert agrees(Average(exp(PAIR[0] + PAIR[1]), PAIR).evalf(10), np.exp(3), 10)
    assert agrees(half_variance(PAIR[0] + PAIR[1]), 2, 10)


@pytest.mark.parametrize(
    ("u", "half"),
    [
        (stats.Binomial("u", 2, Rational(1, 4), succ=5, fail=2), 27 / 16),
        (stats.FiniteRV("u", {1: Rational(1, 4), 3: Rational(3, 4)}), 3 / 8),
        # SymPy's own integral calls this variance infinite.
        (stats.Logistic("u", 1, HALF), np.pi**2 / 24),
    ],
)
def test_a_smooth_network_finds_the_variance(u, half):
    assert agrees(half_variance(u), half, 10)


def test_a_teachers_weights_need_no_moment_in_closed_form():
    # Least squares on half as many examples as weights misses half of the teacher's norm.
    weights = stats.LogNormal("w", 0, HALF)
    model = Perceptron(weights="gaussian", teacher="linear", teacher_weights=weights)
    assert agrees(model.solve(alpha=0.5, decay=0, digits=6)["eps_g"], np.exp(0.5) / 4, 6)


def test_a_density_may_hold_a_control():
    u = stats.ContinuousRV(x, (k - 1) / x**k, Interval(1, oo))
    assert agrees(Theory(observables={"v": Average(u, u)}, controls=[k]).solve(k=4)["v"], 1.5, 15)


@pytest.mark.parametrize(
    ("u", "cause"),
    [
        (stats.FiniteRV("u", {1: 1, 3: 1}), "add up to 2"),
        (stats.FiniteRV("u", {1: p, 3: k}), "not to 1"),
        (stats.FiniteRV("u", {1: 2, 3: -1}), "weight -1"),
        (stats.ContinuousRV(x, exp(-k * x), Interval(0, oo)), "not to 1"),
        (stats.ContinuousRV(x, (1 + 3 * x) / 2, Interval(-1, 1)), "negative"),
        (stats.ContinuousRV(x, 1 / x, Interval(1, oo)), "diverges"),
        (stats.Die("u", k), "open parameter"),
        (stats.Hypergeometric("u", k, 2, 2), "open parameter"),
        (stats.Die("u", 10**12), "limit of 64"),
        (stats.Coin("u"), "not numbers"),
        (stats.Poisson("u", 2), "infinitely many"),
        (stats.MultivariateT("u", [0, 0], [[1, 0], [0, 1]], 3), "random vector"),
        (stats.WienerProcess("u")(1), "random process"),
    ],
)
def test_what_is_no_usable_law_is_refused_for_its_cause(u, cause):
    for use in (lambda: Average(u, u), lambda: Spectrum(u), lambda: half_variance(u)):
        with pytest.raises(InputError, match=cause):
            use()


def test_a_control_cannot_make_a_probability_negative():
    sparse = stats.Bernoulli("b", p) * stats.Normal("n", 0, 1)
    with pytest.raises(InputError, match="from 0 to 1"):
        Perceptron(weights=sparse, teacher="linear", noise=1, loss="bayes").solve(alpha=1, p=1.5)


def test_a_vector_is_no_number():
    with pytest.raises(InputError, match=r"such as X\[0\]"):
        Average(PAIR**2, PAIR)
