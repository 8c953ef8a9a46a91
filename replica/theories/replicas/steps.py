"""The replica calculation, laid out for a reader."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

import sympy as sp

from replica.controls import Values, substitute
from replica.errors import UnsupportedError
from replica.runtime.spelling import printable
from replica.symbolic.average import fresh
from replica.symbolic.display.columns import COLUMN, in_a_column
from replica.symbolic.display.printers import plain
from replica.symbolic.equations import in_lines
from replica.symbolic.statement import Statement
from replica.theories.replicas.ansatz import Quenched
from replica.theories.replicas.calculation import Calculation
from replica.theories.replicas.names import T, alpha
from replica.theories.replicas.terms.base import A, B
from replica.theories.units.sectors import UnitCalculation


class Replicated(NamedTuple):
    """ln⟨Zⁿ⟩ per weight, which is the extremum of entropic + load·energetic, and its theory."""

    statement: Statement
    entropic: sp.Expr
    energetic: sp.Expr
    volume: sp.Expr | None
    """The slope of `entropic` at n = 0. The annealed theory, with n = 1, takes none."""
    load: sp.Expr = alpha

    general: Mapping[str, sp.Expr] = {}
    """The action before any ansatz, and then the matrices that the ansatz puts into it."""

    @classmethod
    def of(cls, made: Calculation | UnitCalculation) -> Self:
        if isinstance(made, UnitCalculation):
            return cls(made.statement, made.entropic, made.energetic, made.volume)
        action, at = made.action, made.at
        energetic, load = action.of_energy(lambda term: term.replicated), sp.S.One
        if len(action.examples) == 1 and made.energy.is_only_losses:
            energetic, load = action.examples[0].replicated, action.examples[0].load
        whole = action.sites.before_ansatz + action.of_energy(lambda term: term.before_ansatz)
        general = {"action": whole}
        for pair in at.pairs:
            levels = [level[pair] for level in at.levels]
            levels[-1] -= T * at.width[pair] if at.cold else 0
            general[f"{at.entry_name(pair)}_ab"] = at.ansatz.entry(levels, at.norm[pair], A, B)
        volume = None if at.is_annealed else action.sites.slope
        return cls(made.statement, action.sites.replicated, energetic, volume, load, general)

    def xreplace(self, rule: dict[sp.Symbol, sp.Expr]) -> Self:
        """With the rule applied to the two terms, but not to the statement."""
        entropic, energetic = self.entropic.xreplace(rule), self.energetic.xreplace(rule)
        volume = self.volume and self.volume.xreplace(rule)
        return self._replace(entropic=entropic, energetic=energetic, volume=volume)

    @property
    def stages(self) -> dict[str, sp.Expr]:
        found = {**self.general, "entropic": self.entropic, "energetic": self.energetic}
        found["replicated"] = self.entropic + self.load * self.energetic
        if self.volume is not None:
            found["entropic slope"] = self.volume
            found["energetic slope"] = Quenched.per_replica(self.energetic)
        return found


class Steps(Mapping[str, sp.Expr]):
    """The stages from ln⟨Zⁿ⟩ to the free entropy, by name and in order.

    A state that is derived by no replicas of its own, such as exact recovery, has only the last.
    """

    _load: sp.Expr | None = None
    """The weight of the energetic term. Steps that an earlier version stored have none."""
    inverse_temperature: sp.Symbol | None = None
    """At T = 0, the symbol β → ∞ in the stages that come before that limit, if they hold one."""

    def __init__(self, source: Replicated | Statement, values: Values | None = None) -> None:
        statement = source.statement if isinstance(source, Replicated) else source
        steps = source.stages if isinstance(source, Replicated) else {}
        potentials = {"free_entropy": statement.free_entropy, "energy": statement.energy}
        for name in (name for name, expr in potentials.items() if expr is not None):
            # A regime may make a scaled potential stationary, and report the limit of the true one.
            steps |= {"potential": potentials[name]} if name in statement.observables else {}
            steps[name] = statement.outputs[name]
        if not steps:
            raise UnsupportedError("The teacher is the only student here, which takes no replicas.")
        # The first stages show the calculation before T → 0, where the others hold no T.
        warm, general = dict(values or {}), getattr(source, "general", {})
        if warm.get(T.name) == 0 and sp.Tuple(*general.values()).has(T):
            self.inverse_temperature = fresh("beta", *steps.values(), *map(sp.S, warm.values()))
            warm[T.name] = 1 / self.inverse_temperature
        self._load = substitute(getattr(source, "load", sp.S.One), values or {})
        self._steps = {
            name: substitute(expr, warm if name in general else values or {})
            for name, expr in steps.items()
        }

    def __getitem__(self, name: str) -> sp.Expr:
        return self._steps[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._steps)

    def __len__(self) -> int:
        return len(self._steps)

    def _rows(self, entropic: sp.Expr, energetic: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
        """The stages as they are shown: the replicated action by these names for its two parts."""
        shown = dict(self)
        if "replicated" in shown and self._load is not None:
            shown["replicated"] = entropic + self._load * energetic
        return [(sp.Symbol(name), expr) for name, expr in shown.items()]

    def __repr__(self) -> str:
        lines, beta = (
            in_lines(self._rows(*sp.symbols("entropic energetic"))),
            self.inverse_temperature,
        )
        return lines if beta is None else lines + printable(f"\n      {plain(beta)} = 1/T → ∞")

    def latex(self, column: float = COLUMN) -> str:
        """An `aligned` environment for amsmath, with lines of at most `column` font sizes.

        >>> from replica.models import Perceptron
        >>> "G_S(n)" in Perceptron().replicas().latex()
        True
        """
        parts = (sp.Function(name)(sp.Symbol("n")) for name in ("G_S", "G_E"))
        titles = {sp.Symbol(name): title for name, title in _TITLES.items()}
        return in_a_column(self._rows(*parts), column, titles)

    def _repr_latex_(self) -> str:
        return f"${self.latex()}$"


# The LaTeX for each stage, and about how wide it is.
_TITLES = {
    "action": (r"S[Q]", 2.0),
    **{f"Q{pair}_ab": (rf"Q^{{{pair}}}_{{ab}}", 1.8) for pair in ("", "11", "12", "22")},
    "entropic": ("G_S(n)", 2.8),
    "energetic": ("G_E(n)", 2.9),
    "replicated": (r"\tfrac{1}{N} \ln \langle Z^n \rangle", 4.2),
    "entropic slope": ("G_S'(0)", 2.7),
    "energetic slope": ("G_E'(0)", 2.8),
    "free_entropy": (r"\text{free entropy}", 5.4),
}
