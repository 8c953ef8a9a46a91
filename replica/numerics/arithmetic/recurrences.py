"""Exponentials, Gaussian densities and Gaussian tails at evenly spaced points, in Arb.

At high precision an exponential costs many multiplications. On an even grid the ratios of
neighbouring values form a geometric progression, so each value follows from the last by one or two.
"""

import math

import numpy as np
from flint import arb, arb_poly, ctx

# Below this precision, or this number of points, a recurrence does not repay its start.
_LEAST_BITS, _LEAST_POINTS = 320, 32
# The series in `tails` is short only while the step times the farthest point is below this.
_WIDEST = 2


_exp = np.frompyfunc(arb.exp, 1, 1)


def spacing_of(x: np.ndarray) -> arb | None:
    """The step of exact, evenly spaced points that rise from zero or above.

    It is None for any other points, and where a recurrence would not pay.
    """
    if ctx.prec < _LEAST_BITS or np.ndim(x) != 1 or len(x) < _LEAST_POINTS or not x[0] >= 0:
        return None
    step = x[1] - x[0]
    return step if 0 < step * (1 + x[-1]) < _WIDEST and (np.diff(x) == step).all() else None


def densities(x: np.ndarray, scale: arb | np.ndarray | int = 1) -> np.ndarray:
    """The values scale·φ(x), for points that are evenly spaced along the first axis.

    With the step h, φ(x + h)/φ(x) = exp(-h·(x + h/2)), and each such ratio is exp(-h²) times the
    last. One running product gives the ratios, and a second the values.
    """
    step = x[1] - x[0]
    ratios = np.full(x.shape, _exp(-step * step), dtype=object)
    ratios[1] = _exp(-step * (x[0] + step / 2))
    ratios[1:] = np.multiply.accumulate(ratios[1:])
    ratios[0] = _exp(x[0] * x[0] * -0.5) * (2 * arb.pi()).rsqrt() * scale
    return np.multiply.accumulate(ratios)


def exponentials(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The matrix exp(a_i·b_j), with one exponential for each distinct step along `a` or `b`.

    Each row is the one before times exp(step·b), so equal steps share their exponentials. The
    recurrence runs along `a` if fewer than half of its steps are distinct, and otherwise along `b`.
    """
    steps, which = _steps(a)
    if 2 * len(steps) < len(a):
        return np.multiply.accumulate(_exp(np.multiply.outer(steps, b))[which])
    steps, which = _steps(b)
    return np.multiply.accumulate(_exp(np.multiply.outer(a, steps))[:, which], axis=1)


def _steps(x: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Balls that hold the first point and each step after it, and which of them holds each.

    Steps that differ only by rounding share one ball, which holds them all.
    """
    found: list[arb] = []
    which, nearest = [], dict[float, int]()
    for step in np.diff(x, prepend=arb(0)):
        k = nearest.setdefault(float(step), len(found))
        if k < len(found) and found[k].overlaps(step):
            found[k] = found[k].union(step)
        else:
            k = len(found)
            found.append(step)
        which.append(k)
    return np.array(found, dtype=object), which


def tails(x: np.ndarray, step: arb) -> np.ndarray:
    """The Gaussian tail H at evenly spaced points, summed from the far end inwards.

    H(x) - H(x + step) = φ(x)·∫exp(-x s - s²/2) ds, from 0 to step. That integral is one series in x
    for all points, whose few bits make it cheap to sum.
    """
    reach, count = step * x[-1], 2
    # By Stirling's formula, until the first term left out, reach^count/count!, is below the
    # precision.
    while count * math.log2(count / (math.e * float(reach))) < ctx.prec:
        count += 2
    # The moments of exp(-s²/2) over the step, downwards from two that are known only roughly.
    # Integration by parts gives the recurrence, and each step down divides the error by k + 1.
    top, edge = 2 * count, (-step * step / 2).exp()
    moments = {k: step ** (k + 1) * arb(0, 1) for k in (top, top + 1)}
    for k in reversed(range(top)):
        moments[k] = (step ** (k + 1) * edge + moments[k + 2]) / (k + 1)
    series = arb_poly([(-1) ** k * moments[k] / arb.fac_ui(k) for k in range(count)])
    rest = step * reach**count / arb.fac_ui(count) * arb(0, 1)
    slabs = densities(x) * (np.array(list(map(series, x))) + rest)
    # The last entry is the whole tail beyond the grid. All are positive, so no sum cancels.
    slabs[-1] = (x[-1] * arb(2).rsqrt()).erfc() / 2
    return np.add.accumulate(slabs[::-1])[::-1]
