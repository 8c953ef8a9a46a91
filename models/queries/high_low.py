"""The high-low game (Sollich 1994, section III).

A teacher is N thresholds, uniform in the unit interval. An input (i, x) is answered 1 if x is at
least threshold i. The version space is a box, and the error is proportional to its mean width.
"""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

import sympy as sp

from replica.algorithms.queries.high_low import HighLowPosterior
from replica.algorithms.queries.high_low_plans import MAX_QUERIES, Plan, best_plan, total_width
from replica.controls import Control, Values
from replica.errors import InputError, UnsupportedError, unknown_name
from replica.inputs import as_text, exact, whole_number
from replica.model import Model
from replica.queries.data import Vector
from replica.simulation.experiment import Experiment, Setup
from replica.symbolic.statement import Statement

if TYPE_CHECKING:
    from replica.series.calls import Asked
    from replica.series.derivation import Derivation

alpha = sp.Symbol("alpha")

MAX_COMPONENTS = 10**6

INPUTS = ("random", "entropy", "error", "global")

DISTANCES = {"midpoint": sp.Rational(1, 4), "gibbs": sp.Rational(1, 3)}
"""From each kind of student to a teacher, on average, in an interval of unit width."""


def mean_width(inputs: str, N: sp.Expr) -> sp.Expr:
    """The mean width of the version space after p = αN examples (3.13 to 3.15)."""
    if inputs == "error":
        # Always bisect the widest: each has had ⌊α⌋ cuts, and some one more.
        return (1 - (alpha - sp.floor(alpha)) / 2) / 2 ** sp.floor(alpha)

    def shrunk(share: sp.Expr, extra: int = 0) -> sp.Expr:
        """What is left if each of p + `extra` examples, when it falls here, takes this share."""
        return sp.exp(-share * alpha) if sp.oo == N else (1 - share / N) ** (alpha * N + extra)

    if inputs == "entropy":
        return shrunk(sp.S.Half)
    # k random cuts leave 2/(k + 2), and k is binomial.
    return 2 / (alpha + 1 / N) * (1 - (1 - shrunk(sp.S.One, extra=2)) / (alpha + 2 / N))


@cache
def _statement(inputs: str, N: sp.Expr, student: str, whole: bool) -> Statement:
    eps_g = DISTANCES[student] * mean_width(inputs, N)
    observables = {"eps_g": eps_g}
    if inputs == "error":
        observables["gain"] = DISTANCES[student] / 2 ** (sp.floor(alpha) + 1)
    elif sp.oo == N:
        observables["gain"] = -eps_g.diff(alpha)
    else:
        observables["gain"] = N * (eps_g - eps_g.subs(alpha, alpha + 1 / N))
    if inputs == "random":
        observables["gain_isolated"] = eps_g / 2  # 5.2
    else:
        observables["entropy"] = -alpha * sp.log(2)
    note = "alpha × N is not a whole number of examples: the formula is continued to it."
    return Statement(
        controls={alpha: (0, sp.oo)}, observables=observables, notes=() if whole else (note,)
    )


@cache
def _planned(N: int, queries: int) -> tuple[Plan | None, sp.Expr]:
    plan = best_plan(N, queries)
    reached = min(N, queries)
    return plan, exact(total_width(plan, (1,) * reached) + N - reached) / N


class HighLow(Model):
    """The high-low game with `N` components, by default infinitely many.

    `inputs` are "random", the greedy queries for least "entropy" or least "error", or "global":
    the best plan for exactly αN queries. The `student` is the "midpoint" of the version space, or
    a "gibbs" draw from it.

    `gain` is N times the fall of `eps_g` from one more such example, and `gain_isolated` the same
    for one minimum-entropy query after random examples.

    >>> from replica.models import HighLow
    >>> HighLow(2, inputs="error").solve(alpha=1.5).exact["eps_g"]
    3/32
    """

    name = "high-low"

    def __init__(
        self,
        N: object = sp.oo,
        *,
        inputs: str = "random",
        student: str = "midpoint",
        **controls: object,
    ) -> None:
        self._N = exact(N, "N")
        if self._N.is_number and sp.oo != self._N:
            whole_number(N, "N", 1, MAX_COMPONENTS)
        if inputs not in INPUTS:
            raise unknown_name("kind of inputs", inputs, INPUTS)
        if student not in list(DISTANCES):
            raise unknown_name("student", student, DISTANCES)
        self._inputs, self._student = inputs, student
        structure = {"N": self._N, "inputs": inputs, "student": student}
        super().__init__(structure, [Control(alpha, sp.S.Zero)], controls)

    def posterior(
        self, inputs: Iterable[Vector] = (), outputs: Iterable[float] = ()
    ) -> HighLowPosterior:
        """The version space after these examples: rows (i, x), with i from 0, and labels 0 or 1.

        >>> from replica.models import HighLow
        >>> HighLow(2).posterior([(0, 0.5), (1, 0.9)], [1, 1]).upper
        array([0.5, 0.9])
        """
        prior = HighLowPosterior(self._size(), self._student, float(DISTANCES[self._student]))
        return prior.observe_all(inputs, outputs)

    def best_plan(self, **controls: object) -> Plan | None:
        """The tree of αN queries that leaves the least error.

        >>> from replica.models import HighLow
        >>> print(HighLow(2).best_plan(alpha=1.5).cut)
        5/12
        """
        queries = self._queries(self._numbers("best_plan", None, controls))
        return _planned(self._size(), queries)[0]

    def _derivation(self, asked: "Asked", digits: int | None) -> "Derivation":
        if self._inputs in ("error", "global"):
            raise UnsupportedError(
                "This error has a kink at every whole alpha: use solve or curve."
            )
        return super()._derivation(asked, digits)

    def _statements(self, values: Values) -> list[Statement]:
        if self._inputs == "global":
            width = _planned(self._size(), self._queries(values))[1]
            note = "This is the exact error of the best plan that a search over trees finds."
            eps_g = DISTANCES[self._student] * width
            return [
                Statement(controls={alpha: (0, sp.oo)}, observables={"eps_g": eps_g}, notes=(note,))
            ]
        examples = values["alpha"] * self._N
        whole = not (examples.is_number and examples.is_finite) or bool(examples.is_Integer)
        return [_statement(self._inputs, self._N, self._student, whole)]

    def _experiment(self, values: Values, setup: Setup) -> Experiment:
        from replica.simulation.experiments.high_low import experiment

        plan = self.best_plan(**values) if self._inputs == "global" else None
        size = setup.checked_size(1, MAX_COMPONENTS) if sp.oo == self._N else self._size()
        if setup.size not in (None, size):
            raise InputError(f"This game has N = {size}, not {setup.size}: leave size out.")
        prior = HighLow(size, student=self._student).posterior()
        return experiment(prior, self._student, self._inputs, plan, values["alpha"], setup)

    def _size(self) -> int:
        if not self._N.is_Integer:
            raise UnsupportedError("This needs a finite number of components: give N, as in N=2.")
        return int(self._N)

    def _queries(self, values: Values) -> int:
        queries = values["alpha"] * self._size()
        if not (queries.is_Integer and queries <= MAX_QUERIES):
            raise UnsupportedError(
                f"A plan has a whole number of queries up to the limit of {MAX_QUERIES}, and "
                f"alpha × N is {as_text(queries)}: change alpha, or use inputs=error."
            )
        return int(queries)
