"""Sections 2.1 and 2.2: Gibbs learning, and what holds of it at every temperature."""

from itertools import pairwise, product

import numpy as np
import sympy as sp

from replica.derivations.framework import Compare, Definition, Step, Working, result
from replica.derivations.sompolinsky.rules import FLIP, LEAST_ERROR, learner
from replica.model import Model
from replica.models import GaussianMixture, Perceptron
from replica.problem.problem import Problem

R = sp.Symbol("R")

ENERGY = Definition("2.1", "The training energy is a loss, summed over the examples.", Problem)
GIBBS = Definition("2.5", "Students are drawn with the weight exp(−E/T).", Model.simulate)
PARTITION = Definition(
    "2.6", "Z normalizes it; free_entropy is ln Z per weight.", Model.free_entropy
)
MEAN_ERROR = Definition("2.8", "ε_g is the mean error on a new example: loss_g.", Model.solve)
LOAD = Definition("2.10", "α = P/N stays fixed as N grows: the control alpha.", Perceptron)


def generalization_function() -> sp.Expr:
    """ε(W) as a function of R. It is the whole energetic term of the high-temperature limit."""
    return -Perceptron(ansatz="high-t").replicas()["energetic"]


@result("2.2", "ε(W) averages the error over inputs. For a perceptron it is an angle over π.")
def angle() -> Working:
    yield Compare("ε(W) at the overlap R", generalization_function(), sp.acos(R) / sp.pi)


@result("2.3, 2.4", "A rule is realizable if some student never errs, and else has ε_min > 0.")
def realizable() -> Working:
    yield Compare("ε of the teacher itself", generalization_function().subs(R, 1), printed=0)
    for rule, least in LEAST_ERROR.items():
        # The high-temperature limit draws from exp(−N α ε(W)), which ends in the minimum.
        found = learner(rule, "high-t").solve(alpha=10**8, digits=8)["loss_g"]
        yield Compare(f"ε_min for {rule}", found, least.evalf(8), digits=6)


@result("2.7, 2.9", "The training error and the entropy are the Gibbs distribution's own.")
def thermodynamics() -> Working:
    model, T, step = Perceptron(alpha=2, flip=FLIP), sp.S.Half, sp.Rational(1, 10**5)
    below, point, above = (model.solve(T=T + k * step) for k in (-1, 0, 1))
    slope = (above["free_entropy"] - below["free_entropy"]) / float(2 * step)
    yield Step("At α = 2, T = 1/2 and a tenth of the labels flipped, ∂(ln Z/N)/∂T is", slope)
    yield Compare("ε_t, against T² ∂ ln Z/∂T over P", point["loss_t"], T**2 * slope / 2, digits=8)
    entropy = point["free_entropy"] + float(T) * slope
    yield Compare("s, against ∂(T ln Z)/∂T over N", point["entropy"], entropy, digits=8)


@result("2.10/typical", "As N grows, the error of one training set closes in on the mean.")
def self_averaging() -> Working:
    model = Perceptron(alpha=1)
    small, large = (model.simulate(size=size, samples=40)["eps_g"] for size in (10, 40))
    yield Step(
        "The standard errors of 40 training sets at N = 10 and 40", [small.error, large.error]
    )
    yield Compare("the spread falls with N", large.error < 0.75 * small.error)
    theory = model.solve(digits=6)["eps_g"]
    yield Compare("the mean at N = 40, against theory", large.mean, theory, within=4 * large.error)


@result("2.10/linear", "A linear student with binary weights has ε_g = 0 at T = 0 for any α > 0.")
def linear_binary() -> Working:
    model = Perceptron(weights="binary", teacher="linear")
    yield Compare("ε_g at α = 1/1000", model.solve(alpha="1/1000")["eps_g"], printed=0)
    counted = model.simulate(alpha="1/4", size=12, samples=20)["eps_g"].mean
    yield Compare("ε_g from all 4096 students, given three examples", counted, 0, within=1e-12)
    poor = [
        model.solve(alpha="0.1", T=T, start={"q": "0.1", "R": "0.1"}, digits=6)["free_entropy"]
        for T in ("1e-4", "1e-8")
    ]
    yield Step("At α = 0.1 and T = 1e-4, 1e-8 the poor state has the free entropies", poor)
    yield Step("They fall as (α/2) ln T, so that at any α the teacher, who has 0, wins in the end.")
    slope = (poor[0] - poor[1]) / np.log(1e4)
    yield Compare("their slope in ln T", slope, sp.Rational(1, 20), digits=3)


@result("2.11", "At any fixed T, both errors tend to ε_min as α grows.")
def convergence() -> Working:
    for rule, T in (("label flips", 1), ("label flips", 10), ("input noise", 1000)):
        point = learner(rule).solve(alpha=10**9, T=T, digits=8)
        errors, least = [point["loss_g"], point["loss_t"]], LEAST_ERROR[rule].evalf(8)
        yield Compare(
            f"ε_g and ε_t for {rule} at T = {T}, α = 1e9", errors, [least] * 2, within=1e-5
        )


@result("2.12", "The training error never exceeds the generalization error.")
def training_is_optimistic() -> Working:
    yield Step(
        "An example that joins the training set reweights each student by exp(−ε/T), which "
        "falls with its error ε on that example, and so can only lower the mean of ε."
    )
    models = {
        "label flips": learner("label flips"),
        "binary weights": Perceptron(weights="binary"),
        "a Gaussian mixture": GaussianMixture(separation=1),
    }
    for name, model in models.items():
        grid = product(("0.2", 1, 5), ("0.4", 3))
        points = [model.solve(alpha=alpha, T=T, digits=6) for alpha, T in grid]
        gap = min(point["loss_g"] - point["loss_t"] for point in points)
        yield Compare(f"ε_t ≤ ε_g at six points, for {name}", gap >= 0)


@result("2.12/cooling", "The training error falls as T does.")
def cooling() -> Working:
    curve = learner("label flips").curve(alpha=2, T=[0.1, 0.2, 0.5, 1, 2, 5], digits=4)
    errors = [point["loss_t"] for point in curve.points]
    yield Step("With label flips at α = 2, from T = 0.1 to 5, ε_t is", errors)
    yield Compare("it rises with T", all(a < b for a, b in pairwise(errors)))


@result("2.12/frozen", "In some problems ε_g does not change below a critical temperature.")
def frozen() -> Working:
    model = Perceptron(weights="binary", flip="1/5", alpha=2, ansatz="1rsb")
    cold, cool, warm = (model.solve(T=T, digits=6) for T in ("0.05", "0.25", 1))
    yield Step(
        "Binary weights with a fifth of the labels flipped freeze, at α = 2, at T =",
        0.25 / cool["m"],
    )
    yield Compare("ε_g at T = 0.05 and 0.25", cold["loss_g"], cool["loss_g"], digits=6)
    yield Compare("ε_g has moved at T = 1", abs(warm["loss_g"] - cool["loss_g"]) > 1e-3)
