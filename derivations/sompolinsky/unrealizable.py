"""Section 3.4: for which rules the symmetric theory gives ε_g − ε_min ∝ 1/√α at T = 0."""

from functools import cache

import numpy as np
import sympy as sp

from replica import H, Theory
from replica.derivations.framework import Compare, Stated, Step, Working, result
from replica.derivations.sompolinsky.rules import FLIP, SIGMA, WEDGE, WEDGE_OVERLAP, excess, learner

alpha, x, a, sigma = sp.symbols("alpha x a sigma", positive=True)

DENSITY = 1 / sp.sqrt(2 * sp.pi)
"""The density of examples at the student's decision plane, whatever the rule."""

_HOW = "the exponent 1/2 needs noise that is smooth across the teacher's plane"

SCALING = Stated("The leading order is stated from a scaling argument, and checked numerically.")


@cache
def symmetric_excess(rule: str, load: int) -> float:
    """ε_g − ε_min in the full symmetric theory at T = 0."""
    digits = 16 if load > 10**5 else 8  # The subtraction costs more digits as α grows.
    return excess(rule, learner(rule).solve(alpha=load, digits=digits)["loss_g"])


def exponent(rule: str, load: int) -> float:
    """The local exponent, over the two decades of α that end at `load`."""
    return float(np.log10(symmetric_excess(rule, load // 100) / symmetric_excess(rule, load)) / 2)


@cache
def _overfitting() -> tuple[list[Step], sp.Expr]:
    """By how much the ground state's training error lies below ε(W), at x = 1 − R²."""
    depth = sp.Symbol("h")
    saved = DENSITY * sp.integrate(1 - depth**2 / a**2, (depth, 0, a))
    gain = saved + x / (alpha * a**2)
    (reach,) = sp.solve(gain.diff(a), a)
    least = sp.simplify(gain.subs(a, reach))
    steps = [
        Step(
            "The student bends to fit the examples that it misses by less than a = √(2χ). "
            "For small a, and with x = 1 − R², the energy per example is ε(W) less",
            gain,
        ),
        Step("At the stationary a, that gain is", least),
    ]
    return steps, least


@result("3.25", "With noise on the teacher's inputs or weights, ε_g − ε_min ∝ 1/√α at T = 0.")
def smooth_noise() -> Working:
    yield SCALING
    steps, gain = _overfitting()
    yield from steps
    error = sp.acos(sp.sqrt((1 - x) / (1 + sigma**2))) / sp.pi
    stiffness = sp.simplify(error.diff(x).subs(x, 0))
    yield Step("Noise of deviation σ makes ε(W) − ε_min, to first order,", stiffness * x)
    (distance,) = sp.solve(stiffness - gain.diff(x), x)
    law = sp.simplify(stiffness * distance)
    yield Compare("ε_g − ε_min at the least energy", law, sp.sqrt(sigma / alpha) / 3)
    yield Compare("its exponent", -alpha * law.diff(alpha) / law, printed=sp.S.Half)
    load = 10**14
    yield Compare(
        "the full theory at σ = 1/2 and α = 1e14, against that law",
        symmetric_excess("input noise", load),
        law.subs({sigma: SIGMA, alpha: load}),
        digits=6,
    )
    point = learner("input noise").solve(alpha=100, digits=4)
    yield Compare("the symmetric solution is stable", point["replicon"] > 0, False)


@result("3.25/flips", "Does that law hold for label flips, which the paper does not name?")
def label_flips() -> Working:
    yield SCALING
    r, b, s = sp.symbols("r b s")
    wrong = FLIP + (1 - 2 * FLIP) * H(b * s / r)
    saved = 2 * DENSITY * b * sp.Integral(wrong * (1 - s**2), (s, 0, 1))
    leading = Theory(
        energy=(1 - 2 * FLIP) * r / sp.pi - saved - r**2 / b**2,
        order_parameters={r: (0, sp.oo), b: (0, sp.oo)},
        observables={"coefficient": (1 - 2 * FLIP) * r / sp.pi},
    )
    yield Step(
        "Flips leave a cusp in ε(W). With √(1 − R²) = r/α and √(2χ) = b/α, the energy above "
        "α ε_min no longer holds α. When a tenth of the labels is flipped, it is",
        leading.energy,
    )
    coefficient = leading.solve(start={r: 6, b: 9}, digits=10)["coefficient"]
    derived = 10**8 * symmetric_excess("label flips", 10**8)
    yield Compare(
        "α (ε_g − ε_min) at α = 1e8, against its saddle point", derived, coefficient, digits=7
    )
    found = exponent("label flips", 10**8)
    yield Compare(
        "the exponent", found, printed=sp.S.Half, corrected=1, how=f"it is 1/α; {_HOW}", within=1e-5
    )


@result("3.25/wedge", "Does it hold for the reversed wedge, which is not linearly separable?")
def reversed_wedge() -> Working:
    yield SCALING
    R = sp.Symbol("R")
    pull = _overfitting()[1].subs(x, 1 - R**2).diff(R)
    slope = (1 - 2 * sp.exp(-(WEDGE**2) / (2 * (1 - R**2)))) / (sp.pi * sp.sqrt(1 - R**2))
    yield Step(
        "For a wedge of half-width 1/2, ε(W) has a smooth minimum at R =", WEDGE_OVERLAP.evalf(8)
    )
    law = (pull**2 / (2 * slope.diff(R))).subs(R, WEDGE_OVERLAP).evalf(10)
    yield Step("The gain from overfitting pulls R away from it, which costs ε_g − ε_min =", law)
    load = 10**14
    derived = symmetric_excess("reversed wedge", load)
    yield Compare("the full theory at α = 1e14", derived, law.subs(alpha, load), digits=3)
    yield Compare(
        "the exponent",
        exponent("reversed wedge", load),
        printed=sp.S.Half,
        corrected=sp.Rational(2, 3),
        how=f"it is α^(−2/3); {_HOW}",
        within=1e-3,
    )


@result("3.25/threshold", "Does it hold for a teacher with a threshold that the student lacks?")
def threshold() -> Working:
    yield SCALING
    yield Step(
        "With a threshold θ, the slope of ε(W) vanishes as exp(−θ²/2x), so x = 1 − R² falls "
        "only as 1/ln α. Then ε_g − ε_min goes as α^(−1/3) (ln α)^(−4/3)."
    )
    found = exponent("threshold", 10**16)
    yield Step("The local exponent below α = 1e16 is", found)
    logarithm = 4 / 3 * np.log10(16 / 14) / 2
    yield Compare(
        "the exponent at α = 1e16, less the logarithm's share",
        found - logarithm,
        printed=sp.S.Half,
        corrected=sp.Rational(1, 3),
        how=f"it is α^(−1/3), up to logarithms; {_HOW}",
        within=0.01,
    )
