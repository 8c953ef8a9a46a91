"""The ground state as a convex penalty's strength goes to zero from above.

Either the loss alone has one minimum; or it has many, and the penalty picks one, such as the
interpolator of least norm or the largest margin; or the student is all but a noiseless teacher.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import sympy as sp

from replica.problem import losses
from replica.problem.energy import Energy
from replica.problem.parts import FIELD, OMEGA, PULL, W, Y
from replica.symbolic.average import Average, component_mean, gaussian_mean
from replica.symbolic.distribution import Atom
from replica.symbolic.minimum import Projection, Proximal
from replica.symbolic.passes.breakpoints import pieces
from replica.symbolic.passes.derivative import derivative
from replica.symbolic.signs import Positive
from replica.symbolic.statement import Domain, Statement
from replica.symbolic.switch import Switch, switched
from replica.theories.replicas import names
from replica.theories.replicas.ansatz import SYMMETRIC
from replica.theories.replicas.calculation import Calculation
from replica.theories.replicas.names import hat, n
from replica.theories.replicas.parameters import Regime
from replica.theories.replicas.steps import Replicated
from replica.theories.replicas.terms.examples import ExampleTerm, given_label

_POSITIVE = (sp.S.Zero, sp.oo)


def vanishing_strength(energy: Energy, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Symbol | None:
    """The control that a layer's whole penalty is proportional to, if it is zero at T = 0."""
    penalty, layer = energy.prior.penalty, energy.layer
    if energy.temperature != 0 or penalty is None or layer is None or energy.observables:
        return None
    zeros = (c for c, value in values.items() if value == 0 and c not in layer.free_symbols)
    return next((c for c in zeros if penalty.has(c) and not sp.expand(penalty / c).has(c)), None)


def regimes(
    energy: Energy, strength: sp.Symbol, controls: Mapping[sp.Symbol, Domain], general: Statement
) -> tuple[Statement, ...]:
    """The theories in the order in which they are tried. `general` is that of any strength."""
    fit = _Interpolation(energy, strength, controls)
    plain = replace(general.at({strength.name: sp.S.Zero}), plain=True)
    found = [fit.rescaled().statement] if fit.exists else []
    recovered = _recovery(fit) if fit.is_exact else None
    return (*([recovered] if recovered else []), *found, plain)


def interpolation(
    energy: Energy, strength: sp.Symbol, controls: Mapping[sp.Symbol, Domain]
) -> list[Replicated]:
    """The calculation of the regime in which the penalty picks a minimum, if there is one."""
    fit = _Interpolation(energy, strength, controls)
    return [fit.rescaled()] if fit.exists else []


class _Constraint(ExampleTerm):
    """An example whose loss is so much larger than the penalty that it acts as a constraint."""

    @cached_property
    def best(self) -> dict[sp.Expr, losses.Best | None]:
        return {y: losses.best_fields(self.cost(y), y, self.positive) for y in self.source.labels}

    @property
    def runs_away(self) -> bool:
        """Whether the loss keeps falling, so that only the student's direction has a limit."""
        return any(best and best.is_unattained for best in self.best.values())

    def _proximal(self, label: sp.Expr) -> Proximal:
        best = self.best.get(label) or self.best[Y]
        assert best is not None
        lower, upper = (end.xreplace({Y: label}) for end in (best.lower, best.upper))
        if self.runs_away:
            # The loss falls so fast that only the least margin counts (Rosset et al. 2003).
            lower, upper = (sp.S.One, sp.oo) if lower > 0 else (-sp.oo, sp.S.NegativeOne)
        return Projection(lower, upper, FIELD, OMEGA, self.width[0], self.positive)

    def _new_mean(self, formula: sp.Expr) -> sp.Expr | None:
        """A student that runs away has infinite fields, so only the formula's limits count."""
        if not self.runs_away:
            return super()._new_mean(formula)
        ends = {y: _limits(given_label(formula, y), self.positive) for y in losses.LABELS}
        every = {limit for pair in ends.values() for limit in pair}
        if any(limit.has(sp.nan, sp.zoo, sp.AccumBounds, sp.Limit) for limit in every):
            return None
        if infinite := {limit for limit in every if limit.has(sp.oo, -sp.oo)}:
            return infinite.pop() if infinite in ({sp.oo}, {-sp.oo}) else None
        return super()._new_mean(Switch(Y, *(Switch(FIELD, *ends[y]) for y in (1, -1))))

    @cached_property
    def replicated(self) -> sp.Expr:
        """To first order in n, where the mean over the field has a closed form."""
        return -n * self.over_examples(lambda y: self.proximal(y).minimum(), self.levels[0])


def _limits(f: sp.Expr, positive: Positive) -> tuple[sp.Expr, sp.Expr]:
    """The limits of a formula as FIELD goes to +oo and to -oo. They are NaN if none is found."""
    if not (parts := pieces(f, FIELD, positive)):
        return sp.nan, sp.nan
    step = sp.Dummy(positive=True)
    ends = (parts[k][2].xreplace({FIELD: side / step}) for k, side in ((-1, 1), (0, -1)))
    above, below = (sp.limit(end, step, 0) for end in ends)
    return above, below


class _Interpolation(Calculation):
    """The energy and 1/chi are of the order of the strength, which is taken for their unit."""

    def __init__(
        self, energy: Energy, strength: sp.Symbol, controls: Mapping[sp.Symbol, Domain]
    ) -> None:
        others = {c: domain for c, domain in controls.items() if c != strength}
        energy = energy.xreplace({strength: sp.S.One})
        super().__init__(energy, others, SYMMETRIC, Regime(convex=True), _Constraint)
        (term,) = self.action.examples
        assert isinstance(term, _Constraint)
        self.term, self.penalty = term, energy.prior.penalty
        self.is_exact = term.source.is_exact and (not energy.inputs or energy.inputs.is_plain)

    @property
    def exists(self) -> bool:
        penalty, scale = self.penalty or sp.S.Zero, sp.Dummy(positive=True)
        homogeneous = not sp.simplify(penalty.xreplace({W: scale * W}) / penalty).has(W)
        return None not in self.term.best.values() and (homogeneous or not self.term.runs_away)

    def rescaled(self) -> Replicated:
        """The calculation, with its parameters named as scaled and their limits beside them."""
        statement, term = self.statement, self.term
        least = term.over_training_set(lambda y: getattr(term.best[y], "cost", sp.nan))
        limits = {names.chi: sp.oo, **dict.fromkeys(statement.conjugates, sp.S.Zero)}
        observables = {**statement.observables, "loss_t": least, "energy": term.load * least}
        if term.runs_away:
            for p, (lower, _) in statement.order_parameters.items():
                limits[p] = sp.oo if lower == 0 else sp.oo * p
            observables["loss_g"] = sp.oo
        unbounded = any(best and best.is_unbounded for best in term.best.values())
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
    term, sites = fit.term, fit.action.sites
    teacher, best, alpha = term.source.teacher, term.best[Y], term.load
    variance, over_modes = getattr(sites, "variance", sp.S.One), getattr(sites, "over_modes", sp.S)
    assert teacher is not None
    if not (best and best.lower == Y == best.upper):
        return None
    is_parabola = bool(best.curvature.is_number and best.curvature > 0)
    deviation, chi = sp.Symbol("deviation"), names.chi
    noise, stiffness = sp.Symbol("q_hat_scaled"), hat(names.Q)
    positive = {*term.positive, noise, stiffness}
    site = response = sp.S.Zero
    for part in teacher.marginal.components:
        if isinstance(part, Atom):
            tangent, centre = _tangent(fit.penalty, part.value, positive), sp.Dummy()
            local = Proximal(tangent, W, centre, 1 / stiffness, positive)
            gain = local.conjugate().xreplace({centre: PULL / stiffness})
            bend = derivative(derivative(gain, PULL), PULL) ** 2
            t = sp.Symbol("t")
            gain, bend = (Average(f.xreplace({PULL: sp.sqrt(noise) * t}), t) for f in (gain, bend))
        else:
            slope = derivative(switched(fit.penalty), W)
            gain = (noise + component_mean(slope**2, W, part, positive)) / (2 * stiffness)
            bend = stiffness**-2
        site, response = site + part.weight * gain, response + part.weight * bend
    in_a_mode = {noise: noise * variance, stiffness: stiffness * variance}
    site, response = (over_modes(f.xreplace(in_a_mode)) for f in (site, response * variance**2))
    softness = chi + 1 / (best.curvature if is_parabola else sp.S.One)
    potential = (
        (deviation * stiffness - chi * noise) / 2 + site - alpha * deviation / (2 * softness)
    )
    exact = {names.q.name: term.teacher_norm, names.R.name: term.teacher_norm, "eps_g": sp.S.Zero}
    for name, formula in fit.at.energy.of_examples:
        # The student's field is the label itself.
        f = given_label(formula, FIELD)
        exact[name] = gaussian_mean(f, FIELD, sp.S.Zero, term.teacher_norm, term.positive)
    exact |= {term.bias.name: sp.S.Zero} if term.bias else {}
    statement = Statement(
        energy=-potential,
        order_parameters={deviation: _POSITIVE, chi: _POSITIVE},
        conjugates={noise: _POSITIVE, stiffness: _POSITIVE},
        controls=fit.at.controls,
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
