"""Functions that a kernel borrows from mpmath mean what they mean in SymPy, or are refused."""

import pytest
import sympy as sp
from checks import agrees, mp
from sympy.stats import Beta

from replica import Average, UnsupportedError
from replica.numerics.solvers.evaluate import evaluate

t = sp.Symbol("t")
A, B, X = sp.Rational(3, 2), sp.Rational(7, 3), sp.Rational(2, 5)
SHARE = Beta("share", A, A + 1)

KNOWN = {
    "a beta density": (Average(SHARE, SHARE), mp.mpf(3) / 8),
    "betainc_regularized": (sp.betainc_regularized(A, 1, 0, X), (mp.mpf(2) / 5) ** 1.5),
    "laguerre": (sp.laguerre(A, X, evaluate=False), mp.hyp1f1(-1.5, 1, mp.mpf(2) / 5)),
    "incomplete gammas": (
        sp.uppergamma(B, X) + 2 * sp.lowergamma(B, X),
        mp.gamma(mp.mpf(7) / 3) + mp.gammainc(mp.mpf(7) / 3, 0, mp.mpf(2) / 5),
    ),
    "erfcinv": (sp.erfcinv(X), mp.findroot(lambda y: 5 * mp.erfc(y) - 2, 0.6)),
}


@pytest.mark.parametrize("digits", [10, 25])
@pytest.mark.parametrize("name", KNOWN)
def test_borrowed_functions(name, digits):
    expr, truth = KNOWN[name]
    assert agrees(evaluate([expr], digits)[0].value, truth, digits)


@pytest.mark.parametrize("kind", [sp.euler, type("phi", (sp.Function,), {})])
def test_a_namesake_is_not_taken_for_the_function(kind):
    with pytest.raises(UnsupportedError, match="cannot be evaluated"):
        evaluate([Average(kind(t), t)], 10)
