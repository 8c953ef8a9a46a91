"""What saves the solvers work must not change their results. Each is held against a plain route."""

import numpy as np
import pytest
import sympy as sp
from checks import agrees, formula, mp, number
from flint import arb
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import lambertw, ndtr

from replica import Average, H, Theory
from replica.models import MultiIndex, Perceptron
from replica.numerics.arithmetic.balls import Balls, precision
from replica.numerics.arithmetic.floats import Floats
from replica.numerics.quadrature.monotone import monotone_root
from replica.numerics.solvers.extrapolation import richardson_weights
from replica.numerics.special.orthant import Orthant
from replica.runtime.memory import once_per_row
from replica.symbolic.passes.parity import is_even

a, s, t, x = sp.symbols("a s t x")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (sp.log(H(a + t) + H(a - t)), True),
        (t * sp.tanh(a * t), True),
        (Orthant(s + t, s - t, a), True),
        (Average(sp.log(sp.cosh(s + t) + sp.cosh(s)), s), True),
        (H(t), False),
        (sp.cosh(t) + t * sp.exp(-(10**6) * t**2) / 10**400, False),
        (Orthant(t, a, -t), False),
        (Average(sp.log(sp.cosh(s + t) + H(s)), s), False),
    ],
)
def test_an_even_integrand_is_told_from_its_form(body, expected):
    assert is_even(body, t) == expected


def test_half_of_a_grid_gives_an_even_average_over_two_fields():
    # s + t and s - t are independent, so this is the square of an average over one field.
    body = sp.log(sp.cosh(a * (s + t))) * sp.log(sp.cosh(a * (s - t)))
    single = mp.quad(
        lambda u: mp.log(mp.cosh(3 * mp.sqrt(2) * u)) * mp.npdf(u), [-40, -1, 0, 1, 40]
    )
    assert agrees(formula(Average(body, s, t)).solve(a=3, digits=9)["v"], single**2, 9)


@pytest.mark.parametrize(("first", "second", "c"), [(20, 15, 0.5), (12, 11, -0.6), (40, -3, 0.9)])
def test_an_orthant_keeps_its_digits_far_in_the_tail(first, second, c):
    mantissa, exponent = Orthant.on_floats(*(np.array([float(v)]) for v in (first, second, c)))
    with mp.workdps(30):
        width = mp.sqrt(1 - mp.mpf(c) ** 2)
        scale = mp.npdf(first) * mp.ncdf((c * first - second) / width)
        share = mp.quad(
            lambda u: mp.npdf(u) * mp.ncdf((c * u - second) / width) / scale,
            [first + step for step in (0, 0.05, 0.3, 1, 5)],
        )
        assert agrees(mp.exp(exponent[0]) * mantissa[0], scale * share, 11)


@pytest.mark.parametrize("c", [-0.7, 0.3, 0.9])
def test_an_orthant_in_arb_holds_its_closed_form(c):
    with precision(100):
        (found,) = Orthant.on_balls(*(Balls.lift([v]) for v in (0.0, 0.0, c)))
        assert found.overlaps((-arb(c)).acos() / (2 * arb.pi())) and found.rad() < 1e-17


@given(st.lists(st.floats(-30, 600), min_size=1, max_size=40))
def test_each_root_of_a_batch_settles_in_its_own_time(levels):
    # The root of u + exp(u) = level is level - W(exp(level)).
    levels = np.array(levels)

    def function_at(members):
        return lambda u: [u + np.exp(u) - levels[members], 1 + np.exp(u)]

    with np.errstate(all="ignore"):
        found = monotone_root(function_at, np.zeros(len(levels)), Floats)
    assert found == pytest.approx(levels - lambertw(np.exp(levels)).real, abs=1e-11)


@given(st.integers(1, 4), st.lists(st.integers(-9, 9), min_size=1, max_size=4))
def test_extrapolation_cancels_the_powers_that_it_is_told_of(leading, coefficients):
    steps = [1 / k for k in range(2, len(coefficients) + 3)]
    values = [7 + sum(c * h ** (leading + k) for k, c in enumerate(coefficients)) for h in steps]
    assert np.dot(richardson_weights(steps, leading), values) == pytest.approx(7)


def test_a_row_is_computed_once():
    asked = []
    total = once_per_row(lambda rows: asked.append(len(rows)) or rows.sum(axis=1))
    rows = np.arange(8.0).reshape(4, 2)
    assert total(rows[:2]).tolist() == [1, 5] and total(rows[::-1]).tolist() == [13, 9, 5, 1]
    assert asked == [2, 2]


@pytest.mark.parametrize("depth", [16, 18, 20])
def test_long_strides_towards_an_edge_do_not_pass_a_root(depth):
    # The student's distance from the teacher is found by even steps in its logarithm.
    gap = Perceptron(weights="binary", teacher="linear").solve(alpha=depth / 40, T=0.05, digits=4)
    # Flipping one weight costs 2·alpha, and adds 4/N to the squared distance.
    assert float(gap["eps_g"]) == pytest.approx(2 * np.exp(-depth), rel=0.02)


@pytest.mark.parametrize("decay", [1, 0.001])
def test_a_curve_with_a_minimizer_agrees_with_its_points_in_arb(decay):
    model = Perceptron(weights="gaussian", loss="logistic", decay=decay)
    curve = model.curve(alpha=np.linspace(0.5, 6, 12), digits=9)
    point = model.solve(alpha=3, digits=16)
    assert all(agrees(curve.points[5][name], point[name], 9) for name in ("q", "chi", "loss_t"))


@pytest.mark.parametrize("shift", [sp.Rational(1, 10**5), sp.Rational(1, 10**8)])
def test_a_label_that_is_nearly_even_is_not_taken_for_even(shift):
    assert MultiIndex(label=lambda a, b: sp.sign(a) * sp.sign(b - shift)).weak_recovery() == 0
    assert MultiIndex(label=lambda z: sp.sign((z - 1 - shift) * (z + 1))).weak_recovery() == 0


def test_the_four_quadrants_about_a_point_share_their_wedges_and_sum_to_one():
    a, b, c = np.random.default_rng(0).uniform(-1, 1, (3, 200)) * [[5], [5], [0.99]]
    quadrants = [Orthant.on_floats(i * a, j * b, i * j * c) for i in (1, -1) for j in (1, -1)]
    shares = [value * np.exp(log) for value, log in quadrants]
    assert np.allclose(sum(shares), 1, 0, 1e-13)
    assert np.allclose(shares[0] + shares[1], ndtr(-a), 1e-12, 0)


@pytest.mark.parametrize("gap", [0, sp.Rational(1, 10**14), sp.Rational(1, 10**5), 1])
@pytest.mark.parametrize("power", [1, 2])
def test_a_radicand_may_vanish_at_an_end_or_only_come_near_to_it(gap, power):
    value = formula(
        sp.Integral(
            sp.cos(x) / (a + gap - 1 + sp.sin(x) ** power) ** sp.Rational(1, 3), (x, 0, sp.pi / 2)
        )
    )
    ends = [0, *(mp.mpf(10) ** -k for k in range(15, -1, -1))]
    with mp.workdps(40):
        truth = mp.quad(
            lambda u: (mp.mpf(sp.S(gap).p) / sp.S(gap).q + u**power) ** (-mp.mpf(1) / 3), ends
        )
    assert agrees(value.solve(a=1, digits=10)["v"], truth, 10)


def test_a_value_below_the_range_of_doubles_joins_those_that_doubles_gave():
    observables = {"far": Average(H(x * 60 + t), t), "near": Average(H(x + t), t)}
    point = Theory(-((x - a) ** 2), [x], {a: (0, 9)}, observables).solve(a=1, digits=8)
    assert agrees(point["far"], mp.erfc(30) / 2, 8) and agrees(point["near"], mp.erfc(0.5) / 2, 8)


@pytest.mark.parametrize("rate", [0, 30])
def test_the_bands_of_a_narrow_convolution_follow_its_mass(rate):
    # Thousands of blocks, so that their bands are found in stretches.
    inner = Average(sp.exp(-rate * (t + s / 200) ** 2) * sp.cosh(t + s / 200), s)
    plain = sp.exp(1 / (2 * (2 * rate + 1 / (width := 1 + sp.Rational(1, 200**2))))) / sp.sqrt(
        1 + 2 * rate * width
    )
    value = formula(Average(sp.cbrt(inner**3 + a - 1), t)).solve(a=1, digits=9)["v"]
    assert agrees(value, number(plain), 9)
