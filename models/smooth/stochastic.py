"""Stochastic machines (Sompolinsky 1993, section 3.2)."""

from collections.abc import Sequence

import sympy as sp

from replica.controls import Given
from replica.inputs import checked_digits, exact
from replica.models.smooth.network import Position, SmoothNetwork, checked_weights
from replica.problem.examples import Examples, outcomes
from replica.symbolic.functions import H
from replica.symbolic.random_variables import distribution_of, is_random, with_exact_parameters
from replica.theories.smooth.optimum import Place, expansion


class StochasticMachine(SmoothNetwork):
    """A conditional probability, trained on its log-likelihood (3.6, 3.7).

    `output` is a `sympy.stats` variable whose parameters hold the weights and the inputs. The
    data come from `target`: weights of the same machine, or a variable of any other law.

    Within its own family, the trace counts the weights:

    >>> import sympy as sp
    >>> from replica.models import StochasticMachine
    >>> from sympy.stats import Normal
    >>> w, x = sp.Symbol("w"), Normal("x", 0, 1)
    >>> StochasticMachine(Normal("y", w * x, 1), [w], target={w: 2}).optimum().trace
    1
    """

    name = "stochastic-machine"

    def __init__(
        self,
        output: sp.Expr,
        weights: Sequence[sp.Symbol],
        target: Position | sp.Expr | None = None,
        *,
        start: Position | None = None,
        **controls: object,
    ) -> None:
        self._weights = checked_weights(weights)
        self._output = with_exact_parameters(distribution_of(output))
        self._symbol = output.symbol
        if atoms := outcomes(self._output):
            self._allowed = {self._symbol: [atom.value for atom in atoms]}
        error = log_likelihood_error(self._output, self._symbol)
        inside = None if is_random(target) else self._place(target, "target")
        if inside is not None:
            target = self._machine_at(inside)
        averaged = error if target is None else error.xreplace({self._symbol: target})
        self._define(error, averaged, weights, inside, start, controls)

    def fisher(
        self, controls: Given | None = None, /, *, digits: int = 15, **keywords: object
    ) -> sp.Matrix:
        """The Fisher matrix at W* (3.9): V, if the machine itself drew the outputs.

        >>> import sympy as sp
        >>> from replica.models import StochasticMachine
        >>> from sympy.stats import Normal
        >>> w, x = sp.Symbol("w"), Normal("x", 0, 3)
        >>> StochasticMachine(Normal("y", w * x, 1), [w], target={w: 2}).fisher()
        Matrix([[9]])
        """
        values, digits = self._single(controls, keywords), checked_digits(digits)
        best = self._expansion(values, digits + 5).weights
        rounded = any(entry.has(sp.Float) for entry in best)
        place = tuple(map(exact, best))
        error = log_likelihood_error(self._output, self._symbol)
        own = Examples.of(error.xreplace({self._symbol: self._machine_at(place)}))
        own = own.xreplace({c.symbol: values[name] for name, c in self.controls.items()})
        matrix = expansion(own, self._weights, place, None, digits).V
        return matrix.evalf(digits) if rounded else matrix

    def _machine_at(self, place: Place) -> sp.Expr:
        from sympy.stats.crv import SingleContinuousPSpace
        from sympy.stats.frv import SingleFinitePSpace

        rule = dict(zip(self._weights, place, strict=True))
        fixed = self._output.func(*(argument.xreplace(rule) for argument in self._output.args))
        space = SingleFinitePSpace if outcomes(fixed) else SingleContinuousPSpace
        return space(self._symbol, fixed).value


def log_likelihood_error(distribution: sp.Basic, output: sp.Symbol) -> sp.Expr:
    """-ln P(output), with the logarithms of products taken apart."""

    def surprise(probability: sp.Expr) -> sp.Expr:
        tails = {1 - tail: H(-tail.args[0]) for tail in probability.atoms(H)}
        probability = probability.xreplace(tails)
        return -sp.expand_log(sp.log(sp.together(probability)), force=True)

    atoms = outcomes(distribution)
    if atoms is None:
        return surprise(distribution.pdf(output))
    return sp.Add(
        *(
            surprise(atom.weight)
            * sp.prod((output - b.value) / (atom.value - b.value) for b in atoms if b is not atom)
            for atom in atoms
        )
    )
