"""Proves that equations have exactly one root in a box, and encloses the values reported at it.

The root is first refined numerically. A small box about it is then mapped by the operator of
Krawczyk (1969); if the image lies strictly inside the box, the root exists and is unique there
(Moore 1977). The outputs are evaluated on that image, and the precision rises until they are narrow
enough.
"""

import math
from collections.abc import Container, Iterable

from flint import arb, arb_mat

from replica.errors import PrecisionError
from replica.numerics.arithmetic.balls import log10, precision, raw
from replica.numerics.arithmetic.limits import BITS_PER_DIGIT
from replica.numerics.graph.lowering import Lowering
from replica.numerics.proofs.enclosing import CloseKinksError, Enclosing, unproved
from replica.numerics.solvers.problem import Known, RootProblem
from replica.numerics.solvers.refinement import Refinement
from replica.results.value import Value

# A proof of more digits than this is refused, for its cost.
MAX_DIGITS = 200
# The root is refined to at least the first so many digits, to lie well in its box, plus the second.
_LEAST_DIGITS, _SPARE = 14, 8
# The radius of the first box, in the unbounded coordinates.
_BOX = 1e-12
# The precision of the trial run that refuses what no proof covers.
_DEEP_BITS = 128
# Enough to tell apart two kinks at the least distance that can be typed, 10⁻²⁰⁰.
_BITS_OF_AN_INPUT = 700
# The further digits of each attempt, for outputs whose terms cancel.
_EXTRA_DIGITS = (0, 20, 60, 180)
# The bits of the integrals in the trial run, and in the Jacobian on the first box.
_TRIAL_BITS, _JACOBIAN_BITS = 8, 24
# The guard bits of any root, and those for each unit of its largest coordinate up to a limit.
_GUARD_BITS, _BITS_PER_UNIT, _DEEPEST = 64, 3, 5000


Enclosure = tuple[Value, Value]


class _NotContractingError(PrecisionError):
    """Krawczyk's operator does not map the box into its own interior."""


def proved(
    problem: RootProblem,
    known: Known,
    start: Iterable[float],
    digits: int,
    zeros: Container[str] = (),
) -> dict[str, Enclosure]:
    """Bounds on each output at the root near `start`, which is alone in a box about it.

    They have `digits` digits, but for the `zeros`, which need only be small.
    """
    if digits > MAX_DIGITS:
        raise PrecisionError(f"A proof is limited to {MAX_DIGITS} digits: ask for fewer.")
    start = list(start)
    try:
        return _proved(problem, known, start, digits, zeros, _spare_bits(start))
    except CloseKinksError:
        return _proved(problem, known, start, digits, zeros, _spare_bits(start) + _BITS_OF_AN_INPUT)


def _proved(
    problem: RootProblem,
    known: Known,
    start: list[float],
    digits: int,
    zeros: Container[str],
    spare: int,
) -> dict[str, Enclosure]:
    """The enclosures of `proved`, computed with `spare` more bits than their digits need."""
    least = max(digits, _LEAST_DIGITS) + _SPARE
    with precision(_DEEP_BITS + spare):
        # What no proof covers is refused before any digit is computed.
        centre = dict(zip(problem.unknowns, map(arb, start), strict=True))
        inputs = _exactly(problem, known, _DEEP_BITS)
        list(map(Enclosing(problem.graph, inputs | centre, _TRIAL_BITS), problem.residuals))
    for level in (least + extra for extra in _EXTRA_DIGITS):
        try:
            balls = _enclosed(problem, known, start, level, spare, level > least)
        except _NotContractingError:
            # Only the first box is retried, since all later ones are far smaller already.
            if level > least:
                raise
            continue
        too_wide = [n for n, ball in balls.items() if not _is_tight(ball, digits, n in zeros)]
        if not too_wide:
            with precision(math.ceil(BITS_PER_DIGIT * level) + spare):
                return {name: _outward(ball, digits) for name, ball in balls.items()}
        if not all(balls[name].is_finite() for name in too_wide):
            raise unproved(f"{too_wide[0]}, whose integrand is singular or too hard to bound")
    raise PrecisionError(
        f"The terms of {too_wide[0]} cancel to over {_EXTRA_DIGITS[-1]} digits: leave out `prove`."
    )


def _spare_bits(coordinates: list[float]) -> int:
    """The guard bits for a root at these coordinates.

    A coordinate is the logarithm of a distance, which formulas may still form by subtracting.
    """
    depth = min(max(map(abs, coordinates), default=0), _DEEPEST)
    return _GUARD_BITS + int(_BITS_PER_UNIT * depth)


def _enclosed(
    problem: RootProblem, known: Known, start: list[float], level: int, spare: int, fine: bool
) -> dict[str, arb]:
    """A ball for each output, on a box proved to hold the root, aiming at `level` digits."""
    # The same equations with the coordinates as outputs, each to an absolute error of 10^-level.
    unknowns = {name: problem.graph.input(name) for name in problem.unknowns}
    plain = RootProblem(problem.graph, problem.unknowns, problem.residuals, unknowns)
    floors = dict.fromkeys(plain.outputs, -level)
    root = Refinement(plain, known, start, level, floors).root().x if unknowns else []
    with precision((bits := math.ceil(BITS_PER_DIGIT * level)) + spare):
        inputs = _exactly(problem, known, bits + spare)
        box = contracted(problem, inputs, [entry.mid() for entry in root], bits, fine)
        at_root = Enclosing(problem.graph, inputs | dict(zip(unknowns, box, strict=True)), bits)
        return {name: at_root(node) for name, node in problem.outputs.items()}


def _exactly(problem: RootProblem, known: Known, bits: int) -> dict[str, arb]:
    """Balls that hold the exact values of the known inputs."""
    numbers, lower = Enclosing(problem.graph, {}, bits), Lowering(problem.graph, {})
    return {name: numbers(lower(value)) for name, value in known.items()}


def contracted(
    problem: RootProblem, inputs: dict[str, arb], centre: list[arb], bits: int, fine: bool = False
) -> list[arb]:
    """The image of a box under x - Y·F(x), by the mean value theorem (Krawczyk 1969).

    If that lies strictly inside the box, the box holds exactly one root, which is in the image.
    The box is far smaller if it is `fine`.

    Here Y is an approximate inverse of the Jacobian J, and the image of the box X about c is c -
    Y·F(c) + (1 - Y·J(X))·(X - c). F(c) needs all the bits, but J(X) only multiplies a small width.
    """
    if not (count := len(centre)):
        return []
    box = [entry + arb(0, arb(2) ** -(bits // 2) if fine else _BOX) for entry in centre]
    thin, wide = (
        Enclosing(problem.graph, inputs | dict(zip(problem.unknowns, x, strict=True)), wanted)
        for x, wanted in ((centre, bits), (box, bits // 2 if fine else _JACOBIAN_BITS))
    )
    # The Jacobian is blind to a step or a pole of the equations, which this run is not.
    is_smooth = all(wide(residual).is_finite() for residual in problem.residuals)
    residual = arb_mat(count, 1, list(map(thin, problem.residuals)))
    jacobian = arb_mat([list(map(wide, row)) for row in problem.jacobian])
    inverse = jacobian.mid().inv(nonstop=True).mid()
    unit = arb_mat([[int(i == j) for j in range(count)] for i in range(count)])
    image = box
    # Each image holds the root, and so serves as the next box.
    for _ in range(2 + bits // 8):
        offsets = arb_mat(count, 1, [b - c for b, c in zip(image, centre, strict=True)])
        moved = (unit - inverse * jacobian) * offsets - inverse * residual
        first, image = image is box, [c + moved[k, 0] for k, c in enumerate(centre)]
        if first and not (is_smooth and all(map(arb.contains_interior, box, image))):
            raise _NotContractingError(
                "No root could be proved here, as at a transition, or where the equations or an "
                "integrand are singular: move the controls, or leave out `prove`."
            )
    return image


def _is_tight(ball: arb, digits: int, may_vanish: bool) -> bool:
    """Whether a ball gives these digits or, if its value `may_vanish`, is as small as the last."""
    if ball.contains(0):
        return ball.is_zero() or (may_vanish and log10(ball) < -digits)
    return log10(ball.rad() / ball.abs_lower()) < -digits - 1


def _outward(ball: arb, digits: int) -> Enclosure:
    """The ends of a ball as decimals with two more digits, which are rounded away from it."""
    slack = ball.abs_upper() * arb(10) ** -(digits + 1) * 2
    ends = (ball - slack).lower(), (ball + slack).upper()
    lower, upper = (Value(str(Value(raw(end), digits + 2)), digits + 2) for end in ends)
    return lower, upper
