"""Reads a variable of `sympy.stats`: its values and their probabilities, or its density.

This is the only module that looks inside SymPy's distributions. It makes their parameters exact
before any formula is evaluated, and checks that what it has read has the total probability 1.
Where SymPy 1.14 states a law wrongly, or as a sum that no kernel evaluates, one of three tables
restates it. They follow `sympy/stats/crv_types.py` and `frv_types.py`.

`sympy.stats` is slow to import, so each function imports it when a variable is at hand.
"""

import random
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from replica.errors import InputError, NoSolutionError, PrecisionError, UnsupportedError
from replica.inputs import exact

MAX_ATOMS = 64

X = sp.Symbol("_x")
"""The variable of every density."""

_MASS_DIGITS = 10
_MASS_TOLERANCE = 1e-9
"""How far from 1 a total probability may be: a constant typed as a double is off by its rounding,
and the integral is known to `_MASS_DIGITS`."""

_TRIALS = 12
"""Values tried for open parameters, since most laws are laws only in part of their range."""

_SIGN_PROBES = 48
"""Points at which a density that a user wrote is tested for its sign."""

Outcomes = list[tuple[sp.Expr, sp.Expr]]
"""Each value, with its probability."""


class Continuous(NamedTuple):
    """A density in `X`, and the ends of its support."""

    pdf: sp.Expr
    lower: sp.Expr
    upper: sp.Expr


def is_random(expr: object) -> bool:
    """Whether `expr` holds a `sympy.stats` variable, without importing that slow module."""
    return isinstance(expr, sp.Expr) and any(
        hasattr(part, "pspace") for part in sp.preorder_traversal(expr)
    )


def random_variables(expr: sp.Basic) -> list[sp.Expr]:
    """The variables in `expr` and in the parameters of their laws, each after its parents."""
    from sympy.stats.rv import RandomSymbol

    return sorted(expr.atoms(RandomSymbol), key=lambda v: (len(v.atoms(RandomSymbol)), str(v)))


def distribution_of(variable: sp.Expr) -> sp.Basic:
    """The SymPy distribution of a scalar variable, given the variables in its parameters."""
    from sympy.stats.compound_rv import CompoundPSpace
    from sympy.stats.joint_rv import JointPSpace
    from sympy.stats.rv import RandomIndexedSymbol, RandomMatrixSymbol, SinglePSpace

    space = getattr(variable, "pspace", None)
    if space is None:
        raise InputError(f"{variable} must be one scalar variable of sympy.stats.")
    if isinstance(variable, RandomIndexedSymbol | RandomMatrixSymbol):
        raise UnsupportedError(
            f"{variable} is a random matrix or a value of a random process: "
            "write it in scalar variables."
        )
    if isinstance(space, JointPSpace):
        raise UnsupportedError(
            f"{variable} is a random vector, of which only the entries of a multivariate Normal "
            "are read: write it in scalar variables, whose parameters may be random."
        )
    if not isinstance(space, SinglePSpace | CompoundPSpace):
        raise UnsupportedError(
            f"{variable} has no distribution of its own, as after `given`: "
            "state its law with ContinuousRV or FiniteRV."
        )
    law = space.distribution.args[0] if isinstance(space, CompoundPSpace) else space.distribution
    if family(law) == "Bernoulli" and law.args[1:] == sp.symbols("H T"):
        raise InputError(f"The sides of the coin {variable} are not numbers: use Bernoulli.")
    return law


def family(law: sp.Basic) -> str:
    """The name of a distribution's family, such as "Normal"."""
    name = type(law).__name__
    return _HANDMADE.get(name) or name.removesuffix("Distribution")


_HANDMADE = {
    "ContinuousDistributionHandmade": "ContinuousRV",
    "DiscreteDistributionHandmade": "DiscreteRV",
    "FiniteDistributionHandmade": "FiniteRV",
}


def with_exact_parameters(law: sp.Basic) -> sp.Basic:
    """The distribution with its floats as the decimals typed. Γ(2.5) would be rounded at once."""
    return law.xreplace({number: exact(number) for number in law.atoms(sp.Float)})


def in_scalars(expr: sp.Basic) -> sp.Basic:
    """`expr` with each entry of a multivariate Normal written in independent standard ones."""
    rule = {}
    for entry in expr.atoms(sp.Indexed):
        if noises := standard_normals(entry.base):
            law, row = with_exact_parameters(entry.base.pspace.distribution), entry.indices[0]
            if not (row.is_Integer and 0 <= row < len(noises)):
                raise InputError(f"The index of {entry} must be from 0 to {len(noises) - 1}.")
            rule[entry] = law.mu[row] + _cholesky(law.sigma).row(row).dot(noises)
    scalar = expr.xreplace(rule)
    for vector in filter(standard_normals, scalar.free_symbols):
        raise InputError(f"{vector} is a random vector: use its entries, such as {vector}[0].")
    return scalar


def standard_normals(variable: sp.Basic) -> list[sp.Expr]:
    """The independent variables behind a multivariate Normal; none for anything else."""
    law = getattr(getattr(variable, "pspace", None), "distribution", None)
    if law is None or family(law) != "MultivariateNormal":
        return []
    from sympy.stats import Normal

    # Two vectors may share a name, so the law is part of it.
    return [Normal(f"{variable.name}[{k}] {law.args}", 0, 1) for k in range(len(law.mu))]


def _cholesky(covariance: sp.MatrixBase) -> sp.Matrix:
    """The lower triangular L with L Lᵀ = `covariance`. Unlike SymPy's, it takes a singular one."""
    if not covariance.is_symmetric():
        raise InputError(f"The covariance {covariance.tolist()} must be symmetric.")
    factor = sp.zeros(covariance.rows)
    for k in range(covariance.rows):
        rest = (covariance[k:, k] - factor[k:, :] * factor[k, :].T).applyfunc(sp.factor)
        if rest[0] != 0:
            factor[k:, k] = rest / sp.sqrt(rest[0])
    return factor


# Laws with finitely many values


@lru_cache(maxsize=256)
def outcomes_of(law: sp.Basic) -> Outcomes | None:
    """The distinct values of a discrete distribution, with their weights; None if continuous."""
    from sympy.stats.crv import SingleContinuousDistribution

    if isinstance(law, SingleContinuousDistribution):
        return None
    merged: dict[sp.Expr, sp.Expr] = {}
    for value, weight in _listed(with_exact_parameters(law)):
        value = exact(value, f"A value of {family(law)}")
        merged[value] = merged.get(value, sp.S.Zero) + weight
    for weight in merged.values():
        if weight.is_number and not weight.is_nonnegative and weight.equals(0) is not True:
            raise InputError(f"{family(law)} has the weight {weight}: give probabilities.")
    mass = sp.Add(*merged.values())
    _require_mass_one(law, lambda values: mass.xreplace(values).evalf(_MASS_DIGITS))
    # Doubles such as 1/3 and 2/3 sum to 1 only up to their rounding.
    scale = mass if mass.is_Rational else sp.S.One
    return [(value, weight / scale) for value, weight in merged.items()]


def _listed(law: sp.Basic) -> Iterable[tuple[sp.Expr, sp.Expr]]:
    from sympy.stats.frv import SingleFiniteDistribution

    name = family(law)
    if isinstance(law, SingleFiniteDistribution):
        # The ends come first, since SymPy would list all the sides of any die.
        count = law.high - law.low + 1 if hasattr(law, "high") else sp.S(len(law.set))
    else:
        count = sp.S(len(law.set)) if law.set.is_finite_set else sp.oo
    if count == sp.oo:
        raise UnsupportedError(
            f"{name} takes infinitely many values: give the first {MAX_ATOMS} or fewer as a "
            "FiniteRV whose weights sum to 1."
        )
    if count.free_symbols or (name in _SIZED_BY_ALL and law.free_symbols):
        raise UnsupportedError(
            f"How many values {name} takes depends on a random or open parameter: fix that."
        )
    if count > MAX_ATOMS:
        raise UnsupportedError(
            f"{name} takes {count} values, past the limit of {MAX_ATOMS}: merge some in a FiniteRV."
        )
    if name in _OUTCOMES:
        return _OUTCOMES[name](*law.args)
    if isinstance(law, SingleFiniteDistribution):
        return ((sp.S(value), sp.S(weight)) for value, weight in law.dict.items())
    return ((value, law.pdf(value)) for value in law.set)


def _bernoulli(p: sp.Expr, success: sp.Expr, failure: sp.Expr) -> Outcomes:
    pairs = [(failure, 1 - p), (success, p)]
    # Numbers stay in SymPy's order, which decides what a seed draws.
    order = list({success, failure}) if success.is_number and failure.is_number else []
    return sorted(pairs, key=lambda pair: order.index(pair[0])) if order else pairs


def _binomial(n: sp.Integer, p: sp.Expr, success: sp.Expr, failure: sp.Expr) -> Outcomes:
    return [
        (k * success + (n - k) * failure, sp.binomial(n, k) * p**k * (1 - p) ** (n - k))
        for k in range(n + 1)
    ]


def _robust_soliton(k: sp.Integer, delta: sp.Expr, c: sp.Expr) -> Outcomes:
    ripple = c * sp.log(k / delta) * sp.sqrt(k)
    spike = int(round(k / ripple))
    weights = {i: 1 / k if i == 1 else sp.Rational(1, i * (i - 1)) for i in range(1, k + 1)}
    for i in range(1, min(spike, k) + 1):
        weights[i] += ripple / k * (sp.log(ripple / delta) if i == spike else sp.Rational(1, i))
    return [(sp.S(i), weight / sum(weights.values())) for i, weight in weights.items()]


_OUTCOMES: dict[str, Callable[..., Outcomes]] = {
    # SymPy keeps one weight of values that coincide,
    "Bernoulli": _bernoulli,
    "Binomial": _binomial,
    # and takes this law's square root in doubles.
    "RobustSoliton": _robust_soliton,
}

_SIZED_BY_ALL = ("Hypergeometric", "RobustSoliton")
"""Families whose values cannot be listed while any parameter is open."""


# Laws with a density


@lru_cache(maxsize=256)
def density_of(law: sp.Basic) -> Continuous:
    """The density of a continuous distribution, and where it holds."""
    from replica.symbolic.average import Area

    law = with_exact_parameters(law)
    name = family(law)
    support = _SUPPORTS[name](*law.args) if name in _SUPPORTS else law.set
    pieces = support.args if isinstance(support, sp.Union) else [support]
    if not all(isinstance(piece, sp.Interval) for piece in pieces):
        raise InputError(f"The support of {name} must be made of intervals, not {support}.")
    ends = support.inf, support.sup
    pdf = _DENSITIES[name](*law.args) if name in _DENSITIES else law.pdf(X)
    found = Continuous(_inside(pdf, *ends), *ends)

    def mass(values: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
        pdf, lower, upper = (part.xreplace(values) for part in found)
        if name == "ContinuousRV" and _is_negative_somewhere(Continuous(pdf, lower, upper)):
            raise InputError(f"The density {found.pdf} is negative in part of its support.")
        try:
            return Area(pdf, X, lower, upper).evalf(_MASS_DIGITS)
        except (NoSolutionError, PrecisionError) as error:
            if name == "ContinuousRV":
                raise InputError(f"The density {found.pdf} has no known mass. {error}") from error
            # A named law with valid parameters is not at fault if its integral is out of reach.
            return sp.S.One

    _require_mass_one(law, mass)
    return found


def _uniform_sum(n: sp.Expr) -> sp.Expr:
    if not (n.is_Integer and n <= MAX_ATOMS):
        raise UnsupportedError(f"UniformSum needs a number of terms up to {MAX_ATOMS}, not {n}.")
    terms = [(-1) ** k * sp.binomial(n, k) * (X - k) ** (n - 1) for k in range(n)]
    arms = [(sp.Add(*terms[: k + 1]), k + 1 > X) for k in range(n)]
    return sp.Piecewise(*arms) / sp.factorial(n - 1)


class hyp1f1(sp.Function):
    """Kummer's function ₁F₁(a; b; x), under the name that mpmath and SciPy know it by."""

    nargs = 3
    legend = r"$\operatorname{hyp1f1}(a, b, x)$ is Kummer's function ${}_1F_1(a; b; x)$."

    def fdiff(self, argindex: int = 3) -> sp.Expr:
        a, b, x = self.args
        return a / b * hyp1f1(a + 1, b + 1, x) if argindex == 3 else super().fdiff(argindex)


def _noncentral_beta(a: sp.Expr, b: sp.Expr, noncentrality: sp.Expr) -> sp.Expr:
    central = X ** (a - 1) * (1 - X) ** (b - 1) / sp.beta(a, b)
    return central * sp.exp(-noncentrality / 2) * hyp1f1(a + b, a, noncentrality * X / 2)


def _davis(b: sp.Expr, n: sp.Expr, mu: sp.Expr) -> sp.Expr:
    y = b / (X - mu)
    planck = sp.exp(-y) * (1 + 1 / sp.tanh(y / 2)) / 2
    return y ** (n + 1) * planck / (b * sp.gamma(n) * sp.zeta(n))


_SUPPORTS: dict[str, Callable[..., sp.Interval]] = {
    # SymPy gives (0, oo) for each of these.
    "Davis": lambda b, n, mu: sp.Interval(mu, sp.oo),
    "Frechet": lambda a, s, m: sp.Interval(m, sp.oo),
    "Kumaraswamy": lambda a, b: sp.Interval(0, 1),
}

_DENSITIES: dict[str, Callable[..., sp.Expr]] = {
    # SymPy gives these as sums with no fixed number of terms,
    "BetaNoncentral": _noncentral_beta,
    "UniformSum": _uniform_sum,
    # and this with 1/(exp(y) - 1), which overflows at one end and cancels at the other.
    "Davis": _davis,
}


def _inside(pdf: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> sp.Expr:
    """The density without the tests that only restate its support, or single out a point."""
    implied = {(-sp.oo, X), (X, sp.oo)}
    # Ends that hold controls may come out of order, and the tests then still count.
    if lower.is_infinite or upper.is_infinite or (lower <= upper) == sp.true:
        implied |= {(lower, X), (X, upper)}

    def decided(test: sp.Rel) -> sp.Basic:
        if isinstance(test, sp.Eq | sp.Ne):
            return sp.S(isinstance(test, sp.Ne)) if test.has(X) else test
        return sp.true if (test.lts, test.gts) in implied else test

    return pdf.xreplace({test: decided(test) for test in pdf.atoms(sp.Rel)})


def _is_negative_somewhere(law: Continuous) -> bool:
    """Whether the density is negative at one of some points that spread over its support."""
    first, last = (sp.atan(end).evalf() for end in (law.lower, law.upper))
    shares = ((k + sp.S.Half) / _SIGN_PROBES for k in range(_SIGN_PROBES))
    places = (sp.tan(first + (last - first) * share) for share in shares)
    return any((law.pdf.xreplace({X: x}).evalf() + _MASS_TOLERANCE).is_negative for x in places)


# The total probability


def _require_mass_one(law: sp.Basic, mass: Callable[[dict[sp.Symbol, sp.Expr]], sp.Expr]) -> None:
    """Insists on the mass 1. With open parameters, it must hold at some arbitrary values."""
    refusals = []
    for values in _trial_values(law):
        try:
            found = mass(values)
        except InputError as error:
            refusals.append(error)
            continue
        if found.is_real and abs(found - 1) <= _MASS_TOLERANCE:
            return
        where = "".join(f" at {symbol} = {float(value):g}" for symbol, value in values.items())
        refusals.append(
            InputError(
                f"The probabilities of this {family(law)} add up to {found}{where}, not to 1: "
                "divide them by their total."
            )
        )
    if refusals:
        raise refusals[0]


def _trial_values(law: sp.Basic) -> Iterator[dict[sp.Symbol, sp.Expr]]:
    """Values of the open parameters that their assumptions and the family's own check allow."""
    symbols, rng = sorted(law.free_symbols, key=str), random.Random(0)
    for trial in range(_TRIALS if symbols else 1):
        # Probabilities first, then shapes above 1, then either sign.
        low, high = [(10, 40), (110, 490), (-490, 490)][trial % 3]
        values = {symbol: sp.Rational(rng.randint(low, high), 101) for symbol in symbols}
        values = {s: _allowed(s, value) for s, value in values.items()}
        if family(law) in _HANDMADE.values():
            yield values
            continue
        try:
            law.check(*(parameter.xreplace(values) for parameter in law.args))
        except ValueError as error:
            if not symbols:
                raise InputError(f"{family(law)}{law.args} is no law: {error}") from error
        else:
            yield values


def _allowed(symbol: sp.Symbol, value: sp.Rational) -> sp.Rational:
    """A value near this one in size that agrees with the symbol's sign, and is whole if it is."""
    value = sp.ceiling(value) if symbol.is_integer else value
    return abs(value) if symbol.is_nonnegative else -abs(value) if symbol.is_nonpositive else value
