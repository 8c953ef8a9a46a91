"""Section V: greedy queries against the best for a known number of them."""

import numpy as np
import sympy as sp

from replica.algorithms.queries.linear import LinearPosterior
from replica.derivations.framework import Compare, Step, Working, result
from replica.derivations.sollich.printed import Delta, alpha, formula, noise
from replica.models import HighLow, LinearPerceptron
from replica.queries import Construct, learn

GLOBAL = LinearPerceptron(inputs="global")
NOISE = sp.Rational(1, 10)


def trained(inputs: np.ndarray) -> LinearPosterior:
    return GLOBAL.posterior(inputs, np.zeros(len(inputs)), noise=NOISE)


def saturation(size: int, count: int, bound: sp.Expr) -> Working:
    place = {alpha: sp.Rational(count, size), noise: NOISE}
    least = bound.subs(place)
    yield Step(f"At N = {size}, p = {count} and λ_V = 1/10, in units of σ_x² σ_V²/2:")
    yield Compare("ε_g", GLOBAL.solve(place).exact["eps_g"], printed=least)
    frame = GLOBAL.tight_frame(size, count)
    yield Compare(
        "an explicit set of inputs", trained(frame).value("error"), printed=least, digits=12
    )
    rng = np.random.default_rng(0)
    errors = [trained(trained(frame).draw_inputs(count, rng)).value("error") for _ in range(200)]
    yield Compare("200 random sets do worse", min(errors) > least)


@result("5.3/greedy", "In high-low, greedy queries are globally optimal.")
def greedy_high_low() -> Working:
    def errors(inputs: str, counts: list[int]) -> list[sp.Expr]:
        model = HighLow(2, inputs=inputs)
        return [model.solve(alpha=sp.Rational(p, 2)).exact["eps_g"] for p in counts]

    bisection = HighLow(2, inputs="entropy").solve(alpha=1.5)["entropy"]
    yield Step("No answer carries more than a bit, so no plan leaves less entropy than −α ln 2.")
    game = learn(HighLow(2).posterior(), Construct("entropy"), 3, seed=0)
    yield Compare(
        "that at α = 3/2, against a game", bisection, game.value("entropy") / 2, digits=14
    )
    yield Compare("ε_g at N = 2, α = 1 and 2", errors("global", [2, 4]), errors("error", [2, 4]))
    plan = HighLow(2).best_plan(alpha=1.5)
    yield Step("At N = 2 and p = 3, the best plan first asks x =", plan and plan.cut)
    (best,), (greedy,) = errors("global", [3]), errors("error", [3])
    how = "false for the error between whole α: 71/768 < 72/768 at N = 2, p = 3"
    yield Compare("the least ε_g", best, printed=greedy, corrected=sp.Rational(71, 768), how=how)


@result("5.4, 5.5", "No inputs give an error below λ_V/(λ_V + α), and some reach it.")
def convexity() -> Working:
    yield from saturation(5, 12, noise / (noise + alpha))


@result("5.6", "For α < 1 the bound is higher, and orthogonal inputs reach it.")
def few_examples() -> Working:
    yield from saturation(5, 3, noise * (alpha / (noise + 1) + (1 - alpha) / noise))


@result("5.6/rho", "The ratio ρ of global to greedy error is least, 8/9, at α = 3/2 and λ_V → 0.")
def rho() -> Working:
    ratio = formula(GLOBAL, "rho")
    quiet = sp.factor(ratio.xreplace({sp.floor(alpha): sp.S.One, alpha < 1: sp.false})).subs(
        noise, 0
    )
    yield Step("For α from 1 to 2 and λ_V → 0, ρ is", quiet)
    (place,) = sp.solve(quiet.diff(alpha), alpha)
    least = GLOBAL.solve(alpha=place, noise=0).exact["rho"]
    yield Compare("its minimum, and α there", [least, place], printed=["8/9", "3/2"])
    grid = np.arange(1, 41) / 8
    values = np.array([GLOBAL.curve(alpha=grid, noise=v)["rho"] for v in (0.001, 0.1, 1)])
    yield Compare("it is greater at finite noise", values.min() > least)
    equal = (grid < 1) | (grid % 1 == 0)
    yield Compare("it is 1 just for α < 1 and whole α", ((values > 1 - 1e-9) == equal).all())
    printed = 1 - Delta * (1 - Delta) / alpha**2 + sp.O(alpha**-3, (alpha, sp.oo))
    yield Compare("ρ at large α", GLOBAL.series("rho", order=2, at=sp.oo), printed=printed)


@result("5.6/plane", "At N = 2, three queries at 120° beat greedy ones, but a fourth spoils them.")
def plane() -> Working:
    frame = GLOBAL.tight_frame(2, 3)
    yield Compare("angle", np.degrees(np.arccos(frame[0] @ frame[1] / 2)), printed=120, digits=12)
    for name, known, printed in (
        ("global", trained(frame), [[1.5, 1.5], [1.5, 2.5]]),
        ("greedy", learn(trained(frame[:0]), Construct(), 3, seed=0), [[1, 2], [2, 2]]),
    ):
        spectra = [known.eigenvalues, learn(known, Construct(), 1, seed=0).eigenvalues]
        yield Compare(
            f"{name} eigenvalues after three and four", spectra, printed=printed, digits=12
        )
