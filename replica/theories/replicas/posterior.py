"""The problem of students who are drawn from the teacher's own posterior."""

from dataclasses import replace

import sympy as sp

from replica.errors import UnsupportedError
from replica.problem import losses
from replica.problem.channel import Channel
from replica.problem.parts import SIGN, Y, Z
from replica.problem.problem import Problem
from replica.symbolic.passes.breakpoints import pieces
from replica.symbolic.signs import Positive
from replica.symbolic.switch import Switch


def posterior(problem: Problem, positive: Positive) -> Problem:
    """`problem`, whose loss is minus the log-likelihood, with students who answer as the teacher.

    A noiseless teacher's posterior is the version space.
    """
    source, loss = problem.source, problem.loss
    problem = replace(problem, answer=source.likeliest or SIGN)
    if loss.has(sp.zoo):
        if source.classifies and _chances(source, positive) != {0, 1}:
            raise UnsupportedError(
                "loss='bayes' is infinite where this teacher is certain, and leaves no version "
                "space to learn in: give a small flip, such as flip=1e-6."
            )
        loss = loss.xreplace({sp.zoo: sp.S.One})
    elif _chances(source, positive) == {0, 1}:
        # The order of the kinks was unknown until the controls had domains, which hid the ln 0.
        loss = Switch(Y, *(losses.missed(problem.answer, label) for label in losses.LABELS))
    else:
        return problem
    return replace(problem, loss=loss, temperature=sp.S.Zero)


def _chances(teacher: Channel, positive: Positive) -> set[sp.Expr]:
    """The formulas that P(y = +1) has between its kinks."""
    parts = pieces(teacher.likelihood(sp.S.One), Z, positive)
    return {chance for *_, chance in parts or ()}
