"""Observables that are functions of (y, h): what is measured against what the theory says."""

import math

import pytest
import sympy as sp
from sympy.stats import Normal

from replica import Couplings, Examples, Hamiltonian, InputError, Mean, UnsupportedError
from replica.models import (
    GaussianMixture,
    LinearPerceptron,
    OnlineLearning,
    Perceptron,
    Spectrum,
    SpinGlass,
    Storage,
)

s, s1, s2, alpha, product = sp.symbols("s s1 s2 alpha product")
OWN = {"product": lambda y, h: y * h, "squares": lambda y, h: h**2 + y**2 + h}
RIDGE = {"weights": "gaussian", "loss": "square", "decay": 0.5, "observables": OWN}
STANDARD_ERRORS = 4


def two_tasks():
    data = Examples(alpha, "square", "linear") + Examples(1, "square", "sign")
    return Hamiltonian(data + Mean(s**2) / 4, s, weights=sp.Reals, observables=OWN, noise=0.5)


MODELS = {
    "flipped labels": lambda: Perceptron(flip=0.2, **RIDGE),
    "random labels": lambda: Storage(**RIDGE),
    "clusters with a bias": lambda: GaussianMixture(bias=True, separation=1, **RIDGE),
    "a spectrum": lambda: Perceptron(teacher="linear", noise=1, inputs=Spectrum([1, 4]), **RIDGE),
    "warm linear": lambda: LinearPerceptron(noise=0.5, decay=0.3, T=0.4, observables=OWN),
    "online": lambda: OnlineLearning(rule=lambda y, h: y, flip=0.2, observables=OWN),
    "two data sets": two_tasks,
}
SLOW = ("random labels", "a spectrum", "clusters with a bias")


def assert_agree(run, point):
    names = [name for name in point if name.startswith(tuple(OWN))]
    assert len(names) >= len(OWN)
    for name in names:
        assert abs(run[name].deviation(point[name])) < STANDARD_ERRORS, name
        assert run[name].error < 0.06 * max(1, abs(float(point[name]))), name


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.long] * (n in SLOW)) for n in MODELS]
)
def test_the_means_on_new_examples_are_those_of_the_theory(name):
    model = MODELS[name]()
    assert_agree(model.simulate(alpha=2, size=80, samples=20), model.solve(alpha=2, digits=4))


def test_message_passing_ends_at_the_means_of_the_theory():
    model = Perceptron(flip=0.2, alpha=2, **RIDGE)
    runs = model.simulate(method="amp", steps=8, size=200, samples=10)
    assert_agree(runs[-1], model.solve(digits=4))


@pytest.mark.long
def test_a_posterior_student_has_the_fields_of_a_teacher():
    own = {"gap": lambda y, h: (y - abs(h)) ** 2 / 2, "size": lambda y, h: y}
    noisy = sp.Lambda(s, abs(s) + Normal("e", 0, sp.S.Half))
    model = Perceptron(label=noisy, weights="gaussian", loss="bayes", observables=own)
    run = model.simulate(alpha=0.3, size=12, samples=12, sweeps=200)
    assert run["gap"].mean - run["eps_g"].mean == pytest.approx(0.125, abs=0.02)
    assert abs(run["size"].deviation(math.sqrt(2 / math.pi))) < STANDARD_ERRORS


def test_controls_and_formulas_combine_with_them_and_change_no_other_value():
    own = {"product": lambda y, h: y * h, "scaled": lambda y, h: alpha * y * h, "half": product / 2}
    plain, run = (
        Perceptron(**RIDGE | {"observables": seen}).simulate(alpha=3, size=10, samples=4)
        for seen in ({}, own)
    )
    assert run["scaled"].mean == pytest.approx(6 * run["half"].mean)
    assert all(run[name] == plain[name] for name in plain)


def test_a_checkpoint_without_them_is_not_taken_for_one_with_them(tmp_path):
    call = {"alpha": 1, "size": 10, "samples": 3, "checkpoint": tmp_path / "sets.jsonl"}
    Perceptron().simulate(**call)
    with pytest.warns(UserWarning, match="run again"):
        assert "product" in Perceptron(observables=OWN).simulate(**call)


def pair():
    data = Examples(1, lambda y, h1, h2: (y - h1 - h2) ** 2, of=(s1, s2))
    return Hamiltonian(data + Mean(s1**2 + s2**2), (s1, s2), weights=sp.Reals, observables=OWN)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SpinGlass(T=1, observables=OWN), "cannot measure product, squares"),
        (lambda: Hamiltonian(Couplings(lambda q: q**2), s, observables=OWN), "no examples"),
        (pair, "two students"),
    ],
)
def test_they_are_refused_where_there_is_no_single_field(make, message):
    with pytest.raises(UnsupportedError, match=message):
        make().simulate(size=8, samples=2)


@pytest.mark.parametrize(
    ("own", "message"),
    [({"eps_g": lambda y, h: h}, "eps_g already"), ({"x": lambda y, h: s * h}, "Unknown value")],
)
def test_a_name_that_is_taken_or_unknown_is_refused(own, message):
    with pytest.raises(InputError, match=message):
        Perceptron(observables=own).simulate(alpha=1, size=8, samples=2)
