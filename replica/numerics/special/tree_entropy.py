"""The entropy of a tree's label: an average over the means of K independent fields.

On a fixed grid of means the entropy is a table that never changes, and the variance enters through
the weights alone. Far from zero a unit's vote is certain, so one node stands for all such means.
Each value is found on two grids, whose difference is its error.

A *tree* has K hidden units on separate inputs, and answers with the majority or the parity of their
*votes*, the signs of their fields. A field of mean m has the mean vote e = erf(m/√2). The mean
answer M is a polynomial in the e, whose coefficients are the *spectrum*. A *jet* is a list of
Taylor coefficients in the variance A. The weights are even, so grids hold only positive means.
"""

import math
from collections import Counter, defaultdict
from functools import cache, lru_cache
from itertools import combinations, combinations_with_replacement, product

import numpy as np
import sympy as sp
from flint import arb, arb_mat, arb_poly
from scipy.special import erf, eval_hermitenorm, roots_hermitenorm
from sympy.polys.ring_series import rs_mul
from sympy.polys.rings import PolyElement
from sympy.printing.latex import LatexPrinter

from replica.errors import OutOfReachError
from replica.numerics.arithmetic.balls import precision
from replica.numerics.arithmetic.limits import UNIT_ROUNDOFF
from replica.numerics.solvers.problem import as_ball
from replica.numerics.special.majority import walsh
from replica.symbolic.functions import Special

# The relative error that is allowed for in a value in floats.
_FLOAT_ERROR = 5e-14
# The value and its first four derivatives are computed together.
_ORDERS = 5
# Outside this range of variances the value in floats is NaN, which turns a search back.
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-40, 1e40
# Below this variance the fixed grid is too coarse for the weight, and a grid is scaled to it.
_NARROW = 0.16
# The steps of the two fixed grids in floats, for each number of units.
_STEPS = {2: (0.21, 0.18), 3: (0.24, 0.21), 4: (0.24, 0.21), 5: (0.27, 0.24)}
SIZES = tuple(_STEPS)
# Beyond this mean, a unit's vote is certain to double precision.
_CERTAIN = 7.9
# A refinement gains about a digit, so the finer grid is at least this much better than the coarser.
_GAIN = 5
# The steps, the certain mean and the precision of the fixed grids in Arb, for about 20 digits.
_BALL_STEPS, _BALL_CERTAIN, _BITS = (0.14, 0.13), 9.9, 126
# The steps and the reach of the scaled grids in Arb, in standard deviations.
_SCALED_STEPS, _SCALED_REACH = (0.52, 0.48), 11.5
# Below this variance, Arb sums Taylor's series.
_TINY = 1e-4
# That series has at most so many terms, and stops at one below this times A times the sum.
_TERMS, _SERIES_TOLERANCE = 8, 1e-20
# The largest double below 1, at which ln(1 - x) is still finite.
_BELOW_ONE = 1 - UNIT_ROUNDOFF
# The positive nodes of the coarse and the fine Gauss–Hermite rule.
_HERMITE_NODES = (10, 12)
# The rows of a table that are computed at once.
_ROWS = 8


Array = np.ndarray
Spectrum = tuple[sp.Rational, ...]
"""The Walsh coefficients of the answer, by degree: one more than there are units."""


class TreeEntropy(Special):
    """TreeEntropy(K, 0, A) is the mean entropy of the majority of K independent unit fields,
    whose means are Gaussian with the variance A. TreeEntropy(K, n, A) is its n-th derivative."""

    nargs = 3
    indices = 2
    float_error = _FLOAT_ERROR
    parity = False
    letter = "S"

    @property
    def legend(self) -> str:  # type: ignore[override]
        event = "an even number" if self.parity else "a minority"
        return (
            rf"${self.letter}_K(x)$ is the mean of $-Z \ln Z - (1 - Z) \ln (1 - Z)$, where $Z$ "
            rf"is the probability that {event} of $K$ independent Gaussian fields of variance 1 "
            r"are negative. Their means are independent Gaussians about zero, of variance $x$. "
            rf"${self.letter}_K^{{(n)}}$ is its $n$-th derivative."
        )

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        return self._typeset(printer, self.args[0], self.args[1:2], exp)

    @classmethod
    def eval(cls, K: sp.Expr, n: sp.Expr, A: sp.Expr) -> sp.Expr | None:
        return _tree_derivative(_spectrum(int(K), cls.parity), int(n)) if A == 0 else None

    def fdiff(self, argindex: int = 3) -> sp.Expr:
        if argindex < 3:
            raise sp.core.function.ArgumentIndexError(self, argindex)
        K, n, A = self.args
        return self.func(K, n + 1, A)

    @classmethod
    def on_floats(cls, K: int, n: int, A: Array) -> tuple[Array, Array]:
        """The values in floats; NaN where two grids do not agree to the relative `float_error`."""
        own = _spectrum(K, cls.parity)
        values = np.vectorize(lambda a: _converged(own, a, cls.float_error)[n], otypes=[float])
        return values(A), np.zeros(np.shape(A))

    @classmethod
    def on_balls(cls, K: int, n: int, A: Array) -> Array:
        """The values as balls, to about 20 digits whatever the working precision."""

        def value(a: arb) -> arb:
            if not a > 0:
                return arb("nan")
            if a < _TINY:
                return _by_series(cls, K, n, a)
            if K != 3 or cls.parity:
                raise OutOfReachError(
                    f"This tree of {K} units is computed in double precision, which does not give "
                    "so many digits here",
                    "move alpha away from a transition",
                )
            coarse, fine = _three_units(a.mid().man_exp())
            # The error is the grids' difference, and what the radius of A does to the value.
            return fine[n] + arb(0, 1) * (abs(fine[n] - coarse[n]) + 2 * abs(fine[n + 1]) * a.rad())

        return np.frompyfunc(value, 1, 1)(A)


class ParityEntropy(TreeEntropy):
    """The same for the parity of the fields' signs."""

    parity = True


@cache
def _spectrum(K: int, parity: bool) -> Spectrum:
    """The Walsh coefficients of the majority of K votes, or of their parity."""
    return tuple(walsh(K, degree, parity) for degree in range(K + 1))


@cache
def _tree_derivative(spectrum: Spectrum, n: int) -> sp.Expr:
    """The exact n-th derivative at A = 0.

    The entropy is ln 2 - Σ M^2j/2j(2j - 1) in the mean output M, which is a polynomial in the
    independent mean votes e = erf(m/√2).
    """
    if n == 0:
        return sp.log(2)
    units, *e = sp.ring(sp.symbols(f"e:{len(spectrum) - 1}"), sp.QQ)
    output = sum(
        weight * math.prod(some)
        for d, weight in enumerate(spectrum)
        if weight
        for some in combinations(e, d)
    )
    ring, x, c = sp.ring("x, c", sp.QQ)
    area = sum(x * (-(x**2) / 2) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(n))
    # The mean of each even power of e, in x = √A and c = 2/π.
    moments, power = [ring(1)], ring(1)
    for _ in range(n):
        power = rs_mul(power, c * area**2, x, 2 * n + 1)
        moments.append(ring({m: value * sp.factorial2(m[0] - 1) for m, value in power.items()}))
    # Each e is of order √A, so degrees above 2n are dropped. An odd power of any e averages to 0.
    # The units are alike, so monomials with the same exponents are gathered.
    shares: dict[tuple[int, ...], sp.Rational] = defaultdict(int)
    power = units(1)
    for j in range(1, 2 * n + 1):
        power = units({m: value for m, value in (power * output).items() if sum(m) <= 2 * n})
        for monomial, value in power.items():
            if j % 2 == 0 and not any(degree % 2 for degree in monomial):
                shares[tuple(sorted(monomial))] -= value / (j * (j - 1))
    total: PolyElement = ring(0) + sum(
        share * math.prod(moments[degree // 2] for degree in monomial)
        for monomial, share in shares.items()
    )
    return sp.factorial(n) * total.coeff_wrt(0, 2 * n).as_expr(sp.S.One, 2 / sp.pi)


@lru_cache(maxsize=512)
def _converged(spectrum: Spectrum, A: float, error: float) -> Array:
    """The entropy and its derivatives at one variance; NaN unless two grids agree to `error`."""
    if not _LEAST_VARIANCE < A < _MOST_VARIANCE:
        return np.full(_ORDERS, np.nan)
    if A < _NARROW:
        coarse, fine = (_scaled(spectrum, A, count) for count in _HERMITE_NODES)
    else:
        coarse, fine = (_fixed(spectrum, A, step) for step in _STEPS[len(spectrum) - 1])
    # Only the value and its slope are compared.
    agree = (abs(fine - coarse) <= _GAIN * error * abs(fine))[:2].all()
    return fine if agree else np.full(_ORDERS, np.nan)


def _scaled(spectrum: Spectrum, A: float, count: int) -> Array:
    """The entropy and its derivatives by a Gauss–Hermite rule with `count` positive nodes."""
    z, weights = (column[count:] for column in roots_hermitenorm(2 * count))
    # At small A the entropy is near ln 2, which is added last so that the derivatives keep their
    # digits.
    table = _table(spectrum, erf(z * math.sqrt(A / 2)), 0.0)
    found = _contracted(spectrum, table, _jets(z, weights / weights.sum(), A))
    return found + math.log(2) * (np.arange(_ORDERS) == 0)


def _fixed(spectrum: Spectrum, A: float, step: float) -> Array:
    """The entropy and its derivatives by the trapezoid rule on the fixed grid of this step."""
    means, table = _fixed_table(spectrum, step)
    z = means / math.sqrt(A)
    jets = _jets(z, step * np.exp(-z * z / 2) * math.sqrt(2 / (math.pi * A)), A)
    # The last node, for all certain votes, gets the weight that is left of the total 1.
    rest = (np.arange(_ORDERS) == 0) - jets.sum(axis=1)
    return _contracted(spectrum, table, np.column_stack([jets, rest]))


@cache
def _fixed_table(spectrum: Spectrum, step: float) -> tuple[Array, Array]:
    """The positive means of a fixed grid, and the table of the entropy on it."""
    means = np.arange(step / 2, _CERTAIN, step)
    return means, _table(spectrum, np.append(erf(means / math.sqrt(2)), 1.0), math.log(2))


def _jets(z: Array, weights: Array, A: float) -> Array:
    """The Taylor coefficients of Gaussian weights in their variance."""
    orders = range(_ORDERS)
    rates = [eval_hermitenorm(2 * n, z) / ((2 * A) ** n * math.factorial(n)) for n in orders]
    return weights * np.array(rates)


@cache
def _groups(nodes: int, units: int) -> tuple[Array, Array]:
    """The ways to put so many units on the nodes, and the number of orderings of each."""
    groups = list(combinations_with_replacement(range(nodes), units))
    return np.array(groups).T, np.array([_orderings(group) for group in groups])


def _orderings(group: tuple[int, ...]) -> int:
    """The number of distinct orderings of a group of nodes."""
    return math.factorial(len(group)) // math.prod(map(math.factorial, Counter(group).values()))


def _table(spectrum: Spectrum, votes: Array, offset: float) -> Array:
    """The entropy less ln 2, plus `offset`, averaged over the signs of the mean `votes`.

    The units are split in two groups, whose placements on the nodes index the rows and the columns.
    """

    def symmetric_sums(units: int) -> Array:
        """The elementary symmetric polynomials of some votes: by signs, placement and degree."""
        signed = np.array(list(product((1, -1), repeat=units))).T[:, :, None]
        sums = [np.ones((2**units, 1))]
        for e in signed * votes[_groups(len(votes), units)[0]][:, None]:
            sums = [a + e * b for a, b in zip([*sums, 0], [0, *sums], strict=True)]
        return np.stack(np.broadcast_arrays(*sums), axis=-1)

    K = len(spectrum) - 1
    # Reversing all votes changes no entropy, so the first stays positive.
    left, right = symmetric_sums(K // 2)[: 2 ** (K // 2 - 1)], symmetric_sums(K - K // 2)
    # That of degree d in all votes is a sum of products of the two groups' own, whose degrees add
    # to d. So the mean answer is a matrix product.
    degrees = np.add.outer(np.arange(left.shape[-1]), np.arange(right.shape[-1]))
    left = left @ np.array(spectrum, dtype=float)[degrees]
    table = np.zeros((left.shape[1], right.shape[1]))
    for start, a, b in product(range(0, len(table), _ROWS), left, right):
        mean = np.minimum(abs(a[start : start + _ROWS] @ b.T), 1)
        if mean.max() < 0.5:
            # The two logarithms below would cancel.
            known = mean * np.arctanh(mean) + np.log1p(-mean * mean) / 2
        else:
            doubt = (1 - mean) * np.log1p(-np.minimum(mean, _BELOW_ONE))
            known = ((1 + mean) * np.log1p(mean) + doubt) / 2
        table[start : start + _ROWS] += offset - known
    return table / (len(left) * len(right))


def _contracted(spectrum: Spectrum, table: Array, jets: Array) -> Array:
    """The average of a table and its derivatives, from the Taylor coefficients of the weights."""

    def of_groups(units: int) -> Array:
        """The jet of the weight of each placement of a group: the product of its units' jets."""
        (first, *others), orderings = _groups(jets.shape[1], units)
        total = jets[:, first] * orderings
        for factor in (jets[:, nodes] for nodes in others):
            total = np.array([(total[: n + 1] * factor[n::-1]).sum(0) for n in range(_ORDERS)])
        return total

    K = len(spectrum) - 1
    pairs = of_groups(K // 2) @ table @ of_groups(K - K // 2).T
    return np.array([math.factorial(n) * pairs[n::-1].trace() for n in range(_ORDERS)])


def _by_series(entropy: type[TreeEntropy], K: int, n: int, A: arb) -> arb:
    """The n-th derivative by Taylor's series about A = 0.

    The last term is taken to bound the rest, as the terms fall a thousandfold.
    """
    total = arb(0)
    for j in range(_TERMS):
        term = as_ball(entropy(K, n + j, 0)) * A**j / math.factorial(j)
        total += term
        if abs(term) < _SERIES_TOLERANCE * A * abs(total):
            break
    return total + term * arb(0, 1)


@lru_cache(maxsize=16)
def _three_units(variance: tuple[int, int]) -> list[list[arb]]:
    """The entropy of three units and its derivatives in Arb, on a coarse grid and on a fine one."""
    A = arb(variance)
    # The n-th derivative of a narrow weight cancels to a part in Aⁿ.
    bits = _BITS + _ORDERS * max(-(int(variance[0]).bit_length() + int(variance[1])), 0)
    with precision(bits):
        if A < _NARROW / 2:
            grids = [
                (A.sqrt() * step, math.ceil(_SCALED_REACH / step), bits) for step in _SCALED_STEPS
            ]
        else:
            grids = [(arb(step), math.ceil(_BALL_CERTAIN / step), _BITS) for step in _BALL_STEPS]
        return [_on_grid(A, step.mid(), *rest) for step, *rest in grids]


def _on_grid(A: arb, step: arb, count: int, bits: int) -> list[arb]:
    """The entropy of three units and its derivatives in Arb, by the trapezoid rule."""
    rows = []
    for j in range(count):
        z = step * (j + 0.5) / A.sqrt()
        weight = step * (-z * z / 2).exp() * (2 / (arb.pi() * A)).sqrt()
        hermite = ((z / arb(2).sqrt()).hermite_h(2 * n) / (4 * A) ** n for n in range(_ORDERS + 1))
        rows.append([weight * h / math.factorial(n) for n, h in enumerate(hermite)])
    # The last node, for all certain votes, gets the weight that is left of the total 1.
    rows.append([int(n == 0) - sum(column) for n, column in enumerate(zip(*rows, strict=True))])
    weights = list(map(arb_poly, rows))
    inner = (_ball_table(step.man_exp(), count, bits) * arb_mat(rows)).tolist()
    pairs = combinations_with_replacement(weights, 2)
    total: arb_poly = sum(a * b * arb_poly(row) for (a, b), row in zip(pairs, inner, strict=True))
    return [total[n] * math.factorial(n) for n in range(_ORDERS + 1)]


@lru_cache(maxsize=6)
def _ball_table(step: tuple[int, int], count: int, bits: int) -> arb_mat:
    """The entropy of ascending triples of nodes, with a row for each pair of the first two."""
    with precision(bits):
        yes = [(arb(step) * -(j + 0.5) / arb(2).sqrt()).erfc() / 2 for j in range(count)]
        yes.append(arb(1))
        table = arb_mat(math.comb(count + 2, 2), count + 1)
        for row, (i, j) in enumerate(combinations_with_replacement(range(count + 1), 2)):
            _fill(table, row, yes, i, j)
        return table


def _fill(table: arb_mat, row: int, yes: list[arb], i: int, j: int) -> None:
    """Fills the row of the table in which the first two units are at the nodes i and j."""
    # For each sign of the second mean: that both units vote yes, and that they split.
    cases = [(yes[i] * p, yes[i] + p - 2 * yes[i] * p) for p in (yes[j], 1 - yes[j])]
    for k in range(j, len(yes)):
        total = arb(0)
        for both, split in cases:
            decided = split * yes[k]
            for Z in (both + decided, both + split - decided):
                rest = 1 - Z
                if Z > 0 and rest > 0:
                    total -= Z * Z.log() + rest * rest.log()
        # The orderings of the triple, over the four choices of signs that were summed.
        table[row, k] = total * ((6, 3, 1)[(i == j) + (j == k)] / 4)
