"""A user's own observables, against closed forms."""

import math

import numpy as np
import pytest
import sympy as sp

from replica import Examples, Hamiltonian, InputError, Mean, UnsupportedError
from replica.errors import ReplicaError
from replica.models import (
    CommitteeMachine,
    GaussianMixture,
    LinearPerceptron,
    Perceptron,
    QueryByCommittee,
    SpinGlass,
)

R, q, T, alpha, decay, eps_g, eps_bayes = sp.symbols("R q T alpha decay eps_g eps_bayes")
ANGLE = {"angle": sp.acos(R) / sp.pi}


def test_a_formula_in_named_values_has_every_digit():
    point = Perceptron(observables=ANGLE).solve(alpha=1, digits=30)
    assert str(point["angle"]) == "0.338359468421471586527155360347"


def test_a_formula_that_cancels_is_solved_to_more_digits():
    own = {"small": ANGLE["angle"] - eps_g + R / 10**12, "none": ANGLE["angle"] - eps_g}
    point = Perceptron(observables=own).solve(alpha=1, digits=12)
    assert (str(point["small"]), point["none"], point.digits) == ("4.86263637016e-13", 0, 12)


def test_gibbs_learning_is_worse_than_bayes_by_the_root_of_two():
    ratio = Perceptron().series(eps_g / eps_bayes, order=0, at=sp.oo)
    assert ratio.removeO() == sp.sqrt(2)


def test_curves_plots_and_rival_states_have_them():
    curve = Perceptron(observables={"law": alpha * eps_g}).curve(alpha=[1, 2, 3])
    expected = curve["alpha"] * curve["eps_g"]
    assert curve["law"] == pytest.approx(expected, rel=1e-9)
    assert curve.plot(alpha * eps_g).lines[0].get_ydata() == pytest.approx(expected, rel=1e-9)
    states = Perceptron(weights="binary", observables=ANGLE).solutions(alpha=1.3, digits=4)
    assert [str(point["angle"]) for point in states] == [str(point["eps_g"]) for point in states]


def test_an_optimum_of_a_formula_is_that_of_its_increasing_functions():
    best = LinearPerceptron(alpha=2, noise=0.3).optimize(
        sp.log(eps_g), over={decay: (0.01, 10)}, digits=8
    )
    assert str(best["decay"]) == "0.30000000"


def test_models_without_a_saddle_point_or_examples_take_them():
    point = QueryByCommittee(observables={"twice": 2 * eps_g}).solve(alpha=1, digits=6)
    assert float(point["twice"]) == pytest.approx(2 * float(point["eps_g"]), rel=1e-6)
    assert SpinGlass(observables={"response": (1 - q) / T}).solve(T=2, digits=6)["response"] == 0.5


def test_a_function_of_an_example_is_averaged_over_new_ones():
    own = {"margin_mean": lambda y, h: y * h, "above": lambda y, h: sp.Heaviside(h - 1)}
    point = Perceptron(flip=0.1, T=0.5, observables=own).solve(alpha=1, digits=10)
    assert float(point["margin_mean"]) == pytest.approx(
        0.8 * math.sqrt(2 / math.pi) * float(point["R"])
    )
    assert float(point["above"]) == pytest.approx(math.erfc(2**-0.5) / 2)


def test_a_hamiltonian_takes_both_kinds():
    s = sp.Symbol("s")
    own = {"residual": lambda y, h: abs(y - h), "norm": Mean(s**2)}
    energy = Examples(2, "square", "linear") + Mean(s**2) / 4
    point = Hamiltonian(energy, s, weights=sp.Reals, observables=own).solve(noise=0.2, digits=10)
    variance = 1.2 + float(point["norm"] - 2 * point["R"])
    assert float(point["residual"]) == pytest.approx(math.sqrt(2 * variance / math.pi))


def test_a_simulation_measures_a_formula_on_each_training_set():
    run = Perceptron(observables={"scaled": alpha * R}).simulate(alpha=2, size=10, samples=4)
    assert np.allclose(
        [run["scaled"].mean, run["scaled"].error], [2 * run["R"].mean, 2 * run["R"].error]
    )


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"x": sp.Symbol("eps")}, "Unknown value in the observable x"),
        ({"eps_g": R}, "reports a value eps_g already"),
        ({"eps_g": lambda y, h: h}, "uses the name eps_g"),
        ({"x": "acos(R)"}, "must be a SymPy expression"),
        ([R], "by name"),
    ],
)
def test_bad_observables_are_named(own, message):
    with pytest.raises(InputError, match=message):
        Perceptron(observables=own).solve(alpha=1)


def test_units_have_no_single_field():
    with pytest.raises(UnsupportedError, match="no single field"):
        CommitteeMachine(3, 3, observables={"x": lambda y, h: h})


def test_a_mean_that_a_theory_cannot_take_is_refused_and_not_left_out():
    model = LinearPerceptron(inputs="queries", observables={"x": lambda y, h: y * h})
    with pytest.raises(UnsupportedError, match="mean x"):
        model.solve(alpha=2, noise=1, decay=1)


def test_means_under_a_student_that_runs_away_are_their_limits():
    own = {
        "square": lambda y, h: h**2,
        "safe": lambda y, h: sp.Heaviside(y * h - 1),
        "trust": lambda y, h: 1 / (1 + sp.exp(-y * h)),
        "gain": lambda y, h: -sp.log(1 + sp.exp(-y * h)),
    }
    model = Perceptron(weights="gaussian", loss="logistic", observables=own)
    point = model.solve(alpha=2, decay=0, digits=6)
    assert (point["square"], point["gain"]) == (float("inf"), -float("inf"))
    right = pytest.approx(1 - float(point["eps_g"]), rel=1e-5)
    assert float(point["safe"]) == right and float(point["trust"]) == right


def test_a_value_that_runs_away_keeps_its_sign():
    model = GaussianMixture(weights="gaussian", loss="logistic", bias=True, decay=0, separation=1)
    biases = [model.solve(alpha=1, share=share, digits=4)["bias"] for share in (0.2, 0.5, 0.8)]
    assert biases == [-float("inf"), 0, float("inf")]
    misled = Perceptron(weights="gaussian", loss="logistic", decay=0, flip=0.9)
    assert misled.solve(alpha=0.5, digits=4)["R"] == -float("inf")


def test_means_where_the_teacher_is_recovered():
    own = {"missed": lambda y, h: (y - h) ** 2, "fourth": lambda y, h: y * h**3}
    model = Perceptron(weights="gaussian", teacher="linear", observables=own)
    point = model.solve(alpha=2, noise=0, decay=0, digits=6)
    assert (point["missed"], point["fourth"]) == (0, 3)


def test_a_mean_that_diverges_is_named():
    with pytest.raises(ReplicaError, match=r"observable \(steep\)"):
        Perceptron(observables={"steep": lambda y, h: sp.exp(h**2)}).solve(alpha=1)
