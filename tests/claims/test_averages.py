"""Averages whose mass lies where no grid would look. No right value comes from the engine."""

import pytest
import sympy as sp
from checks import agrees, formula, mp, number
from hypothesis import given
from hypothesis import strategies as st
from sympy import Abs, Heaviside, Piecewise, Rational, cos, cosh, erf, exp, log, pi, sqrt, tanh
from sympy.stats import Cauchy, Normal, Uniform

from replica import Average, H, NoSolutionError, PrecisionError, Theory
from replica.models import SmoothNetwork

a, s, t, w, x = sp.symbols("a s t w x")
HALF = sp.S.Half


def bump(stiffness, centre):
    """The Gaussian mean of exp(-stiffness·(t - centre)²)."""
    return exp(-stiffness * centre**2 / (1 + 2 * stiffness)) / sqrt(1 + 2 * stiffness)


@pytest.mark.parametrize("digits", [8, 15])
@pytest.mark.parametrize(
    ("f", "at", "truth"),
    [
        (Average(cosh(a * t), t), 25, exp(Rational(625, 2))),
        (log(Average(sqrt(2 * cosh(a * t)), t)), 60, 450 + log(2)),
        (Average((a + exp(10 * t - 100)) ** 2, t), 1, 2 + 2 * exp(-50)),
        (Average(a + exp(50 * t - 625), t), 1, exp(625) + 1),
        (Average(1 + exp(-a * t - a**2 / 2), t), 3000, 2),
        (Average(t * sp.sinh(a * t), t), 40, 40 * exp(800)),
        (Average(1 + exp(a * (t - 30)) * H(30 - t) / H(0), t), 0, 1 + 2 * H(30 / sqrt(2))),
        (Average(1 + exp(450 - a * (t - 30) ** 2), t), 10**4, 1 + exp(450) * bump(10**4, 30)),
        (log(sp.Integral(exp(-a * t), (t, 0, sp.oo))), 2, -log(2)),
        (Average(exp(a * t**2), t), "0.4999", 1 / sqrt(Rational(2, 10**4))),
        (Average(tanh(t) + exp(-a * (t - HALF) ** 2), t), 10**9, bump(10**9, HALF)),
        (Average(Piecewise((1, Abs(t - 1) < a), (0, True)), t), 1e-15, None),
    ],
)
def test_mass_is_found_wherever_it_lies(f, at, truth, digits):
    truth = number(truth) if truth is not None else 2e-15 * mp.npdf(1)
    assert agrees(formula(f).solve(a=at, digits=digits)["v"], truth, digits)


@given(st.integers(-300, 300), st.integers(0, 7), st.integers(5, 20))
def test_a_bump_counts_at_any_place_and_width(tenths, decades, digits):
    centre, stiffness = Rational(tenths, 10), sp.Integer(10) ** decades
    f = a + exp(-stiffness * (t - centre) ** 2) / bump(stiffness, centre)
    assert agrees(formula(Average(f, t)).solve(a=1, digits=digits)["v"], 2, digits)


@pytest.mark.parametrize(
    "f",
    [
        *(exp(a * t**3 / 100), exp(exp(a * t / 10)), a / (t - 10) ** 2, a / (t - 1)),
        *(exp(a * t**2 / 2), 1 + exp(t**4 / 10**9), a / Abs(t + 25), cosh(t**2), a / (exp(t) - 9)),
        exp(t**2 * log(1 + t**2) / 10**6),
        *(sp.tan(t / 10) ** 2, cos(t / 20) ** -2, sp.gamma(t + 9) ** 2),
    ],
)
def test_an_average_that_diverges_is_said_to(f):
    with pytest.raises(NoSolutionError, match="diverges"):
        formula(Average(f, t)).solve(a=1)


@pytest.mark.parametrize(
    ("f", "truth"),
    [
        (1 + tanh((1 - 2 * H(a)) / a) ** 2, 1 + tanh(sqrt(2 / pi)) ** 2),
        (cosh((exp(a) - 1) / a), cosh(1)),
        (2 + (exp(a) - 1) * (cosh(a) - 1) / a**3, Rational(5, 2)),
        (1 + exp(-((exp(a) - 1 - a) ** 2) / a**4), 1 + exp(-HALF / 2)),
        (1 + Average(((exp(a * t) - 1) / a) ** 2, t), 2),
        (Average(cos((exp(a * t) - 1) / a), t), exp(-HALF)),
    ],
)
def test_doubles_that_cancel_to_nothing_are_not_believed(f, truth):
    assert agrees(formula(f).solve(a="1e-25", digits=6)["v"], number(truth), 6)


@pytest.mark.parametrize(
    ("variable", "teacher", "mean", "square"),
    [
        (
            Normal("u", 0, 1),
            lambda u: exp(-(10**6) * (u - 2) ** 2),
            *(bump(k * 10**6, 2) for k in (1, 2)),
        ),
        (Normal("u", 0, 1), lambda u: 1 + exp(12 * u - 144), 1 + exp(-72), 2 + 2 * exp(-72)),
        (
            Uniform("u", 0, 1),
            lambda u: cosh(10**4 * (u - HALF / 3)) ** -2,
            Rational(2, 10**4),
            Rational(4, 3 * 10**4),
        ),
    ],
)
def test_a_smooth_network_sees_what_an_average_does(variable, teacher, mean, square):
    found = SmoothNetwork((w - teacher(variable)) ** 2 / 2, [w]).solve(P=100, digits=10)
    assert agrees(found["eps_min"], number((square - mean**2) / 2), 10)


def test_a_smooth_network_sees_a_narrow_window():
    u, width = Normal("u", 0, 1), Rational(1, 5000)
    window = tanh(10**5 * (u - HALF)) - tanh(10**5 * (u - HALF - width))
    found = SmoothNetwork((w - window) ** 2 / 2, [w]).optimum(digits=6).weights["w"]
    assert agrees(found, number(2 * (H(HALF) - H(HALF + width))), 6)


def test_a_smooth_network_finds_its_minimum_in_a_heavy_tail():
    found = SmoothNetwork(log(1 + (Cauchy("y", 10, 1) - w) ** 2), [w]).solve(P=100, digits=8)
    assert agrees(found["eps_min"], mp.log(4), 8)


def test_a_bump_on_a_smooth_teacher():
    u = Normal("u", 0, 1)
    teacher = tanh(u) + exp(-(10**5) * (u - Rational(1, 3)) ** 2)
    found = SmoothNetwork((w - teacher) ** 2 / 2, [w]).solve(P=100, digits=10)
    assert agrees(found["eps_min"], "0.19857291946637718", 10)


@given(st.integers(20, 5000), st.sampled_from([4, 6]), st.sampled_from([1, -1]))
def test_a_far_lobe_with_a_flat_top_counts_beside_a_background(distance, power, side):
    lobe = exp(side * distance * t - sp.S(distance) ** 2 / 2 - (t - side * distance) ** power)
    truth = 1 + mp.quad(lambda u: mp.exp(-(u**power)) * mp.npdf(u), [-3, -1, 0, 1, 3], maxdegree=3)
    assert agrees(formula(Average(a + lobe, t)).solve(a=1, digits=6)["v"], truth, 6)


def test_a_step_has_its_middle_value_on_a_plateau():
    found = formula(Average(Heaviside(sp.Max(0, t - a)), t)).solve(a=1)["v"]
    assert agrees(found, number((1 + H(1)) / 2), 15)


def test_a_lobe_that_rounding_hides_is_refused():
    with pytest.raises(PrecisionError, match="shift the variable"):
        formula(Average(1 + exp(a * t - a**2 / 2) * (2 + tanh(t)), t)).solve(a=10**12)


def test_floats_in_an_average():
    assert agrees(Average(H(0.5 * t + 0.25), t).evalf(), number(H(1 / sqrt(20))), 14)


def test_an_error_function_closes():
    closed = Average(erf(t - 1), t).doit()
    assert not closed.has(Average) and agrees(number(closed), mp.erf(-1 / mp.sqrt(3)), 30)


def test_a_sum_of_two_hundred_terms():
    spread = sp.Add(*(tanh(x - Rational(k, 100)) for k in range(200)))
    root = Theory(equations=[spread], order_parameters=[x]).solve()["x"]
    assert agrees(root, "0.995", 15)


def test_fewer_digits_are_offered_only_where_they_work():
    twice = formula(Average(log(Average(1 + Heaviside(t - s) * tanh(a * t * s) ** 2, s)), t))
    with pytest.raises(PrecisionError, match="fewer digits, such as 6"):
        twice.solve(a=1, digits=1500)
    many = sp.symbols("y:7")
    hopeless = formula(Average(tanh(a + sp.Mul(*many)), *many))
    with pytest.raises(PrecisionError, match="allows: state the problem with fewer nested"):
        hopeless.solve(a=1, digits=30)


def test_terms_that_cancel_to_thousands_of_digits_are_refused():
    odd = sp.cosh(t / 3 + 30000) - sp.cosh(t / 3 - 30000)
    with pytest.raises(PrecisionError, match="cancel to over 600 digits"):
        Theory(observables={"v": Average(odd * sp.cos(t) + sp.tanh(t) ** 2, t)}).solve()


@pytest.mark.parametrize(
    "f",
    [
        1 + 1 / sp.Abs(t - 52) ** sp.Rational(3, 2),
        1 + 1 / sp.Abs(t + 40) ** sp.Rational(11, 10),
        sp.cosh(35 * t) + sp.exp(t**2 / 2) / (1 + sp.Abs(t)),
    ],
)
def test_a_divergence_is_seen_beside_a_far_larger_mass(f):
    with pytest.raises(NoSolutionError, match="diverges"):
        Average(f, t).evalf(10)


def test_a_faint_cusp_that_converges_is_no_pole():
    assert agrees(Average(1 + 1 / sp.sqrt(sp.Abs(t - 52)), t).evalf(3), "1.139", 3)


def spelled_tanh(x):
    return 1 - 2 / (exp(2 * x) + 1)


@pytest.mark.parametrize(
    "f",
    [
        1 / spelled_tanh((t - Rational(3, 10)) / 10**9),
        1 / spelled_tanh((t - 20) / 10**5),
        1 / (H((t - 2) / 10**6) - HALF),
        1 / (cosh((t - 15) / 10**7) - 1),
        Heaviside(t - 52) / (t - 52),
        1 / sp.expand((t - Rational(401, 10)) ** 2),
        1 / sp.expand((t - 30) ** 4),
    ],
)
def test_a_pole_is_seen_though_its_denominator_cancels(f):
    with pytest.raises(NoSolutionError, match="has a pole"):
        Average(1 + f, t).evalf(8)


@pytest.mark.parametrize(
    ("f", "truth"),
    [
        # From x·coth(x) = 1 + x²/3 + … and x²/(cosh(x) - 1) = 2 - x²/6 + …
        ((t - 1) / spelled_tanh((t - 1) / 10**5), 10**5 + Rational(2, 3 * 10**5)),
        (t**2 / (cosh(t / 10**5) - 1), 2 * 10**10 - Rational(1, 6)),
    ],
)
def test_a_denominator_that_cancels_need_not_be_a_pole(f, truth):
    assert agrees(Average(f, t).evalf(16), number(truth), 16)


@pytest.mark.parametrize(
    "f",
    [
        exp(300 - 3 * t) + 1 / (t - HALF) ** 2,
        exp(340_000 - 3 * t) + 1 / log(1 + (t - Rational(156, 10**8)) ** 2),
        (10**150 * cos(t) - 1 / tanh(t - 1) ** 2) * (2 + cos(t)) / (1 + t**2),
    ],
)
def test_a_huge_regular_term_hides_no_pole(f):
    with pytest.raises(NoSolutionError, match="has a pole"):
        Average(f, t).evalf(30)


def test_poles_that_cancel_beside_a_huge_term_are_none():
    f = 10**150 * cos(t) + 1 / (cosh(t - 1) - 1) - 2 / (t - 1) ** 2
    assert agrees(Average(f, t).evalf(12), number(10**150 * exp(-HALF)), 12)


def test_a_peak_that_rounding_hides_is_no_pole():
    lorentzian = 1 / (cosh((t - 1) / 3) - 1 + Rational(1, 10**30))
    assert agrees(Average(lorentzian, t).evalf(8), number(3 * 10**15 * sqrt(pi / sp.E)), 8)
