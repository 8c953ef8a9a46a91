"""Ready-made smooth networks, which also show how to write one."""

from collections.abc import Sequence
from typing import Any

import sympy as sp
from sympy.stats import Bernoulli, Normal

from replica.inputs import whole_number
from replica.models.smooth.network import MAX_WEIGHTS, SmoothNetwork
from replica.models.smooth.stochastic import StochasticMachine

_noise, _flip = sp.symbols("noise flip")


def linear_student(**controls: Any) -> SmoothNetwork:
    """A line fitted to the teacher x³."""
    w, x = sp.Symbol("w"), Normal("x", 0, 1)
    return SmoothNetwork((w * x - x**3) ** 2 / 2, [w], **controls)


def sigmoidal_unit(noise: object = 0.25, **controls: Any) -> SmoothNetwork:
    """tanh(w·x) learns tanh(x₁ - x₂/2), with Gaussian output noise of this deviation."""
    (w1, w2), (x1, x2) = sp.symbols("w1:3"), _inputs(2)
    y = Normal("y", sp.tanh(x1 - x2 / 2), _noise)
    error = (sp.tanh(w1 * x1 + w2 * x2) - y) ** 2 / 2
    return SmoothNetwork(error, [w1, w2], noise=noise, **controls)


def logistic_regression(N: int = 3, flip: object = 0, **controls: Any) -> StochasticMachine:
    """Labels from a logistic teacher with the weights 1, 1/2, 1/3, ...

    If a share `flip` of them is then reversed, the target lies outside the student's family.
    """
    N = whole_number(N, "N", 1, MAX_WEIGHTS)
    weights, x = sp.symbols(f"w1:{N + 1}"), _inputs(N)
    teacher = [sp.Rational(1, k + 1) for k in range(N)]

    def probability(w: Sequence[sp.Expr]) -> sp.Expr:
        return 1 / (1 + sp.exp(-sp.Add(*(a * b for a, b in zip(w, x, strict=True)))))

    output = Bernoulli("y", probability(weights), 1, -1)
    if flip == 0:
        return StochasticMachine(output, weights, teacher, **controls)
    target = Bernoulli("y", _flip + (1 - 2 * _flip) * probability(teacher), 1, -1)
    return StochasticMachine(output, weights, target, flip=flip, **controls)


def two_layer(noise: object = 0.1, **controls: Any) -> SmoothNetwork:
    """Two tanh units on two inputs, six weights in all, learn a noisy teacher with three units."""
    weights, (x1, x2) = sp.symbols("v1 v2 w11 w12 w21 w22"), _inputs(2)
    v1, v2, w11, w12, w21, w22 = weights
    student = v1 * sp.tanh(w11 * x1 + w12 * x2) + v2 * sp.tanh(w21 * x1 + w22 * x2)
    teacher = sp.tanh(x1) - sp.tanh(x2) + sp.tanh(x1 + x2) / 4
    error = (student - Normal("y", teacher, _noise)) ** 2 / 2
    return SmoothNetwork(error, weights, start=[1, -1, 1, 0, 0, 1], noise=noise, **controls)


def _inputs(count: int) -> list[sp.Expr]:
    return [Normal(f"x{index + 1}", 0, 1) for index in range(count)]
