"""Section 5, which the text only announces: a perceptron on two Gaussian clusters."""

from functools import cache

import numpy as np
import sympy as sp
from scipy.optimize import minimize_scalar, newton
from scipy.stats import norm

from replica import H
from replica.derivations.framework import Compare, Step, Working, result
from replica.models import GaussianMixture

TARGET = 0.1
"""The error at which learning rules are compared."""

LOSSES = {"Gibbs learning at T = 0": "step", "the Hebb rule": "hebb"}

_K = norm.isf(TARGET)
LAWS = {"step": (2, _K * norm.cdf(_K) / norm.pdf(_K)), "hebb": (4, _K**2)}
"""At large u, the α for that error is a coefficient over a power of u: (power, coefficient)."""


def hebb_error(load: sp.Expr, u: sp.Expr) -> sp.Expr:
    """The sum of y·x has a signal α u along B, and a noise √α across it."""
    return H(u * load * u / sp.sqrt((load * u) ** 2 + load))


@cache
def examples_needed(loss: str, separation: float) -> float:
    """The α at which ε_g falls to `TARGET`."""
    model = GaussianMixture(loss=loss, separation=separation)

    def miss(log_load: float) -> float:
        return float(model.solve(alpha=10.0**log_load, digits=8)["eps_g"]) - TARGET

    power, coefficient = LAWS[loss]
    guess = np.log10(coefficient / separation**power)
    return float(10 ** newton(miss, guess - 0.01, x1=guess + 0.01, tol=1e-5))


@result("5/capacity", "Separating the clusters raises the capacity above 2.")
def capacity() -> Working:
    def separable(R: float, u: float) -> float:
        shortfall = (1 + (u * R) ** 2) * norm.sf(u * R) - u * R * norm.pdf(u * R)
        return float((1 - R**2) / shortfall)

    yield Step("As q → 1, α is the largest ratio of 1 − R² to the mean of max(t − u R, 0)².")
    for u, interval in ((0, (1.8, 2.2)), (1, (3.5, 4))):
        (found,) = GaussianMixture(separation=u).transitions(alpha=interval, digits=10)
        best = minimize_scalar(
            lambda R, u=u: -separable(R, u), bounds=(-1, 1), options={"xatol": 1e-8}
        )
        yield Compare(f"the capacity at u = {u}", found["alpha"], -best.fun, digits=9)


@result("5/hebb", "The Hebb rule has the Bayes error: no rule does better on two clusters.")
def hebb_is_bayes() -> Working:
    yield Step(
        "The posterior of B has the free entropy", GaussianMixture(loss="bayes").free_entropy
    )
    for load, u in ((sp.S(2), sp.S.One), (sp.Rational(1, 10), sp.S(3))):
        hebb, bayes, gibbs = (
            GaussianMixture(loss=loss).solve(alpha=load, separation=u, digits=20)
            for loss in ("hebb", "bayes", "step")
        )
        known = hebb_error(load, u).evalf(20)
        errors = [hebb["eps_g"], bayes["eps_bayes"]]
        yield Compare(f"both at α = {load}, u = {u}", errors, [known, known], digits=19)
        yield Compare("Gibbs learning at T = 0 does worse", gibbs["eps_g"] > hebb["eps_g"])


@result("5/scaling", "At large u, Gibbs learning needs α ∝ u^(−2) and the Hebb rule α ∝ u^(−4).")
def scaling() -> Working:
    yield Step(
        "Barkai, Seung and Sompolinsky (1993) report these exponents for many clusters. For two, "
        "ε_g = H(k) needs R = k/u, which is small. Gibbs learning then has the free entropy "
        "−R²/2 + α ln H(−u R), so α = k H(−k)/(φ(k) u²). The Hebb rule has α = k²/(u² (u² − k²))."
    )
    for name, loss in LOSSES.items():
        near, far = (examples_needed(loss, u) for u in (100, 1000))
        power, coefficient = LAWS[loss]
        yield Compare(
            f"the exponent of {name}, at ε_g = 0.1", np.log10(near / far), power, within=1e-3
        )
        yield Compare("its coefficient", far * 1000**power, coefficient, digits=4)
