"""Values of `UnequalVotes`: an average over the means of K correlated fields.

The means share one grid, and only ascending choices are visited. Given the part z that the fields
have in common, the units below the middle one and those above it vote independently, so the
values on the whole grid are matrix products. Every argument enters through Gaussian weights
alone, which makes derivatives cheap.

Z is the probability that most of the fields are positive, given their means. The means have the
variance `along` in the direction (1, …, 1), and `across` in the others. The fields' covariance v is
negative, so their common part √v·z is imaginary. A *choice* puts each unit on a node of the grid,
and a *side* is the K//2 units below the middle one, or above it. n *nats* are a factor exp(-n).
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import combinations_with_replacement, pairwise, product

import numpy as np
import sympy as sp
from scipy.special import eval_genlaguerre, eval_hermitenorm, factorial, ndtr

# The highest total order of the derivatives.
_ORDER = 3
# The complex zeros of the vote let the error fall only as exp(-_RATE/√step).
_RATE = 14
# The step must also resolve the weight: it is at most this times √(across/nats).
_GAUSSIAN_STEP = 3.6
# The factor between the steps of successive grids, and how many are tried.
_REFINEMENT, _MOST_GRIDS = 1.13, 4
# A refinement gains about a digit, so the finer grid is at least this much better than the coarser.
_GAIN = 5
# The grids reach this many e-folds further than the error asks, as a margin.
_SPARE_NATS = 6.8
# The grid must resolve the spread of the means, and grows as 1/√across in each direction.
_NARROWEST = 0.02
# The limits on the nodes of one mean, on the ascending choices of K, and on the nodes of z.
_MOST_MEANS, _MOST_CHOICES, _MOST_SHARED = 260, 2 * 10**7, 120
# A smaller vote is rounding noise, and adds nothing to an average.
_NEGLIGIBLE = 1e-18


Array = np.ndarray


def on_floats(
    K: int, integrand: sp.Lambda, error: float, i: int, j: int, k: int, *arguments: Array
) -> tuple[Array, Array]:
    """The derivative of orders (i, j, k), as a mantissa and an exponent.

    It is NaN where no two grids agree to the relative `error`.
    """
    values = np.vectorize(lambda *at: _converged(K, integrand, error, *at)[i, j, k], otypes=[float])
    return values(*arguments), np.zeros(np.shape(arguments[0]))


@lru_cache(maxsize=512)
def _converged(
    K: int, integrand: sp.Lambda, error: float, across: float, along: float, v: float
) -> Array:
    """All derivatives through the third, once the value and its slopes have converged."""
    previous = failed = np.full((_ORDER + 1,) * 3, np.nan)
    if not (_NARROWEST <= across <= along < math.inf and -1 < K * v < 0):
        return failed
    nats = _SPARE_NATS - math.log(error)
    step = min((_RATE / math.log(error)) ** 2, _GAUSSIAN_STEP * math.sqrt(across / nats))
    # ((K - 1)·across + along)/K is the variance of a single mean.
    reach = math.sqrt(2 * nats * ((K - 1) * across + along) / K)
    for attempt in range(_MOST_GRIDS):
        means, widths = _grid(step * _REFINEMENT**-attempt, reach)
        shared = _shared(K * v, nats + 2 * attempt)
        choices = math.comb(len(means) + K - 1, K)
        if len(means) > _MOST_MEANS or choices > _MOST_CHOICES or len(shared) > _MOST_SHARED:
            break
        # The first grid is only compared with, and needs no higher derivatives.
        order = _ORDER if attempt else 1
        with np.errstate(all="ignore"):
            blocks = _blocks(K, order, (across, along, v), means, widths, shared, nats + 6)
            found = sum(_derivatives(K, integrand, across, along, *block) for block in blocks)
        assert isinstance(found, np.ndarray)
        # Slopes are taken in the logarithms of the arguments, since one may pass through zero.
        compared, units = ([0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]), [1, across, along, v]
        if np.abs((found - previous)[compared] * units).max() <= _GAIN * error * found[0, 0, 0]:
            return found
        previous = found
    return failed


def _grid(step: float, reach: float) -> tuple[Array, Array]:
    """The nodes and the weights of the trapezoid rule for one mean, in a stretched variable.

    The nodes are even where a unit is undecided, and geometric beyond, where only the weight
    changes.
    """
    count = math.ceil(min(reach, 2 * math.asinh(10 * reach)) / step)
    u = step * (np.arange(min(count, _MOST_MEANS)) + 0.5)
    u = u[u + np.sinh(u / 2) / 10 < reach]
    u = np.concatenate([-u[::-1], u])
    return u + np.sinh(u / 2) / 10, step * (1 + np.cosh(u / 2) / 20)


def _shared(total: float, nats: float) -> Array:
    """The positive nodes of z, as in `majority_values`; the rest give complex conjugates."""
    step = 2 * math.pi / math.sqrt(2 * (nats + 6) * (1 - total))
    count = math.ceil(math.sqrt(2 * (nats + 6) / (1 + total)) / step)
    return step * (np.arange(min(count, _MOST_SHARED + 1)) + 0.5)


@lru_cache(maxsize=16)
def _sides(size: int, units: int) -> tuple[Array, Array]:
    """The ascending choices of `units` nodes, and how many orderings of each are the same.

    The second is the product of the factorials of the nodes' multiplicities.
    """
    chosen = np.array(list(combinations_with_replacement(range(size), units)))
    earlier = np.tril(chosen[:, :, None] == chosen[:, None, :]).sum(axis=-1)
    return chosen, earlier.prod(axis=-1)


def _at_least(yes: Array) -> Array:
    """The probabilities that at least 0, 1, … of some units vote +1.

    `yes` is indexed by [choice, unit, z], and the result by [count, choice, z].
    """
    chances = np.zeros((yes.shape[1] + 1, *yes[:, 0].shape), complex)
    chances[0] = 1
    for unit in yes.transpose(1, 0, 2):
        chances[1:] += unit * (chances[:-1] - chances[1:])
    return chances


def _blocks(
    K: int,
    order: int,
    spreads: tuple[float, float, float],
    means: Array,
    widths: Array,
    z: Array,
    nats: float,
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """The points of the grid, in a block for each middle mean below 0.

    A block holds Z with its derivatives in v, the radial and axial coordinates, and the weight.
    Reversing all means turns Z into 1 - Z, which gives the other half of the grid.
    """
    (across, along, v), side = spreads, K // 2
    yes = ndtr(means[:, None] + 1j * math.sqrt(-v) * z)
    density = 4 * z[0] * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    weights = np.array([density * _in_variance(n, z, v) for n in range(order + 1)])
    chosen, repeats = _sides(len(means), side)
    tails, sizes = _at_least(yes[chosen]), widths[chosen].prod(axis=-1) / repeats
    # Means further out have no weight, whatever the others are.
    near = (means[chosen] ** 2).sum(axis=-1) < 2 * nats * (across + (along - across) * side / K)
    for middle in range(len(means) // 2):
        low, high = near & (chosen[:, -1] <= middle), near & (chosen[:, 0] >= middle)
        if not (low.any() and high.any()):
            continue
        below, above = (means[chosen[rows]] - means[middle] for rows in (low, high))
        total = np.add.outer(below.sum(axis=-1), above.sum(axis=-1))
        squares = np.add.outer((below**2).sum(axis=-1), (above**2).sum(axis=-1))
        radial = (squares - total**2 / K) / (2 * across)
        axial = (total + K * means[middle]) / math.sqrt(K * along)
        exponent = radial + axial**2 / 2

        # The chances that exactly n of the lower side and the middle unit vote +1. Each is paired
        # with the chance that enough of the upper side do, and summed over z.
        exactly = -np.diff(tails[:, low], axis=0, append=0)
        with_middle = exactly * yes[middle]
        with_middle[:-1] += exactly[1:] * (1 - yes[middle])
        left = weights[:, None, None] * with_middle.transpose(1, 0, 2)
        right = tails[::-1, high].transpose(1, 0, 2).conj()
        # The real part of a complex product is a real product of interleaved parts.
        left, right = (np.ascontiguousarray(part).view(float) for part in (left, right))
        votes = left.reshape((order + 1) * len(below), -1) @ right.reshape(len(above), -1).T
        votes = votes.reshape(order + 1, -1)

        kept = np.flatnonzero(~((exponent.ravel() > nats) | (votes[0] < _NEGLIGIBLE)))
        row, column = np.divmod(kept, len(above))
        a, b = np.arange(side + 1)[:, None], np.arange(side + 1)
        # The orderings of the K means, twice for the mirror image. If a lower and b upper units
        # share the middle node, one group of a + b + 1 replaces the two that `repeats` counted.
        copies = 2 * factorial(K) * factorial(a) * factorial(b) / factorial(a + b + 1)
        weight = copies[(below == 0).sum(axis=-1)[row], (above == 0).sum(axis=-1)[column]]
        weight *= sizes[low][row] * sizes[high][column] * np.exp(-exponent.ravel()[kept])
        weight *= widths[middle] / (across**side * math.sqrt(along * (2 * math.pi) ** K))
        yield votes[:, kept], radial.ravel()[kept], axial.ravel()[kept], weight


def _in_variance(n: int, z: Array, variance: float) -> Array:
    """The n-th derivative of a Gaussian density in its variance, over that density."""
    return eval_hermitenorm(2 * n, z) / (2 * variance) ** n


def _derivatives(
    K: int,
    integrand: sp.Lambda,
    across: float,
    along: float,
    votes: Array,
    radial: Array,
    axial: Array,
    weight: Array,
) -> Array:
    """One block's share of the average's derivatives, indexed by their three orders.

    `across` and `along` enter only the Gaussian weight. Its derivatives are itself times a Laguerre
    polynomial in the radial coordinate, and a Hermite polynomial in the axial one. Only v enters Z.
    """
    counts = range(len(votes))
    in_across = np.array(
        [eval_genlaguerre(n, K // 2 - 1, radial) * factorial(n) / (-across) ** n for n in counts]
    )
    in_along = [weight * _in_variance(n, axial, along) for n in counts]
    in_v = _chain_rule(integrand, counts[-1])(*votes)
    found = np.full((_ORDER + 1,) * 3, np.nan)
    for j, k in product(counts, repeat=2):
        if (left := len(counts) - j - k) > 0:
            found[:left, j, k] = in_across[:left] @ (in_along[j] * in_v[k])
    return found


@cache
def _chain_rule(integrand: sp.Lambda, order: int) -> Callable[..., list[Array]]:
    """A function that gives the derivatives of the integrand in v, from those of Z."""
    jet = sp.symbols(f"Z:{order + 1}")
    terms = [integrand(jet[0])]
    for _ in range(order):
        terms.append(sp.Add(*(terms[-1].diff(a) * b for a, b in pairwise(jet))))
    return sp.lambdify(jet, terms, "numpy", cse=True)
