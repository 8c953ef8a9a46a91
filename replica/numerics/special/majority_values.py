"""Values of `Vote` and its derivatives, with relative accuracy in the tails.

Vote(K, 0, μ, v) is the mean of B(μ + √v·z) over a Gaussian z, where B(x) is the probability that
most of K independent fields of mean x are positive. B is entire, so this holds for v < 0 too,
along a line parallel to the imaginary axis, and the trapezoid rule converges geometrically
(Trefethen and Weideman 2014).

For μ < 0, B falls as exp(-k·x²/2) with k = (K + 1)/2. The line is moved to the saddle point
x₀ = μ/(1 + k·v), where nothing cancels. Positive μ follow by symmetry.

Accuracy is counted in *nats*, or e-folds: n of them are an error of exp(-n). A *jet* is a list of
derivatives. In Arb, a `_Family` holds all that belongs to one v, and a `_Line` one path of
integration, which many μ share.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cache, lru_cache

import numpy as np
from flint import acb, acb_poly, arb, arb_poly, ctx, fmpz_poly
from scipy.special import erfcx

from replica.errors import OutOfReachError
from replica.numerics.arithmetic.balls import log10, precision

# In floats the rule aims at an error of exp(-this), which leaves room for the derivatives.
_FLOAT_NATS = 46.0
# The rule that measures the error aims at this many times as many e-folds.
_FINER = 1.2
# So many derivatives are always computed together, since a kernel asks for them in turn.
_ORDERS_AT_ONCE = 4
# The nodes, over all arguments, that are evaluated in one array.
_CHUNK = 8000
# The nodes grow as 1/√(1 + K·v), since the fields' sum loses its variance at v = -1/K.
_MOST_NODES = 1500
# A larger v is out of reach in floats.
_LARGEST_COVARIANCE = 8.0
# In Arb, all μ within this many widths share one line, at the price of its square in nats.
_SHARED = 6.0
# Within so many deviations of μ = 0, Arb sums Taylor's series.
_NEAR = 4
# The derivatives that a rule in Arb is made accurate for, at least.
_BALL_ORDERS = 6
# 1/ln 2, rounded up.
_BITS_PER_NAT = 1.45
# A rule in Arb is refused if its nodes times its e-folds exceed this.
_MOST_BALL_WORK = 3e5


Array = np.ndarray

_UNIT_BALL = arb(0, 1)


def _rule(K: int, v: Array, nats: float, shift: float = 0.0) -> tuple[Array, Array]:
    """The step in z, and the number of steps to either side, that leave an error exp(-nats).

    The integrand is a Gaussian in z whose inverse variance lies between 1 and 1 + K·v. The step
    resolves the narrowest of those, and the reach covers the widest. `shift` allows for a μ that
    lies so many deviations off the line.
    """
    step = 2 * np.pi / (shift + np.sqrt(2 * nats * (1 + K * abs(v))))
    reach = np.sqrt(2 * nats / (1 + K * np.minimum(v, 0))) + shift * (v > 0)
    return step, np.ceil(reach / step)


def on_floats(K: int, n: int, mu: Array, v: Array) -> tuple[Array, Array]:
    """The n-th derivative of the vote, as a mantissa and an exponent.

    It is NaN where v is out of reach, which turns a search back.
    """
    mantissa, _, exponent = _lower_tail(K, n, mu, v, _FLOAT_NATS)
    # Vote(μ) = 1 - Vote(-μ), which gives the values for μ > 0.
    if n:
        return np.where(mu > 0, (-1) ** (n + 1) * mantissa, mantissa), exponent
    return np.where(mu > 0, 1 - mantissa * np.exp(exponent), mantissa), exponent * (mu <= 0)


def float_errors(K: int, n: int, mu: Array, v: Array) -> tuple[Array, Array]:
    """The error of `on_floats`: its difference from a finer rule, and the rounding they share."""
    mantissa, size, exponent = _lower_tail(K, n, mu, v, _FLOAT_NATS)
    finer = _lower_tail(K, n, mu, v, _FINER * _FLOAT_NATS)[0]
    shared = (2 * K + 8) * size + 4 * np.abs(exponent * mantissa)
    return 3 * np.abs(mantissa - finer) + np.finfo(float).eps * shared, exponent


def _lower_tail(K: int, n: int, mu: Array, v: Array, nats: float) -> tuple[Array, Array, Array]:
    """The n-th derivative at -|μ|: its mantissa, the sum of its terms' sizes, and its exponent."""
    lower = -np.abs(np.asarray(mu, dtype=float))
    orders = _ORDERS_AT_ONCE + 2 * math.ceil(max(n - _ORDERS_AT_ONCE, 0) / 2)
    covariances = np.asarray(v, dtype=float).tobytes()
    (jets, sizes), exponent = _lower_tails(K, orders, lower.tobytes(), covariances, nats)
    shape = lower.shape
    return jets[n].reshape(shape), sizes[n].reshape(shape), exponent.reshape(shape)


@lru_cache(maxsize=8)
def _lower_tails(
    K: int, orders: int, means: bytes, covariances: bytes, nats: float
) -> tuple[Array, Array]:
    """All derivatives through `orders` at these arguments, which are bytes for the cache's sake.

    A kernel asks for one derivative after another at the same arguments.
    """
    # Grids are symmetric about μ = 0, so most arguments come twice.
    # Each pair is viewed as one complex number, for `np.unique` to compare.
    both = np.column_stack([np.frombuffer(means), np.frombuffer(covariances)]).view(complex)[:, 0]
    pairs, back = np.unique(both, return_inverse=True)
    mu, v = pairs.real, pairs.imag
    jets, exponent = np.full((2, orders + 1, len(mu)), np.nan), np.zeros(len(mu))
    with np.errstate(all="ignore"):
        step, count = _rule(K, v, nats)
        within = count <= _MOST_NODES * nats / _FLOAT_NATS
        rows = np.flatnonzero(within & (v < _LARGEST_COVARIANCE) & np.isfinite(mu))
        # Arguments that need about as many nodes go in one chunk.
        rows = rows[np.argsort(-count[rows], kind="stable")]
        while len(rows):
            most = int(count[rows[0]])
            part, rows = np.split(rows, [max(1, _CHUNK // most)])
            jets[..., part], exponent[part] = _on_lines(
                K, orders, mu[part], v[part], step[part], most
            )
    return jets[..., back], exponent[back]


def _on_lines(
    K: int, orders: int, mu: Array, v: Array, step: Array, count: int
) -> tuple[Array, Array]:
    """The derivatives and their terms' sizes, and their exponent, by the trapezoid rule.

    With Φ the chance of one vote, B is the sum of C(K, j)·Φ^(K - j)·(1 - Φ)^j over j ≤ `half`. Its
    slope is the single term K·C(K - 1, half)·(Φ·(1 - Φ))^half·φ, whose Taylor series gives all
    higher derivatives. `yes`, `no` and `density` are the series of Φ, 1 - Φ and φ, without their
    exponentials.
    """
    half, k = (K - 1) // 2, (K + 1) // 2
    # For v < 0 the two halves of the line are complex conjugates.
    folded = bool((v <= 0).all())
    z = (np.arange(0 if folded else -count, count) + 0.5)[:, None] * step
    centre = mu / (1 + k * v)
    x = centre + np.sqrt(v + 0j) * z
    # Φ(x) is yes·exp(-x²/2)/size and 1 - Φ(x) is no·exp(growth), so that neither overflows.
    size, square = 1 - centre, -x * x / 2
    growth = np.maximum(square.real, 0)
    scale = np.exp(square - growth) / size
    hermite = [np.full_like(x, (2 * np.pi) ** -0.5), -x * (2 * np.pi) ** -0.5]
    for j in range(1, orders - 1):
        hermite.append((-x * hermite[j] - hermite[j - 1]) / (j + 1))
    density = [term * size for term in hermite]
    yes = [erfcx(-x * 0.5**0.5) * (size / 2), *(density[j] / (j + 1) for j in range(orders - 1))]
    no = [np.exp(-growth) - scale * yes[0], *(-scale * term for term in yes[1:])]

    # Horner's rule for B/Φᵏ.
    votes, power, odds = np.ones_like(x), np.ones_like(x), scale * yes[0]
    for j in range(1, half + 1):
        power = power * no[0]
        votes = votes * odds + float(math.comb(K, j)) * power
    slope = _product(_power(_product(yes, no), half), density)
    weights = np.exp(half * growth - (1 + k * v) * z * z / 2) * step * (1 + folded)
    pivot = float(K * math.comb(K - 1, half))
    terms = [votes * yes[0] ** k, *(pivot * math.factorial(j) * c for j, c in enumerate(slope))]
    shares = np.array(terms) * weights
    # A derivative near its zero is a difference of parts as large as the lower ones.
    sizes = np.maximum.accumulate(np.abs(shares).sum(axis=1))
    jets = np.array([shares.real.sum(axis=1), sizes]) * (2 * np.pi) ** -0.5
    return jets, -k * (mu * centre / 2 + np.log(size))


def _product(a: list[Array], b: list[Array]) -> list[Array]:
    """The product of two truncated Taylor series."""
    return [sum((a[i] * b[j - i] for i in range(1, j + 1)), a[0] * b[j]) for j in range(len(a))]


def _power(a: list[Array], exponent: int) -> list[Array]:
    """A positive whole power of a truncated Taylor series."""
    if exponent == 1:
        return a
    square = _power(_product(a, a), exponent // 2)
    return _product(square, a) if exponent % 2 else square


def on_balls(K: int, n: int, mu: Array, v: Array) -> Array:
    """The n-th derivative of the vote, at the working precision."""
    bits = int(ctx.prec)

    def value(mean: arb, covariance: arb) -> arb:
        if not (mean.is_finite() and 1 + K * covariance > 0):
            return arb("nan")
        family = _family(K, covariance.mid().man_exp(), bits, max(n, _BALL_ORDERS))
        tail = family.lower_tail(n, mean, covariance.rad())
        return tail if not mean.mid() > 0 else 1 - tail if n == 0 else (-1) ** (n + 1) * tail

    return np.frompyfunc(value, 2, 1)(mu, v)


@cache
def _majority(K: int) -> acb_poly:
    """The probability B of a majority, as a polynomial in the probability Φ of one vote."""
    yes, no = fmpz_poly([0, 1]), fmpz_poly([1, -1])
    terms = (math.comb(K, j) * yes**j * no ** (K - j) for j in range((K + 1) // 2, K + 1))
    return acb_poly(sum(terms, fmpz_poly()).coeffs())


class _Line:
    """The trapezoid rule on the line through `centre`, which serves all μ near that.

    With η = (μ - centre)/√v, each node's share is multiplied by exp(η·z - η²/2), so the sum is a
    polynomial in exp(η·step).
    """

    def __init__(self, K: int, v: arb, centre: arb, step: arb, count: int) -> None:
        self.centre, self.step, self.root = centre, step, acb(v).sqrt()
        # For v < 0 the two halves of the line are complex conjugates.
        self.z = np.array([step * (j + 0.5) for j in range(0 if v < 0 else -count, count)])
        share, scale = step * (1 + (v < 0)) * (2 * arb.pi()).rsqrt(), -arb(2).rsqrt()
        votes = (_majority(K)(((centre + self.root * z) * scale).erfc() / 2) for z in self.z)
        self._shares = np.array([share * (-z * z / 2).exp() for z in self.z]) * list(votes)
        self._polynomials: list[acb_poly] = []
        self._pending = self.columns()

    def columns(self) -> Iterator[Array]:
        """The shares times each Hermite polynomial in turn, which differentiates in μ."""
        before = column = self._shares
        for m in itertools.count():
            yield column
            before, column = column, self.z * column - m * before

    def derivatives(self, mu: arb) -> Callable[[int], arb]:
        """A function that gives the n-th derivative of the vote at `mu`."""
        eta = (mu - self.centre) / self.root
        ratio, factor = (eta * self.step).exp(), (eta * (self.z[0] - eta / 2)).exp()
        sums: list[acb] = []

        def derivative(n: int) -> arb:
            for m in range(len(sums), n + 1):
                if m == len(self._polynomials):
                    self._polynomials.append(acb_poly(list(next(self._pending))))
                sums.append(self._polynomials[m](ratio))
            total = acb(0)
            # Hermite's weight at z - η, from Heₙ(z - η) = Σ C(n, m)·Heₘ(z)·(-η)^(n - m).
            for m in range(n + 1):
                total = math.comb(n, m) * sums[m] - eta * total
            return (total * factor / self.root**n).real

        return derivative


class _Family:
    """The vote for μ ≤ 0 at one covariance, with a relative error below 2^-bits.

    `v` is given as its binary mantissa and exponent, so that it can be the key of a cache.
    """

    def __init__(self, K: int, v: tuple[int, int], bits: int, orders: int) -> None:
        self.K, self.k, self.error = K, (K + 1) // 2, arb((1, -bits))
        # The rule divides by √v, so a v near 0 is moved by an amount that counts as an error.
        self.v = arb(v) if abs(arb(v)) > self.error else arb((-1, -bits))
        self.moved = abs(self.v - arb(v)).abs_upper() if self.v != arb(v) else arb(0)
        # Each derivative in μ divides by √v.
        per_order = 2 - min(log10(self.v), 0) * math.log(10) / 2
        self.nats = bits * math.log(2) + _SHARED**2 / 2 + orders * per_order + K / 4 + 5
        with np.errstate(all="ignore"):
            step, count = _rule(K, np.array(float(self.v)), self.nats, _SHARED)
        if not count * self.nats <= _MOST_BALL_WORK:
            raise OutOfReachError(
                "A vote of such strongly correlated fields is too costly for so many digits",
                "lower alpha",
            )
        self.step, self.count = arb(float(step)), int(count)
        # Each product of complex balls can lose half a bit.
        self.bits = int(_BITS_PER_NAT * self.nats) + 2 * K + self.count // (1 + (self.v < 0)) + 24
        self.deviation = ((1 + K * self.v) / K).sqrt()
        self.width = (_SHARED * (abs(self.v) * (1 + self.k * self.v)).sqrt()).mid()
        self.near = min(self.width, (_NEAR * self.deviation).mid())
        self._lines: dict[int, _Line] = {}
        self._taylor: list[arb_poly] = []
        self._points: dict[tuple[int, int], tuple[Callable[[int], arb], arb, arb]] = {}

    def lower_tail(self, n: int, mu: arb, v_radius: arb) -> arb:
        """The n-th derivative of the vote at -|μ|, with the effect of the radii of μ and v."""
        mantissa, exponent = mu.mid().man_exp()
        key = (-abs(mantissa), exponent)
        with precision(self.bits + 2 * max(int(mantissa.bit_length() + exponent), 0)):
            if key not in self._points:
                derivative = self._derivatives(arb(key))
                # Each derivative multiplies a tail by less than this.
                rate = (_BALL_ORDERS - arb(key) / self.deviation) / self.deviation
                self._points[key] = derivative, derivative(0), rate.abs_upper()
            derivative, tail, rate = self._points[key]
            value = derivative(n) if n else tail
        spread = rate * (mu.rad() + rate * (v_radius + self.moved)) + self.error
        return value + tail * rate**n * spread * _UNIT_BALL

    def _derivatives(self, mu: arb) -> Callable[[int], arb]:
        """A function that gives the n-th derivative at `mu`, by the series or the nearest line."""
        if -mu < self.near:
            return lambda n: self._near_zero(n)(mu)
        # Lines serve the μ about 0, -2·width, -4·width and so on.
        index = int((0.5 - mu / (2 * self.width)).mid().floor().unique_fmpz())
        return self._line(index).derivatives(mu)

    def _line(self, index: int) -> _Line:
        """The line through the saddle point for μ = -2·index·width."""
        if index not in self._lines:
            centre = (-2 * index * self.width / (1 + self.k * self.v)).mid()
            self._lines[index] = _Line(self.K, self.v, centre, self.step, self.count)
        return self._lines[index]

    def _near_zero(self, n: int) -> arb_poly:
        """The Taylor polynomial of the n-th derivative about μ = 0.

        It is much the cheaper where a sharp student crowds the nodes of an average there.
        """
        if not self._taylor:
            line, coefficients = self._line(0), [arb(0.5)]
            negligible, scale = arb(-self.nats + _SHARED**2 / 2).exp(), 1 / line.root
            # The vote less 1/2 is odd in μ, so every other coefficient is 0.
            for column in itertools.islice(line.columns(), 1, None, 2):
                m = len(coefficients)
                coefficients += [(column.sum() * scale).real, arb(0)]
                scale /= self.v * (m + 1) * (m + 2)
                last = sum(
                    abs(c.mid()) * self.near**j for j, c in list(enumerate(coefficients))[-4:]
                )
                if m > 2 * _BALL_ORDERS and not last > negligible:
                    break
            self._taylor.append(arb_poly(coefficients))
        while len(self._taylor) <= n:
            self._taylor.append(self._taylor[-1].derivative())
        return self._taylor[n]


_family = lru_cache(maxsize=3)(_Family)
