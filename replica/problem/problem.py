"""A single-layer learning problem: where the weights live, how examples arise, what is paid."""

from dataclasses import dataclass

import sympy as sp

from replica.problem.channel import Channel
from replica.problem.parts import SIGN, Part
from replica.problem.priors import Prior
from replica.problem.structure import Structure


@dataclass(frozen=True)
class Problem(Part):
    """Gibbs learning: students are drawn from prior × exp(-energy / temperature).

    The energy is the sum of `loss` over the examples, plus the prior's penalty.
    """

    prior: Prior
    source: Channel
    loss: sp.Expr
    """An expression in Y and FIELD."""
    temperature: sp.Expr
    answer: sp.Expr = SIGN
    """The label ±1 that a student gives, as an expression in FIELD. A real output ignores it."""
    inputs: Structure | None = None
    """None if they are white."""
    bias: bool = False
    """Whether a number that is learned, and not penalized, is added to the student's field."""
