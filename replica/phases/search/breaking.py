"""Finds the solution that branches off an unstable, more symmetric one."""

import numpy as np
import sympy as sp

from replica.numerics.arithmetic.spans import Reals
from replica.numerics.solvers.newton import Evaluator, newton
from replica.numerics.solvers.problem import Known
from replica.numerics.solvers.system import System
from replica.phases.search.starts import guessed
from replica.phases.search.steering import Steering

_FARTHEST_BEYOND = 11.0
# The equation of a block's size is a small difference of the others, and cancels sooner.
_DEEP = 15.0


def broken_root(system: System, known: Known, symmetric: System, symmetric_roots: Reals) -> Reals:
    """One row, or none. The guesses are formulas in the symmetric solution."""
    evaluate = Evaluator(known, 9, _DEEP, 3)
    for x in symmetric_roots:
        report = evaluate(symmetric.saddle.report, symmetric.names, x[None])[0]
        values = dict(zip(symmetric.outputs, report, strict=True)) | symmetric.infinite
        if all(values[name] >= 0 for name in symmetric.statement.conditions):
            continue
        rule = {p: sp.Rational(values[p.name]) for p in symmetric.statement.order_parameters}
        steer, farthest = Steering(system, evaluate), _FARTHEST_BEYOND + np.abs(x).max()
        for start in guessed(system, known, rule):
            rough = newton(
                system.saddle, start[None], evaluate, 1e-3, farthest=farthest, steer=steer
            )
            sharp = newton(system.saddle, rough.roots, Evaluator(known, 13, _DEEP), 1e-5, 6)
            if (sharp.error < 1e-4).any():
                return sharp.x
    return np.zeros((0, len(system.names)))
