"""Online flows against closed solutions, and their series against their numerical solutions."""

import math

import mpmath
import pytest
import sympy as sp

from replica import InputError, ReplicaError, UnsupportedError
from replica.models import OnlineLearning, Units

alpha = sp.Symbol("alpha")
HALF, THIRD = sp.Rational(1, 2), sp.Rational(1, 3)
TWO = Units(2, "erf", "linear")


def hebb(y, h):
    return y


def perceptron(y, h):
    return y * sp.Heaviside(-y * h)


def adatron(y, h):
    return -h * sp.Heaviside(-y * h)


def at(series, value):
    law = series.removeO()
    return float(law.subs(dict.fromkeys(law.free_symbols, value)))


def test_hebb_with_flipped_labels_has_every_digit_of_its_closed_solution():
    point = OnlineLearning(rule=hebb, flip=0.1).solve(alpha=7, digits=25)
    with mpmath.workdps(30):
        R = 7 * mpmath.sqrt(2 / mpmath.pi) * 4 / 5
        Q = 1 + 7 + R**2
        expected = {"R": R, "Q": Q, "eps_g": mpmath.acos(R / mpmath.sqrt(Q)) / mpmath.pi}
        assert all(abs(point[name] / value - 1) < 1e-24 for name, value in expected.items())


@pytest.mark.parametrize("rate", [0.5, 1.5])
def test_regression_at_a_constant_rate_relaxes_exponentially(rate):
    model = OnlineLearning(loss="square", teacher="linear", rate=rate, noise=0.25)
    end, speed = rate * 0.25 / (2 * (2 - rate)), rate * (2 - rate)
    expected = [end + (1 - end) * math.exp(-speed * time) for time in (0, 1, 5)]
    assert model.curve(alpha=[0, 1, 5], digits=9)["eps_g"] == pytest.approx(expected, rel=1e-8)
    assert float(model.solve(alpha=sp.oo)["eps_g"]) == pytest.approx(end, rel=1e-7)


@pytest.mark.parametrize("time", [1, 30])
def test_regression_at_a_falling_rate_follows_its_integrating_factor(time):
    # With t = 1 + α, dε/dt = (1/t² - 2/t)·ε + noise/2t², whose factor is t²·exp(1/t).
    t = 1 + time
    gained = mpmath.quad(lambda s: mpmath.exp(1 / s), [1, t]) / 2
    expected = (math.e + gained) * math.exp(-1 / t) / t**2
    model = OnlineLearning(loss="square", teacher="linear", rate=1 / (1 + alpha), noise=1)
    assert float(model.solve(alpha=time)["eps_g"]) == pytest.approx(float(expected), rel=1e-7)


@pytest.mark.parametrize(
    ("arguments", "exponent", "far"),
    [
        ({"rule": hebb}, HALF, 10**3),
        ({"rule": hebb, "flip": 0.2}, HALF, 10**3),
        ({"rule": hebb, "queries": "boundary"}, HALF, 10**3),
        ({"rule": perceptron}, THIRD, 10**4),
        ({"rule": perceptron, "queries": "boundary"}, HALF, 10**3),
        pytest.param({"rule": adatron}, 1, 10**3, marks=pytest.mark.long),
        pytest.param({"rule": adatron, "rate": 1.5}, 1, 10**3, marks=pytest.mark.long),
    ],
)
def test_a_law_at_large_alpha_leaves_a_remainder_of_its_stated_order(arguments, exponent, far):
    model = OnlineLearning(**arguments)
    law = model.series("eps_g", order=exponent, at=sp.oo)
    times = [far, 10 * far]
    errors = model.curve(alpha=times, digits=7)["eps_g"]
    assert errors[1] == pytest.approx(at(law, times[1]), rel=0.01)
    near, further = (
        abs(error - at(law, time)) / at(law.getO().expr, time)
        for error, time in zip(errors, times, strict=True)
    )
    # The ratio tends to a constant, or grows as a logarithm. A wrong power would double it.
    assert further < 1.6 * near


@pytest.mark.parametrize(
    "arguments",
    [
        {"rule": perceptron},
        {"rule": hebb, "queries": "boundary", "initial": {"R": 0.5}},
        {"student": TWO, "initial": {"R": [[0.25, 0], [0, 0]], "Q": 0.5}},
    ],
)
def test_a_taylor_series_leaves_a_remainder_of_the_next_order(arguments):
    model, order = OnlineLearning(**arguments), 1 if "student" in arguments else 2
    series, times = model.series("eps_g", order=order, digits=14), [0.02, 0.01]
    errors = model.curve(alpha=times, digits=11)["eps_g"]
    wide, narrow = (error - at(series, time) for error, time in zip(errors, times, strict=True))
    assert wide / narrow == pytest.approx(2 ** (order + 1), rel=0.1)


def test_a_curve_keeps_its_points_up_to_a_blow_up():
    # Here dQ/dα = 6Q² + 15Q³, which reaches infinity at α = 1/6 - (5/12)·ln(7/5) = 0.02647.
    model = OnlineLearning(rule=lambda y, h: h**3)
    with pytest.warns(UserWarning, match="blows up"):
        curve = model.curve(alpha=[0.01, 0.02, 0.03, 1])
    assert (list(curve["alpha"]), len(curve.missing)) == ([0.01, 0.02], 2)
    with pytest.raises(ReplicaError, match=r"0\.026"):
        model.solve(alpha=1)


@pytest.mark.parametrize(
    "arguments",
    [
        {"rule": hebb, "initial": {"R": 2}},
        {"student": TWO, "initial": {"Q": [[1, 2], [2, 1]]}},
        {"student": TWO, "initial": {"R": [[0.8, 0.8], [0, 0]]}},
    ],
)
def test_a_start_that_is_no_covariance_is_refused(arguments):
    with pytest.raises(InputError, match="no covariance"):
        OnlineLearning(**arguments)


def test_a_falling_rate_learns_a_noisy_line_as_a_power():
    # With the rate c/α the error is c²·noise/(2·(2c - 1)·α).
    model = OnlineLearning(loss="square", teacher="linear", noise=1, rate=2 / (1 + alpha))
    assert model.series("eps_g", order=1, at=sp.oo).removeO() == 2 / (3 * alpha)


@pytest.mark.parametrize(
    ("c", "remainder"),
    [(1, sp.log(alpha) / alpha**2), (sp.Rational(3, 4), alpha ** -sp.Rational(3, 2))],
)
def test_a_slowly_falling_rate_leaves_a_larger_remainder(c, remainder):
    # dε/dα = -2cε/α + c²/(2α²) + …, so a start dies out as α^-2c, in resonance if c = 1.
    model = OnlineLearning(loss="square", teacher="linear", noise=1, rate=c / (1 + alpha))
    law = model.series("eps_g", order=1, at=sp.oo)
    assert law.removeO() == sp.S(c) ** 2 / (2 * (2 * c - 1) * alpha)
    assert law.getO() == sp.Order(remainder, (alpha, sp.oo))


def test_a_flow_reports_the_mean_of_a_function_and_its_own_equations():
    model = OnlineLearning(rule=hebb, observables={"square": lambda y, h: h**2})
    assert float(model.solve(alpha=2)["square"]) == pytest.approx(float(3 + 8 / sp.pi))
    assert r"\frac{d{R}}{d{\alpha}} = \sqrt{\frac{2}{\pi}}" in model.report()


def test_no_transition_is_denied_where_a_kink_hides_it():
    unit = Units(1, "relu", "linear")
    with pytest.raises(UnsupportedError, match="no Jacobian"):
        OnlineLearning(loss="square", student=unit, teacher=unit).transitions(
            rate=(1, 3), alpha=sp.oo
        )
