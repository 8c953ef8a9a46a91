"""Section V: one query after random examples, against one in a sequence and a random example."""

import numpy as np
import sympy as sp

from replica.derivations.framework import Compare, Stated, Step, Working, result
from replica.derivations.sollich.high_low import CLOSED, INPUTS, LABELS, SETTING, WIDTHS
from replica.derivations.sollich.linear_curves import MISMATCHED, QUERIES
from replica.derivations.sollich.printed import alpha, decay, formula, noise
from replica.models import HighLow, LinearPerceptron
from replica.models.queries.linear_queries import LEAST_RANDOM_EIGENVALUE
from replica.queries import Construct, learn

ISOLATED = LinearPerceptron(inputs="isolated")
GRID = np.arange(1, 25) / 4 - 1 / 8


def mean_gain(objective: str) -> float:
    """The fall of the error from a query for `objective`, averaged over the queries it may pick."""
    known = HighLow(2).posterior(INPUTS, LABELS)
    picked = {tuple(known.next_query(objective, seed=seed).input) for seed in range(20)}
    return float(known.gains(list(picked), "error").mean())


@result("5.1", "A minimum-error query in high-low gains 1/8N of the greatest width.")
def error_query() -> Working:
    yield Step(SETTING)
    yield Compare("Δε_g", mean_gain("error"), printed=WIDTHS.max() / (8 * 2), digits=12)


@result("5.2", "A minimum-entropy query in high-low gains 1/2N of the error.")
def entropy_query() -> Working:
    yield Step(SETTING)
    error = HighLow(2).posterior(INPUTS, LABELS).value("error")
    printed = [WIDTHS.mean() / (8 * 2), error / (2 * 2)]
    yield Compare("Δε_g", [mean_gain("entropy")] * 2, printed=printed, digits=12)


@result("5.2/dimension", "A minimum-error query gains more than a minimum-entropy one for N > 2.")
def least_dimension() -> Working:
    def better(size: int) -> bool:
        known = HighLow(size).posterior([(0, 0.5)], [1])
        return known.next_query("error").gain > known.value("error") / (2 * size)

    least = next(size for size in range(1, 5) if better(size))
    yield Compare("the least such N", least, printed=3, corrected=2, how="it holds for N ≥ 2")


@result("5.2/history", "N Δε_g/ε_g is 1/(2 − Δα) in a sequence, and α/4 after random examples.")
def history() -> Working:
    yield CLOSED
    game = learn(HighLow(4).posterior(), Construct("error"), 9, seed=0)
    played = 4 * game.next_query("error").gain / game.value("error")
    yield Compare("a game at N = 4, α = 9/4", played, printed=1 / (2 - 1 / 4), digits=12)
    point = HighLow(inputs="error").solve(alpha="9/4")
    yield Compare("the model, against that game", point["gain"] / point["eps_g"], played, digits=12)
    size, prior, rng = 5000, HighLow(5000).posterior(), np.random.default_rng(0)
    teacher, inputs = prior.draw_teachers(1, rng)[0], prior.draw_inputs(3 * size, rng)
    known = prior.observe_all(inputs, [prior.answer(teacher, x, rng) for x in inputs])
    yield Step("At N = 5000 and α = 3, random examples have missed some component.")
    gain = sp.Rational(known.next_query("error").gain * size).limit_denominator(1000)
    yield Compare("N Δε_g, isolated", gain, printed=sp.Rational(1, 8))
    slope = sp.limit(gain / formula(HighLow(), "eps_g") / alpha, alpha, sp.oo)
    yield Compare("its relative gain over α, as α → ∞", slope, printed=sp.Rational(1, 4))


@result("5.2/random", "A random example in high-low gains 1/2Nα², a fraction 1/Nα of the error.")
def random_example() -> Working:
    gain, error = (formula(HighLow(), name) for name in ("gain", "eps_g"))
    yield Compare("α² N Δε_g as α → ∞", sp.limit(gain * alpha**2, alpha, sp.oo), printed=sp.S.Half)
    yield Compare("α N Δε_g/ε_g as α → ∞", sp.limit(gain * alpha / error, alpha, sp.oo), printed=1)


@result("5.3", "After random examples the least eigenvalue is 0, or (√α − 1)² for α > 1.")
def least_eigenvalue() -> Working:
    size, rng = 400, np.random.default_rng(0)
    prior = ISOLATED.posterior(np.empty((0, size)), [], noise=1)
    places, printed = [sp.S.Half, sp.Rational(9, 4), sp.Integer(4)], [0, sp.Rational(1, 4), 1]
    yield Stated("The model states 5.3. For α > 1 it is the nearer branch point of G, 4.28.")
    edges = [-max(sp.solve((1 - a - decay) ** 2 + 4 * decay)) for a in places[1:]]
    used = [LEAST_RANDOM_EIGENVALUE.subs(alpha, a) for a in places[1:]]
    yield Compare("the model at α = 9/4 and 4, against that point", used, edges)
    sets = [prior.draw_inputs(int(a * size), rng) for a in places]
    known = [prior.observe_all(x, np.zeros(len(x))) for x in sets]
    yield Compare(
        "matrices at N = 400", [k.eigenvalues[0] for k in known], printed=printed, within=0.05
    )
    gains = [size * k.next_query("error").gain for k in known]
    stated = [ISOLATED.solve(alpha=a, noise=1)["gain"] for a in places]
    yield Compare("N Δε_g of a query there", gains, stated, within=0.02)


@result(
    "5.3/sequence", "With matched decay an isolated query always gains more than one in sequence."
)
def always_more() -> Working:
    isolated = ISOLATED.curve(alpha=GRID, noise=0.1)["gain"]
    sequence = QUERIES.curve(alpha=GRID, noise=0.1)["gain"]
    signs = np.sign(np.round(isolated / sequence - 1, 8)).astype(int)
    how = "it gains at least as much: the two are equal for α < 1"
    yield Step("At λ_V = 0.1, for α =", GRID)
    yield Compare(
        "sign of the excess", signs, printed=np.ones_like(signs), corrected=1 * (GRID > 1), how=how
    )
    games = [HighLow(inputs=inputs).curve(alpha=GRID) for inputs in ("random", "entropy")]
    yield Compare("more in high-low", (games[0]["gain_isolated"] > games[1]["gain"]).all())


@result("5.3/exception", "An overconfident student can gain more from a query in a sequence.")
def exception() -> Working:
    place = {"alpha": 1.5, "noise": 10, "decay": 1}
    gains = [QUERIES.solve(place)["gain"], ISOLATED.solve(place)["gain"]]
    yield Step("At α = 3/2, λ_V = 10 and λ = 1, N Δε_g in a sequence and isolated is", gains)
    yield Compare("the first is greater", gains[0] > gains[1])


@result("5.3/relative", "For small α, the relative gain can be greater in a sequence.")
def relative_gain() -> Working:
    def relative(model: LinearPerceptron, place: float) -> float:
        point = model.solve(alpha=place, noise=0.1)
        return float(point["gain"] / point["eps_g"])

    greater = [relative(QUERIES, a) > relative(ISOLATED, a) for a in (0.5, 9)]
    yield Compare("at λ_V = 0.1, α = 1/2 and 9", greater, [True, False])


@result("5.3/asymptote", "An isolated query gains 1 + 4/√α times what the other two kinds do.")
def asymptote() -> Working:
    def tail(model: LinearPerceptron, name: str) -> sp.Expr:
        return model.series(name, order=3, at=sp.oo).removeO()

    def limit(expr: sp.Expr) -> sp.Expr:
        return sp.limit(expr, alpha, sp.oo)

    sequence, model = tail(MISMATCHED, "gain"), LinearPerceptron(inputs="isolated", decay=decay)
    yield Compare("α² N Δε_g in a sequence", limit(alpha**2 * sequence), printed=noise)
    yield Compare("α N Δε_g/ε_g", limit(alpha * sequence / tail(MISMATCHED, "eps_g")), printed=1)
    for name, gain in ("one in a sequence", sequence), ("an example", tail(model, "gain_random")):
        excess = limit(sp.sqrt(alpha) * (tail(model, "gain") / gain - 1))
        yield Compare(f"√α times the relative excess over {name}", excess, printed=4)


@result("5.3/five", "With matched decay an isolated query is worth 1 to 5 random examples.")
def five() -> Working:
    root, v = sp.symbols("r v", positive=True)
    isolated = formula(ISOLATED, "gain").subs(LEAST_RANDOM_EIGENVALUE, root**2)
    example = formula(ISOLATED, "gain_random")
    ratio = (isolated / example).subs({alpha: (1 + root) ** 2, noise: v})
    quiet = sp.factor(sp.limit(ratio, v, 0))
    yield Step("With α = (1 + r)² and λ_V → 0, their ratio is", quiet)
    (best,) = sp.solve(quiet.diff(root), root)
    yield Compare(
        "its maximum, and α there", [quiet.subs(root, best), (1 + best) ** 2], printed=[5, "9/4"]
    )
    curves = [ISOLATED.curve(alpha=GRID, noise=level) for level in (0.001, 0.1, 10)]
    ratios = np.array([curve["gain"] / curve["gain_random"] for curve in curves])
    yield Compare("from 1 to 5 at finite noise", 1 < ratios.min() < ratios.max() < 5)
    point = ISOLATED.solve(alpha=0.9, noise=10, decay=1)
    yield Compare("worse if overconfident", point["gain"] < point["gain_random"])
