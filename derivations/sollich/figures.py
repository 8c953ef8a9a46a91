"""Figures 1 to 4, at the paper's parameters."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from replica.derivations.framework import figure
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


def _ratios(ax: "Axes", inputs: str, name: str, quantity: str, ratio: Fraction) -> None:
    for noise, colour in _levels(ratio):
        ax.plot(ALPHAS, _curve(inputs, noise, ratio)[name], color=colour)
    ax.axhline(1, color="grey", linewidth=0.5)
    _finish(ax, quantity, ratio)


def _gains(ax: "Axes", ratio: Fraction) -> None:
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


@figure("1b", "The advantage κ of queries, at the best weight decay.")
def kappa(ax: "Axes") -> None:
    _ratios(ax, "queries", "kappa", label("kappa"), MATCHED)


@figure("2a", "κ for an underconfident student.")
def kappa_underconfident(ax: "Axes") -> None:
    _ratios(ax, "queries", "kappa", label("kappa"), UNDERCONFIDENT)


@figure("2b", "κ for an overconfident student, which falls below 1 at high noise.")
def kappa_overconfident(ax: "Axes") -> None:
    _ratios(ax, "queries", "kappa", label("kappa"), OVERCONFIDENT)


@figure("3a", "The relative gain from an isolated query and from a random example.")
def gains(ax: "Axes") -> None:
    _gains(ax, MATCHED)


@figure("3b", "The same for an underconfident student.")
def gains_underconfident(ax: "Axes") -> None:
    _gains(ax, UNDERCONFIDENT)


@figure("3c", "The same for an overconfident student.")
def gains_overconfident(ax: "Axes") -> None:
    _gains(ax, OVERCONFIDENT)


@figure("4", "The ratio ρ of the errors after globally and locally optimal queries.")
def rho(ax: "Axes") -> None:
    _ratios(ax, "global", "rho", r"$\rho$", MATCHED)
