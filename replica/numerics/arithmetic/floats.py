"""Arithmetic on NumPy arrays of doubles, with an exponent that cannot overflow.

Gaussian tails leave the range of a double at x = 38, and learning curves need x = 10⁶. So the
functions that have tails return a `Scaled`, a mantissa and a natural exponent, once they get
extreme, and ln H, φ/H and ln(1 + eˣ) come out right however the user wrote them. Ordinary values
stay plain arrays, and cost nothing extra.

The methods of `Floats` that `balls.Balls` has too are documented there.
"""

from fractions import Fraction
from functools import cache

import numpy as np
import sympy as sp
from scipy import special

from replica.numerics.arithmetic import balls
from replica.numerics.arithmetic.balls import Array, Operation
from replica.numerics.arithmetic.limits import DOUBLE_BITS, HUGE, SAFE_HUGE, SAFE_TINY
from replica.symbolic.constants import nearest_double

# An exponential stays plain up to this exponent, so that a product of several is still a double.
_PLAIN_EXPONENT = 80.0
# The exponential of a little more than this overflows.
_LARGEST_EXPONENT = 700.0
# A rational number is held as a `Scaled` if it is more than so many powers of two from 1.
PLAIN_BITS = 900
# The operations that one rule may spend in doubles before a problem is refused as too costly.
_WORK_LIMIT = 3e10
# The span of the centres, in deviations, that share one band of a convolution's table.
_BAND_SPAN = 8.0


_PEAK = np.float64(2 * np.pi) ** -0.5


class Scaled:
    """The array mantissa · exp(exponent)."""

    __slots__ = ("exponent", "mantissa")
    __array_ufunc__ = None

    def __init__(self, mantissa: Array, exponent: Array) -> None:
        self.mantissa, self.exponent = mantissa, exponent

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(np.shape(self.mantissa), np.shape(self.exponent))

    def __getitem__(self, index: Array) -> "Scaled":
        return Scaled(*(part[index] for part in np.broadcast_arrays(self.mantissa, self.exponent)))

    def __neg__(self) -> "Scaled":
        return Scaled(-self.mantissa, self.exponent)

    def __abs__(self) -> "Scaled":
        return Scaled(abs(self.mantissa), self.exponent)

    def __mul__(self, other: "Number") -> "Number":
        if type(other) is Scaled:
            return _simplified(self.mantissa * other.mantissa, self.exponent + other.exponent)
        return Scaled(self.mantissa * other, self.exponent)

    def __truediv__(self, other: "Number") -> "Number":
        if type(other) is Scaled:
            return _simplified(self.mantissa / other.mantissa, self.exponent - other.exponent)
        return Scaled(self.mantissa / other, self.exponent)

    def __rtruediv__(self, other: "Number") -> "Scaled":
        return Scaled(other / self.mantissa, -self.exponent)

    def __add__(self, other: "Number") -> "Scaled":
        if type(other) is Scaled and _are_alike(self.exponent, other.exponent):
            return Scaled(self.mantissa + other.mantissa, self.exponent)
        (a, e), (b, f) = _parts(self), _parts(other)
        top = np.maximum(e, f)
        return Scaled(a * np.exp(e - top) + b * np.exp(f - top), top)

    def __sub__(self, other: "Number") -> "Scaled":
        return self + -other

    def __rsub__(self, other: "Number") -> "Scaled":
        return -self + other

    __radd__, __rmul__ = __add__, __mul__


Number = Scaled | np.ndarray | np.float64 | float


def _are_alike(a: Array, b: Array) -> bool:
    """Whether two exponents are evidently equal, so that their mantissas can simply be added."""
    return a is b or (np.ndim(a) == 2 and a.shape == np.shape(b) and bool((a == b).all()))


def _simplified(mantissa: Array, exponent: Array) -> Number:
    """A `Scaled`, or a plain array if all the exponents have cancelled.

    They do so in the quotient of an average's derivative and that average.
    """
    is_plain = np.ndim(exponent) and not exponent.any() and np.ndim(mantissa) >= exponent.ndim
    return mantissa + exponent if is_plain else Scaled(mantissa, exponent)


def _parts(x: Number) -> tuple[Array, Array]:
    """The mantissa and the exponent of any number. A zero gets an exponent below all others."""
    mantissa, exponent = (x.mantissa, x.exponent) if isinstance(x, Scaled) else (x, 0.0)
    if np.all(mantissa):
        return mantissa, exponent
    return mantissa, np.where(mantissa == 0, -HUGE, exponent)


def plain(x: Number) -> Array:
    """A number as ordinary doubles, which may underflow or overflow."""
    if type(x) is not Scaled:
        return x
    mantissa, exponent = _parts(x)
    return mantissa * np.exp(exponent)


def in_floats(x: Array, shape: tuple[int, ...]) -> Array:
    """A value of either arithmetic as doubles: one, or a flat array over a batch of this shape."""
    if type(x) is not Scaled and np.asarray(x).dtype == object:
        doubles = balls.Balls.floats(x)
        if np.all((abs(doubles) < SAFE_HUGE) & (abs(doubles) > SAFE_TINY)):
            x = doubles[()]
        else:
            x = Scaled(*balls.in_logarithms(x))
    return flattened(x, shape)


def flattened(x: Array, shape: tuple[int, ...]) -> Array:
    """A value of either arithmetic: as it is if it is one number, or else flat over this shape."""
    if not getattr(x, "shape", ()):
        return x
    if type(x) is Scaled:
        return Scaled(*(flattened(part, shape) for part in (x.mantissa, x.exponent)))
    return np.broadcast_to(x, shape).ravel()


def signed_logs(x: Array) -> tuple[Array, Array]:
    """The sign of each entry, and the logarithm of its size."""
    log = _log(abs(x))
    return np.sign(x.mantissa if type(x) is Scaled else x) + np.zeros(np.shape(log)), log


def _scaled(mantissa: Array, exponent: Array) -> Array:
    """The number mantissa·exp(exponent), as a plain array unless it is extreme."""
    if _greatest(abs(exponent)) < _PLAIN_EXPONENT:
        return mantissa * np.exp(exponent)
    return Scaled(mantissa, exponent)


def _greatest(x: Array) -> Array:
    """The largest entry, or NaN if there is one, as x.max() gives it but at less cost."""
    return x.flat[x.argmax()] if x.ndim else x


def _density(x: Array, scale: Array = _PEAK) -> Array:
    """The Gaussian density φ, or exp(-x²/2) times another `scale`."""
    square = x * x
    if _greatest(square) < 2 * _PLAIN_EXPONENT:
        return scale * np.exp(-0.5 * square)
    return Scaled(scale, -0.5 * square)


def _tail(x: Array) -> Array:
    """The Gaussian tail H, through the scaled function erfcx where it is small."""
    if _greatest(x) < (2 * _PLAIN_EXPONENT) ** 0.5:
        return special.ndtr(-x)
    exponent = -0.5 * x * x
    small = 0.5 * special.erfcx(abs(x) * 0.5**0.5)
    upper = x > 0
    return Scaled(np.where(upper, small, 1 - small * np.exp(exponent)), exponent * upper)


def _log(x: Number) -> Array:
    return np.log(x.mantissa) + x.exponent if isinstance(x, Scaled) else np.log(x)


_OF_PLAIN = {
    "H": _tail,
    "phi": _density,
    "exp": lambda x: _scaled(np.float64(1), x),
    "cosh": lambda x: _scaled(0.5 + 0.5 * np.exp(-2 * abs(x)), abs(x)),
    "sinh": lambda x: _scaled(-0.5 * np.sign(x) * np.expm1(-2 * abs(x)), abs(x)),
    "erf": special.erf,
    "erfinv": special.erfinv,
    "gamma": special.gamma,
    "loggamma": special.gammaln,
    "ceiling": np.ceil,
}
# NumPy's general power is many times slower than these.
_POWERS: dict[float, Operation] = {
    -2: lambda x: 1.0 / (x * x),
    -1.5: lambda x: 1.0 / (x * np.sqrt(x)),
    -1: lambda x: 1.0 / x,
    -0.5: lambda x: 1.0 / np.sqrt(x),
    0.5: np.sqrt,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
}


class Floats:
    """The arithmetic that searches, follows branches, and answers when few digits are asked."""

    tabulates = False
    work_limit = _WORK_LIMIT
    chunk = 60_000

    @staticmethod
    def number(value: Fraction) -> Array:
        twos = value.numerator.bit_length() - value.denominator.bit_length()
        if abs(twos) < PLAIN_BITS:
            return np.float64(value)
        # By shifts: a Fraction would seek common factors, for minutes in 10⁶!.
        ratio = (value.numerator << max(-twos, 0)) / (value.denominator << max(twos, 0))
        return Scaled(np.float64(ratio), twos * np.log(2))

    @staticmethod
    def constant(value: sp.Expr) -> Array:
        return np.float64(nearest_double(value))

    @staticmethod
    def function(name: str) -> Operation:
        if name in ("log", "abs"):
            return _log if name == "log" else abs
        function = _OF_PLAIN.get(name) or getattr(np, name)
        return lambda x: function(plain(x))

    @staticmethod
    def power(exponent: Fraction) -> Operation:
        e = float(exponent)
        raised = _POWERS.get(e, lambda x: x**e)
        return lambda x: (
            Scaled(raised(x.mantissa), x.exponent * e) if type(x) is Scaled else raised(x)
        )

    @staticmethod
    def special(kind: sp.FunctionClass, indices: tuple[int, ...]) -> Operation:
        return lambda *args: _scaled(
            *kind.on_floats(*indices, *np.broadcast_arrays(*map(plain, args)))
        )

    @staticmethod
    def foreign(kind: sp.FunctionClass) -> Operation:
        def evaluate(*args: Number) -> Array:
            with balls.precision(64):
                lifted = (balls.Balls.lift(plain(arg)) for arg in args)
                return _scaled(*balls.in_logarithms(balls.Balls.foreign(kind)(*lifted)))

        return evaluate

    @staticmethod
    def select(test: Array, above: Array, below: Array) -> Array:
        sign = test.mantissa if type(test) is Scaled else test
        upper = sign > 0
        # Not for more axes: chunks of one grid would come out in different shapes.
        if sign.ndim < 2 and np.count_nonzero(upper) == sign.size:
            return above
        lower = sign <= 0
        if sign.ndim < 2 and np.count_nonzero(lower) == sign.size:
            return below

        def pick(a: Array, b: Array) -> Array:
            return np.where(upper, a, np.where(lower, b, np.nan))[()]

        if type(above) is not Scaled and type(below) is not Scaled:
            return pick(above, below)
        return Scaled(*map(pick, _parts(above), _parts(below)))

    @staticmethod
    def lift(x: Array) -> Array:
        return np.asarray(x, dtype=float)[()]

    floats = midpoints = staticmethod(plain)
    most = staticmethod(abs)

    @staticmethod
    def log_size(x: Number) -> Array:
        return _log(abs(x) if isinstance(x, Scaled) else np.abs(x))

    @staticmethod
    def widened(x: Array, error: Array) -> Array:
        return x

    @staticmethod
    def bits() -> int:
        return DOUBLE_BITS

    @staticmethod
    def normalised(terms: Array) -> tuple[Array, Array]:
        """The terms of a sum as plain doubles, and the factor, if any, to multiply their sum by."""
        if type(terms) is not Scaled:
            return terms, None
        mantissa, exponent = np.broadcast_arrays(*_parts(terms))
        top = exponent.max(axis=0)
        return mantissa * np.exp(exponent - top), _scaled(np.float64(1), top)

    @staticmethod
    def gaussians(nodes: Array, spacing: Array) -> Array:
        return _density(nodes, _PEAK * spacing)

    @staticmethod
    def joined(chunks: list[Array]) -> Array:
        if not any(type(chunk) is Scaled for chunk in chunks):
            return np.concatenate(chunks)
        parts = zip(*(np.broadcast_arrays(*_parts(chunk)) for chunk in chunks), strict=True)
        return Scaled(*map(np.concatenate, parts))

    # For convolutions. A `scale` holds logarithms that are taken out of each function's table.

    block = _BAND_SPAN

    @staticmethod
    def signs(x: Number) -> Array:
        return np.sign(x.mantissa if isinstance(x, Scaled) else x)

    @staticmethod
    def columns(tables: list[Array], weights: Array, scale: Array) -> tuple[Array, list[Array]]:
        """Weighted tables as the columns of one matrix, and the place of each in it."""
        factors: dict[int, Array] = {}
        found = []
        for table in tables:
            mantissa, exponent = (
                (table.mantissa, table.exponent) if type(table) is Scaled else (table, 0.0)
            )
            if id(exponent) not in factors:
                shift = np.transpose(exponent) - (0.0 if scale is None else scale)
                factors[id(exponent)] = weights * np.exp(np.minimum(shift, _LARGEST_EXPONENT))
            found.append((np.transpose(mantissa) * factors[id(exponent)]).T)
        return balls.side_by_side(found)

    @staticmethod
    def gaussian_kernel(z: Array, scale: Array) -> tuple[Array, Array]:
        """The matrix exp(scale - z²/2) with each row's largest exponent taken out, and those."""
        if scale is None:
            return np.exp(-0.5 * z * z), None
        exponents = scale - 0.5 * z * z
        top = exponents.max(axis=1)
        return np.exp(exponents - top[:, None]), top

    @staticmethod
    def raised(sums: Array, top: Array) -> Array:
        """Sums over the rows of a `gaussian_kernel`, with the factors exp(`top`) restored."""
        return sums if top is None else Scaled(sums, top if sums.ndim == 1 else top[:, None])

    @staticmethod
    @cache
    def legendre(count: int) -> tuple[Array, Array]:
        with balls.precision(80):
            nodes, weights = balls.Balls.legendre(count)
            return nodes.astype(float), weights.astype(float)
