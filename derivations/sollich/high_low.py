"""Section III: the high-low game."""

from decimal import Decimal
from itertools import product

import numpy as np
import sympy as sp

from replica.algorithms.queries.high_low import HighLowPosterior
from replica.derivations.framework import Compare, Definition, Stated, Step, Working, result
from replica.derivations.sollich.printed import alpha, formula, part, whole
from replica.models import HighLow
from replica.queries import Construct, FiniteTeachers, learn

N, k = sp.symbols("N k")
HALF = sp.S.Half
SIZES = [(1, 3), (2, 3), (3, 5), (4, 4)]
"""Pairs of N and p."""

INPUTS, LABELS = [(0, 0.25), (0, 0.75), (1, 0.25), (0, 0.125)], [0, 1, 0, 0]
WIDTHS = np.array([0.5, 0.75])
POOL = [(0, 0.125), (0, 0.375), (0, 0.5), (1, 0.5), (1, 0.625)]
SETTING = "Four examples at N = 2 leave widths of 1/2 and 3/4."
GRID = "The sums of section II over a 32 × 32 grid of teachers stand for the integrals."

CLOSED = Stated("HighLow states its closed forms. They are checked against sums and games.")

TEACHER = Definition("3.1, 3.2", "A teacher is N thresholds.", HighLowPosterior.answer)
STUDENTS = Definition("3.7, 3.8", "The student is a Gibbs draw, or the midpoint.", HighLow)


def on_a_grid(learner: str = "gibbs") -> FiniteTeachers:
    thresholds, places = (np.arange(32) + 0.5) / 32, np.arange(32) / 32
    teachers, inputs = product(thresholds, repeat=2), product(range(2), places)
    game = FiniteTeachers(teachers, lambda w, x: int(x[1] >= w[x[0]]), inputs, learner=learner)
    return game.observe_all(INPUTS, LABELS)


def multinomial_mean(size: int, count: int, width: sp.Lambda) -> sp.Expr:
    """The sums of 3.14 and 3.15, for the `width` that so many examples leave of one component."""
    ways = sp.ntheory.multinomial_coefficients(size, count)
    total = sum(number * sum(map(width, counts)) for counts, number in ways.items())
    return total / sp.Integer(4 * size * size**count)


def against_sums(inputs: str, width: sp.Lambda, printed: sp.Expr) -> Working:
    """The sum over how the examples fall, against the print and the model; and played games."""
    yield CLOSED
    places = [{N: size, alpha: sp.Rational(p, size)} for size, p in SIZES]
    sums = [multinomial_mean(size, p, width) for size, p in SIZES]
    yield Compare(f"the sum at (N, p) in {SIZES}", sums, printed=list(map(printed.subs, places)))
    stated = [HighLow(at[N], inputs=inputs).solve(alpha=at[alpha]).exact["eps_g"] for at in places]
    yield Compare("the model there, against the sum", stated, sums)
    model = HighLow(4, inputs=inputs, alpha=2.5)
    games = model.simulate(samples=1000, seed=0)["eps_g"]
    quantity = "ε_g at N = 4, p = 10, from 1000 games, within four standard errors"
    yield Compare(quantity, games.mean, model.solve()["eps_g"], within=4 * games.error)


@result("3.3, 3.4", "The version space is a box, and the entropy is the log of its volume.")
def box() -> Working:
    yield Step(f"{SETTING} {GRID}")
    entropy = HighLow(2).posterior(INPUTS, LABELS).value("entropy")
    yield Compare("entropy", entropy, printed=np.log(WIDTHS).sum(), digits=12)
    yield Compare("on the grid", on_a_grid().value("entropy") - np.log(32**2), entropy, digits=12)


@result("3.5, 3.6", "The rate of mistakes is the mean distance between the thresholds.")
def mistakes() -> Working:
    known, rng = HighLow(2).posterior(INPUTS, LABELS), np.random.default_rng(0)
    teacher, student = np.array([0.3, 0.9]), (known.lower + known.upper) / 2
    inputs = product(range(2), (np.arange(1000) + 0.5) / 1000)
    rate = np.mean([known.answer(teacher, x, rng) != known.answer(student, x, rng) for x in inputs])
    printed = abs(teacher - student).mean()
    yield Compare("ε_g", [known.error(teacher), rate], printed=[printed] * 2, digits=9)


@result("3.9", "The midpoint's error is a quarter of the mean width, and 3/4 of Gibbs's.")
def error_of_a_box() -> Working:
    yield Step(f"{SETTING} {GRID}")
    for student, learner, share in (("midpoint", "optimal", 1 / 4), ("gibbs", "gibbs", 1 / 3)):
        error = HighLow(2, student=student).posterior(INPUTS, LABELS).value("error")
        yield Compare(f"ε_g, {student}", error, printed=share * WIDTHS.mean(), digits=12)
        yield Compare("on the grid", on_a_grid(learner).value("error"), error, within=1e-3)


@result("3.10, 3.11, 3.12", "Both gains depend on the fraction q of teachers that answer 1.")
def gains() -> Working:
    known = HighLow(2).posterior(INPUTS, LABELS)
    widths, q = WIDTHS[[i for i, _ in POOL]], np.array([0, 1 / 4, 1 / 2, 1 / 3, 1 / 2])
    yield Step(f"{SETTING} Five inputs have q =", q)
    printed = {
        "entropy": -np.log(q**q * (1 - q) ** (1 - q)),
        "error": widths / (2 * 2) * q * (1 - q),
    }
    for objective, gain in printed.items():
        yield Compare(
            f"gain in {objective}", known.gains(POOL, objective), printed=gain, within=1e-14
        )
        yield Compare("on the grid", on_a_grid("optimal").gains(POOL, objective), gain, within=1e-3)
    yield Compare("the query of least error", known.next_query("error").input, (1, 0.625))


@result("3.12/stall", "Bisecting one component gains a bit each time, but leaves an error.")
def stall() -> Working:
    known = HighLow(2).posterior([(0, 2.0**-n) for n in range(1, 41)], [1] * 40)
    yield Compare("bits from 40 queries", -known.value("entropy") / np.log(2), 40, digits=12)
    yield Compare("ε_g at N = 2", known.value("error"), sp.Rational(1, 8), digits=10)


@result("3.13", "Minimum-error queries halve the error each time that α grows by 1.")
def error_queries() -> Working:
    yield CLOSED
    played = [learn(HighLow(4).posterior(), Construct("error"), p, seed=0) for p in range(11)]
    errors = [sp.Rational(known.value("error")) for known in played]
    law, loads = HALF**whole * (1 - part / 2) / 4, [sp.Rational(p, 4) for p in range(11)]
    yield Compare("games at N = 4", errors, printed=[law.subs(alpha, a) for a in loads])
    stated = [HighLow(inputs="error").solve(alpha=a).exact["eps_g"] for a in loads]
    yield Compare("the model, against those games", stated, errors)


@result("3.14", "Minimum-entropy queries shrink the error by 1 − 1/2N each.")
def entropy_queries() -> Working:
    printed = (1 - 1 / (2 * N)) ** (N * alpha) / 4
    yield from against_sums("entropy", sp.Lambda(k, HALF**k), printed)
    limit = sp.limit(printed, N, sp.oo)
    yield Compare("ε_g as N → ∞", formula(HighLow(inputs="entropy"), "eps_g"), limit)


@result("3.14/ln4", "As N → ∞, minimum-entropy queries need ln 4 ≈ 1.39 times as many examples.")
def cost_of_entropy() -> Working:
    errors = [formula(HighLow(inputs=inputs), "eps_g") for inputs in ("error", "entropy")]
    rates = [sp.log(error.subs(alpha, 7) / error.subs(alpha, 8)) for error in errors]
    yield Step("The errors decay at the rates", rates)
    yield Compare("their ratio", rates[0] / rates[1], printed=sp.log(4))
    yield Compare("rounded", rates[0] / rates[1], printed=Decimal("1.39"))


@result("3.15", "The error after random examples, which is 1/2(p + 2) at N = 1.")
def random_examples() -> Working:
    p = alpha * N
    printed = N / (2 * (p + 1)) * (1 - N / (p + 2) * (1 - (1 - 1 / N) ** (p + 2)))
    yield from against_sums("random", sp.Lambda(k, 2 / (k + 2)), printed)
    single = [HighLow(1).solve(alpha=p).exact["eps_g"] for p in range(5)]
    yield Compare("ε_g at N = 1", single, printed=[HALF / (p + 2) for p in range(5)])


@result("3.16", "That error lies between its values at N = 1 and N = ∞, and decays as 1/2α.")
def bounds() -> Working:
    upper = (1 - (1 - sp.exp(-alpha)) / alpha) / (2 * alpha)
    infinite = formula(HighLow(), "eps_g")
    yield CLOSED
    poisson = sp.Sum(sp.exp(-alpha) * alpha**k / sp.factorial(k) / (2 * k + 4), (k, 0, 60))
    mean = poisson.subs(alpha, 3).doit()
    yield Compare("the Poisson sum at N = ∞, α = 3", mean, printed=upper.subs(alpha, 3), digits=30)
    yield Compare("the model there, against the sum", infinite.subs(alpha, 3), mean, digits=30)
    inside = [
        HALF / (a + 2) <= HighLow(size).solve(alpha=a).exact["eps_g"] <= upper.subs(alpha, a)
        for size in (1, 2, 5, 30)
        for a in (sp.Rational(p, size) for p in (1, 2, 7, 40, 200))
    ]
    yield Compare("inside the bounds at 20 pairs of N and p", all(inside))
    yield Compare("α ε_g as α → ∞", sp.limit(alpha * infinite, alpha, sp.oo), printed=HALF)


@result("4.33", "In high-low, the advantage κ of queries grows as exp(cα)/α.")
def exponential_advantage() -> Working:
    kappa = formula(HighLow(), "eps_g") / formula(HighLow(inputs="entropy"), "eps_g")
    yield Step("For minimum-entropy queries as N → ∞, κ is", kappa)
    constant = sp.limit(kappa * alpha * sp.exp(-alpha / 2), alpha, sp.oo)
    yield Step("With c = 1/2, κ α exp(−cα) tends to", constant)
    yield Compare("that is finite and positive", constant.is_positive)
