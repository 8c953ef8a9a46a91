"""With loss="bayes", a student gives the teacher's most probable label at its own field."""

import numpy as np
import pytest
import sympy as sp
from checks import mp
from scipy.optimize import brentq
from scipy.special import ndtr
from scipy.stats import norm

from replica import H
from replica.models import Perceptron

T = np.linspace(-9, 9, 1801)
WEIGHTS = norm.pdf(T) * (T[1] - T[0])
theta = sp.Symbol("theta")


def threshold(z):
    return sp.Heaviside(z - 0.5)


def bayes(alpha, edges, outside=0, blur=0.0, flip=0.0, binary=False):
    """Bayes-optimal learning by the trapezoidal rule, for a label that changes at each edge.

    The teacher's field gets Gaussian noise of deviation `blur`. `outside` is 1 if y = +1 at -∞.
    """
    signs = (1 - 2 * outside) * (-1.0) ** np.arange(len(edges))

    def plus(q, blur):
        """P(y = +1) before flips, and its slope, given the posterior's mean field."""
        width = np.sqrt(1 - q + blur**2)
        gaps = (np.sqrt(q) * T[:, None] - edges) / width
        return outside + ndtr(gaps) @ signs, norm.pdf(gaps) @ signs / width

    def excess(q):
        chance, slope = plus(q, blur)
        chance = flip + (1 - 2 * flip) * chance
        information = ((1 - 2 * flip) * slope) ** 2 / np.maximum(chance * (1 - chance), 1e-16)
        hat = alpha * WEIGHTS @ information
        return (WEIGHTS @ np.tanh(hat + np.sqrt(hat) * T) if binary else hat / (1 + hat)) - q

    q = brentq(excess, 0.01, 0.7 if binary else 0.999, xtol=1e-14)
    rule = plus(q, 0)[0]
    # A student is as likely to miss a training label as the teacher's own rule is.
    noise = np.linspace(0, 9, 90_001)
    crossed = abs(ndtr(edges[0] + blur * noise) - ndtr(edges[0] - blur * noise)) * norm.pdf(noise)
    eps_t = flip + (1 - 2 * flip) * np.trapezoid(crossed, noise)
    return {"q": q, "eps_g": WEIGHTS @ (2 * rule * (1 - rule)), "eps_t": eps_t}


def test_a_threshold_teacher_s_version_space_makes_no_training_error():
    point = Perceptron(teacher=threshold, loss="bayes").solve(alpha=20, digits=10)
    assert point["eps_t"] == 0
    assert float(point["eps_g"]) == pytest.approx(0.03106967683254599, rel=1e-10)
    assert bayes(20, [0.5])["eps_g"] == pytest.approx(0.03106967683254599, rel=1e-9)


TEACHERS = {
    "reversed": ({"teacher": lambda z: sp.Heaviside(-z)}, {"edges": [0], "outside": 1}),
    "window": (
        {"teacher": lambda z: sp.Heaviside(z + 0.25) * sp.Heaviside(2 - z)},
        {"edges": [-0.25, 2]},
    ),
    "wedge": (
        {"teacher": lambda z: sp.Heaviside(z * (z**2 - sp.Rational(1, 16)))},
        {"edges": [-0.25, 0, 0.25]},
    ),
    "sigmoid": ({"teacher": lambda z: H(1 - 2 * z)}, {"edges": [0.5], "blur": 0.5}),
    "flips": ({"teacher": threshold, "flip": 0.1}, {"edges": [0.5], "flip": 0.1}),
    "binary": ({"teacher": threshold, "weights": "binary"}, {"edges": [0.5], "binary": True}),
    "control": ({"teacher": lambda z: sp.Heaviside(z - theta), "theta": -0.7}, {"edges": [-0.7]}),
}


@pytest.mark.parametrize("name", TEACHERS)
def test_the_theory_agrees_with_a_quadrature(name):
    parts, rule = TEACHERS[name]
    point = Perceptron(loss="bayes", **parts).solve(alpha=1, digits=7)
    expected = bayes(1, **rule)
    assert {n: float(point[n]) for n in expected} == pytest.approx(expected, rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("name", ["reversed", "window", "flips", "control"])
def test_simulated_students_answer_by_the_teacher_s_rule(name):
    parts, rule = TEACHERS[name]
    model = Perceptron(loss="bayes", weights="binary", **parts)
    run, expected = model.simulate(alpha=0.5, size=12, samples=60), bayes(0.5, **rule, binary=True)
    assert abs(run["eps_t"].deviation(expected["eps_t"])) < 4
    # At this size the teacher itself is a good part of the posterior.
    assert run["eps_g"].mean == pytest.approx(expected["eps_g"], abs=0.04)


@pytest.mark.parametrize("side", [1, -1])
def test_spherical_students_glide_through_a_threshold_s_version_space(side):
    model = Perceptron(loss="bayes", teacher=lambda z: sp.Heaviside(side * (z - 0.5)))
    run, expected = model.simulate(alpha=1, size=24, samples=10), bayes(1, [0.5])
    assert run.method == "billiard" and run["eps_t"].mean == 0
    assert all(abs(run[name].deviation(expected[name])) < 4 for name in ("q", "eps_g"))


def test_a_logistic_teacher_however_it_is_spelled():
    spellings = (lambda z: 1 / (1 + sp.exp(-z)), lambda z: (1 + sp.tanh(z / 2)) / 2)
    first, second = (
        Perceptron(teacher=p, loss="bayes").solve(alpha=0.001, digits=8) for p in spellings
    )
    # To first order in alpha, q = alpha·⟨z·tanh(z/2)⟩².
    slope = mp.quad(lambda z: z * mp.tanh(z / 2) * mp.npdf(z), [-12, 0, 12]) ** 2
    assert float(first["q"]) == pytest.approx(float(second["q"]), rel=1e-8)
    assert float(first["q"]) == pytest.approx(slope / 1000, rel=1e-3)
