"""Carries a root from mild values of the controls to extreme ones, where no start is near.

This is natural-parameter continuation, with a secant predictor and Newton's method as the corrector
(Allgower and Georg 1990). It does not pass folds.

The *mild* value of a control is that whose coordinate is 0, such as 1 for a positive one. A control
at an end of its domain has no finite coordinate, and stays where it is.
"""

import numpy as np
import sympy as sp

from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.solvers.newton import DEEP, Evaluator, newton
from replica.numerics.solvers.problem import Known
from replica.numerics.solvers.system import System, from_coordinate, to_coordinate

# The most steps along the path, failed ones included.
_MOST_STEPS = 150
# The length of the first step, in the controls' coordinates.
_FIRST_STEP = 0.5
# The factor by which the step grows after a success.
_GROWTH = 1.6
# A step below this share of the path means a fold, or an end of the domain.
_SHORTEST = 1e-4
# The last step of the corrector.
_TOLERANCE = 1e-4
# The shares of the steps add up to 1 only within this rounding.
_ARRIVED = 1e-12
# The factor by which the step shrinks after a failure.
_SHRINKAGE = 3
# A corrector that moves further than this, in coordinates, may have found another branch.
_LARGEST_CORRECTION = 1


class Homotopy:
    """A straight line in the controls' coordinates, from the middle of each domain."""

    def __init__(self, system: System, known: Known) -> None:
        self.system, self.known = system, known
        domains = {control.name: ends for control, ends in system.statement.controls.items()}
        ends = {name: to_coordinate(sp.S(known[name]), domain) for name, domain in domains.items()}
        self.moving = {name: (u, domains[name]) for name, u in ends.items() if np.isfinite(u)}
        self.length = max((abs(u) for u, _ in self.moving.values()), default=0.0)

    def at(self, share: float) -> Known:
        """The controls at this share of the way from the mild values to the given ones."""
        moved = {
            n: sp.Rational(from_coordinate(share * u, ends)) for n, (u, ends) in self.moving.items()
        }
        return {**self.known, **(moved if share < 1 else {})}

    def carried(self, x: Reals) -> Reals:
        """The root at the far end, as one row; or none if the path folds or leaves the domain.

        `x` is a root at the mild values. `velocity` is its change for a unit share of the path.
        """
        share, step, velocity = 0.0, _FIRST_STEP / max(self.length, 1), np.zeros_like(x)
        for _ in range(_MOST_STEPS):
            step = min(step, 1 - share)
            guess = x + step * velocity
            evaluate = Evaluator(self.at(share + step), 10, careful_beyond=DEEP, densest=4)
            reached = newton(self.system.saddle, guess[None], evaluate, _TOLERANCE, most_steps=7)
            if reached.converged[0] and np.abs(reached.x[0] - guess).max() < _LARGEST_CORRECTION:
                velocity, x = (reached.x[0] - x) / step, reached.x[0]
                share, step = share + step, step * _GROWTH
                if share >= 1 - _ARRIVED:
                    return x[None]
            elif (step := step / _SHRINKAGE) < _SHORTEST:
                break
        return np.zeros((0, len(x)))
