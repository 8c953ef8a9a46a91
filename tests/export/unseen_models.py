"""Thirty models for the test of reports. The simplifier's first rules were written without them."""

import sympy as sp
from sympy import Rational, oo
from sympy.stats import DiscreteUniform, Normal, Rademacher

from replica import Couplings, Examples, Hamiltonian, Mean
from replica.models import (
    CommitteeMachine,
    GaussianMixture,
    Network,
    OnlineLearning,
    Perceptron,
    RandomFeatures,
    SoftCommittee,
    Spectrum,
    SpinGlass,
    Storage,
    TreeCommittee,
    Units,
)

s, s1, s2, T, J, D, g, b = sp.symbols("s s1 s2 T J D g b")
alpha, flip, noise, decay, margin, rate = sp.symbols("alpha flip noise decay margin rate")
HALF, PAIRS = Rational(1, 2), Couplings(lambda q: q**2 / 2)
TERNARY = sp.FiniteSet(-1, 0, 1)


def huber(y, h):
    return sp.Piecewise(((y - h) ** 2 / 2, abs(y - h) < 1), (abs(y - h) - HALF, True))


MODELS = {
    "warm binary Hebb rule": lambda: Perceptron(weights="binary", loss="hebb", T=T, flip=flip),
    "exponential loss": lambda: Perceptron(
        weights="gaussian", loss=lambda y, h: sp.exp(-y * h), decay=decay, flip=flip
    ),
    "squared hinge": lambda: Perceptron(loss=lambda y, h: sp.Max(0, 1 - y * h) ** 2, flip=flip),
    "Huber regression": lambda: Perceptron(
        weights="gaussian", teacher="linear", loss=huber, noise=noise, decay=decay
    ),
    "ternary weights": lambda: Perceptron(weights=DiscreteUniform("w", [-1, 0, 1]), T=T),
    "binary Bayes regression": lambda: Perceptron(
        weights="binary", teacher="linear", loss="bayes", noise=noise
    ),
    "annealed, with a margin": lambda: Perceptron(ansatz="annealed", T=T, margin=margin),
    "hot logistic loss": lambda: Perceptron(ansatz="high-t", loss="logistic", weights="binary"),
    "ridge on three modes": lambda: Perceptron(
        weights="gaussian", teacher="linear", inputs=Spectrum(["1/3", 1, 5]), decay=decay
    ),
    "hinge on random features": lambda: Perceptron(
        weights="gaussian", loss="hinge", inputs=RandomFeatures(sp.sign, 3), decay=decay
    ),
    "clusters with a bias": lambda: GaussianMixture(
        weights="gaussian", loss="square", bias=True, decay=decay
    ),
    "binary storage, one step": lambda: Storage(weights="binary", ansatz="1rsb", T=T, margin=1),
    "storage with a linear cost": lambda: Storage(loss="perceptron", margin=margin, alpha=5),
    "four spins, two steps": lambda: SpinGlass(p=4, ansatz="2rsb", T=T),
    "mixed spherical glass": lambda: SpinGlass(
        xi=lambda q: q**2 / 4 + q**5 / 3, spins="spherical", ansatz="1rsb", T=T, field=b
    ),
    "crystal field": lambda: Hamiltonian(PAIRS + D * Mean(s**2), s, weights=TERNARY, T=T),
    "random field": lambda: Hamiltonian(
        -J * Mean(s) ** 2 / 2 - g * Mean(Normal("f", 0, 1) * s), s, weights="binary", T=T
    ),
    "cubic pattern in a glass": lambda: Hamiltonian(
        PAIRS - J * Mean(Rademacher("xi") * s) ** 3 / 3, s, weights="binary", T=T
    ),
    "cold soft spins": lambda: Hamiltonian(PAIRS + Mean(g * s**4 + 2 * s**2), s, weights=sp.Reals),
    "spins in a box": lambda: Hamiltonian(
        Examples(alpha, "square", "linear") + g * Mean(s**2), s, weights=sp.Interval(-1, 1)
    ),
    "examples in a glass": lambda: Hamiltonian(
        Examples(alpha, "square", "sign") + Couplings(lambda q: J**2 * q**3 / 2), s, T=T
    ),
    "two coupled students": lambda: Hamiltonian(
        Examples(alpha, "square", "linear", of=s1)
        + Examples(2 * alpha, "square", "linear", of=s2)
        + Mean(g * (s1 - s2) ** 2 + s1**2 + s2**2),
        (s1, s2),
        weights=sp.Reals,
    ),
    "tree of five": lambda: TreeCommittee(K=5),
    "warm parity tree": lambda: Network(Units(2, output="parity"), tree=True, T=T, flip=flip),
    "committee of five on three": lambda: CommitteeMachine(K=3, Kp=5, T=T),
    "wide tree of erf units": lambda: Network(Units(oo, "erf"), teacher=None, tree=True),
    "soft committee of four": lambda: SoftCommittee(4),
    "online Adatron": lambda: OnlineLearning(
        rule=lambda y, h: -h * sp.Heaviside(-y * h), flip=flip, rate=rate
    ),
    "online hinge": lambda: OnlineLearning(loss="hinge", rate=1 / (1 + alpha)),
    "online, one unit on two": lambda: OnlineLearning(
        loss="square",
        student=Units(1, "erf", "linear"),
        teacher=Units(2, "erf", "linear"),
        rate=rate,
    ),
}
