"""Any network with one hidden layer."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import sympy as sp

from replica.controls import Control, Request, Values, by_name
from replica.errors import InputError, PrecisionError, UnsupportedError, unknown_name
from replica.options import Options
from replica.phases.sweep import Sweep
from replica.problem import named
from replica.problem.energy import Energy
from replica.problem.network import Machines, Output, Units
from replica.problem.priors import Sphere
from replica.results.point import Point
from replica.results.transition import Transitions
from replica.symbolic.statement import Domain, Statement
from replica.theories.networks import reach
from replica.theories.networks.capacity import with_capacity
from replica.theories.networks.connected import Alike, Classes
from replica.theories.networks.families import STEP, Family, Task, family_of
from replica.theories.networks.specialized import specialized, where_it_exists
from replica.theories.replicas import names
from replica.theories.replicas.ansatz import (
    HIGH_TEMPERATURE,
    SYMMETRIC,
    Annealed,
    Quenched,
    ansatz_named,
)
from replica.theories.replicas.calculation import Calculation
from replica.theories.replicas.mean_field import TEMPERATURE, MeanField
from replica.theories.replicas.parameters import Regime, Symmetry
from replica.theories.replicas.single_layer import ALPHA
from replica.theories.replicas.steps import Replicated
from replica.theories.units import soft
from replica.theories.units.posterior import Posterior, posterior_of

if TYPE_CHECKING:
    from replica.series.calls import Asked
    from replica.series.derivation import Derivation
    from replica.simulation.experiment import Experiment, Setup

_WEIGHTS = {"spherical": Sphere(), "binary": named.BINARY}
_TAKEN = ("alpha", "T", "K", "Kp", "R", "D", "C", "Delta", "U", "E", "X", "t", "eps_g", "entropy")
_THE_STUDENT = "the student"


class Network(MeanField):
    """A student with one layer of hidden units learns from a teacher with one, or stores labels.

    >>> import sympy as sp
    >>> from replica.models import Network, Units
    >>> wide = Units(sp.oo, "relu")
    >>> Network(wide, teacher=wide, tree=True).solve(alpha=2, digits=8)["eps_g"]
    0.26936982

    Args:
        student: its `Units`.
        teacher: its `Units`, by default as the student's; None gives random labels.
        tree: whether each unit has inputs of its own.
        weights: "spherical" or "binary".
        loss: as in `Perceptron`, of the label and the summed activation. By default errors are
            counted, or a linear output has the square loss.
        ansatz: "rs", "annealed" or "high-t"; for trees also "1rsb" and deeper.
        per: "weight" makes `alpha` count examples per weight of infinitely many units on shared
            inputs. Otherwise it is per input.

    The controls are `alpha`, `T`, and `flip` or, for a linear output, `noise`.
    """

    name = "network"
    _needs_code = True
    _loads = (ALPHA.name,)
    _is_swept = False

    def __init__(
        self,
        student: Units,
        teacher: Units | None | str = _THE_STUDENT,
        *,
        tree: bool = False,
        weights: str = "spherical",
        loss: object = None,
        ansatz: str = "rs",
        per: str = "input",
        **controls: object,
    ) -> None:
        teacher = student if teacher == _THE_STUDENT else teacher
        if not (isinstance(student, Units) and isinstance(teacher, Units | None)):
            raise InputError("Give the student and the teacher as Units, such as Units(3).")
        if not isinstance(tree, bool):
            raise InputError(f"tree must be True or False, not {tree!r}.")
        if per not in ("input", "weight"):
            raise unknown_name("per", per, ("input", "weight"))
        is_real, self._ansatz = student.output is Output.LINEAR, ansatz_named(ansatz)
        self._per_weight = per == "weight" and not tree
        is_wide = sp.oo == student.K == (teacher or student).K
        if self._per_weight and not (is_wide or is_real):
            raise InputError("per='weight' is the limit of many units: give K = Kp = oo.")
        # One unit is a tree as well, and then has every ansatz.
        tree |= student.K == (teacher or student).K == 1 and self._depth != 0
        task = Task(
            Machines(student, teacher, tree, self._per_weight and is_wide),
            named.by_its_name("weights", str(weights), _WEIGHTS),
            named.as_loss(loss)
            if loss is not None
            else named.LOSSES["square"]
            if is_real
            else STEP,
            sp.S.One if self._ansatz == HIGH_TEMPERATURE else names.T,
            sp.S.Zero if teacher is None else named.noise if is_real else named.flip,
        )
        task = replace(task, loss=STEP) if loss == "step" and sp.oo != student.K else task
        self._family = family_of(task, self._ansatz)
        task = replace(task, corruption=sp.S.Zero) if self._family is Family.SOFT else task
        is_wide |= student.K == 1 and tree
        self._has_one_field = self._family is Family.SEPARATE and is_wide
        declared = self._declared(task)
        self._task = task.xreplace({symbol: c.symbol for symbol, c in declared.items()})
        structure = {"student": student, "teacher": teacher} | ({"tree": tree} if tree else {})
        structure |= {"weights": str(weights).lower()} if task.prior.is_counted else {}
        structure |= {"loss": named.described(loss, task.loss)} if loss is not None else {}
        structure |= {"per": per} if self._per_weight else {}
        super().__init__(ansatz, structure, [ALPHA, *declared.values()], by_name(controls))

    def _declared(self, task: Task) -> dict[sp.Symbol, Control]:
        """The control that each free symbol becomes, but for the numbers of units."""
        layers = list(filter(None, (task.machines.student, task.machines.teacher)))
        symbols = task.free_symbols - {units.K for units in layers}
        usual = {control.name: control for control in (TEMPERATURE, *named.CONTROLS)}
        if isinstance(self._ansatz, Annealed) and self._family is Family.ALIKE:
            usual[named.flip.name] = replace(usual[named.flip.name], upper=sp.S.Half)
        found = {s: usual[s.name] for s in sorted(symbols, key=str) if s.name in usual}
        reserved = (s.name for s in symbols if names.is_reserved(s.name, True))
        found |= named.own_controls(symbols - {*found}, (*_TAKEN, *reserved))
        for units in (units for units in layers if units.overlap.is_Symbol):
            own = found[units.overlap]
            found[units.overlap] = replace(own, lower=units.least_overlap, upper=sp.S.One)
        return found

    def _named_as(self, **structure: object) -> None:
        """Shows a short instance by these arguments, and those others that were given."""
        hidden = ("student", "teacher", "tree", *(["per"] * ("per" not in structure)))
        own = {name: v for name, v in self._structure.items() if name not in hidden}
        self._structure = {n: v for n, v in structure.items() if v is not None} | own

    # The theory

    def _resting(self, values: Values) -> tuple[Task, dict[sp.Symbol, Domain]]:
        """The task with the controls that rest at their default written in, and the others."""
        own = self._controls.values()
        rule = {
            c.symbol: c.default
            for c in own
            if c.default is not None and values[c.name] == c.default
        }
        self._task.xreplace({c.symbol: values[c.name] for c in own})  # It checks an overlap.
        domains = {c.symbol: (c.lower, c.upper) for c in own if c.symbol not in rule}
        return self._task.xreplace(rule), domains

    def _energy(self, values: Values) -> tuple[Energy, dict[sp.Symbol, Domain]]:
        task, domains = self._resting(values)
        return task.energy(self._family), domains

    def _calculation(self, values: Values) -> Calculation:
        task, domains = self._resting(values)
        return _calculation(task, tuple(domains.items()), self._family, self._finite_ansatz)

    def _posterior(self, values: Values) -> Posterior:
        task = self._resting(values)[0]
        if task.temperature != 0 or task.corruption != 0:
            raise UnsupportedError(
                f"{task.machines.student} on shared inputs has a theory only at T = flip = 0: "
                "take a tree, or MultiIndex for the posterior of a noisy teacher."
            )
        return posterior_of(task.labels, task.prior, self._controls, values)

    def _statements(self, values: Values) -> Sequence[Statement]:
        student, teacher = self._task.machines.student, self._task.machines.teacher
        if self._family is Family.SEPARATE:
            found = super()._statements(values)
            return [reach.labelled(statement, self._task.machines) for statement in found]
        if self._family is Family.POSTERIOR:
            return self._posterior(values).statements
        if self._family is Family.SOFT and teacher is not None:
            return (soft.statement(teacher.K, student.K, student.activation, self._per_weight),)
        rival, task = self._calculation(values).statement, self._resting(values)[0]
        is_asked = values[ALPHA.name].is_positive or (self._is_swept and values[ALPHA.name] != 0)
        if not (is_asked and self._ansatz == SYMMETRIC and reach.may_specialize(task)):
            return (rival,)
        paired = specialized(student.K, rival)
        return (paired,) if self._is_swept else (where_it_exists(paired), rival)

    def _replicated(self, values: Values) -> Iterable[Replicated]:
        if self._family is Family.SEPARATE:
            return super()._replicated(values)
        if self._family is Family.SOFT:
            return []
        is_posterior = self._family is Family.POSTERIOR
        made = (
            self._posterior(values).whole.calculation if is_posterior else self._calculation(values)
        )
        return [Replicated.of(made)]

    # Numbers

    @property
    def _usual_digits(self) -> tuple[int, ...]:  # type: ignore[override]
        is_on_grid = self._task.machines.tree and reach.is_finite(self._task.machines)
        return (
            *super()._usual_digits,
            *[reach.FEWEST_DIGITS] * (is_on_grid and self._depth is not None),
        )

    def _solutions(self, values: Values, options: Options) -> Iterable[Point]:
        reach.require_numbers(self._task.machines, values[ALPHA.name])
        if self._family is not Family.SEPARATE and self._depth is None:
            raise UnsupportedError("These units have no theory of full breaking: use ansatz='rs'.")
        if self._depth is not None:
            reach.require_digits(self._statements(values), options.digits)
        return super()._solutions(values, options)

    def _solve(self, values: Values, options: Options) -> Point:
        is_dear = self._family is Family.ALIKE and options.digits > reach.CHEAP_DIGITS
        is_dear &= not reach.may_specialize(self._resting(values)[0])
        if is_dear and options.start is None and values[ALPHA.name] > 1:
            # An unstable solution is refused, and its digits are dear: find that out cheaply.
            super()._solve(values, options.at(reach.CHEAP_DIGITS // 2))
        return super()._solve(values, options)

    def _sweep(self, request: Request, options: Options) -> Sweep:
        sweep, model = super()._sweep(request, options), copy(self)
        model._is_swept = True
        largest = max(sweep.span) if sweep.name == ALPHA.name else request.fixed[ALPHA.name]
        reach.require_numbers(self._task.machines, largest)
        return replace(sweep, model=model)

    def _transitions(self, request: Request, options: Options) -> Transitions:
        sweep = self._sweep(request, options)
        is_followed = self._depth == 0 and not reach.is_finite_store(self._task)
        most = reach.transition_digits(sweep.statements) if is_followed else None
        if most is None or options.digits <= most:
            return self._along(sweep, True)
        if not (found := super()._transitions(request, options.at(reach.FEWEST_DIGITS))):
            return replace(found, digits=options.digits)
        raise reach.too_many_digits(options.digits, most, "a transition")

    def _along(self, sweep: Sweep, detailed: bool) -> Transitions:
        task = self._resting(sweep.values(sweep.control.symbol))[0]
        if reach.is_finite_store(task) and task.temperature == 0 and sweep.name == ALPHA.name:
            symmetric = copy(self)
            symmetric._ansatz = SYMMETRIC
            statements = symmetric._statements(sweep.values(sweep.control.symbol))
            return with_capacity(task.machines.student, self._depth, sweep.stating(statements))
        if self._family is Family.SEPARATE:
            try:
                return super()._along(sweep, detailed)
            except PrecisionError:
                if not (detailed and reach.is_finite(task.machines)):
                    raise
            # A value that vanishes at a transition is beyond the grid, but the place need not be.
            return super()._along(sweep, False)
        return super(MeanField, self)._along(sweep, detailed)

    def _derivation(self, asked: "Asked", digits: int | None) -> "Derivation":
        from replica.theories.networks import series

        task, domains = self._resting(asked.values)
        end = asked.place.point if asked.variable.name == ALPHA.name else None
        if end == 0:
            return series.at_small_alpha(self._statements(asked.values), asked)
        if end == sp.oo and reach.has_asymptote(task):
            return series.at_large_alpha(task, domains, self._finite_ansatz, asked)
        return super()._derivation(asked, digits)

    def _experiment(self, values: Values, setup: "Setup") -> "Experiment":
        from replica.simulation.experiments import hidden_units

        task = self._task.xreplace({c.symbol: values[n] for n, c in self._controls.items()})
        parts = task.machines, task.prior, task.loss, task.temperature, task.corruption
        lesson = hidden_units.Lesson(*parts, values[ALPHA.name], self._per_weight)
        hidden_units.finite_sizes(task.machines)
        if self._family is Family.SOFT:
            return hidden_units.at_high_temperature(lesson, setup)
        if self._ansatz == HIGH_TEMPERATURE:
            raise UnsupportedError("A limit has no experiment: simulate ansatz='rs' at a large T.")
        return hidden_units.experiment(lesson, setup)


@lru_cache(maxsize=64)
def _calculation(
    task: Task,
    domains: tuple[tuple[sp.Symbol, Domain], ...],
    family: Family,
    ansatz: Quenched | Annealed,
) -> Calculation:
    hard = task.temperature == 0
    is_exact = hard and task.corruption == 0 and task.machines.teacher is not None
    is_matched = is_exact and family is Family.CLASSES and ansatz == SYMMETRIC
    regime = Regime(hard, symmetry=Symmetry.NISHIMORI if is_matched else Symmetry.NONE)
    kind = Classes if family is Family.CLASSES else Alike
    return kind(task.energy(family), dict(domains), ansatz, regime)
