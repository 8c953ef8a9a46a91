"""Single-layer problems stated directly, so that the samplers are tested with no theory loaded."""

import json
from pathlib import Path

import sympy as sp

from replica.controls import Control
from replica.inputs import exact
from replica.model import Model
from replica.problem.parts import FIELD, W, Y, Z
from replica.problem.priors import Measure, Penalty, Sphere
from replica.problem.problem import Problem
from replica.problem.teachers import Classifier
from replica.simulation.experiments.single_layer import experiment
from replica.symbolic.distribution import Atom, Distribution, Gaussian

SPHERE = Sphere()
BINARY = Measure(Distribution((Atom(sp.S.Half, sp.S.One), Atom(sp.S.Half, -sp.S.One))))
NORMAL = Measure(Distribution((Gaussian(sp.S.One, sp.S.Zero, sp.S.One),)))
STEP = sp.Heaviside(-Y * FIELD)
HINGE = sp.Max(0, 1 - Y * FIELD)
LOGISTIC = sp.log(1 + sp.exp(-Y * FIELD))
SQUARE = (Y - FIELD) ** 2 / 2


class Built(Model):
    """A model that is nothing but a function of (alpha, setup) to an experiment."""

    def __init__(self, build):
        super().__init__({}, [Control(sp.Symbol("alpha"), 0)], {})
        self._experiment = lambda values, setup: build(values["alpha"], setup)


def sign_teacher(weights=SPHERE, flip=0):
    return Classifier(weights, sp.Heaviside(Z), exact(flip))


def ridge(decay):
    return Penalty(exact(decay) * W**2 / 2)


def stated(prior=SPHERE, source=None, loss=STEP, T=0):
    problem = Problem(prior, source or sign_teacher(), loss, exact(T))
    return Built(lambda alpha, setup: experiment(problem, alpha, setup))


def reference(command):
    """The values of a case in tests/reference."""
    files = (Path(__file__).parents[1] / "reference").glob("*.json")
    cases = [case for file in files for case in json.loads(file.read_text()).get("cases", [])]
    (case,) = (case for case in cases if case["command"] == f"solve {command}")
    return {name: float(text) for name, text in case["values"].items()}
