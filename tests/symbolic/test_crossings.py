"""Steps whose condition is curved, against the intervals on which it holds."""

import pytest
import sympy as sp
from checks import agrees, mp
from hypothesis import given, settings
from hypothesis import strategies as st
from sympy import Heaviside, cosh, exp, log, oo, sqrt, tanh

from replica import Average, H, Theory, UnsupportedError
from replica.numerics.solvers.evaluate import evaluate
from replica.symbolic.functions import phi
from replica.symbolic.passes.breakpoints import at_breakpoints
from replica.symbolic.switch import Switch

a, s, t = sp.symbols("a s t")


def value(expr):
    return evaluate([expr], 20)[0].value


@pytest.mark.parametrize("coefficients", [[1, 0, -3, 1], [1, 0, -4, 1, 1], [1, 0, 0, 0, -3, 1]])
def test_real_roots_that_have_no_real_radicals(coefficients):
    roots = sorted(z for z in mp.polyroots(coefficients, maxsteps=500) if not z.imag)
    truth = sum((-1) ** k * mp.ncdf(-root) for k, root in enumerate(reversed(roots)))
    truth += len(roots) % 2 == 0
    assert agrees(value(Average(Heaviside(sp.Poly(coefficients, t).as_expr()), t)), truth, 20)


def test_a_condition_changes_sign_at_a_pole():
    chance = Average(Heaviside(1 / t - a), t)
    assert agrees(value(chance.subs(a, 2)), mp.ncdf(0.5) - 0.5, 20)
    assert agrees(value(chance.diff(a).subs(a, 2)), -mp.npdf(0.5) / 4, 20)


@pytest.mark.parametrize("curve", [t**2, exp(t), cosh(t), -tanh(t / 3), t**4 + t**2])
def test_a_breakpoint_that_is_not_real_adds_no_jump(curve):
    assert value(1 + Average(Heaviside(curve - a), t).diff(a).subs(a, -2)) == 1


def test_a_solution_where_the_breakpoints_do_not_exist():
    theory = Theory(equations=[a + 2 * Average(Heaviside(t**2 - a), t)], order_parameters=[a])
    assert agrees(theory.solve()["a"], -2, 15)


def test_breakpoints_that_exist_for_part_of_an_outer_average():
    with mp.workdps(25):
        truth = 0.5 + mp.quad(lambda u: 2 * u * mp.npdf(u * u) * 4 * mp.ncdf(-u) ** 2, [0, 1, 2, 5])
    ((found, _),) = evaluate([Average(Average(Heaviside(s**2 - t), s) ** 2, t)], 10)
    assert agrees(found, truth, 10)


CURVES = [t**2, t**3, 1 / t**2, t + 1 / t, t**4 - 2 * t**2, 2**t, H(t), phi(t), tanh(t) ** 2]
CURVES += [log(1 + exp(t)), sqrt(1 + t**2), exp(t) + exp(-t), sp.atan(t), t / (1 + t**2)]
FRACTIONS = st.integers(-300, 300).map(lambda k: sp.Rational(2 * k + 1, 200))


@settings(max_examples=80)
@given(st.sampled_from(CURVES), st.sampled_from([1, -1]), FRACTIONS, FRACTIONS)
def test_the_linear_tests_say_what_the_curved_one_does(curve, side, level, place):
    stated = Switch(side * (curve - a), 1, 0)
    at = {a: level, t: place + sp.Rational(1, 997)}
    assert value(at_breakpoints(stated, t)[0].xreplace(at)) == value(stated.xreplace(at))


@pytest.mark.parametrize("curve", [sp.tan(t), t * exp(t), t**3 - 3 * t])
def test_a_condition_whose_crossings_are_not_all_known_is_refused(curve):
    with pytest.raises(UnsupportedError, match="Cannot locate the kink"):
        Average(Heaviside(curve - a), t).diff(a)


def test_a_condition_without_parameters_may_be_solved_outright():
    chance = Average(Heaviside(sqrt(1 + t**2) - t - 2), t)
    assert agrees(value(chance), mp.ncdf(-0.75), 20)
    assert agrees(value(sp.Integral(Heaviside(2 + sp.sin(t)) * exp(-t), (t, 0, oo))), 1, 20)
