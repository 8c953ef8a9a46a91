import pickle

import pytest
import sympy as sp
from checks import agrees, mp
from hypothesis import given
from hypothesis import strategies as st
from sympy.stats import Bernoulli, Normal, Uniform

from replica import Average, H, InputError
from replica.numerics.solvers.evaluate import evaluate
from replica.symbolic.display.printers import latex
from replica.symbolic.functions import phi
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.passes.gradient import gradient

a, b, q, s, t = sp.symbols("a b q s t")
fractions = st.fractions(-2, 2, max_denominator=7).map(sp.Rational)


def test_an_average_binds_its_variable():
    average = Average(a * sp.tanh(t) ** 2, t)
    assert average.free_symbols == {a}
    assert average.subs(t, 3) == average == average.xreplace({t: 3})
    assert average.diff(t) == 0
    for captured in (average.subs(a, t), average.xreplace({a: t})):
        assert captured.free_symbols == {t}
        assert agrees(captured.subs(t, 2).evalf(25), average.subs(a, 2).evalf(25), 20)


def test_averages_nest_and_pickle():
    nested = Average(H(a * s + t), s, t)
    assert nested == Average(Average(H(a * s + t), s), t) == pickle.loads(pickle.dumps(nested))
    assert nested.doit() == sp.S.Half


def test_other_measures():
    x, coin, normal = Uniform("x", 0, 2), Bernoulli("c", a), Normal("n", 1, 2)
    assert agrees(Average(x**2, x).evalf(25), mp.mpf(4) / 3, 20)
    assert sp.expand(Average(3 * coin + normal**2, coin, normal)) == 3 * a + 5


def test_differentiation_sees_a_jump():
    assert Average(sp.Heaviside(t - a), t).diff(a) == -phi(a)
    assert Average(sp.Abs(t - a), t).diff(a, 2) == 2 * phi(a)


def test_parts_give_the_textbook_forms():
    u = sp.sqrt(q / (1 - q)) * t
    slope = gradient(Average(H(u) * sp.log(H(u)), t), [q])[q]
    assert sp.simplify(slope / Average(phi(u) ** 2 / H(u), t) - 1 / (2 * (1 - q))) == 0
    x = sp.sqrt(q) * t + a
    assert gradient(Average(sp.log(sp.cosh(x)), t), [q])[q] == (1 - Average(sp.tanh(x) ** 2, t)) / 2


@given(fractions, fractions.filter(bool))
def test_parts_do_not_change_a_derivative(offset, slope):
    potential = Average(H(b * t) * sp.log(1 + 3 * H(a + b**2 * t)), t)
    for symbol, by_parts in gradient(potential, [a, b]).items():
        pair = [e.subs({a: offset, b: slope}) for e in (by_parts, potential.diff(symbol))]
        first, second = evaluate(pair, 20)
        assert agrees(first.value, second.value, 19)


@given(fractions, fractions)
def test_closed_forms_agree_with_quadrature(edge, tilt):
    average = Average(sp.Max(0, t - edge) ** 2 * sp.exp(tilt * t - t**2) + H(tilt * t + edge), t)
    assert not average.doit().has(Average)
    closed, summed = evaluate([average.doit(), average], 25)
    assert agrees(closed.value, summed.value, 24)


def test_the_tail_has_its_own_series():
    x = sp.Symbol("x", positive=True)
    mills = sp.expand(H(1 / x).nseries(x, n=8) * sp.sqrt(2 * sp.pi) * sp.exp(1 / (2 * x**2)))
    assert mills.removeO() == x - x**3 + 3 * x**5 - 15 * x**7
    assert sp.lambdify(x, H(x))(1.0) == pytest.approx(0.158655253931457)


def test_typesetting_keeps_text_as_text():
    assert latex(Average(H(t), t)) == r"\int\! D{t}\, H{\left({t} \right)}"
    assert r"\input" not in latex(sp.Symbol(r"\input{x}$"))


def test_text_is_never_evaluated():
    with pytest.raises(InputError):
        Average("__import__('os')", t)


@pytest.mark.parametrize("by", sp.symbols("a b t"))
def test_the_quick_derivative_is_sympys(by):
    a, b, t = sp.symbols("a b t")
    smooth = Average(H(a * t + b) ** b * sp.log(sp.cosh(t / a)), t)
    expr = sp.exp(a * smooth) / sp.sqrt(1 - a) + t * Average(sp.Heaviside(t - a) * b, t)
    assert sp.expand(derivative(expr, by) - expr.diff(by)) == 0


@pytest.mark.parametrize("rate", [sp.S.Half, 1])
def test_what_outgrows_the_gaussian_is_given_no_closed_form(rate):
    mean = Average(sp.exp(rate * t**2), t)
    assert mean.doit() == mean
