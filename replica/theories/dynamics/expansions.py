"""The series of a flow: Taylor's at small alpha, and the power law of one unit at large alpha."""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import sympy as sp
from scipy.integrate import solve_ivp
from scipy.linalg import eigvals

from replica.errors import UnsupportedError
from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.solvers.integration import InitialValueProblem
from replica.series.algebra.setting import NoSeriesError
from replica.series.derivation import Derivation
from replica.series.solving.approach import Centre
from replica.symbolic.binding import Binding
from replica.symbolic.passes.derivative import derivative
from replica.theories.replicas.names import Q, R, alpha

Slopes = Mapping[sp.Symbol, sp.Expr]
_ANGLE, _LENGTH, _TIME = _VARIABLES = sp.symbols("theta length time", positive=True)
_ANGLE_ORDER = 4
"""The flow is expanded to this order in the angle between student and teacher."""
_HANDED_OVER, _SMALL_ANGLE, _FAR = np.geomspace(1, 1e5, 21).tolist(), 0.02, 45.0
"""The true flow is followed through these alphas, until the angle is so small. Its expansion is
followed on from there, to this logarithm of alpha."""
_LARGEST_DENOMINATOR, _RATIONAL = 12, 1e-3
_MOST_OPERATIONS = 40_000


def taylor(slopes: Slopes, start: Slopes, observable: sp.Expr, order: sp.Rational) -> Derivation:
    """About alpha = 0, by differentiating the observable along the flow."""
    terms, there = {}, {**start, alpha: sp.S.Zero}
    for k in range(int(order) + 1):
        if k:
            if sp.count_ops(observable) > _MOST_OPERATIONS:
                raise NoSeriesError(
                    f"the derivatives of this flow grow too long past order {k - 1}"
                )
            moved = (derivative(observable, x) * slope for x, slope in slopes.items())
            observable = sp.Add(derivative(observable, alpha), *moved)
        value = observable.xreplace(there).replace(
            lambda p: isinstance(p, Binding), lambda p: p.doit()
        )
        if value.has(sp.nan, sp.zoo, sp.oo):
            raise NoSeriesError("the flow is singular at its start")
        terms[Fraction(k)] = (
            value if value.has(Binding) else sp.factor(sp.expand(value))
        ) / math.factorial(k)
    kept = {power: c for power, c in terms.items() if c != 0}
    return Derivation(Centre(alpha, sp.S.Zero, 1), kept, Fraction(int(order) + 1))


def power_law(
    slopes: Slopes,
    observable: sp.Expr,
    order: sp.Rational,
    sample: Mapping[sp.Symbol, sp.Expr],
    problem: InitialValueProblem,
) -> Derivation:
    """The leading term at large alpha, where a student turns towards the teacher.

    The flow of the angle and the length is expanded in the angle. Its exponents are read off a
    numerical solution at the `sample` of the open controls. The terms that dominate with those
    exponents then give the coefficients exactly, and the others the order of the correction.
    """
    rates = _logarithmic_rates(slopes)
    exponents, amplitudes = _followed([rate.xreplace(sample) for rate in rates], problem)
    # Where terms grow with alpha they cancel each other, and the variable follows at once.
    tops = [max(0, _top(rate, exponents)) for rate in rates]
    leading, gaps = zip(*map(_dominant, rates, [exponents] * 2, tops), strict=True)
    is_slow = [int(top == 0) for top in tops]
    balance = [own - slow * p for own, slow, p in zip(leading, is_slow, exponents, strict=False)]
    coefficients = _solved([e for e in balance if e != 0], sample, amplitudes)
    # A change of the start dies out with the eigenvalues of the balance, or moves alpha's origin.
    jacobian = sp.Matrix([[x * rate.diff(x) for x in _VARIABLES[:2]] for rate in leading])

    def at_the_law(formulas: sp.Matrix) -> Reals:
        there = formulas.xreplace(coefficients).xreplace(sample).xreplace(amplitudes)
        return np.array(there, dtype=float)

    def drive(lag: sp.Expr) -> Reals:
        """The terms of each rate that lie this far behind its leading ones."""
        rows = zip(rates, tops, exponents, strict=False)
        terms = [_dominant(r, exponents, top - lag)[0] - p * int(top == lag) for r, top, p in rows]
        return at_the_law(sp.Matrix(terms))[:, 0]

    matrix, inertia = at_the_law(jacobian), np.diag(is_slow)
    own = _Lag.of([*gaps, *filter(None, tops)], matrix, inertia, drive)
    value = _in_angle(observable)
    first, gap = _dominant(value, exponents, power := _top(value, exponents))
    coefficient = sp.simplify(first.xreplace(coefficients))
    if coefficient.has(*_VARIABLES):
        raise NoSeriesError(
            "its coefficient at large alpha depends on the whole way from the start"
        )
    corrections = [_Lag(gap, 0).past(-power), own.past(-power)]
    if coefficient == 0 and first.diff(_LENGTH).xreplace(coefficients).simplify() == 0:
        # The length has settled where it is best, so its error counts only in the square.
        length = own
        if is_slow[1] and not matrix[1, 0]:
            # The angle drives it only through the terms that were left out.
            length = _Lag.of(gaps[1:], matrix[1:, 1:], inertia[1:, 1:], lambda k: drive(k)[1:])
        square = _Lag(2 * length.exponent, 2 * length.logs).past(-power)
        value = sp.expand(value.xreplace({_LENGTH: coefficients[_LENGTH]}))
        first, gap = _dominant(value, exponents, power := _top(value, exponents))
        coefficient = sp.simplify(first.xreplace(coefficients))
        corrections = [_Lag(gap, 0).past(-power), own.past(-power), square]
    omitted, logs = min(corrections, key=lambda lag: (lag.exponent, -lag.logs))
    if coefficient == 0 or omitted <= -power:
        raise NoSeriesError("its leading terms at large alpha cancel")
    if order >= omitted:
        raise UnsupportedError(
            f"A flow has only its leading law at large alpha, since the start enters beyond it: "
            f"ask for order={max(-power, 0)}."
        )
    terms = {Fraction(-power.p, power.q): coefficient} if -power <= order else {}
    omitted, logs = (omitted, logs) if terms else (-power, 0)
    return Derivation(Centre(alpha, sp.oo, -1), terms, Fraction(str(omitted)), None, logs)


class _Lag(NamedTuple):
    """A correction that falls as (ln alpha)^logs / alpha^exponent."""

    exponent: sp.Expr
    logs: int

    @classmethod
    def of(
        cls,
        gaps: Sequence[sp.Expr],
        matrix: Reals,
        inertia: Reals,
        drive: Callable[[sp.Expr], Reals],
    ) -> "_Lag":
        """The slowest relative correction u of inertia·du/d(ln alpha) = matrix·u + drive.

        The drive sets in at the exponents `gaps`, and a shift of alpha's origin has the exponent 1.
        A logarithm comes from a drive that is in resonance with a mode, or from a defective mode.
        """
        modes = (m for m in eigvals(matrix, inertia) if _RATIONAL < abs(m) < 1 / _RATIONAL)
        decays = [_fraction(-mode.real, False) for mode in modes]
        slowest = min([sp.S.One, *gaps, *decays])
        shifted = matrix + float(slowest) * inertia
        alone, driven = (
            np.linalg.matrix_rank(m, _RATIONAL)
            for m in (shifted, np.column_stack([shifted, drive(slowest)]))
        )
        is_defective = len(matrix) - alone == 1 and decays.count(slowest) == 2
        return cls(slowest, int(driven - alone + is_defective))

    def past(self, exponent: sp.Expr) -> "_Lag":
        """This correction, relative to a term that falls with the given exponent."""
        return self._replace(exponent=self.exponent + exponent)


def _in_angle(formula: sp.Expr) -> sp.Expr:
    """A formula in R, Q and alpha as a sum of powers of the angle, the length and the time."""
    cosine, sine = sp.Dummy(positive=True), sp.Dummy(positive=True)
    polar = formula.xreplace({R: _LENGTH * cosine, Q: _LENGTH**2, alpha: _TIME})
    polar = polar.xreplace({sp.acos(cosine): _ANGLE, sp.asin(cosine): sp.pi / 2 - _ANGLE})

    def root(power: sp.Pow) -> sp.Expr:
        return sp.factor(sp.factor(power.base).expand().subs(cosine**2, 1 - sine**2)) ** power.exp

    polar = polar.replace(lambda part: part.is_Pow and not part.exp.is_Integer, root)
    polar = polar.xreplace({cosine: sp.cos(_ANGLE), sine: sp.sin(_ANGLE)})
    if polar.has(Binding):
        raise NoSeriesError("the averages of this rule have no closed form")
    found = polar.series(_ANGLE, 0, _ANGLE_ORDER).removeO()
    if not all(_is_monomial(term) for term in sp.Add.make_args(sp.expand(found))):
        # A rate such as 1/(1 + alpha): two orders tell the law and its correction.
        small = sp.Dummy(positive=True)
        by_time = sp.collect(sp.expand_mul(found), [_ANGLE, _LENGTH], evaluate=False)
        late = (k * _two_orders(c.xreplace({_TIME: 1 / small}), small) for k, c in by_time.items())
        found = sp.Add(*late).xreplace({small: 1 / _TIME})
    terms = sp.Add.make_args(sp.expand(found))
    if not all(map(_is_monomial, terms)):
        raise NoSeriesError("the flow at large alpha is no sum of powers")
    return sp.Add(*terms)


def _two_orders(f: sp.Expr, small: sp.Symbol) -> sp.Expr:
    lowest = sp.together(f).leadterm(small)[1]
    return sp.together(f).series(small, 0, int(sp.floor(lowest)) + 2).removeO()


def _is_monomial(term: sp.Expr) -> bool:
    return not any(term.as_coeff_exponent(x)[0].has(x) for x in _VARIABLES)


def _logarithmic_rates(slopes: Slopes) -> list[sp.Expr]:
    """The slopes of ln(angle) and ln(length) in ln(alpha)."""
    angle = sp.acos(R / sp.sqrt(Q))
    turning = -(slopes[R] - R * slopes[Q] / (2 * Q)) / (sp.sqrt(Q - R**2) * angle)
    return [_in_angle(alpha * rate) for rate in (turning, slopes[Q] / (2 * Q))]


def _followed(
    rates: list[sp.Expr], problem: InitialValueProblem
) -> tuple[list[sp.Rational], dict[sp.Symbol, sp.Expr]]:
    """The powers of alpha with which the variables go, and their coefficients as floats."""
    path, _ = problem.path(_HANDED_OVER, 1e-10)
    is_wide = [overlap**2 < norm * (1 - _SMALL_ANGLE**2) for overlap, norm in path]
    last = min([k for k, wide in enumerate(is_wide) if k and not wide], default=len(path) - 1)
    if last < 0:
        raise NoSeriesError("the flow cannot be followed far")
    overlap, norm = path[last]
    compiled = sp.lambdify(_VARIABLES, rates)
    with np.errstate(all="ignore"):
        start = np.log([np.arccos(overlap / np.sqrt(norm)), np.sqrt(norm)])
        span = np.log(_HANDED_OVER[last]), _FAR
        far = solve_ivp(
            lambda s, y: compiled(*np.exp([*y, s])),
            span,
            start,
            "LSODA",
            [0.8 * _FAR, _FAR],
            rtol=1e-8,
        )
    if not (far.success and np.isfinite(far.y).all() and (far.y[0, 1] < start[0] - 1)):
        raise NoSeriesError("the angle to the teacher does not fall to zero as a power")
    exponents = [_fraction(slope) for slope in np.diff(far.y)[:, 0] / np.diff(far.t)]
    sizes = np.exp(far.y[:, 1] - _FAR * np.array(exponents, dtype=float))
    return [*exponents, sp.S.One], dict(zip(_VARIABLES, map(sp.Float, sizes), strict=False))


def _fraction(number: float, must_be_one: bool = True) -> sp.Rational:
    """The simple fraction that a number is or, unless it `must_be_one`, one just below it."""
    found = sp.Rational(number).limit_denominator(_LARGEST_DENOMINATOR)
    if abs(found - number) < _RATIONAL:
        return found
    if must_be_one:
        raise NoSeriesError(
            f"the law at large alpha is no simple power: like a logarithm, or an irrational "
            f"power, it has the exponent {number:.3g} at alpha = {math.exp(_FAR):.0e}"
        )
    return sp.floor(number * _LARGEST_DENOMINATOR) / _LARGEST_DENOMINATOR


def _power(term: sp.Expr, exponents: list[sp.Rational]) -> sp.Rational:
    pairs = zip(_VARIABLES, exponents, strict=True)
    return sp.Add(*(term.as_coeff_exponent(x)[1] * exponent for x, exponent in pairs))


def _top(total: sp.Expr, exponents: list[sp.Rational]) -> sp.Rational:
    return max(_power(term, exponents) for term in sp.Add.make_args(total))


def _dominant(
    total: sp.Expr, exponents: list[sp.Rational], power: sp.Expr
) -> tuple[sp.Expr, sp.Expr]:
    """The terms that go as this power of alpha, at alpha = 1, and how far the next are behind."""
    powers = {term: _power(term, exponents) for term in sp.Add.make_args(total) if term != 0}
    own = sp.Add(*(term for term, p in powers.items() if p == power))
    return own.xreplace({_TIME: sp.S.One}), min(
        (power - p for p in powers.values() if p < power), default=sp.oo
    )


def _solved(
    balance: list[sp.Expr],
    sample: Mapping[sp.Symbol, sp.Expr],
    amplitudes: dict[sp.Symbol, sp.Expr],
) -> dict[sp.Symbol, sp.Expr]:
    """The exact coefficients that the numerical ones belong to. Some may be left open."""
    for root in sp.solve(balance, _VARIABLES[: len(balance)], dict=True):
        gaps = (
            c.xreplace(sample).xreplace(amplitudes) / amplitudes[x] - 1 for x, c in root.items()
        )
        if all(abs(complex(gap)) < 10 * _RATIONAL for gap in gaps):
            return dict(root)
    raise NoSeriesError("no exact coefficients were found for the law at large alpha")
