"""Bayes-optimal learning of a label of one or two fields (Aubin et al. 2018).

The teacher is one more student, so one matrix q holds all overlaps. If a reflection leaves the
label as it is, q has the same axes, and a state may know nothing along either of them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache, partial
from itertools import combinations

import sympy as sp

from replica.controls import Control, Values
from replica.errors import UnsupportedError
from replica.numerics.solvers.evaluate import evaluate
from replica.problem.energy import Energy
from replica.problem.fields import FIELDS, MEANS, Labels, OfShare, Spread
from replica.problem.named import LOSSES, TEACHERS, margin
from replica.problem.priors import Prior
from replica.problem.problem import Problem
from replica.problem.teachers import Classifier
from replica.symbolic.average import Average, fresh, gaussian_mean
from replica.symbolic.binding import Binding
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.premise import Premise
from replica.symbolic.statement import Domain, Statement, gaps
from replica.symbolic.switch import switched
from replica.theories.replicas import names
from replica.theories.replicas.ansatz import SYMMETRIC
from replica.theories.replicas.calculation import Calculation
from replica.theories.replicas.names import alpha, hat, n
from replica.theories.replicas.parameters import Regime, Symmetry
from replica.theories.units.sectors import Sector, UnitCalculation, entropic

_DRAWS, _UNIT = sp.symbols("t s"), (sp.S.Zero, sp.S.One)
_APPROXIMATION = "replica symmetric, which is exact for students drawn from the posterior"


@dataclass(frozen=True)
class Posterior:
    labels: Labels
    prior: Prior
    controls: tuple[tuple[sp.Symbol, Domain], ...]

    @property
    def norm(self) -> sp.Expr:
        return sp.S.One if self.prior.is_isotropic else self.prior.mean_square

    @cached_property
    def axes(self) -> list[sp.Matrix] | None:
        """Unit vectors along which the label and the prior keep q diagonal."""
        if self.labels.count == 1:
            return [sp.eye(1)]
        directions = [sp.Matrix([1, 1]), sp.Matrix([1, 0])]
        if self.prior.is_isotropic:
            normals = [normal / normal.norm() for normal in self.labels.lines or ()]
            directions += [*normals, *(a + b for a, b in combinations(normals, 2))]
        for x, y in directions:
            pair = [sp.Matrix(v) / sp.sqrt(x**2 + y**2) for v in ([x, y], [y, -x])]
            if any(map(self._is_mirror, pair)):
                return pair
        return None

    def _is_mirror(self, axis: sp.Matrix) -> bool:
        turn = sp.eye(len(axis)) - 2 * axis * axis.T
        return self.prior.is_even and self.labels.is_unchanged_by(turn)

    @cached_property
    def eigenvalues(self) -> list[sp.Symbol]:
        if self.labels.count == 1:
            return [names.q]
        is_diagonal = self.axes and self.axes[0][1] == 0
        return list(sp.symbols("q_11 q_22" if is_diagonal else "along across"))

    def state(self, learned: Sequence[int]) -> "_State":
        """The one that knows something along these axes."""
        assert self.axes is not None
        values = [v if k in learned else sp.S.Zero for k, v in enumerate(self.eigenvalues)]
        columns = [axis * sp.sqrt(value) for axis, value in zip(self.axes, values, strict=True)]
        domains = {value: (sp.S.Zero, self.norm) for value in values if value}
        return _State(self, sp.Matrix.hstack(*columns), domains, values)

    @cached_property
    def whole(self) -> "_State":
        if self.axes is not None:
            return self.state(range(self.labels.count))
        if self.labels.is_unchanged_by(-sp.eye(2)):
            raise UnsupportedError(
                "This label is even but has no mirror line that was found, so its uninformed "
                "state cannot be judged: turn the fields so that a mirror lies along one."
            )
        a, b, c = sp.symbols("q_11 q_22 q_12")
        reach = sp.sqrt(sp.Min(a * b, (1 - a) * (1 - b)))
        factor = sp.Matrix([[sp.sqrt(a), 0], [c / sp.sqrt(a), sp.sqrt(b - c**2 / a)]])
        return _State(self, factor, {a: _UNIT, b: _UNIT, c: (-reach, reach)}, None)

    @cached_property
    def uninformed(self) -> "_State | None":
        """It exists unless the label is correlated with a field."""
        if not (self.prior.is_even and self.axes):
            return None
        state, is_even = self.state(()), self.labels.is_unchanged_by(-sp.eye(self.labels.count))
        return state if is_even or vanishes(state.drift) else None

    @cached_property
    def statements(self) -> list[Statement]:
        """The state that knows all axes, with the others as its rivals."""
        if not self.free_symbols:
            return self._statements
        premise = Premise(self, _HasSymmetries(self.symmetries), "the label has other symmetries")
        return [replace(statement, premises=(premise,)) for statement in self._statements]

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return self.labels.free_symbols | self.prior.free_symbols

    def xreplace(self, rule: dict[sp.Symbol, sp.Expr]) -> "Posterior":
        kept = tuple((c, ends) for c, ends in self.controls if c not in rule)
        return Posterior(self.labels.xreplace(rule), self.prior.xreplace(rule), kept)

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def symmetries(self) -> tuple[bool, ...]:
        """Which of its axes are mirrors, and whether knowing nothing is a state."""
        return *map(self._is_mirror, self.axes or ()), self.uninformed is not None

    @cached_property
    def _statements(self) -> list[Statement]:
        whole, rivals = self.whole.calculation.statement, {}
        for axis in range(2) if self.labels.count == 2 and self.axes else ():
            if self._is_mirror(self.whole.axes[1 - axis]):
                rivals[f"{self.eigenvalues[1 - axis]} = 0"] = self.state(
                    [axis]
                ).calculation.statement
        if self.uninformed is not None:
            rivals["uninformed"] = self.uninformed.calculation.statement
        perfect = self.whole.perfect
        if not self.labels.is_exact:
            rivals |= (
                {"perfect learning": perfect} if self.prior.is_counted and self.is_certain else {}
            )
            return [replace(whole, boundary=rivals)]
        # Towards the teacher the potential grows as (equations - unknowns)·ln 1/(1 - q).
        telling = gaussian_mean(self.labels.telling, FIELDS[0], sp.S.Zero, self.norm)
        spare = {"unknown": self.prior.continuous_share - alpha * telling}
        parts = [
            replace(s, conditions={**s.conditions, **spare}) for s in (whole, *rivals.values())
        ]
        whole = replace(
            parts[0],
            boundary=dict(zip(rivals, parts[1:], strict=True)),
            provisional=True,
            outlives="unknown",
        )
        perfect = replace(perfect, free_entropy=None, branch="perfect learning", provisional=True)
        enough = {"surplus": -spare["unknown"]}
        return [whole, replace(perfect, conditions=enough, kinds={"surplus": "recovery"})]

    @property
    def is_certain(self) -> bool:
        """Whether the likelihood jumps, so that the teacher is a state of its own."""
        return self.labels.is_discrete and self.labels.values is not None


@dataclass(frozen=True)
class _HasSymmetries:
    symmetries: tuple[bool, ...]

    def __call__(self, posterior: Posterior) -> bool:
        return posterior.symmetries == self.symmetries


class _State:
    """The fields' means are `factor` times standard Gaussians, so that q = factor·factorᵀ."""

    def __init__(
        self,
        posterior: Posterior,
        factor: sp.Matrix,
        domains: Mapping[sp.Symbol, Domain],
        eigenvalues: list[sp.Expr] | None,
    ) -> None:
        self.posterior, self.labels, self.prior = posterior, posterior.labels, posterior.prior
        self.factor, self.domains, self.eigenvalues = factor, dict(domains), eigenvalues
        self.axes = posterior.axes or []
        self.overlaps = sp.ImmutableMatrix(factor * factor.T).applyfunc(sp.expand)
        self.positive = frozenset(gaps({**dict(posterior.controls), **domains}))
        left = posterior.norm * sp.eye(factor.rows) - self.overlaps
        self.spread = Spread(sp.ImmutableMatrix(left), self.positive)
        self.conjugates: dict[sp.Symbol, Domain] = {}

    def over_examples(self, f: OfShare) -> sp.Expr:
        return self._over_means(self.labels.mean(f, self.spread))

    def _over_means(self, f: sp.Expr) -> sp.Expr:
        draws = [fresh(draw.name, f) for draw in _DRAWS[: self.factor.rows]]
        means = self.factor * sp.Matrix(draws)
        return Average(f.xreplace(dict(zip(MEANS, means, strict=False))), *reversed(draws))

    @cached_property
    def calculation(self) -> UnitCalculation:
        return UnitCalculation(self._entropic(), self.over_examples, self._stated)

    def _entropic(self) -> sp.Expr:
        if not self.domains:
            return (
                n
                * self.labels.count
                * sp.log(len(self.prior.atoms) if self.prior.is_counted else 1)
            )
        if self.prior.is_isotropic and self.eigenvalues is not None:
            return entropic([Sector.matched(sp.S.One, value) for value in self.eigenvalues])
        if self.prior.is_isotropic:
            return n * (self.overlaps.trace() + sp.log(sp.expand(self.spread.matrix.det()))) / 2
        if self.labels.count == 2:
            return self._of_two_spins()
        unit = one_unit(self.prior)
        self.conjugates = unit.at.conjugates
        return unit.action.sites.replicated

    def _of_two_spins(self) -> sp.Expr:
        """Each input has a binary weight in either unit, and the conjugate matrix couples them."""
        self.conjugates = {hat(p): (-sp.oo if p.name == "q_12" else 0, sp.oo) for p in self.domains}
        conjugate = self.overlaps.xreplace({p: hat(p) for p in self.domains})
        constraints = conjugate.trace() + sp.expand((conjugate * self.overlaps).trace())
        return sp.log(1 + self._over_spins(lambda z: z**n - 1)) - n * constraints / 2

    def _over_spins(self, f: OfShare) -> sp.Expr:
        """The mean of a function of one input's partition function, in which MEANS are pulls."""
        rule = {p: hat(p) for p in self.domains}
        factor, conjugate = (matrix.xreplace(rule) for matrix in (self.factor, self.overlaps))
        pairs = (sp.exp(-s * conjugate[0, 1]) * sp.cosh(MEANS[0] + s * MEANS[1]) for s in (1, -1))
        body, terms = f(2 * sp.Add(*pairs)), []
        for other in (1, -1):
            pull = conjugate * sp.Matrix([1, other]) + factor * sp.Matrix(_DRAWS)
            there = body.xreplace(dict(zip(MEANS, pull, strict=True)))
            tidy = there.replace(
                lambda g: isinstance(g, sp.cosh | sp.sinh), lambda g: g.func(sp.expand(g.args[0]))
            )
            terms.append(Average(tidy, *reversed(_DRAWS)) / 2)
        return sp.Add(*terms)

    def _curvature(self, z: sp.Expr, a: int, b: int) -> sp.Expr:
        """The square of its second derivative along two axes, over its own square."""
        found = z
        for axis in (self.axes[a], self.axes[b]):
            found = sp.Add(*(c * derivative(found, m) for c, m in zip(axis, MEANS, strict=False)))
        return (found / z) ** 2

    def response(self, a: int, b: int) -> sp.Expr:
        """By how much, per example, an overlap along one axis makes one grow along another."""
        curvature, weights = partial(self._curvature, a=a, b=b), self.posterior.norm**2
        if self.domains and not self.prior.is_isotropic:
            # What is known along one axis leaves a binary weight less free along the other.
            weights = self._over_spins(curvature)
        return weights * self.over_examples(curvature)

    @cached_property
    def drift(self) -> sp.Expr:
        """How fast the overlaps grow from this state, per example."""
        means = MEANS[: self.labels.count]
        return self.over_examples(lambda z: sp.Add(*((derivative(z, m) / z) ** 2 for m in means)))

    @cached_property
    def growth(self) -> sp.Expr | None:
        """The largest eigenvalue of the Hessian's part in the examples, among unlearned axes."""
        idle = [k for k, value in enumerate(self.eigenvalues or ()) if value == 0]
        if len(idle) < 2:
            found = self.response(*idle, *idle) if idle else None
        else:
            a, b, c = (_tidied(self.response(*pair)) for pair in ((0, 0), (1, 1), (0, 1)))
            found = (a + b) / 2 + sp.sqrt(((a - b) / 2) ** 2 + c**2)
        return found if found is None or self.domains else _tidied(found)

    def _named(self, overlaps: sp.Matrix) -> dict[str, sp.Expr]:
        if overlaps.rows == 1:
            return {"q": overlaps[0], "R": overlaps[0]}
        return {f"q_{i + 1}{j + 1}": overlaps[i, j] for i, j in ((0, 0), (0, 1), (1, 1))}

    def _error(self) -> sp.Expr:
        """That of a student's label against the teacher's: how often, or by half the square."""
        if self.labels.is_discrete:
            exact = self.labels.noiseless
            return self._over_means(exact.mean(lambda share: 1 - share, self.spread))
        output = switched(self.labels.output)
        return self._over_means(self.spread.mean(output**2) - self.spread.mean(output) ** 2)

    def _stated(self, calculation: UnitCalculation) -> Statement:
        pairs = zip(self.posterior.eigenvalues, self.eigenvalues or (), strict=False)
        shown = self._named(self.overlaps) | {symbol.name: value for symbol, value in pairs}
        free = {parameter.name for parameter in self.domains}
        near, far = (self.posterior.norm * sp.Rational(k, 10) for k in (8, 3))
        potential = calculation.volume + alpha * calculation.per_example
        conditions = {} if self.growth is None else {"stability": 1 - alpha * self.growth}
        if self.prior.is_counted and self.labels.is_discrete and not self.labels.is_chance:
            conditions["entropy"] = potential
        return Statement(
            free_entropy=potential,
            order_parameters=self.domains,
            conjugates=self.conjugates,
            controls=dict(self.posterior.controls),
            observables={n: v for n, v in shown.items() if n not in free}
            | {"eps_g": self._error()},
            extremum=dict.fromkeys(self.domains, "max"),
            conditions=conditions,
            kinds={
                "stability": "instability",
                "unknown": "recovery",
                **dict.fromkeys(free, "instability"),
            },
            guesses=[{p: 0 if p.name == "q_12" else v for p in self.domains} for v in (near, far)],
            faces=False,
            searched=self.labels.count == 1,
            is_posterior=True,
            branch="informed",
            approximation=_APPROXIMATION,
        )

    @property
    def perfect(self) -> Statement:
        norm = self.posterior.norm
        shown = self._named(norm * sp.eye(self.labels.count))
        shown |= {value.name: norm for value in self.eigenvalues or ()}
        doubt = sp.S.Zero
        if self.labels.is_chance:
            chance = switched(self.labels.output)
            sides = (sp.Piecewise((p * sp.log(p), p > 0), (0, True)) for p in (chance, 1 - chance))
            doubt = switched(sp.Add(*sides))
            for field in self.labels.fields:
                doubt = gaussian_mean(doubt, field, sp.S.Zero, norm, self.positive)
        return Statement(
            free_entropy=alpha * doubt,
            controls=dict(self.posterior.controls),
            observables=shown | {"eps_g": sp.S.Zero},
            approximation=_APPROXIMATION,
        )


def vanishes(constant: sp.Expr) -> bool:
    if constant.has(sp.nan, sp.zoo):
        raise UnsupportedError(
            "The moments of this label have no formula where nothing is known, as when over two "
            "of its steps meet in one point: shift them apart, or give the teacher some noise."
        )
    return not constant.free_symbols and evaluate([constant], 3)[0].value == 0


def _tidied(constant: sp.Expr) -> sp.Expr:
    closed = constant.replace(lambda part: isinstance(part, Average), _closed_if_polynomial)
    return closed if closed.has(Binding) else sp.simplify(closed)


def _closed_if_polynomial(average: Average) -> sp.Expr:
    body = sp.cancel(average.body) if sp.count_ops(average.body) < 200 else average.body
    return average.with_body(body).doit() if body.is_polynomial(average.variable) else average


def one_unit(prior: Prior) -> Calculation:
    """A perceptron whose students are drawn from the posterior, for its weights' part."""
    loss = LOSSES["step"].xreplace({margin: sp.S.Zero})
    problem = Problem(prior, Classifier(prior, TEACHERS["sign"]), loss, sp.S.Zero)
    regime = Regime(hard=True, symmetry=Symmetry.NISHIMORI)
    controls = {alpha: (sp.S.Zero, sp.oo)}
    return Calculation(Energy.of_layer(problem, alpha), controls, SYMMETRIC, regime)


def posterior_of(
    labels: Labels, prior: Prior, controls: Mapping[str, Control], values: Values
) -> Posterior:
    """With every number but `alpha` written in, since a value can give the label a symmetry."""
    rule = {c.symbol: values[name] for name, c in controls.items() if values[name].is_number}
    rule.pop(alpha, None)
    labels, prior = labels.xreplace(rule), prior.xreplace(rule)
    used = {alpha, *labels.free_symbols, *prior.free_symbols}
    kept = tuple((c.symbol, (c.lower, c.upper)) for c in controls.values() if c.symbol in used)
    return _posterior(labels, prior, kept)


_posterior = lru_cache(maxsize=64)(Posterior)
