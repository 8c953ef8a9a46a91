"""Formulas that cancel or sit on a threshold, against mpmath at 250 digits."""

import pytest
import sympy as sp
from checks import agrees, mp
from hypothesis import given, settings
from hypothesis import strategies as st

from replica import H, NoSolutionError, Theory

a, x = sp.symbols("a x")

# Each is a pair: the function in SymPy, and in mpmath.
FUNCTIONS = [
    (lambda z: sp.exp(sp.tanh(z)) - 1, lambda z: mp.expm1(mp.tanh(z))),
    (lambda z: 1 - sp.cos(z), lambda z: 2 * mp.sin(z / 2) ** 2),
    (lambda z: sp.log(1 + z**2), lambda z: mp.log1p(z * z)),
    (lambda z: sp.sqrt(1 + z**2) - 1, lambda z: z * z / (mp.sqrt(1 + z * z) + 1)),
    (lambda z: sp.S.Half - H(z), lambda z: mp.erf(z / mp.sqrt(2)) / 2),
    (lambda z: 700 * z, lambda z: 700 * z),
]


@settings(max_examples=60)
@given(
    chain=st.lists(st.sampled_from(FUNCTIONS), min_size=1, max_size=2),
    mantissa=st.integers(1, 99),
    decade=st.integers(-8, -1),
    digits=st.integers(5, 12),
)
def test_a_formula_has_its_digits(chain, mantissa, decade, digits):
    at = f"{mantissa}e{decade}"
    formula, truth = x, 2 * mp.mpf(at)
    for symbolic, numeric in chain:
        formula, truth = symbolic(formula), numeric(truth)
    theory = Theory(
        equations=[x**3 + x - 8 * a**3 - 2 * a],
        order_parameters={x: (0, sp.oo)},
        controls=[a],
        observables={"f": formula},
        unique=True,
    )
    assert agrees(theory.solve(a=at, digits=digits)["f"], truth, digits)


TINY = sp.Rational(1, 10**20)


@pytest.mark.parametrize("digits", [6, 20])
@pytest.mark.parametrize(
    ("formula", "at", "truth"),
    [
        (lambda a: 1 + sp.Heaviside(sp.cosh(a) - 1), TINY, 2),
        (lambda a: sp.Piecewise((1, 100 * a < 29), (2, True)), "0.29", 2),
        (lambda a: sp.Piecewise((1, 10 * a > 1), (2, True)), sp.Rational(1, 10) + TINY, 1),
        (lambda a: 10**40 * sp.besselj(1, sp.cosh(a) - 1), TINY, "0.25"),
        (lambda a: 1 + sp.exp(a) / 10**400, 1000, 1 + mp.exp(1000) / 10**400),
        (lambda a: sp.floor(100 * a), "0.29", 29),
        (lambda a: sp.ceiling(100 * a), "0.07", 7),
    ],
)
def test_rounding_decides_no_case_and_hides_in_no_function(formula, at, truth, digits):
    theory = Theory(equations=[x - formula(a)], order_parameters=[x], controls=[a])
    assert agrees(theory.solve(a=at, digits=digits)["x"], truth, digits)


def test_a_limit_that_is_neared_logarithmically_is_refused():
    theory = Theory(
        equations=[x - 1 - 1 / sp.log(2 + 1 / a)],
        order_parameters={x: (0, sp.oo)},
        controls={a: (0, 1)},
        observables={"ratio": (a + x * a) / sp.sinh(a)},
    )
    with pytest.raises(NoSolutionError, match="more slowly than any power"):
        theory.solve(a=0)
