"""Section IV: the learning curves of the linear perceptron."""

from decimal import Decimal
from functools import partial
from itertools import product

import numpy as np
import sympy as sp
from scipy.optimize import brentq

from replica.derivations.framework import Compare, Step, Working, result
from replica.derivations.sollich.printed import (
    G_Q,
    Delta,
    G,
    alpha,
    decay,
    formula,
    mismatched_error,
    noise,
)
from replica.models import LinearPerceptron
from replica.queries import Construct, learn

RANDOM, QUERIES = LinearPerceptron(), LinearPerceptron(inputs="queries")
MISMATCHED = LinearPerceptron(inputs="queries", decay=decay)
POINT = {alpha: sp.Rational(3, 2), noise: sp.S.One, decay: sp.Rational(1, 10)}


def kappa_at(place: int) -> sp.Expr:
    return formula(QUERIES, "kappa").subs(alpha, place)


@result("4.26, 4.27", "Queries raise the eigenvalues one at a time, which gives G_Q.")
def queries() -> Working:
    printed = (decay * G_Q).subs(decay, noise)
    yield Step("Errors are in units of σ_x² σ_V²/2, in which 1/2β_V is λ_V.")
    yield Compare("ε_g", formula(QUERIES, "eps_g"), printed=printed)
    prior = QUERIES.posterior(np.empty((0, 8)), [], noise=0.1)
    errors = [learn(prior, Construct("error"), p, seed=0).value("error") for p in (3, 8, 21)]
    places = [{noise: sp.Rational(1, 10), alpha: sp.Rational(p, 8)} for p in (3, 8, 21)]
    yield Compare(
        "3, 8 and 21 queries at N = 8", errors, printed=list(map(printed.subs, places)), digits=11
    )


@result("4.28, 4.29", "For random examples the error is λ_V G(λ_V).")
def random_examples() -> Working:
    yield Step("The toolkit's replica calculation gives the equations", list(RANDOM.equations))
    printed = (decay * G).subs(decay, noise)
    yield Compare(
        "their solution for ε_g",
        formula(LinearPerceptron(inputs="isolated"), "eps_g"),
        printed=printed,
    )
    place = {alpha: sp.Rational(3, 2), noise: sp.Rational(1, 10)}
    derived = RANDOM.solve(place, digits=50)["eps_g"]
    yield Compare("ε_g at α = 3/2, λ_V = 1/10", derived, printed=printed.subs(place), digits=50)


@result("4.30", "κ compares the errors of random examples and of queries.")
def kappa() -> Working:
    ratio, how = (G / G_Q).subs(POINT), "the ratio is upside down: κ is random over queries"
    derived = QUERIES.solve(alpha=POINT[alpha], noise=POINT[decay], digits=30)["kappa"]
    yield Compare(
        "κ at α = 3/2, λ_V = 1/10", derived, printed=1 / ratio, corrected=ratio, how=how, digits=30
    )


@result("4.31", "The height of κ at α = 1, which tends to 1/√λ_V at low noise.")
def height() -> Working:
    v, x = sp.symbols("lambda_V x", positive=True)
    derived = kappa_at(1).subs(noise, v)
    yield Compare("κ(1)", derived, printed=(1 + v) * (sp.sqrt(1 + 4 / v) - 1) / 2)
    low = sp.series(sp.simplify(derived.subs(v, x**2)), x, 0, 2).removeO().subs(x, sp.sqrt(v))
    yield Step("At low noise its series begins", low)
    yield Compare("leading term", low.as_leading_term(v), printed=1 / sp.sqrt(v))
    heights = QUERIES.curve(alpha=1, noise=np.geomspace(1e-3, 0.92, 30))["kappa"]
    yield Compare("it falls as the noise grows", (np.diff(heights) < 0).all())


@result("4.31/threshold", "The peak of κ is at α = 1 up to a noise of 0.92.")
def threshold() -> Working:
    found = brentq(sp.lambdify(noise, kappa_at(1) - kappa_at(2)), 0.1, 2, xtol=1e-15)
    yield Compare("the noise at which κ(1) = κ(2)", found, printed=Decimal("0.92"))
    root = sp.CRootOf(2 * noise**3 + 4 * noise**2 - noise - 4, 0)
    yield Compare("as the root of 2v³ + 4v² − v − 4", found, root, digits=13)
    peaks = [QUERIES.peak(noise=found + step).origin.parameters["alpha"] for step in (-1e-9, 1e-9)]
    yield Compare("the peak just below it and just above", peaks, [1, 2])


@result("4.31/bound", "At high noise the peak moves to larger whole α, and is below 1 + 4/λ_V.")
def bound() -> Working:
    levels = [1, 3, 10, 100, 10**4]
    peaks = [QUERIES.peak(noise=v) for v in levels]
    yield Step(
        f"For λ_V in {levels} it is at α =", [int(p.origin.parameters["alpha"]) for p in peaks]
    )
    excess = [float(v * (peak["kappa"] - 1)) for v, peak in zip(levels, peaks, strict=True)]
    yield Step("and λ_V (κ − 1) is", excess)
    yield Compare("that is below 4", max(excess) < 4)
    yield Step("The printed bound is true but loose: the sharp one is 1 + 1/4λ_V.")
    yield Compare("it approaches 1/4 from below", 0.2499 < max(excess) < 0.25)


@result("4.32", "For many examples, queries gain only a fraction 1/α.")
def kappa_at_large_alpha() -> Working:
    printed = 1 + 1 / alpha + sp.O(alpha**-2, (alpha, sp.oo))
    yield Compare("κ", QUERIES.series("kappa", order=1, at=sp.oo), printed=printed)


@result("4.34", "The error for a mismatched weight decay, from G_Q or G and its derivative.")
def mismatched_decay() -> Working:
    def against(resolvent: sp.Expr, place: dict[sp.Symbol, sp.Expr]) -> partial[Compare]:
        wrong, right = (mismatched_error(resolvent, factor).subs(place) for factor in (1, decay))
        how = "the second term lacks a factor λ"
        return partial(Compare, printed=wrong, corrected=right, how=how)

    yield against(G_Q, {})("ε_g, queries", formula(MISMATCHED, "eps_g"))
    yield Step("For random examples, the replica equations are solved in closed form.")
    closed = formula(LinearPerceptron(inputs="isolated", decay=decay), "eps_g")
    yield against(G, {})("ε_g, random", closed)
    yield Step(
        "At α = 3/2, λ_V = 1 and λ = 1/10, they are solved numerically, and queries are run."
    )
    yield against(G, POINT)("ε_g, random", RANDOM.solve(POINT, digits=50)["eps_g"], digits=50)
    run = QUERIES.simulate(POINT, size=40, samples=150, seed=0)["eps_g"]
    yield against(G_Q, POINT)("ε_g, queries, simulated", run.mean, within=4 * run.error)


@result("4.34/overconfidence", "κ < 1 needs λ < λ_V, λ_V ≥ 2, and an error still above 80%.")
def overconfidence() -> Working:
    names = ("kappa", "eps_g")
    both = sp.lambdify((alpha, noise, decay), [formula(MISMATCHED, name) for name in names])
    places = np.concatenate([np.arange(1, 501) / 100, np.arange(6, 200)])
    worse = []
    for v, ratio in product([0.1, 1, 1.9, 2, 2.1, 3, 5, 10, 100], np.geomspace(1e-3, 100, 61)):
        kappas, errors = both(places, v, v * ratio)
        worse += [(ratio, v, error) for error in errors[kappas < 1 - 1e-9]]
    yield Step("On a grid of α ≤ 200, λ_V ≤ 100 and λ, the points with κ < 1 number", len(worse))
    ratios, levels, errors = np.transpose(worse)
    yield Step(
        "Their extremes of λ/λ_V, λ_V and ε_g are", [ratios.max(), levels.min(), errors.min()]
    )
    claims = [ratios.max() < 1, levels.min() >= 2, errors.min() > 0.8]
    yield Compare("the three conditions", claims, [True] * 3)


@result("4.35", "The next term of κ grows with the mismatch of the weight decay.")
def kappa_to_second_order() -> Working:
    second = 1 - 2 * noise + 2 * (decay - noise) ** 2 / noise - Delta * (1 - Delta)
    printed = 1 + 1 / alpha + second / alpha**2 + sp.O(alpha**-3, (alpha, sp.oo))
    yield Compare("κ", MISMATCHED.series("kappa", order=2, at=sp.oo), printed=printed)
