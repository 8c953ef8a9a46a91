import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st

from replica import InputError, PrecisionError, UnsupportedError
from replica.algorithms.queries.high_low_plans import total_width
from replica.models import HighLow
from replica.queries import Construct, learn


def exact_error(N, p, **structure):
    return HighLow(N, **structure).solve(alpha=Fraction(p, N)).exact["eps_g"]


def test_greedy_queries_are_not_the_best():
    assert exact_error(2, 3, inputs="error") == sp.Rational(72, 768)
    assert exact_error(2, 3, inputs="global") == sp.Rational(71, 768)
    assert HighLow(2).best_plan(alpha=1.5).cut == Fraction(5, 12)


@given(st.integers(1, 12), st.integers(0, 40))
def test_errors_are_ordered_and_gains_are_their_steps(N, p):
    errors = [exact_error(N, p, inputs=inputs) for inputs in ("error", "entropy", "random")]
    assert errors == sorted(errors)
    for inputs, error in zip(("error", "entropy", "random"), errors, strict=True):
        gain = HighLow(N, inputs=inputs).solve(alpha=Fraction(p, N)).exact["gain"]
        assert gain == N * (error - exact_error(N, p + 1, inputs=inputs))
    assert exact_error(N, p, student="gibbs") == errors[2] * 4 / 3


@pytest.mark.parametrize("inputs", ["random", "entropy", "error"])
@pytest.mark.parametrize("N", [1, 3, "oo"])
def test_no_examples_and_very_many(inputs, N):
    model = HighLow(N, inputs=inputs)
    assert model.solve(alpha=0)["eps_g"] == 0.25
    entropy_rate = 0.5 if N == "oo" else -N * np.log1p(-0.5 / N)
    logarithm = {
        "random": -np.log(2e12),
        "entropy": -1e12 * entropy_rate,
        "error": -1e12 * np.log(2),
    }
    shift = 0 if inputs == "random" else np.log(4)
    found = float(mpmath.log(model.solve(alpha=1e12)["eps_g"]))
    assert found == pytest.approx(logarithm[inputs] - shift, rel=1e-13)


def test_many_components_approach_the_limit():
    for inputs in ("random", "entropy"):
        large, limit = (HighLow(N, inputs=inputs).solve(alpha=3)["eps_g"] for N in (10**6, sp.oo))
        assert float(large) == pytest.approx(float(limit), rel=1e-6)


def test_a_fraction_of_an_example_is_noted():
    assert "not a whole number" in str(HighLow(2).solve(alpha=0.7))
    assert "not a whole number" not in str(HighLow(2).solve(alpha=0.5))


@pytest.mark.parametrize("queries", [3, 5])
def test_best_plan_meets_value_iteration_on_a_fine_grid(queries):
    # The least total width is concave in the widths (s, 1 − s), so interpolation underestimates it.
    s, cuts = np.linspace(0, 1, 1201), np.linspace(1e-3, 0.5, 500)[:, None]
    least = np.ones_like(s)
    for _ in range(queries):
        totals = [(q, q * s + 1 - s) for q in (cuts, 1 - cuts)]
        first = sum(q * t * np.interp(q * s / t, s, least) for q, t in totals).min(axis=0)
        least = np.minimum(first, first[::-1])
    plan = HighLow(2).best_plan(alpha=queries / 2)
    assert float(total_width(plan, (1, 1))) == pytest.approx(2 * least[600], rel=1e-5)


@pytest.mark.parametrize("inputs", ["random", "entropy", "error", "global"])
def test_games_agree_with_the_theory(inputs):
    model = HighLow(2, inputs=inputs, student="gibbs" if inputs == "error" else "midpoint")
    run = model.simulate(alpha=1.5, samples=1500, seed=0)["eps_g"]
    theory = float(model.solve(alpha=1.5)["eps_g"])
    assert abs(run.deviation(theory)) < 4
    assert min(abs(run.deviation(theory * factor)) for factor in (0.9, 1.1)) > 4


def test_next_query_bisects_the_widest_interval():
    known = HighLow(2).posterior([(0, 0.5), (1, 0.9)], [True, True])
    query = pickle.loads(pickle.dumps(known)).next_query("error")
    assert (*query.input, query.gain) == pytest.approx((1, 0.45, 0.9 / 16))
    assert list(known.rank([(0, 0.7), (0, 0.25), (1, 0.1)]).order) == [1, 2, 0]


@pytest.mark.parametrize(
    ("inputs", "labels", "message"),
    [
        ([(0, 0.5), (1, 0.7), (0, 0.7)], [1, 0, 0], "Row 2 .* no teacher"),
        ([(0, 0.5), (0, 0.5)], [0, 1], "Row 1 .* no teacher"),
        ([(0, 0.5), (0, 0.6)], [1, -1], "Row 1 of outputs is neither"),
        ([(0, 0.5), (2, 0.6)], [1, 1], "Row 1 of inputs names no component"),
        ([(0, 0.5), (0, 1.5)], [1, 1], "Row 1 of inputs has an x outside"),
        ([(0, 0.5), (0, np.nan)], [1, 1], "Row 1 of inputs holds NaN"),
        ([(0, 0.5), (0,)], [1, 1], "Row 1 of inputs has 1 entries"),
    ],
)
def test_bad_rows_are_named(inputs, labels, message):
    with pytest.raises(InputError, match=message):
        HighLow(2).posterior(inputs, labels)


def test_limits_are_named():
    with pytest.raises(UnsupportedError, match="kink"):
        HighLow(inputs="error").series("eps_g")
    with pytest.raises(UnsupportedError, match="give N"):
        HighLow().posterior()
    with pytest.raises(UnsupportedError, match="limit of 5"):
        HighLow(2, inputs="global").solve(alpha=10)
    with pytest.raises(InputError, match="whole number"):
        HighLow(1.5)
    with pytest.raises(PrecisionError, match="double precision"):
        learn(HighLow(1).posterior(), Construct(), 70, teacher=[0.3])
