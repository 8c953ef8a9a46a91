import math
from itertools import product

import mpmath
import numpy as np
import pytest
import sympy as sp
from flint import arb
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import entr, ndtr, owens_t, roots_hermitenorm
from scipy.stats import binom, norm

from replica.numerics.arithmetic.balls import precision
from replica.numerics.solvers.evaluate import evaluate
from replica.numerics.special.majority import Disagreement, LabelEntropy, Vote, walsh
from replica.numerics.special.tree_entropy import TreeEntropy
from replica.symbolic.average import Average


def in_floats(kind, indices, *arguments):
    mantissa, exponent = kind.on_floats(*indices, *np.broadcast_arrays(*map(np.float64, arguments)))
    return mantissa * np.exp(exponent)


def in_balls(K, n, mu, v, bits=128):
    with precision(bits):
        return Vote.on_balls(K, n, np.array([arb(mu)]), np.array([arb(v)]))[0]


def gaussian_rule(count):
    nodes, weights = roots_hermitenorm(count)
    return nodes, weights / weights.sum()


@given(st.floats(-4, 4), st.floats(-0.32, 1))
def test_the_slope_of_three_votes_is_owens_function(mu, v):
    m, rho = mu / math.sqrt(1 + v), v / (1 + v)
    owen = owens_t(m * math.sqrt((1 - rho) / (1 + rho)), 1 / math.sqrt(1 + 2 * rho))
    expected = 12 * norm.pdf(m) * owen / math.sqrt(1 + v)
    assert in_floats(Vote, (3, 1), mu, v) == pytest.approx(expected, rel=1e-11, abs=0)


@pytest.mark.parametrize("K", [3, 7, 101])
def test_independent_votes_are_binomial_far_into_the_tail(K):
    mu = np.array([-3, -0.4, 0.1, 2])
    expected = binom.sf(K // 2, K, ndtr(mu))
    assert in_floats(Vote, (K, 0), mu, 0) == pytest.approx(expected, rel=1e-11, abs=0)


def test_a_tail_below_the_range_of_a_double():
    mantissa, exponent = Vote.on_floats(3, 0, np.array(-1000.0), np.array(0.0))
    expected = math.log(3) + 2 * norm.logcdf(-1000)
    assert math.log(mantissa) + exponent == pytest.approx(expected, rel=1e-14)


@given(st.sampled_from([3, 5, 21]), st.integers(0, 5), st.floats(-5, 5), st.floats(-0.9, 1))
def test_balls_hold_the_value_and_floats_agree(K, n, mu, share):
    ball, finer = (in_balls(K, n, mu, share / K, bits) for bits in (96, 192))
    scale = abs(float(finer)) + float(in_balls(K, 0, -abs(mu), share / K)) * K ** (n / 2)
    assert ball.contains(finer.mid()) and ball.rad() < 1e-15 * scale
    assert abs(in_floats(Vote, (K, n), mu, share / K) - float(finer)) < 1e-12 * scale


def test_a_ball_passes_on_the_radii_of_its_arguments():
    wide = in_balls(3, 2, arb(-1, 1e-12), arb(-0.2, 1e-12))
    for a, b in product((-1e-12, 1e-12), repeat=2):
        assert wide.contains(in_balls(3, 2, -1 + a, -0.2 + b))


def test_thirty_digits_of_a_positive_covariance():
    mp = mpmath.MPContext()
    mp.dps = 35

    def vote(z):
        p = mp.ncdf(-0.75 + z / 2)
        return (3 * p**2 - 2 * p**3) * mp.npdf(z)

    expected = mp.quad(vote, mp.linspace(-14, 14, 8))
    assert abs(mp.mpf(in_balls(3, 0, -0.75, 0.25).mid().str(35, radius=False)) - expected) < 1e-30


@pytest.mark.parametrize("K", [3, 5, 7])
def test_walsh_coefficients(K):
    signs = np.array(list(product((1, -1), repeat=K)))
    for degree in range(K + 1):
        mean = np.mean(np.sign(signs.sum(axis=1)) * signs[:, :degree].prod(axis=1))
        assert mean == float(walsh(K, degree))


@pytest.mark.parametrize(("K", "A"), [(3, 0.05), (3, 0.6), (5, 0.05), (5, 0.3)])
def test_the_tree_entropy_is_the_plain_average(K, A):
    nodes, weights = gaussian_rule(40 if K == 3 else 14)
    counts, weight = [1.0], 1.0
    for p, w in zip(np.ix_(*[ndtr(nodes * A**0.5)] * K), np.ix_(*[weights] * K), strict=True):
        counts = [a * (1 - p) + b * p for a, b in zip([*counts, 0], [0, *counts], strict=True)]
        weight = weight * w
    expected = 2 * np.sum(weight * entr(sum(counts[K // 2 + 1 :])))
    assert in_floats(TreeEntropy, (K, 0), A) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("K", [3, 5])
def test_the_tree_entropy_follows_its_series(K):
    A = sp.Rational(1, 1000)
    series = sum(TreeEntropy(K, n + 1, 0) * A**n / sp.factorial(n) for n in range(4))
    assert in_floats(TreeEntropy, (K, 1), float(A)) == pytest.approx(float(series), rel=1e-10)


def test_unequal_votes_reduce_to_the_tree():
    values = [in_floats(LabelEntropy, (0, 0, 0), 2, 2, v) for v in (-1e-3, -2e-3, -3e-3)]
    extrapolated = 3 * values[0] - 3 * values[1] + values[2]
    assert extrapolated == pytest.approx(in_floats(TreeEntropy, (3, 0), 2), rel=1e-7)


def test_unequal_votes_reduce_to_equal_ones():
    t, v = sp.Symbol("t"), -sp.Rational(1, 5)
    (equal,) = evaluate([2 * Average(Vote(3, 0, t / 2, v) * Vote(3, 0, -t / 2, v), t)], 10)
    jets = (in_floats(Disagreement, (n, 0, 0), 0.02, 0.75, -0.2) for n in range(4))
    extrapolated = sum(d * (-0.02) ** n / math.factorial(n) for n, d in enumerate(jets))
    assert extrapolated == pytest.approx(float(equal.value), rel=1e-6)


@given(
    K=st.sampled_from([3, 5, 21, 51]),
    n=st.integers(0, 5),
    mu=st.floats(-30, 30) | st.floats(-0.01, 0.01),
    share=st.floats(-0.95, -0.01) | st.floats(0.01, 3),
)
def test_a_vote_in_floats_is_within_its_measured_error(K, n, mu, share):
    arguments = np.array([mu]), np.array([share / K])
    with precision(128):
        value, error = (
            arb(mantissa[0]) * arb(exponent[0]).exp()
            for mantissa, exponent in (
                f(K, n, *arguments) for f in (Vote.on_floats, Vote.measured_error)
            )
        )
        (truth,) = Vote.on_balls(K, n, np.array([arb(mu)]), np.array([arb(share / K)]))
        assert not abs(value - truth) > error + Vote.float_error * abs(truth)
        assert n or error < 1e-10 * truth
