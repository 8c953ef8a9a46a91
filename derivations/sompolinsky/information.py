"""Section 3.3, continuous weights: the information in an example, and the bounds that it sets."""

from decimal import Decimal
from functools import cache

import numpy as np
import sympy as sp
from scipy.optimize import brentq

from replica.derivations.framework import Compare, Definition, Step, Working, result
from replica.derivations.sompolinsky.gibbs import generalization_function
from replica.models import Perceptron, QueryByCommittee, TreeCommittee
from replica.results.point import Point

R, alpha = sp.symbols("R alpha")
LN2 = sp.log(2)

DICHOTOMY = Definition("3.14", "The output is the sign of a smooth function of W.", Perceptron)


def binary_entropy(x: float) -> float:
    """h(x), in bits."""
    return float(-x * np.log2(x) - (1 - x) * np.log1p(-x) / np.log(2))


def least_error(information: float) -> float:
    """The inverse of h, on errors below 1/2."""
    return float(brentq(lambda x: binary_entropy(x) - information, 1e-300, 0.5, xtol=1e-300))


@cache
def _series(name: str, order: int, at: sp.Expr = sp.S.Zero) -> sp.Expr:
    return Perceptron().series(name, order=order, at=at, digits=20 if at else None).removeO()


def _small_alpha() -> tuple[sp.Expr, sp.Expr]:
    """ε₂ and s₂ of the spherical perceptron."""
    return -_series("eps_g", 1).coeff(alpha), _series("entropy", 2).coeff(alpha, 2)


@result("3.12", "The information gain is the entropy lost per example, in bits.")
def information_gain() -> Working:
    model, step = Perceptron(), sp.Rational(1, 10**5)
    below, point, above = (model.solve(alpha=1 + k * step) for k in (-1, 0, 1))
    slope = (above["entropy"] - below["entropy"]) / float(2 * step)
    yield Compare("I at α = 1", point["information_gain"], (-slope / LN2).evalf(), digits=8)


@result("3.13", "At T = 0, ε_g lies between the inverse of h at I, and I/2.")
def bounds() -> Working:
    from sympy.stats import FiniteRV

    def holds(point: Point) -> bool:
        error, gain = float(point["eps_g"]), float(point["information_gain"])
        return gain <= binary_entropy(error) and error <= gain / 2

    for weights, loads in (
        ("spherical", np.geomspace(0.01, 1000, 21)),
        ("binary", [0.1, 0.6, 1.2]),
    ):
        curve = Perceptron(weights=weights).curve(alpha=loads)
        yield Compare(f"both hold for {weights} weights", all(map(holds, curve.points)))
    biased = FiniteRV("w", {1: sp.Rational(9, 10), -1: sp.Rational(1, 10)})
    point = Perceptron(weights=biased, teacher_weights="binary").solve(alpha="0.3", digits=6)
    yield Step(
        "A student who expects nine weights in ten to be +1 can realize any binary teacher. "
        "At α = 0.3 its ε_g and I are",
        [point["eps_g"], point["information_gain"]],
    )
    yield Compare(
        "both hold for that student",
        holds(point),
        printed=True,
        corrected=False,
        how="the bounds need the teacher to be drawn from the student's prior",
    )


@result("3.15", "Near the teacher, errors fill a layer of inputs as thick as |δW|.")
def thin_layer() -> Working:
    distance = sp.Symbol("delta", positive=True)
    error = generalization_function().subs(R, (1 + distance**2) ** -sp.S.Half)
    yield Step("A step δ across the teacher's unit vector gives ε(W) =", error)
    yield Compare("its slope at δ = 0", sp.limit(error.diff(distance), distance, 0), 1 / sp.pi)


@result("3.16", "The version space shrinks as P^(−N), so s ≈ −ln α.")
def shrinking() -> Working:
    entropy = _series("entropy", 0, sp.oo)
    yield Step("At large α the saddle-point equations give s =", entropy)
    yield Compare("the coefficient of ln α", entropy.coeff(sp.log(alpha)), printed=-1, digits=20)


@result("3.17", "A random example then brings 1/(α ln 2) bits.")
def vanishing_gain() -> Working:
    gain = _series("information_gain", 1, sp.oo)
    yield Step("The expansion gives I =", gain)
    yield Compare("α I", alpha * gain, printed=1 / LN2, digits=19)


@result("3.18", "The error falls as ε₁/α.")
def inverse_law() -> Working:
    law = _series("eps_g", 1, sp.oo)
    yield Step("For the spherical perceptron, ε_g =", law)
    far = Perceptron().solve(alpha=10**6)["eps_g"]
    yield Compare("ε₁, against α ε_g at α = 1e6", alpha * law, 10**6 * far, digits=10)
    yield Compare("ε₁, against its known value", alpha * law, Decimal("0.625"))


@result("3.19", "The bounds put ε₁ between ln 2/(2 ln α) and 1/(2 ln 2).")
def bounds_at_large_alpha() -> Working:
    gain, first = (alpha * _series(name, 1, sp.oo) for name in ("information_gain", "eps_g"))
    yield Compare("the upper bound, α I/2", gain / 2, printed=1 / (2 * LN2), digits=19)
    loads = np.array([1e2, 1e6, 1e12])
    lower = loads * [least_error(float(gain) / load) for load in loads]
    yield Step("At α = 1e2, 1e6 and 1e12 the lower bound, which nears 1/ln α, is", list(lower))
    weaker = np.log(2) / (2 * np.log(loads))
    yield Compare("the printed lower bound follows from it", all(weaker <= lower))
    yield Compare("the perceptron obeys both", max(lower) <= first <= gain / 2)


@result("3.20", "Good queries keep a finite information gain.")
def queries() -> Working:
    committee = QueryByCommittee(2)
    limit = committee.solve(alpha=sp.oo, digits=8)["information_gain"]
    yield Step("Query by a committee of two tends, in bits, to", limit)
    yield Compare("the limit is positive", limit > 0)
    late = committee.solve(alpha=20, digits=6)
    yield Compare("I at α = 20", late["information_gain"], limit, digits=5)
    random = Perceptron().solve(alpha=20, digits=6)
    yield Step(
        "There, ε_g after queries and after random examples is", [late["eps_g"], random["eps_g"]]
    )


@result("3.21", "The first examples bring one bit each: s = s₀ − α ln 2 + s₂ α².")
def first_examples() -> Working:
    one, tree = _series("entropy", 2), TreeCommittee(K=3).series("entropy", order=2).removeO()
    yield Step("For the perceptron, s =", one)
    yield Step("For a tree of three units, s =", tree)
    yield Compare("the terms in α", [one.coeff(alpha), tree.coeff(alpha)], printed=[-LN2, -LN2])
    yield Compare("s₂ > 0", [s.coeff(alpha, 2) > 0 for s in (one, tree)], [True, True])
    yield Compare(
        "the order of the term that depends on the system",
        sp.degree(sp.expand(one - tree), alpha),
        printed=1,
        corrected=2,
        how="the positive constant is s₂, not s₁",
    )


@result("3.22", "The error leaves 1/2 linearly, with a slope ε₂ > 0.")
def first_slope() -> Working:
    slope, curvature = _small_alpha()
    yield Compare("ε_g", _series("eps_g", 1), sp.S.Half - 2 * alpha / sp.pi**2)
    tree = TreeCommittee(K=3)
    tree_slope = -tree.series("eps_g", order=1).coeff(alpha)
    ratios = [slope / curvature, tree_slope / tree.series("entropy", order=2).coeff(alpha, 2)]
    yield Compare("ε₂/s₂, for the perceptron and the tree under their own priors", ratios, [2, 2])


@result("3.23", "The information gain leaves one bit linearly.")
def first_gain() -> Working:
    _, curvature = _small_alpha()
    yield Compare(
        "I",
        _series("information_gain", 1),
        printed=1 - curvature * alpha / LN2,
        corrected=1 - 2 * curvature * alpha / LN2,
        how="the derivative of s₂ α² brings a factor 2",
    )


@result("3.24", "The bounds 3.13 confine ε₂ at small α.")
def bounds_at_small_alpha() -> Working:
    s2, e2, load = sp.symbols("s_2 epsilon_2 alpha", positive=True)
    error, gain = sp.S.Half - e2 * load, 1 - 2 * s2 * load / LN2
    entropy = -(error * sp.log(error) + (1 - error) * sp.log(1 - error)) / LN2
    entropy = sp.expand(sp.series(entropy, load, 0, 3).removeO())
    yield Step("Near 1/2, h(ε_g) is", entropy)
    (lower,), (upper,) = sp.solve(error - gain / 2, e2), sp.solve(entropy - gain, e2)
    how = "the bounds are s₂/ln 2 ≤ ε₂ ≤ √(s₂/α), so the useful one is the lower"
    printed = [1 / sp.sqrt(load), s2 / (2 * LN2)]
    corrected = [s2 / LN2, sp.sqrt(s2 / load)]
    yield Compare("the two bounds", [lower, upper], printed=printed, corrected=corrected, how=how)
    slope, curvature = _small_alpha()
    yield Compare(
        "the perceptron obeys the derived lower bound", slope >= lower.subs(s2, curvature)
    )
    obeys = slope <= printed[1].subs(s2, curvature)
    yield Compare("it obeys the printed upper bound", obeys, printed=True, corrected=False, how=how)
