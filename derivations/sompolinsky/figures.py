"""The curves that the paper describes without drawing, and those of its open questions."""

from typing import TYPE_CHECKING

import numpy as np

from replica.derivations.framework import figure
from replica.derivations.sompolinsky import mixture, open_questions
from replica.derivations.sompolinsky.information import least_error
from replica.derivations.sompolinsky.rules import LEAST_ERROR, excess, learner
from replica.models import GaussianMixture, Perceptron, QueryByCommittee
from replica.results.output.style import COLOURS, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EXCESS = r"$\epsilon_g - \epsilon_\mathrm{min}$"


def _finish(ax: "Axes", x: str = "alpha", y: str = label("eps_g"), **settings: object) -> None:
    ax.set(xlabel=label(x), ylabel=y, **settings)
    ax.legend(frameon=False)


def _symmetric_excesses(rule: str, loads: np.ndarray) -> list[float]:
    """Each ground state starts from the last, which spares a search that is slow at large α."""
    model, start, found = learner(rule), None, []
    for load in loads:
        point = model.solve(alpha=load, start=start, digits=9)
        start = {name: point[name] for name in ("R", "chi")}
        found.append(excess(rule, point["loss_g"]))
    return found


@figure("convergence", "2.11 and 2.12: both errors tend to ε_min at any T, with ε_t below ε_g.")
def convergence(ax: "Axes") -> None:
    loads = np.geomspace(0.1, 300, 40)
    for T, colour in zip((0.3, 1, 3), COLOURS, strict=False):
        curve = learner("label flips").curve(alpha=loads, T=T, digits=4)
        ax.plot(loads, curve["loss_g"], color=colour, label=f"$T = {T}$")
        ax.plot(loads, curve["loss_t"], "--", color=colour)
    ax.axhline(float(LEAST_ERROR["label flips"]), color="grey", linewidth=0.5)
    errors = r"$\epsilon_g$ (solid) and $\epsilon_t$ (dashed)"
    _finish(ax, y=errors, xscale="log", title="10% of labels flipped")


@figure("high-temperature", "2.16: against α/T, learning curves close in on one as T grows.")
def high_temperature(ax: "Axes") -> None:
    scaled = np.linspace(0.05, 8, 40)
    for T in (0.5, 1, 4):
        ax.plot(
            scaled, Perceptron().curve(alpha=T * scaled, T=T, digits=4)["eps_g"], label=f"$T = {T}$"
        )
    limit = Perceptron(ansatz="high-t").curve(alpha=scaled, digits=4)
    ax.plot(scaled, limit["eps_g"], "--", color="black", label=r"$T \to \infty$")
    _finish(ax)
    ax.set_xlabel(r"$\alpha / T$")


@figure("bounds", "3.13 and 3.18: the perceptron's error between the bounds from its information.")
def bounds(ax: "Axes") -> None:
    loads = np.geomspace(0.1, 100, 60)
    curve = Perceptron().curve(alpha=loads, digits=6)
    gain = curve["information_gain"]
    ax.plot(loads, gain / 2, "--", label="$I/2$")
    ax.plot(loads, curve["eps_g"], color="black", label=label("eps_g"))
    ax.plot(loads, [least_error(bits) for bits in gain], "-.", label="$h^{-1}(I)$")
    _finish(ax, xscale="log", yscale="log")


@figure(
    "queries", "3.17 and 3.20: random examples bring ever less information, and queries do not."
)
def queries(ax: "Axes") -> None:
    loads = np.linspace(0, 10, 41)
    for name, model in (
        ("random examples", Perceptron()),
        ("query by committee", QueryByCommittee(2)),
    ):
        model.curve(alpha=loads, digits=4).plot("information_gain", ax=ax, label=name)
    _finish(ax, y="$I$, in bits per example", ylim=(0, 1.02))


@figure(
    "binary-jump", "The binary perceptron at T = 0: the poor branch runs out of entropy at 1.245."
)
def binary_jump(ax: "Axes") -> None:
    curve = Perceptron(weights="binary").curve(
        alpha=np.linspace(0.02, 1.8, 179), branches=True, digits=4
    )
    curve.plot("eps_g", ax=ax)


@figure("binary-sizes", "Exact enumeration: ε_g steepens with N about the jump at α = 1.245.")
def steepening(ax: "Axes") -> None:
    model = Perceptron(weights="binary")
    model.curve(alpha=np.linspace(0.4, 1.85, 59), digits=4).plot("eps_g", ax=ax, color="black")
    runs = model.simulate(alpha=np.linspace(0.5, 1.75, 6), size=[11, 15, 23], samples=120)
    runs.plot("eps_g", ax=ax, linestyle="-", linewidth=0.7)


@figure("binary-phases", "The phases of the binary perceptron in the plane of α and T.")
def binary_phases(ax: "Axes") -> None:
    temperatures = [0, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.8, 1, 1.25, 1.5]
    Perceptron(weights="binary").phase_diagram(alpha=(1, 4.5), T=temperatures, digits=4).plot(ax)
    for x, y, phase in (1.3, 1.0, "poor\ngeneralization"), (2.9, 0.6, "perfect learning"):
        ax.text(x, y, phase)


@figure(
    "unrealizable", "3.25: four unrealizable rules, four laws, in the symmetric theory at T = 0."
)
def unrealizable(ax: "Axes") -> None:
    loads = np.geomspace(10, 1e6, 11)
    laws = {
        "threshold": r"$\alpha^{-1/3}$ with logarithms",
        "input noise": r"$\alpha^{-1/2}$",
        "reversed wedge": r"$\alpha^{-2/3}$",
        "label flips": r"$\alpha^{-1}$",
    }
    for rule, law in laws.items():
        ax.plot(loads, _symmetric_excesses(rule, loads), label=f"{rule}: {law}")
    _finish(ax, y=_EXCESS, xscale="log", yscale="log")
    ax.legend(frameon=False, loc="lower left")


@figure(
    "one-step-law", "Under input noise, one step of breaking steepens 3.25, and so does warmth."
)
def one_step_law(ax: "Axes") -> None:
    rule, loads = "input noise", np.geomspace(100, 1e7, 11)
    ax.plot(loads, _symmetric_excesses(rule, loads), label="symmetric, $T = 0$")
    leading = [open_questions.leading_excess(load) for load in loads]
    ax.plot(loads, leading, color=COLOURS[1], label="one step, $T = 0$: leading order")
    few = [100, 1000, 10000]
    full = [open_questions.one_step_excess(rule, load) for load in few]
    ax.plot(few, full, "o", color=COLOURS[1], label="one step, $T = 0$: in full")
    few = [10**k for k in range(2, 8)]
    best = [
        open_questions.best_temperature(rule, n, (n ** (1 / 3) / 10, n ** (1 / 3) / 3)) for n in few
    ]
    warm = [excess(rule, point["loss_g"]) for point in best]
    ax.plot(few, warm, "s--", color=COLOURS[2], markersize=4, label="symmetric, at the best $T$")
    _finish(ax, y=_EXCESS, xscale="log", yscale="log")


def _against_temperature(
    ax: "Axes", rule: str, load: int, hottest: float, broken: list[str]
) -> None:
    curve = learner(rule).curve(alpha=load, T=np.linspace(0, hottest, 41), digits=6)
    curve.plot("loss_g", ax=ax, label="symmetric")
    errors = [float(open_questions.one_step(rule, load, T)["loss_g"]) for T in broken]
    ax.plot(list(map(float, broken)), errors, "o", color=COLOURS[1], label="one step")
    _finish(ax, "T", title=rf"{rule}, $\alpha = {load}$")


@figure("minimum-flips", "With label flips, the minimum of ε_g in T lies in the stable region.")
def minimum_with_flips(ax: "Axes") -> None:
    _against_temperature(ax, "label flips", 5, 0.6, ["0", "0.05", "0.1"])


@figure("minimum-noise", "With input noise it does not, and one step of breaking nearly levels it.")
def minimum_with_noise(ax: "Axes") -> None:
    _against_temperature(ax, "input noise", 100, 1.6, ["0", "0.15", "0.3", "0.45"])


@figure("mixture", "Two clusters at the separation u = 2: the Hebb rule is Bayes-optimal.")
def mixture_curves(ax: "Axes") -> None:
    loads = np.geomspace(0.01, 100, 41)
    for name, settings in (
        ("Gibbs, $T = 0$", {}),
        ("Gibbs, $T = 1$", {"T": 1}),
        ("Hebb", {"loss": "hebb"}),
    ):
        GaussianMixture(separation=2, **settings).curve(alpha=loads, digits=4).plot(
            ax=ax, label=name
        )
    _finish(ax, xscale="log", yscale="log")


@figure(
    "mixture-scaling", "The examples needed for ε_g = 0.1 fall as u^(−2), or as u^(−4) by Hebb."
)
def mixture_scaling(ax: "Axes") -> None:
    separations = np.geomspace(3, 100, 7)
    for (name, loss), marker in zip(mixture.LOSSES.items(), "os", strict=True):
        loads = [mixture.examples_needed(loss, u) for u in separations]
        ax.plot(separations, loads, marker + "-", label=name)
    _finish(ax, "u", r"$\alpha$ at $\epsilon_g = 0.1$", xscale="log", yscale="log")
