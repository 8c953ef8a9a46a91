"""Ordinary uses: any weights, teacher, loss, inputs and ansatz, through any method.

A draw must be answered or refused with one of the toolkit's errors. Where a method is a second
route to a value, it must agree with `solve`.
"""

import random
import warnings
from typing import NamedTuple

import sympy as sp
from sympy import stats

from replica import ReplicaError
from replica.models import GaussianMixture, Perceptron, RandomFeatures, Spectrum, Storage

DIGITS = 5
WEIGHTS = {
    "spherical": "spherical",
    "binary": "binary",
    "gaussian": "gaussian",
    "lasso": lambda w: sp.Abs(w) / 5,
    "positive": lambda w: sp.Piecewise((w**2 / 10, w >= 0), (sp.oo, True)),
    "half-normal": stats.Chi("w", 1),
    "box": stats.Uniform("w", -1, 1),
    "sparse": stats.Bernoulli("b", sp.Rational(1, 3)) * stats.Normal("n", 0, 1),
    "ternary": stats.DiscreteUniform("w", [-1, 0, 1]),
}
CLASSIFIERS = {"sign": "sign", "probit": lambda z: (1 + sp.erf(z)) / 2}
REGRESSORS = {"linear": "linear", "laplace": lambda z: stats.Laplace("y", z, sp.S.Half)}
OF_LABELS = {name: name for name in ("step", "perceptron", "hinge", "logistic", "square", "bayes")}
OF_RESIDUALS = {"square": "square", "absolute": lambda y, h: sp.Abs(y - h), "bayes": "bayes"}
INPUTS = {
    "white": None,
    "two": Spectrum(["1/2", 2]),
    "wishart": Spectrum.marchenko_pastur("1/2"),
    "features": RandomFeatures(sp.erf, 2),
}
MODELS = {"perceptron": Perceptron, "storage": Storage, "mixture": GaussianMixture}
METHODS = {"solve": 8, "curve": 3, "theory": 2, "export": 1, "replicas": 1, "prove": 1}
METHODS |= {"transitions": 2, "expand": 1, "simulate": 1}


class Drawn(NamedTuple):
    model: str
    weights: str
    teacher: str
    loss: str
    inputs: str
    ansatz: str
    method: str
    controls: dict


def weighted(rng, shares):
    return rng.choices(list(shares), list(shares.values()))[0]


def draw(seed):
    rng = random.Random(seed)
    model = weighted(rng, {"perceptron": 6, "storage": 2, "mixture": 2})
    weights = weighted(
        rng, dict.fromkeys(WEIGHTS, 1) | {"spherical": 5, "gaussian": 5, "binary": 2}
    )
    teacher = rng.choice([*CLASSIFIERS, "sign", *REGRESSORS]) if model == "perceptron" else ""
    losses = OF_RESIDUALS if teacher in REGRESSORS else OF_LABELS
    loss = rng.choice([name for name in losses if (model, name) != ("storage", "bayes")])
    inputs = weighted(rng, dict.fromkeys(INPUTS, 1) | {"white": 7})
    ansatz = weighted(rng, {"rs": 8, "annealed": 1, "high-t": 0.5, "1rsb": 1})
    usual = {"alpha": [0.5, 1.5, 3], "T": [0, 0, 0.3, 1], "decay": [0.1, 1], "noise": [0, 0.25]}
    usual |= {"flip": [0, 0, 0.1], "margin": [0, 0.5], "separation": [1, 2]}
    controls = {name: rng.choice(values) for name, values in usual.items()}
    return Drawn(model, weights, teacher, loss, inputs, ansatz, weighted(rng, METHODS), controls)


def built(drawn):
    losses = OF_RESIDUALS if drawn.teacher in REGRESSORS else OF_LABELS
    parts = {"weights": WEIGHTS[drawn.weights], "loss": losses[drawn.loss]}
    parts |= {"teacher": (CLASSIFIERS | REGRESSORS)[drawn.teacher]} if drawn.teacher else {}
    model = MODELS[drawn.model](**parts, inputs=INPUTS[drawn.inputs], ansatz=drawn.ansatz)
    return model, {name: v for name, v in drawn.controls.items() if name in model.controls}


def by_another_route(model, method, controls):
    """The values that the method gives at these controls; none if it gives no such thing."""
    alpha, others = controls["alpha"], {n: v for n, v in controls.items() if n != "alpha"}
    if method == "curve":
        curve = model.curve(others, alpha=[alpha * k for k in (0.8, 0.9, 1, 1.1)], digits=DIGITS)
        return next((s.point for s in curve.samples if float(s.value) == alpha), {})
    if method == "theory":
        return model.theory(controls).solve(digits=DIGITS)
    if method == "export":
        exec(model.export("numpy", others), module := {})
        try:
            return module["solve"](alpha=alpha)
        except RuntimeError as error:
            raise ReplicaError(f"The exported code refuses: {error}") from None
    if method == "prove":
        return model.solve(controls, digits=DIGITS, prove=True)
    if method == "replicas":
        model.replicas(controls)
    elif method == "transitions":
        model.transitions(others, alpha=(alpha / 2, 2 * alpha), digits=DIGITS)
    elif method == "expand":
        model.expand("loss_g", others, order=1)
    elif method == "simulate":
        model.simulate(controls, size=12, samples=4)
    return {}


def outcome(seed):
    drawn = draw(seed)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            model, controls = built(drawn)
            other = by_another_route(model, drawn.method, controls)
            point = model.solve(controls, digits=DIGITS) if other or drawn.method == "solve" else {}
    except ReplicaError as error:
        return "refused", str(error)
    for name in {"eps_g", "eps_t", "loss_g", "q", "R"} & {*point} & {*other}:
        if abs(float(other[name]) - float(point[name])) > 10 ** (2 - DIGITS) * abs(point[name]):
            return "WRONG", f"{name} is {other[name]}, and {point[name]} by solve"
    return "right", ""
