"""What the package assumes of SymPy and mpmath beyond their documentation."""

import ast
from fractions import Fraction

import mpmath
import pytest
import sympy as sp
from checks import ROOT

from replica import Average, H, InputError
from replica.inputs import exact
from replica.runtime.internals import Replacing, evalf_bits, evaluates_by_name, raw_of, set_raw
from replica.symbolic.functions import phi

x, y, t = sp.symbols("x y t")
PRIVATE = {"_xreplace", "_subs", "_prec", "_mpf_", "_mpc_", "_eval_evalf", "_eval_mpmath"}
PRIVATE |= {"_to_mpmath", "_from_mpmath", "_as_mpf_val"}


def test_a_raw_number_is_sign_mantissa_exponent_and_bits():
    assert raw_of(mpmath.mpf(-0.375)) == raw_of(sp.Float(-0.375)) == (1, 3, -3, 2)
    assert raw_of(mpmath.mpf(0)) == mpmath.libmp.fzero
    assert raw_of(-mpmath.inf) == mpmath.libmp.fninf


def test_a_raw_number_is_set_without_rounding():
    class Kept(mpmath.mpf):
        __slots__ = ()

    number = object.__new__(Kept)
    set_raw(number, (0, mpmath.libmp.MPZ(2**200 + 1), 0, 201))
    assert int(number) == 2**200 + 1
    assert sp.Rational(sp.Float(number, precision=201)) == 2**200 + 1


def test_the_hook_of_evalf_counts_bits_and_gives_none_without_a_value():
    _, mantissa, exponent, _ = raw_of(evalf_bits(sp.sqrt(2), 300))
    assert abs((int(mantissa) * Fraction(2) ** exponent) ** 2 - 2) < Fraction(1, 2**297)
    assert evalf_bits(sp.Function("f")(1), 53) is None


def test_functions_that_evaluate_themselves_are_told_apart():
    assert evaluates_by_name(sp.besselj) and evaluates_by_name(sp.erf)
    assert not evaluates_by_name(sp.euler) and not evaluates_by_name(sp.uppergamma)


def test_lambdify_calls_a_function_s_own_implementation():
    assert sp.lambdify(x, H(x) + phi(x), "numpy")(0.0) == pytest.approx(0.8989422804)


def test_xreplace_asks_an_inner_expression():
    class Sealed(Replacing):
        is_commutative = True

        def replaced(self, rule):
            return sp.Integer(7) if y in rule else self

    expr = sp.sin(Sealed(x)) + x
    assert expr.xreplace({x: 1}) == sp.sin(Sealed(x)) + 1
    assert expr.xreplace({y: 1}) == sp.sin(7) + x
    assert expr.xreplace({Sealed(x): y}) == sp.sin(y) + x
    assert (1 + Average(x * t**2, t)).xreplace({x: t}).doit() == 1 + t


def test_floats_of_different_precision_differ():
    assert exact(sp.Float(0.1 + 0.2)) == sp.Rational("0.30000000000000004")
    assert exact(sp.Float(0.1, 30)) == sp.Rational("0.100000000000000005551115123126")
    with pytest.raises(InputError, match="exponents"):
        exact(sp.Float(10.0) ** -400)


def _private_uses(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            of_float = node.attr == "_new" and "Float" in ast.unparse(node.value)
            if node.attr in PRIVATE or of_float:
                yield node.attr
        elif isinstance(node, ast.Constant) and node.value in PRIVATE:
            yield node.value
        # To define `_eval_evalf` is SymPy's documented way to extend it.
        elif isinstance(node, ast.FunctionDef) and node.name in PRIVATE - {"_eval_evalf"}:
            yield node.name


def test_no_other_module_uses_the_private_names():
    found = {
        path.relative_to(ROOT).as_posix()
        for folder in ("replica", "models", "derivations")
        for path in (ROOT / folder).rglob("*.py")
        if any(_private_uses(ast.parse(path.read_text("utf-8"))))
    }
    assert found == {"replica/runtime/internals.py"}
