"""Random solves, each held against one at twice the digits.

Where a closed form or another method exists, it is a third opinion. Some draws are points of a
curve, which is computed in bulk.
"""

import random
import warnings
from functools import cache
from typing import NamedTuple

import sympy as sp

from campaign.judging import decades, is_right, mp
from replica import Average, H, ReplicaError, Theory
from replica.models import (
    CommitteeMachine,
    GaussianMixture,
    HighLow,
    LinearPerceptron,
    Perceptron,
    QueryByCommittee,
    Storage,
    TreeCommittee,
)
from replica.models.smooth_examples import sigmoidal_unit
from replica.symbolic.functions import phi

MOST_DIGITS_BY_QUAD = 16

q, m, t, a, b, beta, h = sp.symbols("q m t a b beta h")
POSITIVE = (0, sp.oo)

MODELS = {
    "perceptron": Perceptron,
    "binary": lambda: Perceptron(weights="binary"),
    "bayes": lambda: Perceptron(loss="bayes"),
    "annealed": lambda: Perceptron(weights="binary", ansatz="annealed"),
    "hinge": lambda: Perceptron(weights="gaussian", loss="hinge"),
    "logistic": lambda: Perceptron(weights="gaussian", loss="logistic"),
    "probit": lambda: Perceptron(teacher=lambda z: H(-b * z), loss="bayes"),
    "storage": Storage,
    "binary storage": lambda: Storage(weights="binary"),
    "one step": lambda: Storage(ansatz="1rsb"),
    "committee": lambda: CommitteeMachine(K=3, Kp=3),
    "wide committee": lambda: CommitteeMachine(K=sp.oo, Kp=sp.oo),
    "small student": lambda: CommitteeMachine(K=5, Kp=1),
    "tree": TreeCommittee,
    "wide tree": lambda: TreeCommittee(K=sp.oo),
    "queries": lambda: LinearPerceptron(inputs="queries"),
    "high-low": lambda: HighLow(N=7),
    "filtered": QueryByCommittee,
    "smooth": sigmoidal_unit,
    "linear": LinearPerceptron,
    "mixture": GaussianMixture,
    "hebb": lambda: GaussianMixture(loss="hebb"),
    "spin glass": lambda: Theory(
        beta**2 * (1 - q) ** 2 / 4 + Average(sp.log(2 * sp.cosh(beta * (sp.sqrt(q) * t + h))), t),
        {q: (0, 1)},
        {beta: POSITIVE, h: POSITIVE},
        extremum={q: "min"},
    ),
    "magnet": lambda: Theory(
        sp.log(2 * sp.cosh(beta * (m + h))) - beta * m**2 / 2,
        {m: (-1, 1)},
        {beta: POSITIVE, h: POSITIVE},
        extremum={m: "max"},
    ),
    "integrands": lambda: Theory(
        controls={a: POSITIVE, b: POSITIVE},
        observables={
            "kink": Average(sp.Max(0, t - a), t),
            "peak": Average(sp.exp(-((b * (t - a)) ** 2) / 2), t),
            "tail": Average(H(b * (a - t)), t),
        },
    ),
    "hidden": lambda: Theory(
        equations=[m - 1 - Average(b * (3 * t**2 + 1) * phi(b * (t**3 + t - a)) / phi(t), t)],
        order_parameters={m: POSITIVE},
        controls={a: POSITIVE, b: POSITIVE},
        observables={"cusp": Average(sp.sqrt(sp.Max(0, t - a)) * phi(t - a) / phi(t), t)},
    ),
    "centred": lambda: Theory(
        equations=[m - Average(H(b * t) * H(-b * t), t)],
        order_parameters={m: POSITIVE},
        controls={a: POSITIVE, b: POSITIVE},
        observables={"moment": Average(t**8 * phi(a * t) * phi(b * t) ** 2, t)},
    ),
}


@cache
def model(name):
    return MODELS[name]()


def beside(rng, value, closest):
    """A value up to 10^closest away from a transition, on either side."""
    return mp.nstr(mp.mpf(value) + rng.choice((-1, 1)) * 10 ** rng.uniform(closest, -1), 25)


class Draw(NamedTuple):
    name: str
    controls: dict
    digits: int
    grid: list
    """If not empty, the point is read off a curve over these values of the first control."""


def draw(seed):
    """Dear models are drawn less often, and at most half the digits that they can give."""
    rng = random.Random(seed)
    d = lambda lowest, highest: decades(rng, lowest, highest)  # noqa: E731
    kinds = [
        (22, "perceptron", {"alpha": d(-9, 9)}, 100),
        (6, "perceptron", {"alpha": d(-4, 4), "T": d(-2, 4)}, 40),
        (2, "perceptron", {"alpha": d(-1, 2), "flip": d(-3, -0.4)}, 25),
        (3, "perceptron", {"alpha": d(-2, 3), "T": d(-1.3, 1), "flip": d(-3, -0.4)}, 25),
        (5, "binary", {"alpha": d(-5, 1)}, 60),
        (3, "binary", {"alpha": beside(rng, "1.2446839898506902790920581574", -14)}, 40),
        (2, "binary", {"alpha": d(-2, 1), "T": d(-1, 1)}, 25),
        (3, "bayes", {"alpha": d(-4, 5), "flip": d(-5, -0.31)}, 50),
        (4, "annealed", {"alpha": d(-3, 1), "T": d(-2, 1)}, 100),
        (2, "annealed", {"alpha": beside(rng, "1.7301118150676428310687996", -12)}, 100),
        (2, "hinge", {"alpha": d(-2, 3), "decay": d(-3, 2)}, 25),
        (1, "logistic", {"alpha": d(-2, 3), "decay": d(-3, 2)}, 20),
        (4, "storage", {"alpha": d(-4, 3), "margin": f"{rng.uniform(-0.5, 2):.3f}"}, 40),
        (2, "storage", {"alpha": beside(rng, 2, -9)}, 30),
        (2, "storage", {"alpha": d(-2, 2), "T": d(-2, 3)}, 40),
        (12, "linear", {"alpha": d(-5, 6), "noise": d(-6, 3), "decay": d(-6, 3)}, 100),
        (
            6,
            "linear",
            {"alpha": d(-4, 5), "noise": d(-4, 2), "decay": d(-4, 2), "T": d(-5, 4)},
            100,
        ),
        (2, "mixture", {"alpha": d(-2, 2), "separation": d(-1, 0.7), "T": d(-1, 1)}, 25),
        (3, "hebb", {"alpha": d(-4, 4), "separation": d(-2, 1)}, 100),
        (5, "spin glass", {"beta": d(-3, 2.5), "h": d(-6, 0.5)}, 60),
        (2, "spin glass", {"beta": beside(rng, 1, -7), "h": "0"}, 60),
        (3, "magnet", {"beta": d(-2, 1.3), "h": d(-8, 0)}, 100),
        (5, "integrands", {"a": d(-3, 2), "b": d(-3, 8)}, 100),
        (3, "centred", {"b": d(-6, 9), "a": d(-6, 9)}, 100),
        (1, "hidden", {"a": d(-3, 1), "b": d(-1, 6)}, 20),
        (0.3, "logistic", {"alpha": d(-2, 2), "decay": d(-2, 1), "T": d(-1, 1)}, 6),
        (2, "probit", {"alpha": d(-3, 5), "b": d(-2, 3)}, 40),
        (1, "binary storage", {"alpha": d(-4, -0.08)}, 30),
        (0.4, "one step", {"alpha": d(0, 1), "T": d(-1.3, 0)}, 6),
        (1, "committee", {"alpha": d(-4, 1)}, 12),
        (0.3, "committee", {"alpha": d(1.04, 1.5)}, 5),
        (1, "wide committee", {"alpha": d(-4, 3)}, 40),
        (0.5, "small student", {"alpha": d(-3, 0.4)}, 12),
        (0.6, "tree", {"alpha": d(-3, 3)}, 7),
        (1, "wide tree", {"alpha": d(-4, 5)}, 50),
        (3, "queries", {"alpha": d(-3, 4), "noise": d(-6, 3), "decay": d(-6, 3)}, 100),
        (1, "high-low", {"alpha": d(-6, 6)}, 100),
        (0.6, "filtered", {"alpha": d(-3, 3)}, 8),
        (0.4, "smooth", {"P": d(1, 6), "noise": d(-2, 1), "T": d(-3, 0)}, 10),
    ]
    _, name, controls, most = rng.choices(kinds, [kind[0] for kind in kinds])[0]
    grid = []
    if rng.random() < 0.15 and most >= 20:
        first, most = next(iter(controls.values())), 12
        grid = [first, *(f"{float(first) * 10 ** rng.uniform(-1.5, 0):.4e}" for _ in range(7))]
    return Draw(name, controls, round(5 * (most / 5) ** rng.random()), grid)


def closed_forms(name, controls):
    c = {key: mp.mpf(value) for key, value in controls.items()}
    if name == "linear":
        # Sollich 1994: 4.28, and 4.34 with its missing factor.
        middle, decay, noise = c["alpha"] + c["decay"] - 1, c["decay"], c["noise"]
        root = mp.sqrt(middle**2 + 4 * decay)
        g = (root - middle) / (2 * decay)
        return {"eps_g": (noise + c.get("T", 0)) * g - decay * (noise - decay) * g * (1 + g) / root}
    if name == "centred":
        stiffness = 1 + c["a"] ** 2 + 2 * c["b"] ** 2
        return {
            "m": mp.acos(c["b"] ** 2 / (1 + c["b"] ** 2)) / (2 * mp.pi),
            "moment": 105 * stiffness**-4.5 * (2 * mp.pi) ** -1.5,
        }
    if name == "hidden":
        return {"m": mp.mpf(2), "cusp": mp.gamma(0.75) / mp.root(2, 4) / mp.sqrt(2 * mp.pi)}
    if name == "hebb":
        signal = c["alpha"] * c["separation"] ** 2
        return {"eps_g": mp.ncdf(-c["separation"] * mp.sqrt(signal / (1 + signal)))}
    if name == "integrands":
        spread = mp.sqrt(1 + c["b"] ** 2)
        return {
            "kink": mp.npdf(c["a"]) - c["a"] * mp.ncdf(-c["a"]),
            "peak": mp.exp(-((c["a"] * c["b"] / spread) ** 2) / 2) / spread,
            "tail": mp.ncdf(-c["a"] * c["b"] / spread),
        }
    return {}


def alpha_by_quad(point, digits):
    """The α at which the spherical perceptron has this solution, from its equation by hand."""
    with mp.workdps(digits + 22):
        q = mp.mpf(str(point["q"]))
        gap = 1 - q if q < 0.5 else 2 * mp.sin(mp.pi * mp.mpf(str(point["eps_g"])) / 2) ** 2
    with mp.workdps(digits + 5):
        mean = mp.quad(
            lambda t: mp.npdf(t) * mp.exp(-q * t * t / 2) / mp.ncdf(-mp.sqrt(q) * t),
            [-16, -4, 0, 4, 16],
        )
        return mp.pi * q / (mp.sqrt(gap) * mean)


def holds(point, key, truth):
    return is_right(point[key], truth, point.digits, point.errors[key])


def outcome(seed):
    name, controls, digits, grid = draw(seed)
    try:
        if grid:
            with warnings.catch_warnings(action="error", category=UserWarning):
                swept = {**controls, next(iter(controls)): grid}
                point = model(name).curve(swept, digits=digits).points[0]
        else:
            point = model(name).solve(controls, digits=digits)
    except (ReplicaError, UserWarning) as error:
        return "refused", str(error)
    try:
        finer = model(name).solve(controls, digits=2 * digits)
    except ReplicaError as error:
        return "unchecked", str(error)
    truths = [
        (key, mp.mpf(str(value))) for key, value in finer.items() if value or not point.get(key)
    ]
    for key, truth in [*truths, *closed_forms(name, controls).items()]:
        if key not in point or not holds(point, key, truth):
            return "WRONG", f"{key} = {point.get(key)}, not {mp.nstr(truth, digits + 3)}"
    if name == "perceptron" and len(controls) == 1 and digits <= MOST_DIGITS_BY_QUAD:
        alpha = alpha_by_quad(finer, digits)
        if abs(alpha / mp.mpf(controls["alpha"]) - 1) > 10.0 ** -(digits + 1):
            return "WRONG", f"this is the solution at alpha = {mp.nstr(alpha, digits + 3)}"
    return "right", ""
