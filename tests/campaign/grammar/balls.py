"""A formula's value in Arb's complex balls, read from its text without SymPy."""

import ast
import operator
from fractions import Fraction
from functools import lru_cache

from flint import acb, arb, ctx, fmpq

OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
KINKS = ("Abs", "Heaviside", "Max", "Min")
NAN = acb("nan")


class Unsettled(Exception):
    """The oracle has no reference within its budget, which counts work and never seconds."""


@lru_cache(maxsize=64)
def parse(text):
    """A tree whose nodes are a Fraction, a name, or a tuple of an operation and its operands."""
    return tree_of(ast.parse(text, mode="eval").body)


def tree_of(node):
    match node:
        case ast.Constant(value):
            return Fraction(repr(value))
        case ast.Name(name):
            return name
        case ast.UnaryOp(ast.USub(), operand):
            return folded((operator.mul, Fraction(-1), tree_of(operand)))
        case ast.BinOp(left, ast.Pow(), right):
            return folded(("pow", tree_of(left), tree_of(right)))
        case ast.BinOp(left, op, right):
            return folded((OPERATORS[type(op)], tree_of(left), tree_of(right)))
    return folded((node.func.id, *map(tree_of, node.args)))


def folded(tree):
    """Compounds become one function where a wide ball would not survive their steps."""
    match tree:
        case (op, Fraction() as x, Fraction() as y) if callable(op):
            return op(x, y)
        case ("log", ("cosh", u)):
            return ("logcosh", u)
        case ("log", (operator.mul, 2, ("cosh", u))):
            return (operator.add, ("log", Fraction(2)), ("logcosh", u))
        case ("log", ("H", u)):
            return ("logH", u)
        case ("log", (operator.add, 1, ("exp", u))):
            return ("softplus", u)
        case (operator.truediv, numerator, (operator.add, 1, ("exp", u))):
            return (operator.mul, numerator, ("fermi", u))
        case ("pow", ("cosh", u), -2):
            return ("pow", ("sech", u), Fraction(2))
        case ("sqrt", ("cosh", u)):
            return ("exp", (operator.mul, Fraction(1, 2), ("logcosh", u)))
        case ("sqrt", u):
            return ("pow", u, Fraction(1, 2))
    return tree


def ball(number):
    number = Fraction(number)
    return arb(fmpq(number.numerator, number.denominator))


def is_far(z):
    """Where Arb's erfc loses the digits of an argument that is not exact."""
    return z.real > 1000 and z.imag.is_zero()


def mills(z):
    """H(z) exp(z²/2), for a positive z. It is even as written."""
    return (z * z / 2).hypgeom_u(0.5, 0.5) / (2 * arb.pi().sqrt())


def tail(z, _=False):
    if is_far(z) or is_far(-z):
        small = mills(z) * (-z * z / 2).exp()
        return small if z.real > 0 else 1 - small
    return (z / arb(2).sqrt()).erfc() / 2


def log_tail(z, analytic):
    if z.real < -1:
        return log1p(-tail(-z), analytic)
    if analytic and z.real > 3:
        # Here the integrator asks only for a bound. In this sector z H(z)/φ(z) differs from 1 by
        # less than 1.25/|z|², the first omitted term of its expansion times csc(2 arg z).
        if not abs(z.imag) < 2 * z.real.lower():
            return NAN
        return -z * z / 2 - z.log() + acb(arb(-1, 0.5), arb(0, 0.5))
    if is_far(z):
        return mills(z).log() - z * z / 2
    return tail(z).log(analytic=analytic)


def log1p(z, analytic):
    return z.log1p() if abs(z) < 0.5 else (1 + z).log(analytic=analytic)


def softplus(z, analytic):
    return z + log1p((-z).exp(), analytic) if z.real > 0 else log1p(z.exp(), analytic)


def logcosh(z, analytic):
    if abs(z) < 1:
        return log1p(2 * (z / 2).sinh() ** 2, analytic)
    z = z if z.real.mid() > 0 else -z
    return z + log1p((-2 * z).exp(), analytic) - arb.const_log2()


def fermi(z, _):
    if z.real > 0:
        small = (-z).exp()
        return small / (1 + small)
    return 1 / (1 + z.exp())


def mean_log(z, _):
    """The Gaussian average of ln(t² + z)."""
    if not abs(z) < 100:
        return NAN
    series = z * (z / 2).hypgeom([1, 1], [1.5, 2])
    return arb.pi() * (z / 2).sqrt().erfi() - series - arb.const_euler() - arb.const_log2()


FUNCTIONS = {
    "exp": lambda z, _: z.exp(),
    "cosh": lambda z, _: z.cosh(),
    "sech": lambda z, _: z.sech(),
    "tanh": lambda z, _: z.tanh(),
    "log": lambda z, analytic: z.log(analytic=analytic),
    "H": tail,
    "logH": log_tail,
    "logcosh": logcosh,
    "softplus": softplus,
    "fermi": fermi,
    "Abs": lambda z, analytic: z.real_abs(analytic=analytic),
    "Heaviside": lambda z, analytic: z.real_heaviside(analytic=analytic),
    "Max": lambda z, w, analytic: z.real_max(w, analytic=analytic),
    "Min": lambda z, w, analytic: z.real_min(w, analytic=analytic),
    "pow": lambda z, w, analytic: z.pow(w, analytic=analytic),
    # These appear in closed forms only.
    "phi": lambda z, _: (-z * z / 2).exp() / (2 * arb.pi()).sqrt(),
    "atan": lambda z, _: z.atan(),
    "gamma": lambda z, _: z.gamma(),
    "kummer": lambda a, b, z, _: z.hypgeom_1f1(a, b),
    "mean_log": mean_log,
}


def compiled(tree):
    """A function of the one variable and of Arb's `analytic` flag, at the current precision."""
    match tree:
        case Fraction() | "pi":
            constant = acb(arb.pi() if tree == "pi" else ball(tree))
            return lambda z, analytic: constant
        case str():
            return lambda z, analytic: z
        case ("pow", base, Fraction(denominator=1) as exponent):
            f, n = compiled(base), int(exponent)
            return lambda z, analytic: f(z, analytic) ** n
        case ("pow", base, Fraction(denominator=2) as exponent):
            f, n = compiled(base), exponent.numerator
            return lambda z, analytic: f(z, analytic).sqrt(analytic=analytic) ** n
        case (op, left, right) if callable(op):
            f, g = compiled(left), compiled(right)
            return lambda z, analytic: op(f(z, analytic), g(z, analytic))
        case (name, operand):
            function, f = FUNCTIONS[name], compiled(operand)
            return lambda z, analytic: function(f(z, analytic), analytic)
    function, operands = FUNCTIONS[tree[0]], [compiled(operand) for operand in tree[1:]]
    return lambda z, analytic: function(*(f(z, analytic) for f in operands), analytic)


def value(text, digits, at=0):
    """The formula's value to more than `digits` digits."""
    for bits in (256, 1024):
        with ctx.workprec(bits):
            found = compiled(parse(text))(acb(ball(at)), False)
        if found.imag.contains(0) and is_settled(found.real, digits):
            return found.real
    raise Unsettled


def is_settled(x, digits):
    """Whether x is known to three more digits, and has an exponent that can be written down."""
    if not x.is_finite():
        return False
    return x.is_zero() or (x.rel_accuracy_bits() > 3.33 * (digits + 3) and abs(abs(x).log()) < 1e13)
