"""What users wait for, each timed once with its set-up."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import hamiltonians
import hard_cases
import numpy as np
import sympy as sp
from comparisons import LOADS, ridge
from timing import timed_first, toolkit

from replica.models import (
    CommitteeMachine,
    KernelRegression,
    LinearPerceptron,
    MultiIndex,
    Network,
    OnlineLearning,
    Perceptron,
    RandomFeatures,
    SoftCommittee,
    SpinGlass,
    Storage,
    TreeCommittee,
    Units,
)
from replica.models.smooth_examples import two_layer
from replica.queries import Construct, learn

MODELS, TABLE = toolkit(), np.random.default_rng(0).normal(size=(10_000, 20))
binary = partial(Perceptron, weights="binary")
gaussian = partial(Perceptron, weights="gaussian")
three = partial(CommitteeMachine, K=3, Kp=3)


def own_loss():
    model = Perceptron(loss=lambda y, h: sp.log(1 + sp.exp(-y * h)) ** 2)
    return model.solve(alpha=2, T=0.5, digits=15)


def random_features():
    model = gaussian(loss="logistic", inputs=RandomFeatures(sp.erf, 2))
    return model.curve(alpha=np.linspace(0.05, 5, 100), decay=0.01)


def kernel_curve(rows, kernel):
    model = KernelRegression(TABLE[:rows], np.sin(TABLE[:rows, 0]), kernel)
    return model.curve(P=np.linspace(10, 1000, 20), decay=0.01, digits=6)


def version_space(workers):
    with ProcessPoolExecutor(workers) as pool:
        return Perceptron().simulate(alpha=1, size=100, samples=400, executor=pool)


def fitted(rows):
    x1, x2, noise = np.random.default_rng(0).standard_normal((3, rows))
    y = np.tanh(x1) - np.tanh(x2) + np.tanh(x1 + x2) / 4 + noise / 10
    return two_layer().fit({"x1": x1, "x2": x2, "y": y})


def queries(size, count):
    prior = LinearPerceptron(inputs="queries", noise=1).posterior(np.empty((0, size)), [])
    return learn(prior, Construct("entropy"), count, seed=0)


def two_votes():
    return MultiIndex(label=lambda z1, z2: sp.sign(z1) + sp.sign(z2))


def proof(model, **controls):
    return lambda: model().solve(digits=30, prove=True, **controls)


def series(model, order, at=0):
    return lambda: model().expand("eps_g", order=order, at=at)


def transitions(model, span, digits, **options):
    return lambda: model().transitions(alpha=span, digits=digits, **options)


def online_committee(K: int, last: float, points: int = 200, noise: float = 0) -> object:
    """A curve through the plateau, from small random overlaps with the teacher."""
    rng, units = np.random.default_rng(0), Units(K, "erf", "linear")
    start = {"R": rng.uniform(0, 0.01, (K, K)), "Q": np.diag(rng.uniform(0.1, 0.5, K))}
    model = OnlineLearning(loss="square", student=units, teacher=units, initial=start, rate=2)
    return model.curve(alpha=np.linspace(0, last, points), noise=noise, digits=8)


TASKS = {
    "perceptron, 1000 digits": lambda: Perceptron().solve(alpha=1, digits=1000),
    "binary perceptron, both transitions, 30 digits": transitions(binary, (0.5, 2), 30),
    "binary phase diagram, 21 temperatures": lambda: binary().phase_diagram(
        alpha=(0.5, 8), T=np.arange(21) / 10
    ),
    "own smooth loss at T > 0, 15 digits": own_loss,
    "proof, 30 digits: perceptron": proof(Perceptron, alpha=1),
    "proof, 30 digits: binary perceptron": proof(binary, alpha=1),
    "proof, 30 digits: perceptron at T > 0": proof(Perceptron, alpha=1, T=0.5),
    "proof, 30 digits: spin glass": proof(SpinGlass, T=0.5),
    "proof, 30 digits: binary capacity": transitions(
        partial(Storage, weights="binary"), (0.5, 1), 30, prove=True
    ),
    "one step of breaking, 10 digits": lambda: Storage(ansatz="1rsb").solve(
        alpha=4, T=0.1, digits=10
    ),
    "one step of breaking, 30 digits": lambda: Storage(ansatz="1rsb").solve(
        alpha=4, T=0.1, digits=30
    ),
    "full breaking, spin glass at T = 0, 9 digits": lambda: SpinGlass(ansatz="full").solve(
        digits=9
    ),
    "ridge curve, 10⁶ eigenvalues": lambda: ridge(MODELS, 10**6).curve(alpha=LOADS),
    "logistic curve, random features": random_features,
    "kernel curve, 20 points: 2000 rows, rbf": partial(kernel_curve, 2000, "rbf"),
    "kernel curve, 20 points: 10³ rows, 20 linear features": partial(kernel_curve, 10**3, "linear"),
    "kernel curve, 20 points: 10⁴ rows, 20 linear features": partial(kernel_curve, 10**4, "linear"),
    "series: Sompolinsky's 4.5 and 4.8": lambda: [
        CommitteeMachine().series(name, order=k) for name, k in (("eps_g", 1), ("entropy", 2))
    ],
    "series: committee, sizes, `T` and `flip` open, order 2": series(
        partial(CommitteeMachine, T=sp.Symbol("T"), flip=sp.Symbol("flip")), 2
    ),
    "series: committee of 3, order 12": series(three, 12),
    "series: perceptron, order 12": series(Perceptron, 12),
    "series: logistic regression, `decay` open, order 2": series(
        partial(gaussian, loss="logistic"), 2
    ),
    "series: largest margin, large α": series(partial(gaussian, loss="hinge", decay=0), 1, sp.oo),
    "series: tree of many, large α, order 2": series(partial(TreeCommittee, K=sp.oo), 2, sp.oo),
    "committee of 3, symmetric point, 20 digits": lambda: three().solve(alpha=2, digits=20),
    "committee of 3, transitions, 6 digits": transitions(three, (5, 25), 6),
    "committee of 5, transitions, 4 digits": transitions(partial(three, K=5, Kp=5), (15, 40), 4),
    "warm committee of 3, symmetric point, 10 digits": lambda: three().solve(
        alpha=2, T=0.5, flip=0.1, digits=10
    ),
    "parity tree of 3, transitions, 6 digits": transitions(
        partial(Network, Units(3, output="parity"), tree=True), (2, 4), 6
    ),
    "three classes, 8 digits": lambda: Network(Units(3, "linear", "largest")).solve(
        alpha=2, digits=8
    ),
    "soft committee of 5, transitions, 20 digits": transitions(
        partial(SoftCommittee, 5), (1, 80), 20
    ),
    "two fields, 10 digits": lambda: two_votes().solve(alpha=2.5, digits=10),
    "phase retrieval, thresholds, 6 digits": transitions(
        partial(gaussian, label=sp.Abs, loss="bayes"), (0.3, 1.5), 6
    ),
    "simulation, N = 100, 400 sets, one worker": partial(version_space, 1),
    "simulation, N = 100, 400 sets, two workers": partial(version_space, 2),
    "two layers, 6 weights, 10 digits": lambda: two_layer().optimum(digits=10),
    "two layers, fitted to 10⁶ rows": partial(fitted, 10**6),
    "2000 successive queries at N = 500": partial(queries, 500, 2000),
    "online, two erf units, 200 points, 8 digits": partial(online_committee, 2, 150),
    "online, ten erf units, 200 points, 8 digits": partial(online_committee, 10, 1000),
    "online perceptron rule, 30 digits": lambda: OnlineLearning(
        rule=lambda y, h: y * sp.Heaviside(-y * h)
    ).solve(alpha=10, digits=30),
    "state evolution, 100 steps": lambda: Perceptron().evolve(alpha=2, steps=100),
    "online, two noisy erf units, 200 points to α = 150": partial(
        online_committee, 2, 150, 200, 0.01
    ),
    "online, two noisy erf units, 2000 points to α = 1500": partial(
        online_committee, 2, 1500, 2000, 0.01
    ),
    "state evolution, 1000 steps": lambda: Perceptron().evolve(alpha=2, steps=1000),
    **hamiltonians.TASKS,
    **hard_cases.TASKS,
}
ROWS = {name: lambda task=task: (timed_first(task)[0], 0, None) for name, task in TASKS.items()}
