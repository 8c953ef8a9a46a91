"""Figures 1 to 4, at the paper's parameters."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from replica.derivations.framework import figure
from replica.derivations.framework.entries import Figure
from replica.derivations.sollich.printed import alpha
from replica.models import LinearPerceptron
from replica.results.output.style import COLOURS, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LOW_NOISE, HIGH_NOISE = ("0.01", "0.1", "1"), ("0.1", "1", "10")
MATCHED, UNDERCONFIDENT, OVERCONFIDENT = Fraction(1), Fraction(10), Fraction(1, 10)
"""The ratio λ/λ_V."""

# The kinks at whole α are on the grid.
ALPHAS = np.arange(1001) / 200

_TITLES = {
    MATCHED: r"$\lambda = \lambda_V$",
    UNDERCONFIDENT: r"$\lambda = 10\,\lambda_V$",
    OVERCONFIDENT: r"$\lambda = \lambda_V / 10$",
}


@cache
def _curve(inputs: str, noise: str, ratio: Fraction) -> dict[str, np.ndarray]:
    """The model's formulas in floats, which are ample for a picture."""
    model = LinearPerceptron(inputs=inputs, noise=noise, decay=Fraction(noise) * ratio)
    formulas = model.theory().observables
    return {name: sp.lambdify(alpha, expr)(ALPHAS) for name, expr in formulas.items()}


def _levels(ratio: Fraction) -> Iterator[tuple[str, str]]:
    return zip(HIGH_NOISE if ratio == OVERCONFIDENT else LOW_NOISE, COLOURS, strict=False)


def _finish(ax: "Axes", quantity: str, ratio: Fraction, kinds: Sequence[str] = ()) -> None:
    for noise, colour in _levels(ratio):
        ax.plot([], [], color=colour, label=rf"$\lambda_V = {noise}$")
    for kind, style in zip(kinds, ("-", "--"), strict=False):
        ax.plot([], [], style, color="grey", label=kind)
    ax.set(xlabel=label("alpha"), ylabel=quantity, title=_TITLES[ratio], xlim=ALPHAS[[0, -1]])
    ax.legend(frameon=False)


def _ratios(ratio: Fraction, ax: "Axes", inputs: str = "queries", name: str = "kappa") -> None:
    for noise, colour in _levels(ratio):
        ax.plot(ALPHAS, _curve(inputs, noise, ratio)[name], color=colour)
    ax.axhline(1, color="grey", linewidth=0.5)
    _finish(ax, rf"$\{name}$", ratio)


def _gains(ratio: Fraction, ax: "Axes") -> None:
    for noise, colour in _levels(ratio):
        curve = _curve("isolated", noise, ratio)
        ax.plot(ALPHAS, curve["gain"] / curve["eps_g"], "-", color=colour)
        ax.plot(ALPHAS, curve["gain_random"] / curve["eps_g"], "--", color=colour)
    ax.axhline(0, color="grey", linewidth=0.5)
    _finish(ax, r"$N\,\Delta\epsilon_g / \epsilon_g$", ratio, ("isolated query", "random example"))


@figure("1a", "The error after queries and after random examples, at the best weight decay.")
def errors(ax: "Axes") -> None:
    for noise, colour in _levels(MATCHED):
        ax.plot(ALPHAS, _curve("queries", noise, MATCHED)["eps_g"], "-", color=colour)
        ax.plot(ALPHAS, _curve("isolated", noise, MATCHED)["eps_g"], "--", color=colour)
    quantity = r"$\epsilon_g$, in units of $\sigma_x^2 \sigma_V^2 / 2$"
    _finish(ax, quantity, MATCHED, ("queries", "random examples"))


KAPPA = Figure("1b", "The advantage κ of queries, at the best decay.", partial(_ratios, MATCHED))
KAPPA_UNDER = Figure("2a", "κ for an underconfident student.", partial(_ratios, UNDERCONFIDENT))
KAPPA_OVER = Figure(
    "2b",
    "κ for an overconfident student, which falls below 1 at high noise.",
    partial(_ratios, OVERCONFIDENT),
)
GAINS = Figure(
    "3a",
    "The relative gain from an isolated query and from a random example.",
    partial(_gains, MATCHED),
)
GAINS_UNDER = Figure("3b", "The same for an underconfident one.", partial(_gains, UNDERCONFIDENT))
GAINS_OVER = Figure("3c", "The same for an overconfident one.", partial(_gains, OVERCONFIDENT))


@figure("4", "The ratio ρ of the errors after globally and locally optimal queries.")
def rho(ax: "Axes") -> None:
    _ratios(MATCHED, ax, "global", "rho")
