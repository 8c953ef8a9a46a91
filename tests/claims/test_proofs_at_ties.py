"""Proofs and values where two kinks all but coincide, a step is met, or a constant cancels."""

import pytest
import sympy as sp
from checks import agrees, formula, mp
from sympy import Heaviside, Rational, cos, erfc, sign, sqrt

from replica import Average, Theory, UnsupportedError
from replica.models import Perceptron, Spectrum

a, b, t, x = sp.symbols("a b t x")


def tail(at):
    return erfc(at / sqrt(2)) / 2


def root_at(value):
    return Theory(equations=[x - value], order_parameters=[x], controls=[a, b])


def encloses(point, name, truth):
    lower, upper = (mp.mpf(str(end)) for end in point.enclosures[name])
    return lower <= mp.mpf(str(sp.N(truth, 80))) <= upper


@pytest.mark.parametrize(
    ("low", "high"), [(Rational("0.3"), Rational("0.30000000000000004")), (1, 1 + sp.S(10) ** -20)]
)
def test_a_proof_keeps_two_close_kinks_apart(low, high):
    theory = root_at(Average(Heaviside(t - a) + Heaviside(t - b), t))
    assert encloses(theory.solve(a=low, b=high, digits=30, prove=True), "x", tail(low) + tail(high))


@pytest.mark.parametrize(
    ("value", "truth"),
    [
        (sign(a - b) + 3, 3),
        (Heaviside(a - b), sp.S.Half),
        (Average(1 + t * sign((a - b) * t), t), 1),
        (Average(Heaviside((a - b) * t + 1), t), 1),
    ],
)
def test_a_step_that_is_met_exactly_has_its_own_value(value, truth):
    assert encloses(root_at(value).solve(a=0.3, b=0.3, prove=True), "x", truth)
    assert root_at(value).curve(a=[0.1, 0.2, 0.3, 0.4], b=0.3)["x"][2] == pytest.approx(
        float(truth)
    )


def test_the_sign_of_an_order_parameter_that_vanishes_is_zero():
    magnet = Theory(sp.log(sp.cosh(a * x)) - a * x**2 / 2, {x: (-1, 1)}, [a], {"side": sign(x)})
    assert magnet.solve(a=0.5)["side"] == 0


@pytest.mark.parametrize("digits", [8, 30])
def test_a_row_that_lies_on_a_step_counts_as_zero(digits):
    theory = formula(Spectrum(["0.1", "0.3", 1, 2]).average(sign(x - a), x))
    assert theory.solve(a="0.3", digits=digits)["v"] == 0.25


@pytest.mark.parametrize("decades", [10, 16, 80])
def test_an_eigenvalue_that_cancels_keeps_its_digits(decades):
    u = Rational(1, 10**decades)
    truth = (1 / (2 * sp.sin(u / 2) ** 2) + 1) / 2
    theory = formula(Spectrum([1 - cos(u), 1]).average(a / x, x))
    assert agrees(theory.solve(a=1, digits=8)["v"], truth.evalf(40), 8)
    assert encloses(theory.solve(a=1, digits=30, prove=True), "v", truth)


def test_the_sign_of_a_slope_that_cancels_is_decided_in_balls():
    # SymPy rounds the argument of the arccosine to 1, and takes this slope for negative.
    slope = sp.acos(1 - sp.S(10) ** -40) - sp.S(10) ** -30
    theory = formula(Average(a * t * Heaviside(slope * t - slope, evaluate=False), t))
    assert encloses(theory.solve(a=1, prove=True), "v", sp.exp(-sp.S.Half) / sqrt(2 * sp.pi))


def test_a_constant_that_arb_lacks_is_refused_by_name():
    with pytest.raises(UnsupportedError, match="the constant besselj"):
        formula(Spectrum([sp.besselj(0, 1), 1]).average(a / x, x)).solve(a=1, prove=True)


def test_a_proof_takes_a_spectrum_too_long_to_be_written_out():
    model = Perceptron(weights="gaussian", teacher="linear", inputs=Spectrum(list(range(1, 66))))
    point = model.solve(alpha=2, decay=0.1, noise=0.1, digits=10, prove=True)
    # Where the decay equals the noise, the least energy is alpha·noise/2 for any spectrum.
    assert encloses(point, "energy", Rational(1, 10))


@pytest.mark.parametrize("decades", [16, 50])
def test_a_constant_that_cancels_may_place_a_kink(decades):
    one = 1 + (sp.log(6) - sp.log(2) - sp.log(3)) * 10**decades
    point = root_at(a * Average(sp.Max(0, t + one * x), t)).solve(a=0.5, b=0, prove=True)
    truth = mp.findroot(lambda u: (mp.npdf(u) + u * mp.ncdf(u)) / 2 - u, 0.3)
    assert encloses(point, "x", sp.Float(str(truth), 40))


def test_a_window_between_a_control_and_a_close_number_is_proved():
    edge = 1 + sp.S(10) ** -50
    window = Average(Heaviside(t - a) * Heaviside(edge - t), t)
    point = Theory(observables={"mass": window}, controls=[a]).solve(a=1, prove=True)
    assert encloses(point, "mass", tail(sp.S.One) - tail(edge))
