"""Whole experiments, against identities that hold at every size."""

import numpy as np
import pytest
import sympy as sp
from scipy.stats import binom
from simulation.problems import BINARY, NORMAL, SPHERE, SQUARE, ridge, sign_teacher, stated
from sympy.stats import Normal

from replica import InputError, PrecisionError, UnsupportedError
from replica.models import Perceptron
from replica.problem.channel import RandomLabels
from replica.problem.parts import Z
from replica.problem.teachers import Classifier, Regressor
from replica.symbolic.distribution import Distribution

NOISY_LINE = Regressor(SPHERE, Distribution.of(Normal("y", Z, sp.S.Half)))


def test_the_share_of_solvable_sets_is_covers():
    run = stated(source=RandomLabels()).simulate(alpha=2.5, size=6, samples=200)
    assert abs(run["solvable"].deviation(binom.cdf(5, 14, 0.5))) < 4
    assert run["q"].count == round(run["solvable"].count * run["solvable"].mean)
    assert "no student fits every example" in repr(run) and "eps_g" not in run


def test_a_student_who_knows_the_noise_errs_as_often_as_the_labels():
    model = stated(BINARY, sign_teacher(BINARY, flip=0.1), T=1 / sp.log(9))
    run = model.simulate(alpha=3, size=7, samples=300)
    assert abs(run["eps_t"].deviation(0.1)) < 4 and run["eps_t"].error < 0.005
    assert abs(run["R"].deviation(run["q"].mean)) < 4
    assert run["loss_g"].mean == pytest.approx(0.1 + 0.8 * run["eps_g"].mean, abs=1e-3)


def test_least_squares_has_the_error_of_an_inverse_wishart():
    run = stated(ridge(0), NOISY_LINE, SQUARE).simulate(alpha=3, size=10, samples=200)
    excess = 0.125 * 10 / (30 - 10 - 1)
    expected = {"R": 1, "eps_g": excess, "loss_g": 0.125 + excess, "loss_t": 0.125 * 2 / 3}
    assert max(map(abs, run.compare(expected).values())) < 4


def test_without_examples_the_student_guesses():
    for prior in (SPHERE, BINARY, NORMAL):
        run = stated(prior).simulate(alpha=0, size=8, samples=20)
        assert max(map(abs, run.compare({"R": 0, "q": 0, "eps_g": 0.5}).values())) < 4.5


def test_the_binary_error_steepens_with_size():
    model = stated(BINARY, sign_teacher(BINARY))
    runs = model.simulate(alpha=[0.8, 1.6], size=[11, 23], samples=100)
    small, large = -np.diff(runs["eps_g"].reshape(2, 2)).ravel()
    assert large - small > 2 * np.linalg.norm(runs.errors("eps_g"))


def test_a_glassy_chain_is_reported():
    model = stated(BINARY, RandomLabels(), T=0.02)
    with pytest.raises(PrecisionError, match="did not mix"):
        model.simulate(alpha=1, size=40, samples=3, method="metropolis", sweeps=32)


@pytest.mark.parametrize(
    ("model", "call", "error", "message"),
    [
        (stated(BINARY), {"size": 60, "method": "enumeration"}, InputError, "limit of 28"),
        (stated(BINARY, T=1), {"size": 25, "method": "enumeration"}, InputError, "limit of 22"),
        (stated(BINARY, T=1), {"size": 18, "alpha": 1000}, InputError, "limit of 16384"),
        (stated(), {"size": 2000}, InputError, "limit of 1000"),
        (stated(), {"alpha": 1e9}, InputError, "limit of 200000 examples"),
        (stated(), {"alpha": 500}, InputError, "limit of 20000 for billiard"),
        (stated(), {"method": "enumeration"}, InputError, "billiard, tempering"),
        (stated(BINARY), {"sweeps": 100}, UnsupportedError, "leave out sweeps"),
        (stated(source=RandomLabels()), {"start": "teacher"}, UnsupportedError, "not among"),
        (stated(ridge(1)), {}, UnsupportedError, "use T > 0"),
        (stated(source=Classifier(SPHERE, Z)), {}, InputError, "from 0 to 1"),
    ],
)
def test_refusals(model, call, error, message):
    with pytest.raises(error, match=message):
        model.simulate(**{"alpha": 1, **call})


def test_one_real_output_singles_out_a_binary_teacher():
    run = Perceptron(weights="binary", teacher="linear").simulate(alpha="1/12", size=12, samples=20)
    assert run["eps_g"].mean == 0
