"""Section 3.3, discrete weights: the jump to perfect learning, and exponential tails."""

from decimal import Decimal

import sympy as sp

from replica.derivations.framework import Compare, Step, Working, result
from replica.model import Model
from replica.models import Perceptron, TreeCommittee


def _drop(model: Model, critical: float, step: float) -> Working:
    before, after = (model.solve(alpha=critical + k * step, digits=6)["eps_g"] for k in (-1, 1))
    yield Step("Just below α_c, ε_g is", before)
    yield Compare("ε_g drops from above 1/5 to 0", before > 0.2 and not after)


@result("3.24/jump", "A binary perceptron jumps from a large ε_g to none at a critical α.")
def jump() -> Working:
    model = Perceptron(weights="binary")
    yield Step("The poor state has the entropy", model.free_entropy)
    found = {t.kind: t["alpha"] for t in model.transitions(alpha=(1, 2), digits=12)}
    critical = found["first-order"]
    yield Compare("α_c, where it vanishes, against its known value", critical, Decimal("1.245"))
    yield Compare("the end of the poor branch", found["spinodal"], Decimal("1.493"))
    yield from _drop(model, critical, 1e-9)


@result("3.24/smeared", "At finite N the jump is smeared.")
def smeared() -> Working:
    model, drops = Perceptron(weights="binary"), []
    for size in (8, 20):
        runs = (model.simulate(alpha=load, size=size, samples=100) for load in (0.75, 1.75))
        before, after = (run["eps_g"].mean for run in runs)
        yield Step(
            f"All students of {size} weights, at α = 0.75 and 1.75, have ε_g =", [before, after]
        )
        yield Compare("some error is left past α_c", after > 0)
        drops.append(before - after)
    yield Compare("the larger system falls further", drops[1] > drops[0])


@result("3.24/two-layer", "Two-layer networks with binary weights jump too.")
def two_layers() -> Working:
    model = TreeCommittee(K=3, weights="binary")
    first, *_ = model.transitions(alpha=("0.8", "1.6"), digits=6)
    yield Step("A tree of three units has its first transition at α =", first["alpha"])
    yield from _drop(model, first["alpha"], 1e-4)


@result("3.24/tails", "Elsewhere, discrete weights can give an exponential tail.")
def exponential_tail() -> Working:
    model = Perceptron(weights="binary", teacher="linear", ansatz="high-t")
    yield Step("A linear student with binary weights has, with α for α/T,", model.free_entropy)
    for load in (10, 20):
        error = model.solve(alpha=load, digits=8)["eps_g"]
        yield Compare(
            f"ε_g against 2 exp(−2α), at α = {load}", error, 2 * sp.exp(-2 * load), digits=7
        )
