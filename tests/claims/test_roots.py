"""A small residual or a small step is no root, and a root need not be simple or gentle."""

import pytest
import sympy as sp
from checks import agrees, mp
from hypothesis import given
from hypothesis import strategies as st
from sympy import Rational, cosh, exp, log, oo, tanh

from replica import Average, H, NoSolutionError, Theory

a, m, t, x, y = sp.symbols("a m t x y")


def roots(f, at, **more):
    theory = Theory(equations=[f], order_parameters={x: (0, oo)}, controls=[a])
    return sorted(point["x"] for point in theory.solutions(a=at, **more))


@pytest.mark.parametrize("digits", [6, 20])
@pytest.mark.parametrize(
    ("f", "at"),
    [
        (exp(-a * x), 10**4),
        ((x - 1) ** 2 + a, 1e-30),
        (exp(-a * x), 10**20),
        (H(a * x), 10**3),
        (1 - tanh(a * x), 10**3),
        (cosh(x - 2) - 1 + a, 1e-40),
        (1 / (x - a), 2),
        (Average(log(1 + exp(t / 10**5 - a * x)), t), 3),
        (Average(exp(-a * x * (1 + t**2)), t), 10**4),
    ],
)
def test_an_equation_without_a_root_gets_none(f, at, digits):
    with pytest.raises(NoSolutionError):
        roots(f, at, digits=digits)


@pytest.mark.parametrize(
    ("f", "at", "truths"),
    [
        ((x - 3) * exp(-a * x), 10**5, [3]),
        ((x - a) ** 2, 1, [1]),
        ((x**2 - a) ** 3, 2, [mp.sqrt(2)]),
        (cosh(x - a) - 1, "0.3", ["0.3"]),
        ((x - 1) ** 2 - a, "1e-16", ["0.99999999", "1.00000001"]),
        (tanh(a * (x - 5)) - Rational(1, 2), 10**6, [5 + mp.atanh(0.5) / 10**6]),
        (log(x / 7) * H(a * x), 100, [7]),
    ],
)
def test_steep_and_multiple_roots_are_found(f, at, truths):
    found = roots(f, at)
    assert len(found) == len(truths)
    assert all(agrees(root, truth, 15) for root, truth in zip(found, truths, strict=True))


@pytest.mark.parametrize("digits", [20, 30])
@pytest.mark.parametrize(
    "cancelling", [lambda u: log(1 + u), lambda u: exp(u) - 1, lambda u: sp.sqrt(1 + u) - 1]
)
def test_a_step_that_is_lost_in_rounding_does_not_end_the_search(cancelling, digits):
    bump = exp(-((Rational("8.32") * (x - a)) ** 4))
    ramp = log(1 + exp(5520 * x - Rational("2.72")))
    f = (cancelling(Rational("3.77e-6") * abs(x)) + bump) * ramp
    theory = Theory(
        equations=[f - f.subs(x, Rational("-2.6"))], order_parameters={x: (-oo, oo)}, controls=[a]
    )
    # The roots on either side of the kink lie within 10⁻⁶⁰⁰⁰ of it.
    beside = [point["x"] for point in theory.solutions(a="1.7", digits=digits) if point["x"] > -1]
    assert beside == [0]


@pytest.mark.parametrize("order", [10, 14, 16, 18])
@pytest.mark.parametrize("cancelling", [lambda u: log(1 + u / 2), lambda u: exp(u) - 1])
def test_a_tiny_root_of_high_order_has_its_digits(cancelling, order):
    planted = Rational(10) ** -70
    theory = Theory(
        equations=[cancelling((x - a) ** order)], order_parameters={x: (-oo, oo)}, controls=[a]
    )
    (point,) = theory.solutions(a=planted, digits=20)
    assert agrees(point["x"], planted, 20)


@given(st.integers(1, 99), st.integers(-4, 3), st.integers(-3, 5))
def test_a_positive_factor_moves_no_root(mantissa, decade, steepness):
    planted = mantissa * Rational(10) ** decade
    (found,) = roots((x - planted) * exp(-a * x), Rational(10) ** steepness, digits=10)
    assert agrees(found, mp.mpf(planted.p) / planted.q, 10)


def test_two_equations_that_nearly_meet_have_no_root():
    pair = Theory(equations=[x**2 + y**2 - 1, y - 1 - a], order_parameters=[x, y], controls=[a])
    with pytest.raises(NoSolutionError):
        pair.solutions(a=1e-25)


def test_a_degenerate_minimum_is_not_dominant():
    flat = Theory(m**4 + a * m**2, [m], {a: (0, oo)}, extremum={m: "max"})
    assert "dominant" not in [point.status for point in flat.solutions(a=0)]


@pytest.mark.parametrize(
    "faint",
    [
        H(x) + H(3 - x) * exp(-((255000 * x) ** 4)),
        exp(-x) + exp(-(x**12)),
        sp.erfc(x) ** 2 + exp(-(x**14)) / x,
        1 / cosh(x) + H(x**9),
    ],
)
def test_an_end_where_the_equation_is_only_faint_is_no_root(faint):
    theory = Theory(equations=[(x - 1910) * faint], order_parameters={x: (1, 2866)}, controls={})
    assert [point["x"] for point in theory.solutions()] == [1910]
