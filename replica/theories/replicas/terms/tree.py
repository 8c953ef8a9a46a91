"""The examples' term for a tree of finitely many units that vote by sign (Sompolinsky 1993, §3.3).

Each unit has the weights of a perceptron, and a field that is independent of the others'. The
averages over all K fields are `TreeEntropy` and `TreeMean`.
"""

from functools import cached_property

import sympy as sp

from replica.numerics.special import tree_entropy
from replica.numerics.special.tree_means import CURVATURE, LOGARITHM, TreeMean, agreement
from replica.problem.network import Output
from replica.symbolic.average import Average
from replica.symbolic.functions import H
from replica.theories.replicas.terms.answers import AnswerTerm
from replica.theories.replicas.terms.notation import Z

_MOST_WRITTEN = 5
"""The average over the fields is written out, to be shown, for up to so many units."""
_ODDS = sp.Symbol("_odds")


class TreeTerm(AnswerTerm):
    """The answer is the majority or the parity of the votes."""

    @property
    def _parity(self) -> bool:
        return self.student.output is Output.PARITY

    @cached_property
    def disagreement(self) -> sp.Expr:
        votes = 2 * sp.asin(self.overlaps[0]) / sp.pi
        return (1 - agreement(self.student.K, (self._parity, self._parity), votes)) / 2

    def _mean(self, integrand: int) -> sp.Expr:
        """A `TreeMean` over labelled examples, in _ODDS = penalty/(1 - penalty)."""
        width = self.width[0]
        arguments = self.levels[0][0] / width, self.overlaps[0] / sp.sqrt(width), _ODDS
        alone, taught = (
            TreeMean(0, 0, 0, integrand, k, int(self._parity), self.student.K, *arguments)
            for k in (0, 1)
        )
        return alone + (0 if self.teacher is None else (1 - 2 * self.flip) * taught)

    def _at_the_odds(self, f: sp.Expr) -> sp.Expr:
        return f.xreplace({_ODDS: self.penalty / (1 - self.penalty)})

    @cached_property
    def slope(self) -> sp.Expr:
        if self.at.is_annealed:
            return self.replicated
        if self.is_matched and self.student.K in tree_entropy.SIZES:
            variance = self.levels[0][0] / self.width[0]
            entropy = tree_entropy.ParityEntropy if self._parity else tree_entropy.TreeEntropy
            return -entropy(self.student.K, 0, variance)
        return sp.log(1 - self.penalty) + self._at_the_odds(self._mean(LOGARITHM))

    @cached_property
    def training_loss(self) -> sp.Expr:
        """The slope of the free entropy in the logarithm of the penalty."""
        if self.at.is_annealed or self.at.regime.hard:
            return super().training_loss
        return self._at_the_odds(_ODDS * ((1 + _ODDS) * self._mean(LOGARITHM).diff(_ODDS) - 1))

    def response(self, level: int) -> sp.Matrix:
        return sp.Matrix([self._at_the_odds(self._mean(CURVATURE)) / self.width[0] ** 2])

    # The same average as it is shown

    def _answers(self, slope: sp.Expr) -> sp.Expr:
        """The chance of the answer +1, if each unit's mean field is slope·t times its deviation."""
        K = self.student.K
        if not (K.is_Integer and K <= _MOST_WRITTEN):
            return Z(slope * self._draws[0])
        against = [sp.S.One]
        for t in self._draws:
            pairs = zip([*against, 0], [0, *against], strict=True)
            against = [same * H(-slope * t) + more * H(slope * t) for same, more in pairs]
        return sp.Add(*(against[::2] if self._parity else against[: (K + 1) // 2]))

    @cached_property
    def _draws(self) -> tuple[sp.Symbol, ...]:
        K = self.student.K
        return sp.symbols(f"t_1:{K + 1}" if K.is_Integer and K <= _MOST_WRITTEN else "t,")

    def chance(self, right: bool) -> sp.Expr:
        found = self._answers(sp.sqrt(self.levels[0][0]) / sp.sqrt(self.width[0]))
        return found if right else 1 - found

    def over_labelled(self, f: sp.Expr, flip: sp.Expr) -> sp.Expr:
        R, q = self.overlaps[0], self.levels[0][0]
        told = self.chance(True) if self.is_matched else self._answers(R / sp.sqrt(q - R**2))
        share = sp.S.Half if self.teacher is None else self.flipped(told, flip)
        return 2 * Average(share * f, *self._draws)
