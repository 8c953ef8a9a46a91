"""The named weights, teachers and losses of single-layer models, and a user's own."""

import re
from collections.abc import Container, Iterable, Mapping
from typing import TypeVar

import sympy as sp

from replica.controls import Control
from replica.errors import InputError, ReplicaError, unknown_name
from replica.inputs import exact
from replica.problem.channel import Channel
from replica.problem.fields import FIELDS, Labels, labels_of
from replica.problem.parts import FIELD, W, Y, Z
from replica.problem.priors import Measure, Penalty, Prior, Sphere
from replica.problem.teachers import Classifier, Regressor, Teacher
from replica.symbolic.distribution import Atom, Density, Distribution, Gaussian, X
from replica.symbolic.random_variables import is_random
from replica.symbolic.switch import Switch, switched

Entry = TypeVar("Entry")

flip, margin, decay, noise = sp.symbols("flip margin decay noise")

CONTROLS = (
    Control(flip, sp.S.Zero, sp.S.One, default=sp.S.Zero),
    Control(margin, default=sp.S.Zero),
    Control(decay, sp.S.Zero),
    Control(noise, sp.S.Zero, default=sp.S.Zero),
)

BINARY = Measure(Distribution((Atom(sp.S.Half, sp.S.One), Atom(sp.S.Half, sp.S.NegativeOne))))

WEIGHTS: dict[str, Prior] = {
    "spherical": Sphere(),
    "binary": BINARY,
    "gaussian": Penalty(decay * W**2 / 2),
}

TEACHER_WEIGHTS: dict[str, Prior] = {
    "spherical": Sphere(),
    "binary": BINARY,
    "gaussian": Sphere(),  # As N → ∞, standard Gaussian weights lie on the sphere.
}

LOSSES: dict[str, sp.Expr] = {
    "step": sp.Heaviside(margin - Y * FIELD),
    "perceptron": sp.Piecewise((margin - Y * FIELD, margin - Y * FIELD > 0), (0, True)),
    "hinge": sp.Piecewise((1 - Y * FIELD, 1 - Y * FIELD > 0), (0, True)),
    "logistic": sp.log(1 + sp.exp(-Y * FIELD)),
    "hebb": -Y * FIELD,
    "square": (Y - FIELD) ** 2 / 2,
}

TEACHERS: dict[str, sp.Expr | Distribution] = {
    "sign": sp.Heaviside(Z),
    "linear": Distribution((Gaussian(sp.S.One, Z, sp.sqrt(noise)),)),
}


def student(weights: object, loss: object) -> tuple[Prior, sp.Expr, dict[str, object]]:
    """The prior, the loss, and how a result names them."""
    cost = as_loss(loss)
    # Counting errors sets no scale, so a prior that was a penalty would leave w = 0.
    prior = as_prior(weights, tempered=cost != LOSSES["step"])
    return prior, cost, {"weights": described(weights, prior), "loss": described(loss, cost)}


def as_loss(given: object) -> sp.Expr:
    if isinstance(given, str):
        return by_its_name("loss", given, LOSSES)
    loss = called(given, "loss", "(y, h)", Y, FIELD)
    if FIELD not in loss.free_symbols:
        raise InputError("The loss must depend on the student's field h.")
    return loss


def as_prior(given: object, tempered: bool) -> Prior:
    """With `tempered`, a density p on the whole line enters the energy as -ln p, as decay does."""
    if isinstance(given, str):
        return by_its_name("weights", given, WEIGHTS)
    if isinstance(given, Prior):
        return given
    if isinstance(given, sp.Set):
        raise InputError(
            "Give the weights as a name, a penalty or a law such as Uniform('w', 0, 1). For a flat "
            "measure on a set, state a Hamiltonian."
        )
    if not is_random(given):
        return Penalty(called(given, "penalty on the weights", "w", W))
    law = Distribution.of(given)
    part = law.components[0]
    if len(law.components) == 1 and tempered:
        if isinstance(part, Gaussian):
            return Penalty((W - part.mean) ** 2 / (2 * part.deviation**2))
        if isinstance(part, Density) and (part.lower, part.upper) == (-sp.oo, sp.oo):
            return Penalty(part.energy.xreplace({X: (W - part.shift) / part.scale}))
    return Measure(law)


def as_teacher_weights(given: object, student: object) -> Prior:
    """By default the student's prior, or the sphere if that is a penalty."""
    role = "weights" if given is None else "teacher_weights"
    if given is None:
        given = student if isinstance(student, str | Prior) or is_random(student) else "spherical"
    if isinstance(given, str):
        return by_its_name(role, given, TEACHER_WEIGHTS)
    if isinstance(given, Prior):
        return given
    if not is_random(given):
        raise InputError("teacher_weights must be a name or a sympy.stats distribution.")
    return Measure(Distribution.of(given))


def as_teacher(given: object, weights: Prior) -> Teacher:
    if isinstance(given, Teacher):
        return given
    rule = (
        by_its_name("teacher", given, TEACHERS)
        if isinstance(given, str)
        else called(given, "teacher", "z", Z)
    )
    if is_random(rule):
        rule = Distribution.of(rule)
    if isinstance(rule, Distribution):
        return Regressor(weights, rule)
    for z in (-30, -3, sp.Rational(-1, 3), sp.Rational(1, 3), 3, 30):
        probability = rule.xreplace({Z: sp.S(z)})
        if probability.is_number and not -1e-12 <= probability.evalf() <= 1 + 1e-12:
            raise InputError(
                f"The teacher gives P(y = +1) = {probability} at z = {z}: return a probability, "
                "or a sympy.stats variable for a real output."
            )
    return Classifier(weights, rule, flip)


def as_labelling(given: object, weights: Prior) -> Teacher:
    """A teacher who is given by the label that it outputs."""
    label = called(given, "label", "z", Z)
    if is_random(label):
        return Regressor(weights, Distribution.of(label))
    if set(labels_of(1, label.xreplace({Z: FIELDS[0]}), True).values or ()) == {1, -1}:
        return Classifier(weights, Switch(switched(label), 1, 0), flip)
    return Regressor(weights, Distribution((Atom(sp.S.One, label),)))


def beyond_a_loss(source: Channel) -> Labels | None:
    """The labels of a teacher whose likelihood is singular, or has a kink inside its noise."""
    parts = source.output.components if isinstance(source, Regressor) else ()
    if len(parts) != 1 or not isinstance(part := parts[0], Atom | Gaussian):
        return None
    mean, deviation = (
        (part.value, sp.S.Zero) if isinstance(part, Atom) else (part.mean, part.deviation)
    )
    if deviation.has(Z) or (deviation != 0 and not switched(mean).has(Switch)):
        return None
    return Labels(1, mean.xreplace({Z: FIELDS[0]}), deviation)


def described(given: object, read: object) -> object:
    """How a result names an ingredient: by its name if it has one, or else by its formula."""
    if isinstance(given, str):
        return given.lower()
    parts = (getattr(read, n) for n in ("energy", "probability", "output") if hasattr(read, n))
    formula = next(parts, read)
    return re.sub(r"\b_([wxyzh])\b", r"\1", str(formula))


def by_its_name(role: str, name: str, table: Mapping[str, Entry]) -> Entry:
    if name.lower() not in table:
        raise unknown_name(role, name, table)
    return table[name.lower()]


def called(given: object, role: str, signature: str, *symbols: sp.Symbol) -> sp.Expr:
    """A user's function on symbols; or an expression in symbols that have the arguments' names."""
    if isinstance(given, sp.Expr) and not isinstance(given, sp.Lambda):
        own = {symbol.name.lstrip("_"): symbol for symbol in symbols}
        own |= {"h1": FIELD} if "h2" in own else {}
        return exact(
            given.xreplace({s: own[s.name] for s in given.free_symbols if s.name in own}), role
        )
    if not callable(given):
        raise InputError(f"The {role} must be a name, or a function of {signature}.")
    try:
        formula = given(*symbols)
    except ReplicaError:
        raise
    except (TypeError, AttributeError) as error:
        raise InputError(
            f"The {role} must take SymPy symbols {signature}: use sympy.exp, Max or Piecewise "
            f"in place of NumPy, max or if ({error})."
        ) from error
    return exact(formula, f"The {role}")


def own_controls(symbols: Iterable[sp.Symbol], taken: Container[str]) -> dict[sp.Symbol, Control]:
    """The controls that a user's free symbols become."""
    ordered = sorted(symbols, key=str)
    for name in (s.name for s in ordered if s.name in taken):
        raise InputError(f"The theory itself uses the name {name}: choose another.")
    return {s: Control(sp.Symbol(s.name), 0 if s.is_nonnegative else -sp.oo) for s in ordered}
