"""The slowest of the ordinary calls, and the same calls at ten times their usual size."""

from functools import partial

import numpy as np
import sympy as sp
from sympy.stats import Bernoulli, Normal

from replica.models import MultiIndex, Perceptron, Storage

SPARSE = Bernoulli("b", sp.Rational(1, 5)) * Normal("n", 0, 1)
WINDOWS = {
    "outside a window": (lambda y, h: sp.Heaviside(2 - abs(y * h - 1)), (0.7, 0.9)),
    "inside a window": (lambda y, h: sp.Heaviside(abs(y * h - 1) - 1), (1.7, 2.4)),
    "in two windows": (lambda y, h: sp.Heaviside((h**2 - 1) * (h**2 - 4)), (3, 5)),
}


def logistic_curve(points: int) -> object:
    model = Perceptron(weights="gaussian", loss="logistic")
    return model.curve(alpha=np.linspace(0.05, 10, points), decay=0.01)


def binary_curve(points: int) -> object:
    return Perceptron(weights="binary").curve(alpha=np.linspace(0.05, 3, points), branches=True)


def two_binary_fields() -> object:
    model = MultiIndex(label=lambda z1, z2: sp.sign(z1) + sp.sign(z2), weights="binary")
    return model.transitions(alpha=(1, 3), digits=6)


def capacity(window: str) -> object:
    loss, span = WINDOWS[window]
    return Storage(loss=loss).transitions(alpha=span, digits=12)


def compressed_sensing() -> object:
    model = Perceptron(weights=SPARSE, label=lambda z: z, loss="bayes")
    return model.transitions(alpha=(0.1, 0.6), digits=6)


TASKS = {
    "binary weights, hinge loss, T > 0, 10 digits": lambda: Perceptron(
        weights="binary", loss="hinge"
    ).solve(alpha=1, T=0.5, digits=10),
    "logistic curve, 1000 points": partial(logistic_curve, 1000),
    "logistic curve, 10,000 points": partial(logistic_curve, 10_000),
    "binary curve, 1000 points, all branches": partial(binary_curve, 1000),
    "binary curve, 10,000 points, all branches": partial(binary_curve, 10_000),
    "two binary fields, transitions, 6 digits": two_binary_fields,
    **{f"capacity {window}, 12 digits": partial(capacity, window) for window in WINDOWS},
    "compressed sensing by `label=`, thresholds, 6 digits": compressed_sensing,
    "series: logistic regression, large α": lambda: Perceptron(
        weights="gaussian", loss="logistic"
    ).expand("eps_g", order=1, at=sp.oo, decay=1),
    "full breaking, storage at α = 100, 4 digits": lambda: Storage(ansatz="full").solve(
        alpha=100, digits=4
    ),
    "full breaking, storage at α = 100": lambda: Storage(ansatz="full").solve(alpha=100),
    "simulation of a version space, N = 1000, two sets": lambda: Perceptron().simulate(
        alpha=1, size=1000, samples=2
    ),
}
