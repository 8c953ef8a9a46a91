"""The linear perceptron and high-low, each by routes that share no code."""

import numpy as np
import sympy as sp

from replica.derivations.framework import routes
from replica.derivations.sollich.high_low import multinomial_mean
from replica.derivations.sollich.printed import G_Q, G, alpha, decay, mismatched_error, noise
from replica.models import HighLow, LinearPerceptron, QueryByCommittee
from replica.numerics.solvers.evaluate import evaluate
from replica.queries import Construct, learn

Found = dict[str, object]

k = sp.Symbol("k")
MATCHED = {alpha: sp.Rational(3, 2), noise: sp.Rational(1, 10), decay: sp.Rational(1, 10)}
MISMATCHED = {**MATCHED, noise: sp.Rational(7, 10)}


def random_examples(place: dict[sp.Symbol, sp.Expr], source: str, closed: sp.Expr) -> Found:
    """For α > 1, where the eigenvalues s of the correlation matrix fill one interval."""
    angle = sp.Symbol("theta")
    s = 1 + alpha + 2 * sp.sqrt(alpha) * sp.cos(angle)
    density = 2 * alpha * sp.sin(angle) ** 2 / (sp.pi * s)
    mean = sp.Integral(density * (decay**2 + noise * s) / (decay + s) ** 2, (angle, 0, sp.pi))
    return {
        "replicas": LinearPerceptron().solve(place, digits=50)["eps_g"],
        "Marchenko–Pastur integral": evaluate([mean.subs(place)], 50)[0].value,
        source: sp.N(closed.subs(place), 50),
    }


@routes("Linear, random examples: ε_g at α = 3/2, λ = λ_V = 1/10", digits=50)
def matched() -> Found:
    return random_examples(MATCHED, "Sollich 4.28", noise * G)


@routes("Linear, random examples: ε_g at α = 3/2, λ = 1/10, λ_V = 7/10", digits=50)
def mismatched() -> Found:
    return random_examples(MISMATCHED, "Sollich 4.34, corrected", mismatched_error(G))


@routes("Linear, queries: ε_g at α = 3/2, λ = 1/10, λ_V = 7/10", digits=12)
def queried() -> Found:
    model, size = LinearPerceptron(inputs="queries", noise=0.7, decay=0.1), 20
    known, rng = model.posterior(np.empty((0, size)), []), np.random.default_rng(0)
    inputs = []
    for _ in range(30):
        inputs.append(known.next_query(seed=rng).input)
        known = known.observe(inputs[-1], 0)
    x = np.array(inputs) / size**0.5
    estimator = np.linalg.solve(0.1 * np.eye(size) + x.T @ x, x.T)
    bias, variance = np.sum((estimator @ x - np.eye(size)) ** 2), 0.7 * np.sum(estimator**2)
    return {
        "the model": model.solve(alpha=1.5)["eps_g"],
        "Sollich 4.34, corrected": sp.N(mismatched_error(G_Q).subs(MISMATCHED), 15),
        "explicit matrices at N = 20": (bias + variance) / size,
    }


@routes("High-low, random examples: ε_g at N = 4, p = 9", digits=50)
def high_low_random() -> Found:
    closed = HighLow(4).solve(alpha="9/4").exact["eps_g"]
    return {"closed form": closed, "sum 3.15": multinomial_mean(4, 9, sp.Lambda(k, 2 / (k + 2)))}


@routes("High-low, minimum-entropy queries: ε_g at N = 4, p = 9", digits=50)
def high_low_entropy() -> Found:
    closed = HighLow(4, inputs="entropy").solve(alpha="9/4").exact["eps_g"]
    return {"closed form": closed, "sum 3.14": multinomial_mean(4, 9, sp.Lambda(k, 2**-k))}


@routes("High-low, minimum-error queries: ε_g at N = 4, p = 9", digits=50)
def high_low_error() -> Found:
    model = HighLow(4, inputs="error")
    game = learn(model.posterior(), Construct("error"), 9, seed=0)
    closed = model.solve(alpha="9/4").exact["eps_g"]
    return {"closed form": closed, "a game": sp.Rational(game.value("error"))}


@routes("Query by committee: the final information gain of two members, in bits", digits=10)
def committee() -> Found:
    model = QueryByCommittee(2)
    before, after = (model.solve(alpha=place, digits=11)["eps_g"] for place in (40, 41))
    return {
        "integral over the fields": model.solve(alpha=sp.oo, digits=11)["information_gain"],
        "decay of ε_g, from the integral equation": float(np.log2(float(before / after))),
    }
