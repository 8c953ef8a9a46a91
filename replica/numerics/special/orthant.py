"""The probability that two correlated Gaussians both exceed their thresholds.

It is computed in doubles from Owen's T function (Owen 1956). Where the terms of that formula
cancel, a one-dimensional integral is summed by Gauss–Legendre panels instead, which keeps the
relative accuracy far in the tails.
"""

from functools import lru_cache

import numpy as np
import sympy as sp
from flint import arb
from scipy import special
from sympy.printing.latex import LatexPrinter

from replica.errors import OutOfReachError
from replica.numerics.arithmetic.arrays import Indices, Reals
from replica.numerics.arithmetic.balls import Array, Balls
from replica.numerics.arithmetic.floats import Floats
from replica.numerics.arithmetic.limits import SAFE_TINY
from replica.symbolic.functions import H, Special, phi

# The relative error that is allowed for in a value.
_FLOAT_ERROR = 5e-14
# Owen's formula is not used if its result is less than this share of its terms.
_LOSSY = 0.01
# Nor is it for a threshold beyond this, where the tail is about to underflow.
_FAR_TAIL = 36.0
# Gauss–Laguerre's rule, which serves where the squared slope of the integrand's logarithm exceeds
# its curvature by this factor. Its error is then below 10⁻¹⁵.
_LAGUERRE, _STRAIGHT = np.polynomial.laguerre.laggauss(10), 100
# The nodes on each panel of the integral, and the e-folds by which its integrand falls to the end.
_NODES, _NATS = 24, 36.0
# Replaces a threshold of zero, by which Owen's formula would divide.
_NEARLY_ZERO = 1e-200
# The rate of the second tail is taken to be at least this, where a distance is divided by it.
_LEAST_RATE = 1e-9
# The second tail is 1 until its argument is this far below 0, and negligible this far above.
_BEFORE_ONSET, _AFTER_ONSET = 8, 9
# In Arb, the thresholds and the correlation must be below these.
_SMALL = (8, 8, 0.95)
# The orders of the Gauss–Legendre rules that are tried in turn in Arb.
_ORDERS = (3, 5, 8, 12, 18, 27, 40, 60)
# A rule has converged if it differs from the last in no more than this share of the bits.
_DOUBTFUL_BITS = 0.4


class Orthant(Special):
    """Orthant(a, b, c) is P(u > a, v > b), for standard Gaussians of the correlation c."""

    nargs, exchangeable = 3, 2
    float_error = _FLOAT_ERROR
    letter = "H"
    legend = (
        r"$H_2(a, b; c)$ is the probability that two standard Gaussians with the correlation $c$ "
        r"exceed $a$ and $b$."
    )

    @classmethod
    def eval(cls, a: sp.Expr, b: sp.Expr, c: sp.Expr) -> sp.Expr | None:
        if c == 0:
            return H(a) * H(b)
        return sp.acos(-c) / (2 * sp.pi) if a == b == 0 else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        a, b, c = self.args
        own, other = (b, a) if argindex == 2 else (a, b)
        across = (other - c * own) / (width := sp.sqrt(1 - c**2))
        return phi(own) * (phi(across) / width if argindex == 3 else -H(across))

    def transition_argument(self) -> sp.Tuple:
        return sp.Tuple(*self.args[:2])

    @classmethod
    def on_floats(cls, a: Reals, b: Reals, c: Reals) -> tuple[Reals, Reals]:
        shape = np.shape(a)
        a, b, c = (np.ravel(np.where(x == 0, _NEARLY_ZERO, x)) for x in (a, b, c))
        # The four quadrants about one point have the same wedges, but for their sign.
        sign = np.sign(a) * np.sign(b)
        wedges = sign * _wedges(np.array([abs(a), abs(b), sign * c]).tobytes())
        a, b, width = np.maximum(a, b), np.minimum(a, b), np.sqrt((1 - c) * (1 + c))
        # Owen's formula is no use where even the greater tail is tiny, or where its terms cancel.
        values, logs = np.where(a < _FAR_TAIL, _by_owen(a, b, wedges), 0), np.zeros(len(a))
        far = values == 0
        values[far], logs[far] = _in_the_tail(a[far], b[far], c[far], width[far])
        return values.reshape(shape), logs.reshape(shape)

    @classmethod
    def on_balls(cls, *args: np.ndarray) -> np.ndarray:
        """Only for small thresholds, as where a series is checked."""
        if not all(abs(x) < limit for xs, limit in zip(args, _SMALL, strict=True) for x in xs.flat):
            raise OutOfReachError(
                "Averages over two fields are computed in double precision, which gives at most "
                "10 digits, and fewer beside a transition or at large alpha",
                "move alpha away from those",
            )
        return _by_plackett(*args)

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        call = r"H_2\left({},\, {};\, {}\right)".format(*map(printer._print, self.args))
        return call if exp is None else f"{call}^{{{exp}}}"


@lru_cache(maxsize=4)
def _wedges(arguments: bytes) -> Reals:
    """The sum of Owen's two T functions, for the rows a, b and c of an array."""
    a, b, c = np.frombuffer(arguments).reshape(3, -1)
    found, near = np.zeros(len(a)), np.minimum(a, b) < _FAR_TAIL
    a, b, c = a[near], b[near], c[near]
    width = np.sqrt((1 - c) * (1 + c))
    found[near] = sum(special.owens_t(x, (y - c * x) / (x * width)) for x, y in ((a, b), (b, a)))
    return found


def _by_owen(a: Reals, b: Reals, wedges: Reals) -> Reals:
    """The probability for a ≥ b by the formula of Owen (1956), or 0 where its terms cancel."""
    # For thresholds of opposite signs the formula subtracts 1/2, which is merged into H(b) - 1 =
    # -H(-b).
    is_mixed = (a > 0) & (b < 0)
    first, second = special.ndtr(-a), special.ndtr(np.where(is_mixed, b, -b))
    values = (first + np.where(is_mixed, -second, second)) / 2 - wedges
    return np.where(values < _LOSSY * (first + second) + SAFE_TINY, 0, values)


def _in_the_tail(a: Reals, b: Reals, c: Reals, width: Reals) -> tuple[Reals, Reals]:
    """The probability, as a mantissa and an exponent, from ∫ φ(u)·P(v > b | u) du over u > a.

    That function is log-concave, and falls from a or soon after. `width` is √(1 - c²).

    With u = a + s, the *second tail* P(v > b | u) is H(start + rate·s). The integrand is divided by
    its value at s = 0, which becomes the exponent. Its logarithm falls with the `slope` and the
    curvature `bend` there, and a parabola with those gives the `reach`. If the slope dominates, the
    integrand is nearly an exponential, for which Gauss–Laguerre's rule is made.
    """
    start, rate = (b - c * a) / width, -c / width
    top = special.log_ndtr(-start)
    inverse_mills = np.exp(-(start**2) / 2 - top) / np.sqrt(2 * np.pi)
    slope = a + rate * inverse_mills
    bend = 1 + (rate > 0) * rate**2 * np.clip(inverse_mills * (inverse_mills - start), 0, 1)
    reach = 2 * _NATS / (slope + np.sqrt(slope**2 + 2 * _NATS * bend))
    # Where the second tail sets in only further out, it gets a panel of its own.
    falling = rate > 0
    onset = np.where(falling, -start / np.where(falling, rate, 1), 0)
    reach = np.where(
        falling, np.minimum(reach, np.maximum(onset, 0) + _AFTER_ONSET / abs(rate)), reach
    )
    cut = np.clip(onset - _BEFORE_ONSET / np.maximum(abs(rate), _LEAST_RATE), 0, reach)
    middle = np.where(onset > 0, np.clip(onset, cut, reach), cut)

    def integrand(s: Reals, rows: Indices) -> Reals:
        tail = special.log_ndtr(-start[rows] - rate[rows] * s) - top[rows]
        return np.asarray(np.exp(tail - s * (a[rows] + s / 2)))

    is_straight, total = slope > np.sqrt(_STRAIGHT * (1 + rate**2)), np.zeros(len(a))
    (nodes, weights), rows = _LAGUERRE, np.flatnonzero(is_straight)
    total[rows] = (weights * np.exp(nodes)) @ integrand(nodes[:, None] / slope[rows], rows)
    total[rows] /= slope[rows]
    nodes, weights = Floats.legendre(_NODES)
    for lower, upper in ((0 * cut, cut), (cut, middle), (middle, reach)):
        rows = np.flatnonzero((upper > lower) & ~is_straight)
        half = (upper - lower)[rows] / 2
        total[rows] += half * (weights @ integrand(lower[rows] + half * (1 + nodes[:, None]), rows))
    return total / np.sqrt(2 * np.pi), top - a * a / 2


def _by_plackett(a: Array, b: Array, c: Array) -> np.ndarray:
    """The probability in Arb, by integrating its derivative in the correlation (Plackett 1954).

    The change from one rule to the next, which is far more than the error, joins the radius.
    """
    tail, exp, sqrt = map(Balls.function, ("H", "exp", "sqrt"))
    independent, squares, cross = tail(a) * tail(b), (a * a + b * b) / 2, a * b
    if all(entry is c.flat[0] for entry in c.flat):
        c = c.flat[0]
    tolerance, before = arb(2) ** -int(Balls.bits() * (1 - _DOUBTFUL_BITS)), None
    for order in _ORDERS:
        total = independent
        for node, weight in zip(*Balls.legendre(order), strict=True):
            r = c * (1 + node) / 2
            rest = 1 - r * r
            total = total + exp((cross * r - squares) / rest) * (
                c * weight / (4 * arb.pi() * sqrt(rest))
            )
        if before is not None:
            change = Balls.midpoints(abs(total - before))
            if np.all(change < tolerance * independent):
                break
        before = total
    return np.asarray(Balls.widened(total, change))
