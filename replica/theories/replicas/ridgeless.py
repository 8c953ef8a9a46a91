"""The ground state as a convex penalty's strength goes to zero from above.

Either the loss alone has one minimum; or it has many, and the penalty picks one, such as the
interpolator of least norm or the largest margin; or the student is all but a noiseless teacher.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import sympy as sp

from replica.problem import losses
from replica.problem.parts import FIELD, OMEGA, PULL, W, Y
from replica.problem.priors import Penalty, over_pull
from replica.problem.problem import Problem
from replica.symbolic.average import component_mean
from replica.symbolic.distribution import Atom
from replica.symbolic.minimum import Projection, Proximal
from replica.symbolic.passes.breakpoints import pieces
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.signs import Positive
from replica.symbolic.statement import Domain, Statement
from replica.symbolic.switch import Switch, switched
from replica.theories.replicas import names
from replica.theories.replicas.ansatz import SYMMETRIC
from replica.theories.replicas.names import alpha, hat, n
from replica.theories.replicas.quenched import QuenchedCalculation
from replica.theories.replicas.steps import Replicated
from replica.theories.replicas.weights import closed

_POSITIVE = (sp.S.Zero, sp.oo)


def vanishing_strength(problem: Problem, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Symbol | None:
    """The control that the whole penalty is proportional to, if it is zero at T = 0."""
    if problem.temperature != 0 or (energy := problem.prior.penalty) is None:
        return None
    elsewhere = problem.source.free_symbols | problem.loss.free_symbols
    zeros = (c for c, value in values.items() if value == 0 and c not in elsewhere)
    return next((c for c in zeros if energy.has(c) and not sp.expand(energy / c).has(c)), None)


def regimes(
    problem: Problem, strength: sp.Symbol, controls: Mapping[sp.Symbol, Domain], general: Statement
) -> tuple[Statement, ...]:
    """The theories in the order in which they are tried. `general` is that of any strength."""
    fit = _Interpolation(problem, strength, controls)
    plain = replace(general.at({strength.name: sp.S.Zero}), plain=True)
    found = [fit.regime().statement] if fit.exists else []
    recovered = _recovery(fit) if fit.is_exact else None
    return (*([recovered] if recovered else []), *found, plain)


def interpolation(
    problem: Problem, strength: sp.Symbol, controls: Mapping[sp.Symbol, Domain]
) -> list[Replicated]:
    """The calculation of the regime in which the penalty picks a minimum, if there is one."""
    fit = _Interpolation(problem, strength, controls)
    return [fit.regime()] if fit.exists else []


class _Interpolation(QuenchedCalculation):
    """The energy and 1/chi are of the order of the strength, so the loss acts as a constraint."""

    def __init__(
        self, problem: Problem, strength: sp.Symbol, controls: Mapping[sp.Symbol, Domain]
    ) -> None:
        others = {c: domain for c, domain in controls.items() if c != strength}
        problem = problem.xreplace({strength: sp.S.One})
        super().__init__(problem, others, SYMMETRIC, hard=False)
        self.penalty: sp.Expr = problem.prior.penalty
        labels, self.is_exact = self.source.labels, self.source.is_exact and self.weights.is_plain
        self.best = {y: losses.best_fields(self.cost(y), y, self.positive) for y in labels}
        self.runs_away = any(best and best.is_unattained for best in self.best.values())
        """Whether the loss keeps falling, so that only the student's direction has a limit."""

    @property
    def exists(self) -> bool:
        energy, scale = self.penalty, sp.Dummy(positive=True)
        homogeneous = not sp.simplify(energy.xreplace({W: scale * W}) / energy).has(W)
        return None not in self.best.values() and (homogeneous or not self.runs_away)

    def _new_proximal(self, label: sp.Expr) -> Proximal:
        best = self.best.get(label) or self.best[Y]
        assert best is not None
        lower, upper = (end.xreplace({Y: label}) for end in (best.lower, best.upper))
        if self.runs_away:
            # The loss falls so fast that only the least margin counts (Rosset et al. 2003).
            lower, upper = (sp.S.One, sp.oo) if lower > 0 else (-sp.oo, sp.S.NegativeOne)
        return Projection(lower, upper, FIELD, OMEGA, self.width, self.positive)

    @cached_property
    def energetic(self) -> sp.Expr:
        """To first order in n, where the mean over the field has a closed form."""
        return -n * self.over_examples(lambda y: self._proximal(y).minimum(), self.levels[0])

    def regime(self) -> Replicated:
        statement = self.statement
        least = self._over_training_set(lambda y: getattr(self.best[y], "cost", sp.nan))
        limits = {names.chi: sp.oo, **dict.fromkeys(self.conjugates, sp.S.Zero)}
        observables = {**statement.observables, "loss_t": least, "energy": alpha * least}
        if self.runs_away:
            limits |= dict.fromkeys(self.order_parameters, sp.oo)
            observables["loss_g"] = sp.oo
        unbounded = any(best and best.is_unbounded for best in self.best.values())
        kind = "separability" if unbounded else "recovery" if self.is_exact else "interpolation"
        scaled = {symbol: sp.Symbol(f"{symbol}_scaled") for symbol in limits}
        shown = {symbol.name: limit for symbol, limit in limits.items()}
        renamed = replace(statement, observables={**shown, **observables}).renamed(scaled)
        statement = replace(
            renamed,
            kinds=dict.fromkeys(map(str, renamed.domains), kind),
            unique=True,
            branch="largest margin" if unbounded else "interpolation",
        )
        return Replicated.of(self).xreplace(scaled)._replace(statement=statement)


def _recovery(fit: _Interpolation) -> Statement | None:
    """The student is the teacher plus the strength times a vector of mean square `deviation`.

    That vector sees the loss as a parabola, and the penalty as its slopes at the teacher's weight.
    """
    teacher, best = fit.teacher, fit.best[Y]
    assert teacher is not None
    if not (best and best.lower == Y == best.upper):
        return None
    is_parabola = bool(best.curvature.is_number and best.curvature > 0)
    deviation, chi = sp.Symbol("deviation"), names.chi
    noise, stiffness = sp.Symbol("q_hat_scaled"), hat(names.Q)
    positive = {*fit.positive, noise, stiffness}
    site = response = sp.S.Zero
    for part in teacher.marginal.components:
        if isinstance(part, Atom):
            local = Penalty(_tangent(fit.penalty, part.value, positive))
            gain = closed(sp.log(local.partition(stiffness, sp.S.Zero, positive)))
            bend = derivative(derivative(gain, PULL), PULL) ** 2
            gain, bend = (over_pull(f, None, sp.S.Zero, noise, positive) for f in (gain, bend))
        else:
            slope = derivative(switched(fit.penalty), W)
            gain = (noise + component_mean(slope**2, W, part, positive)) / (2 * stiffness)
            bend = stiffness**-2
        site, response = site + part.weight * gain, response + part.weight * bend
    in_a_mode = {noise: noise * fit.weights.variance, stiffness: stiffness * fit.weights.variance}
    site, response = (
        fit.weights.over_modes(f.xreplace(in_a_mode))
        for f in (site, response * fit.weights.variance**2)
    )
    softness = chi + 1 / (best.curvature if is_parabola else sp.S.One)
    potential = (
        (deviation * stiffness - chi * noise) / 2 + site - alpha * deviation / (2 * softness)
    )
    exact = {names.q.name: fit.teacher_norm, names.R.name: fit.teacher_norm, "eps_g": sp.S.Zero}
    exact |= {fit.bias.name: sp.S.Zero} if fit.bias else {}
    statement = Statement(
        energy=-potential,
        order_parameters={deviation: _POSITIVE, chi: _POSITIVE},
        conjugates={noise: _POSITIVE, stiffness: _POSITIVE},
        controls=fit.controls,
        observables={
            **exact,
            **dict.fromkeys(("loss_g", "loss_t"), best.cost),
            "energy": alpha * best.cost,
            hat(names.q).name: sp.S.Zero,
            hat(names.R).name: stiffness,
        },
        conditions={"replicon": 1 - alpha * response / softness**2},
        kinds=dict.fromkeys((deviation.name, chi.name), "recovery"),
        unique=True,
        faces=False,
        branch="exact recovery",
        approximation=SYMMETRIC.approximation,
    )
    if is_parabola:
        return statement
    # Where the teacher is recovered does not depend on the loss, but how it is neared does.
    square = {s: sp.Symbol(f"{s}_square") for s in statement.domains}
    return replace(
        statement.renamed(square),
        observables={n: e for n, e in statement.observables.items() if not e.has(*square)},
        conditions={},
        kinds=dict.fromkeys((square[deviation].name, square[chi].name), "recovery"),
        notes=("The values whose names end in _square are those of the square loss.",),
    )


def _tangent(energy: sp.Expr, at: sp.Expr, positive: Positive) -> sp.Expr:
    """What the penalty gains, to first order, as a weight moves from this value by W."""
    parts = pieces(energy.xreplace({W: at + W}), W, positive) or []
    right = next(smooth for _, upper, smooth in parts if upper > 0)
    left = next(smooth for _, upper, smooth in parts if upper >= 0)
    return Switch(W, *(f.diff(W).xreplace({W: sp.S.Zero}) * W for f in (right, left)))
