"""Checks a list of roots against the topological degree of the equations.

The signs of det J at all the roots in a box sum to the degree, which depends only on the equations
on the box's boundary. It is known where each equation keeps its sign on a pair of opposite faces
(Miranda 1940). The signs are sampled, so this is a check and no proof.

In one unknown this says that a function which rises from negative to positive has one more rising
zero than falling ones. A face here is one of the box, which is centred on 0 in the coordinates.
"""

from itertools import permutations, product

import numpy as np

from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.solvers.newton import DEEP, Evaluator
from replica.numerics.solvers.problem import Known
from replica.numerics.solvers.system import System

# The least half-width of the box, in coordinates.
_LEAST_BOX = 6.0
# The box reaches this far beyond the outermost root.
_MARGIN = 2.0
# A face is first sampled at these shares of its half-width, which avoid any symmetry.
_ON_A_FACE = (-0.93, 0.07, 0.97)
# It is sampled at these before a count is declared wrong.
_ALL_OVER_A_FACE = tuple(np.linspace(-1, 1, 13))
# The samples grow exponentially with the unknowns, so no more than these are counted.
_MOST_COUNTED = 3
# How often the samples close in on the place where an equation is smallest on a face.
_ZOOMS = 5
# The factor by which they shrink each time.
_ZOOM = 5
# A residual or a determinant smaller than this has no reliable sign.
_LEAST_SIZE = 1e-9


def adds_up(system: System, known: Known, roots: Reals) -> bool | None:
    """Whether the signs of det J sum to the degree of the equations on a box around the roots.

    None if that cannot be told. A missed pair of roots does not show.

    A few samples can miss a change of sign on a face, so a mismatch is checked again with many.
    """
    verdict = _adds_up(system, known, roots, _ON_A_FACE)
    return _adds_up(system, known, roots, _ALL_OVER_A_FACE) if verdict is False else verdict


def _adds_up(system: System, known: Known, roots: Reals, shares: tuple[float, ...]) -> bool | None:
    """The verdict of `adds_up`, with each face sampled at these shares of its half-width."""
    count = len(system.names)
    size = max(_LEAST_BOX, np.abs(roots).max(initial=0) + _MARGIN)
    if count > _MOST_COUNTED or size > DEEP:
        return None
    evaluate = Evaluator(known, 10, densest=2)
    across = np.array(list(product(shares, repeat=count - 1)))
    faces = [np.insert(across, k, side, axis=1) for k in range(count) for side in (-1, 1)]
    points = size * np.concatenate(faces)
    # Where the potential is not real, a pole of the equations lies inside the box.
    if system.is_closed_form and np.isnan(evaluate(system.forces, system.names, points)).any():
        return None
    values = evaluate(system.saddle.residual, system.names, points)
    signs = np.sign(np.where(np.abs(values) > _LEAST_SIZE, values, np.nan))
    # By coordinate, side and equation. A mean of ±1 says that the sign is the same all over a face.
    signs = signs.reshape(count, 2, len(across), count).mean(axis=2)
    # Each pair of faces needs an equation of its own, and any assignment will do.
    for order in permutations(range(count)):
        lower, upper = signs[np.arange(count), :, order].T
        if (np.abs([lower, upper]) == 1).all():
            # Each equation gives +1 if it rises, -1 if it falls, and else 0; times the order's
            # parity.
            degree = np.prod((upper - lower) / 2) * np.linalg.det(np.eye(count)[list(order)])
            with np.errstate(all="ignore"):
                indices = np.linalg.det(evaluate.linearised(system.saddle, roots)[1])
            if not (np.abs(indices) > _LEAST_SIZE).all():
                continue
            if np.sign(indices).sum() == round(degree):
                return True
            # The mismatch is reported only if the signs on the faces survive a closer look.
            by_face = zip(np.repeat(order, 2), faces, strict=True)
            keeps = (_keeps_its_sign(system, evaluate, k, size * face) for k, face in by_face)
            return False if all(keeps) else None
    return None


def _keeps_its_sign(system: System, evaluate: Evaluator, equation: int, points: Reals) -> bool:
    """Whether an equation has one sign at these points, and closer about where it is least."""
    offsets, signs = points - points.mean(axis=0), set()
    lowest, highest = points.min(axis=0), points.max(axis=0)
    for _ in range(_ZOOMS):
        values = evaluate(system.saddle.residual, system.names, points)[:, equation]
        signs |= set(np.sign(values[np.isfinite(values)]))
        offsets = offsets / _ZOOM
        least = points[np.nan_to_num(np.abs(values), nan=np.inf).argmin()]
        points = np.clip(least + offsets, lowest, highest)
    return len(signs) == 1
