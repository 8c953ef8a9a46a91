"""A root that Newton's map does not contract to, as that of (x - 1)² = 0.

Newton's steps then shrink by a constant ratio, which Aitken's extrapolation removes. A root is
believed once they have shrunk far past the digits asked for: those of (x - 1)² + 10⁻³⁰ never do.
"""

from collections.abc import Callable

from flint import arb

from replica.numerics.arithmetic.balls import log10
from replica.numerics.solvers.estimates import FalseRootError

Step = Callable[[list[arb], float], list[arb]]
"""Newton's step at a point, with errors below 10 to the minus this many digits."""

_PATIENCE = 12


def multiple_root(step_at: Step, x: list[arb], depth: float) -> list[arb]:
    """A point within 10^-`depth` of the root. Call it at a precision that holds that."""

    def size(step: list[arb]) -> float:
        return max(map(log10, step))

    def ahead(point: list[arb], step: list[arb]) -> list[arb]:
        return [(a - s).mid() for a, s in zip(point, step, strict=True)]

    step, least, stalls = step_at(x, 10), 0.0, 0
    while (length := size(step)) > -depth - 2:
        stalls, least = (0, length) if length < least - 0.02 else (stalls + 1, least)
        if stalls > _PATIENCE or length > 0:
            raise FalseRootError
        digits = min(max(-2.5 * length, 0), depth) + 10
        x = ahead(x, step)
        before, step = step, step_at(x, digits)
        ratios = [(s / b).mid() for s, b in zip(step, before, strict=True)]
        if any(0.2 < ratio < 0.98 for ratio in ratios):
            leaps = [s / (1 - r) if 0 < r < 0.98 else s for s, r in zip(step, ratios, strict=True)]
            there = step_at(trial := ahead(x, leaps), digits)
            if size(there) < size(step):
                x, step = trial, there
    # Steps are also tiny for exp(-10³⁰⁰·x), or where all cancels. Beside a root they lead back.
    away = depth // 3
    beside = [(a + arb(10) ** -away / (k + 1.37)).mid() for k, a in enumerate(x)]
    if not -away - 3 < size(step_at(beside, away + 10)) < -away + 1:
        raise FalseRootError
    return x
