"""Values of `UnequalVotes`: an average over the means of three correlated fields.

The three means share one grid. Given the part z that the fields have in common, the vote is
linear in each unit's probability, so its values on the whole grid are matrix products. Every
argument enters through Gaussian weights alone, which makes derivatives cheap.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import pairwise, product

import numpy as np
import sympy as sp
from scipy.special import eval_hermitenorm, eval_laguerre, ndtr

Array = np.ndarray

_ORDER = 3
_FIRST_STEP, _REFINEMENT, _MOST_GRIDS = 0.23, 1.13, 3
# A refinement gains about a digit, so the finer grid is at least this much better than the coarser.
_GAIN = 5
_NATS = 36.0
# The grid must resolve the spread of the means, and grows as 1/√across in each direction.
_NARROWEST = 0.02
_MOST_MEANS, _MOST_SHARED = 260, 120
# A smaller vote is rounding noise, and adds nothing to an average.
_NEGLIGIBLE = 1e-18


def on_floats(
    integrand: sp.Lambda, error: float, i: int, j: int, k: int, *arguments: Array
) -> tuple[Array, Array]:
    """NaN where two grids do not agree to the relative `error`."""
    values = np.vectorize(lambda *at: _settled(integrand, error, *at)[i, j, k], otypes=[float])
    return values(*arguments), np.zeros(np.shape(arguments[0]))


@lru_cache(maxsize=512)
def _settled(integrand: sp.Lambda, error: float, across: float, along: float, v: float) -> Array:
    """All derivatives through the third, once the value and its slopes have converged."""
    previous = failed = np.full((_ORDER + 1,) * 3, np.nan)
    if not (_NARROWEST <= across <= along < math.inf and -1 < 3 * v < 0):
        return failed
    for attempt in range(_MOST_GRIDS):
        means, widths = _grid(across, along, _REFINEMENT**-attempt)
        shared = _shared(v, _NATS + 2 * attempt)
        if len(means) > _MOST_MEANS or len(shared) > _MOST_SHARED:
            break
        order = _ORDER if attempt else 1
        with np.errstate(all="ignore"):
            found = _derivatives(integrand, order, across, along, v, means, widths, shared)
        # Slopes are taken in the logarithms of the arguments, since one may pass through zero.
        watched, units = ([0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]), [1, across, along, v]
        if np.abs((found - previous)[watched] * units).max() <= _GAIN * error * found[0, 0, 0]:
            return found
        previous = found
    return failed


def _grid(across: float, along: float, scale: float) -> tuple[Array, Array]:
    """Even where a unit is undecided, and geometric beyond, where only the weight changes."""
    step = scale * min(_FIRST_STEP, 0.6 * math.sqrt(across))
    reach = math.sqrt(2 * _NATS * (2 * across + along) / 3)
    count = math.ceil(min(reach, 2 * math.asinh(10 * reach)) / step)
    u = step * (np.arange(min(count, _MOST_MEANS)) + 0.5)
    u = u[u + np.sinh(u / 2) / 10 < reach]
    u = np.concatenate([-u[::-1], u])
    return u + np.sinh(u / 2) / 10, step * (1 + np.cosh(u / 2) / 20)


def _shared(v: float, nats: float) -> Array:
    """Half the nodes of z, as in `majority_values`; the rest give complex conjugates."""
    step = 2 * math.pi / math.sqrt(2 * (nats + 6) * (1 - 3 * v))
    count = math.ceil(math.sqrt(2 * (nats + 6) / (1 + 3 * v)) / step)
    return step * (np.arange(min(count, _MOST_SHARED + 1)) + 0.5)


def _votes(order: int, v: float, means: Array, z: Array) -> Array:
    """Z and its derivatives in v, at the triples of `_triples`."""
    yes = ndtr(means[:, None] + 1j * math.sqrt(-v) * z)
    density = 4 * z[0] * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    weights = np.array([density * _in_variance(n, z, v) for n in range(order + 1)])[:, None]
    blocks = []
    for middle in range(len(means) // 2):
        both = yes[: middle + 1] * yes[middle]
        one = weights * (yes[: middle + 1] + yes[middle] - 2 * both)
        # The real part of a complex product is a real product of interleaved parts.
        decided = one.view(float) @ yes[middle:].conj().view(float).T
        block = decided + (weights * both.real).sum(axis=-1, keepdims=True)
        blocks.append(block.reshape(order + 1, -1))
    return np.concatenate(blocks, axis=1)


@lru_cache(maxsize=4)
def _triples(size: int) -> tuple[Array, Array]:
    """Ascending indices whose middle one is in the lower half, and how many each stands for."""
    blocks = [np.mgrid[: j + 1, j : j + 1, j:size].reshape(3, -1) for j in range(size // 2)]
    indices = np.concatenate(blocks, axis=1, dtype=np.int16)
    return indices, np.array([12.0, 6.0, 2.0])[(np.diff(indices, axis=0) == 0).sum(axis=0)]


def _in_variance(n: int, z: Array, variance: float) -> Array:
    """The n-th derivative of a Gaussian density in its variance, over that density."""
    return eval_hermitenorm(2 * n, z) / (2 * variance) ** n


def _derivatives(
    integrand: sp.Lambda,
    order: int,
    across: float,
    along: float,
    v: float,
    means: Array,
    widths: Array,
    shared: Array,
) -> Array:
    indices, copies = _triples(len(means))
    a, b, c = means[indices]
    radial = ((a - b) ** 2 + (b - c) ** 2 + (a - c) ** 2) / (6 * across)
    axial = (a + b + c) / math.sqrt(3 * along)
    exponent, votes = radial + axial**2 / 2, _votes(order, v, means, shared)
    kept = np.flatnonzero(~((exponent > _NATS + 6) | (votes[0] < _NEGLIGIBLE)))
    radial, axial = radial[kept], axial[kept]
    weight = copies[kept] * widths[indices[:, kept]].prod(axis=0) * np.exp(-exponent[kept])
    weight /= across * math.sqrt(along * (2 * math.pi) ** 3)
    counts = range(order + 1)
    in_across = [eval_laguerre(n, radial) * math.factorial(n) / (-across) ** n for n in counts]
    in_along = [weight * _in_variance(n, axial, along) for n in counts]
    in_v = _chain_rule(integrand, order)(*votes[:, kept])
    found = np.full((_ORDER + 1,) * 3, np.nan)
    for i, j, k in product(counts, repeat=3):
        if i + j + k <= order:
            found[i, j, k] = (in_across[i] * in_along[j] * in_v[k]).sum()
    return found


@cache
def _chain_rule(integrand: sp.Lambda, order: int) -> Callable[..., list[Array]]:
    """The derivatives of the integrand in v, from those of Z."""
    jet = sp.symbols(f"Z:{order + 1}")
    terms = [integrand(jet[0])]
    for _ in range(order):
        terms.append(sp.Add(*(terms[-1].diff(a) * b for a, b in pairwise(jet))))
    return sp.lambdify(jet, terms, "numpy", cse=True)
