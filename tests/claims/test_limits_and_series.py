"""Limits in which a substitution takes 0·∞ for 0, and series that term-by-term expansion spoils."""

import pytest
import sympy as sp
from checks import agrees, formula, number
from sympy import Rational, cosh, exp, log, oo, pi, sqrt, tanh

from replica import Average, H, NoSolutionError, ReplicaError, Theory

a, q, t, x, T = sp.symbols("a q t x T")
POSITIVE = (0, oo)

# Each with its limit as T → 0, at x = a = 2.
LIMITS = [
    (T * log(2 * cosh(a / T)), 2),
    (T * log(exp(16 * a / T) + exp(4810 / T)), 4810),
    (T**2 * log(H(a / T)), -2),
    ((1 + a * T) ** (1 / T), exp(2)),
    (tanh(3960 * (1 - 2 * H(a * T / 4000)) / T), tanh(Rational(198, 100) * sqrt(2 / pi))),
    (T * Average(log(2 * cosh(a * t / T)), t) * (1 + T) ** (1 / T), 2 * sqrt(2 / pi) * exp(1)),
]


def cold(f):
    return Theory(-((x - a) ** 2) / (2 * T), [x], {T: POSITIVE, a: POSITIVE}, {"e": f}).limit(T)


@pytest.mark.parametrize(("f", "truth"), [*LIMITS, (T * log(2 * cosh(x / T)), 2)])
def test_zero_times_infinity_in_a_limit(f, truth):
    assert agrees(cold(f).solve(a=2)["e"], number(truth), 15)


@pytest.mark.parametrize(("f", "truth"), LIMITS)
def test_zero_times_infinity_in_a_boundary_state(f, truth):
    edged = Theory(
        -(q**2) + f.subs(T, 1 - q),
        {q: (0, 1)},
        {a: POSITIVE},
        extremum={q: "max"},
        boundary={"edge": {q: 1}},
    )
    (edge,) = (point for point in edged.solutions(a=2) if point.branch == "edge")
    assert agrees(edge["free_entropy"], number(truth - 1), 15)


@pytest.mark.parametrize(
    ("f", "at", "there", "elsewhere"),
    [
        (tanh(a / T), 0, 0, 1),
        (1 / (1 + exp((x - 2) / T)), 2, 0.5, 0),
        (H((a - 1) / sqrt(T)), 1, 0.5, 0),
        (T / (T + (a - 1) ** 2), 1, 1, 0),
        (exp(-((a * x - 4) ** 2) / T), 2, 1, 0),
        (Average(tanh(a * t / T) ** 2, t), 0, 0, 1),
    ],
)
def test_a_limit_keeps_its_exceptional_points(f, at, there, elsewhere):
    theory = cold(f)
    assert (theory.solve(a=at)["e"], theory.solve(a=3)["e"]) == (there, elsewhere)


def test_a_value_without_a_limit_is_said_to_be_left_out():
    assert cold(a / T).solve(a=1).notes == ("No finite limit was found of e.",)


def test_the_cold_spin_glass():
    f = (1 - q) ** 2 / (4 * T**2) + Average(log(2 * cosh(sqrt(q) * t / T)), t)
    ground = Theory(f, {q: (0, 1)}, {T: POSITIVE}).limit(T, {q: 1 - T * x}, {x: POSITIVE})
    assert agrees(ground.solve()["energy"], number(-sqrt(2 / pi)), 15)


@pytest.mark.parametrize(("domain", "at", "truth"), [((3, 4), 3.5, 0), ((0, 1), 0.5, 1)])
def test_a_limit_knows_the_domain_of_an_exponent(domain, at, truth):
    theory = Theory(x * T**a / (T**a + T**2) - x**2 / 2, [x], {T: POSITIVE, a: domain})
    assert theory.limit(T).solve(a=at)["x"] == truth


@pytest.mark.parametrize("centre", [0, 20])
def test_the_mass_of_a_narrowing_peak_is_not_taken_for_zero(centre):
    peak = formula(a * Average(1 - tanh(a * (t - centre)) ** 2, t))
    with pytest.raises(NoSolutionError, match="no limit was found"):
        peak.solve(a=oo)


def test_a_limit_keeps_an_exponential_constant_as_it_is():
    slope, edge = Rational(113, 100), Rational(14, 3)
    e = exp(-((slope * Average(tanh((t - edge) / T), t)) ** 4)) * (T**a + T**2) / (T**a + 5 * T**2)
    theory = Theory(-((x - 1) ** 2), [x], observables={"e": e}, controls={T: POSITIVE, a: (3, 4)})
    found = theory.limit(T).solve(a=3.5)["e"]
    assert agrees(found, number(exp(-((slope * sp.erf(edge / sqrt(2))) ** 4)) / 5), 15)


def test_a_far_peak_is_not_lost_beside_a_factor_that_vanishes():
    peak = Average(T / (T**2 + (2 * t + 2100) ** 2), t)
    point = cold(T * Average(log(2 * cosh(t / T)), t) * peak).solve(a=2)
    assert point["x"] == 2 and "e" not in point.numbers


@pytest.mark.parametrize(
    "f",
    [
        lambda x: log(H(-x - 28)),
        lambda x: log(H(-x - 300)),
        lambda x: log(tanh(x + 300)),
        lambda x: log(cosh(x + Rational(1, 10**50))),
        lambda x: sp.erf(x + 20) - 1,
    ],
)
def test_a_coefficient_that_is_tiny_is_not_taken_for_zero(f):
    series = formula(sqrt(a) * f(1 / a) * sp.Max(0, 1 - 1 / a**2)).series("v", order=1, at=oo)
    assert series.removeO().coeff(sqrt(a)) == f(0)


@pytest.mark.parametrize(
    ("f", "order", "at", "truth"),
    [
        (Average(exp(-a * t**2), t), 1, oo, 1 / sqrt(2 * a)),
        (Average(t**2 * exp(-a * t**2), t), 2, oo, (2 * a) ** Rational(-3, 2)),
        (1 / (a + Average(tanh(t), t)), 1, 0, 1 / a),
        (sp.LambertW(a), 3, 0, a - a**2 + 3 * a**3 / 2),
        (log(H(a)), 2, oo, -(a**2) / 2 - log(a * sqrt(2 * pi)) - 1 / a**2),
        (log(2 * cosh(a)), 2, oo, a),
    ],
)
def test_series_in_closed_form(f, order, at, truth):
    found = formula(f).series("v", order=order, at=at).removeO()
    values = (e.subs(dict.fromkeys(e.free_symbols, 7)) for e in (found, truth))
    assert agrees(*map(number, values), 20)


@pytest.mark.parametrize(
    ("f", "truth"),
    [
        # The first three are erfc(√(a/2)) and Bessel's K(a/4), expanded by hand.
        (log(t**2 + a), -sp.EulerGamma - log(2) + sqrt(2 * pi * a) - a),
        (t**2 / (t**2 + a), 1 - sqrt(pi * a / 2) + a),
        (sqrt(t**2 + a), (4 + a * (1 - sp.EulerGamma + log(8 / a))) / sqrt(8 * pi)),
        (H(t / a) * t, -1 / sqrt(2 * pi)),  # Exactly, −1/√(2π(1 + a²)).
        (exp(-a / t**2), 1 - sqrt(2 * a) + a),  # Exactly, exp(−√(2a)).
    ],
)
def test_a_series_has_the_terms_that_come_from_a_layer(f, truth):
    found = formula(Average(f, t)).series("v", order=1, digits=15).removeO()
    for at in (Rational(1, 100), Rational(1, 3), 7):
        values = (e.subs(dict.fromkeys(e.free_symbols, at)) for e in (found, truth))
        assert agrees(*map(number, values), 13)


def test_a_faint_layer_is_found():
    far = formula(Average(log((t - 12) ** 2 + a**2), t)).expand("v", order=1)
    assert agrees(number(far.coefficient(1)), number(sqrt(2 * pi) * exp(-72)), 20)


def test_a_layer_that_no_polynomial_shows_is_refused():
    with pytest.raises(ReplicaError, match="No expansion"):
        formula(Average(sqrt(tanh(t - 1) ** 2 + a), t)).series("v", order=1)


def test_a_series_stays_in_the_domain():
    theory = Theory(equations=[q + a], order_parameters={q: (0, 1)}, controls={a: POSITIVE})
    with pytest.raises(ReplicaError, match="no solution"):
        theory.series("q")


@pytest.mark.parametrize(("f", "side"), [(cosh, 1), (sp.sinh, -1)])
@pytest.mark.parametrize("far", [30, Rational(13393, 25), 500 * sqrt(2)])
def test_a_coefficient_is_not_lost_between_huge_hyperbolic_functions(f, side, far):
    found = formula(log(f(a + far))).series("v", order=2, digits=10).removeO()
    (step,) = found.free_symbols
    assert agrees(number(found.coeff(step, 2)), number(side / (2 * f(far) ** 2)), 9)
