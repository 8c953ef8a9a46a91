"""State evolution against its thresholds, the saddle point, and the algorithm itself."""

from contextlib import suppress

import numpy as np
import pytest
import sympy as sp
from sympy.stats import Bernoulli, Normal, Uniform

import replica
from replica import InputError, UnsupportedError
from replica.models import Perceptron, Storage

STANDARD_ERRORS = 4
ROUNDING = 1e-3
"""Of a curve with four digits. It counts where a value is the same on every training set."""
BOTTLENECK = 0.027
"""About the error at which compressed sensing lingers, near its threshold."""
SPARSE = Bernoulli("b", sp.S.Half) * Normal("n", 0, 1)
SENSING = {"weights": SPARSE, "teacher": "linear", "loss": "bayes"}
RIDGE = {"weights": "gaussian", "teacher": "linear", "decay": 0.5, "noise": 0.1}
LOGISTIC = {"weights": "gaussian", "loss": "logistic", "decay": 0.5}
LASSO = {"weights": lambda w: abs(w) / 5, "teacher": "linear", "teacher_weights": SPARSE}


def is_hard(curve):
    return any("hard" in note for note in curve.points[-1].notes)


@pytest.mark.parametrize(
    "arguments",
    [
        {**SENSING, "alpha": 0.8},
        {**SENSING, "alpha": 0.8, "noise": 0.05},
        {"alpha": 2},
        {"alpha": 1.2, "weights": "binary"},
        {"alpha": 2, "loss": "bayes", "flip": 0.1},
        {"alpha": 2, "loss": "bayes", "teacher": lambda z: 1 - replica.H(2 * z)},
        {**RIDGE, "alpha": 2},
        {**LOGISTIC, "alpha": 2},
        {**LASSO, "alpha": 1, "noise": 0.1},
        {"weights": lambda w: (w - 1) ** 2 / 2, "teacher": "linear", "alpha": 3},
        {"weights": lambda w: sp.log(sp.cosh(w)), "teacher": "linear", "alpha": 3},
        {"weights": lambda w: sp.log(sp.exp(w) + sp.exp(-2 * w)), "teacher": "linear", "alpha": 3},
        {"weights": lambda w: abs(w) / 10, "loss": "logistic", "alpha": 3},
        {
            **LASSO,
            "weights": lambda w: w**2 + w**4,
            "loss": lambda y, h: abs(y - h),
            "alpha": 3,
            "noise": 0.1,
        },
        {"weights": Uniform("w", -1, 1), "loss": "logistic", "alpha": 3},
    ],
)
def test_the_algorithm_follows_its_state_evolution_step_by_step(arguments):
    model = Perceptron(**arguments)
    curve = model.evolve(steps=4, digits=4)
    runs = model.simulate(method="amp", steps=4, size=400, samples=12)
    assert list(runs["step"]) == list(curve["step"])
    assert {"q", "R", "eps_g"} <= set(runs.names)
    for name in runs.names:
        allowed = STANDARD_ERRORS * runs.errors(name) + ROUNDING
        assert np.all(abs(runs[name] - curve[name]) < allowed), name


@pytest.mark.parametrize(
    "arguments", [{**SENSING, "alpha": 0.9}, {"weights": "binary", "alpha": 2}]
)
def test_the_algorithm_stays_at_the_teacher_that_it_has_found(arguments):
    runs = Perceptron(**arguments).simulate(method="amp", steps=80, size=400, samples=3)
    assert max(runs["eps_g"][-20:]) < 0.01


@pytest.mark.long
def test_binary_weights_are_found_just_above_the_spinodal():
    curve = Perceptron(weights="binary").evolve(alpha=1.494, steps=300, digits=4)
    assert (curve["eps_g"][-1], is_hard(curve)) == (0, False)


@pytest.mark.long
def test_binary_weights_are_hard_just_below_the_spinodal():
    curve = Perceptron(weights="binary").evolve(alpha=1.49, steps=150, digits=4)
    assert curve["eps_g"][-1] > 0.15
    assert is_hard(curve)


@pytest.mark.long
def test_compressed_sensing_is_hard_just_below_its_threshold_of_0_685698():
    curve = Perceptron(**SENSING).evolve(alpha=0.68, steps=100, digits=4)
    assert curve["eps_g"][-1] > BOTTLENECK
    assert is_hard(curve)


@pytest.mark.long
def test_compressed_sensing_passes_the_bottleneck_above_its_threshold():
    curve = Perceptron(**SENSING).evolve(alpha=0.7, steps=90, digits=3)
    assert curve["eps_g"][-1] < BOTTLENECK / 2


@pytest.mark.parametrize("arguments", [RIDGE, pytest.param(LOGISTIC, marks=pytest.mark.long)])
def test_a_convex_evolution_ends_at_the_saddle_point(arguments):
    model = Perceptron(**arguments, alpha=2)
    end, point = model.evolve(steps=25, digits=6).points[-1], model.solve(digits=6)
    for name in ("q", "R", "chi", "eps_g"):
        assert float(end[name]) == pytest.approx(float(point[name]), rel=1e-5)


def test_least_squares_without_a_decay_ends_at_its_one_minimum():
    model = Perceptron(**{**RIDGE, "decay": 0}, alpha=3)
    # The response of least squares is 1/(alpha - 1).
    assert model.evolve(steps=20, digits=6)["chi"][-1] == pytest.approx(1 / 2)


@pytest.mark.long
def test_a_pull_that_is_lost_in_its_error_is_not_taken_for_zero():
    model = Perceptron(weights="gaussian", loss="logistic", alpha=10, flip=0.1)
    # From zero weights, the first step is Hebb's rule at any decay.
    hebb = Perceptron(weights="gaussian", loss="hebb", decay=1, alpha=10, flip=0.1).solve(digits=5)
    with suppress(replica.ReplicaError):
        first = model.evolve(decay=1e-30, steps=1, digits=5)["eps_g"][1]
        assert first == pytest.approx(float(hebb["eps_g"]), rel=1e-4)


def test_the_algorithm_keeps_its_weights_between_walls():
    model = Perceptron(
        weights=lambda w: sp.Piecewise((w**2 / 2, w < 1), (sp.oo, True)), teacher="linear", alpha=2
    )
    runs = model.simulate(method="amp", steps=10, size=200, samples=8)
    assert abs(runs[-1].compare(model.solve(digits=4))["R"]) < STANDARD_ERRORS


@pytest.mark.filterwarnings("error")
def test_steps_are_saved_resumed_and_laid_out_by_size(tmp_path):
    call = {"method": "amp", "alpha": 1, "size": [20, 40], "samples": 3}
    runs = Perceptron().simulate(**call, steps=2, checkpoint=tmp_path / "sets")
    assert (list(runs["step"]), list(runs["size"])) == ([0, 1, 2] * 2, [20] * 3 + [40] * 3)
    runs.to_json(tmp_path / "runs.json")
    resumed = Perceptron().simulate(**call, steps=2, checkpoint=tmp_path / "sets")
    assert list(resumed["q"]) == list(replica.load(tmp_path / "runs.json")["q"]) == list(runs["q"])
    longer = Perceptron().simulate(**call, steps=3, checkpoint=tmp_path / "sets")
    assert list(longer["eps_g"][:3]) == list(runs["eps_g"][:3])


def test_a_control_called_steps_keeps_its_meaning():
    model = Perceptron(weights=lambda w: sp.Symbol("steps") * w**2 / 2, teacher="linear", alpha=1)
    call = {"method": "amp", "size": 10, "samples": 2}
    runs = model.simulate(steps=4, **call)
    assert (len(runs), runs["chi"][0]) == (21, pytest.approx(1 / 4))
    assert len(model.simulate({"steps": 4}, steps=2, **call)) == 3


@pytest.mark.parametrize(
    ("model", "call", "error", "message"),
    [
        (Perceptron(T=0.5), {}, UnsupportedError, "posterior"),
        (Perceptron(flip=0.1), {}, UnsupportedError, "posterior"),
        (Perceptron(**RIDGE, bias=True), {}, UnsupportedError, "no bias"),
        (Perceptron(label=sp.Abs, loss="bayes"), {}, UnsupportedError, "noise"),
        (Perceptron(**{**RIDGE, "decay": 0}), {}, UnsupportedError, "small decay"),
        (Storage(), {}, UnsupportedError, "a teacher"),
        (Perceptron(), {"alpha": [1, 2]}, InputError, "one value"),
        (Perceptron(), {"steps": -1}, InputError, "steps"),
    ],
)
def test_a_problem_without_message_passing_is_refused(model, call, error, message):
    with pytest.raises(error, match=message):
        model.simulate(**{"alpha": 1, **call}, method="amp", size=10, samples=2)


def test_the_last_step_to_a_binary_teacher_is_resolved_or_bounded():
    curve = Perceptron(weights="binary").evolve(alpha=1.6, steps=22, digits=8)
    errors = curve["eps_g"]
    assert np.all(np.diff(errors) <= 0) and errors[-1] == 0
    # Each step squares the error at least, so the last that is not 0 is tiny.
    assert errors[errors > 0][-1] < 1e-8
    assert curve.points[-1].errors["eps_g"] <= 1e-8


def test_the_steps_report_a_mean_over_new_examples():
    # On a new example, the mean of y·h is R·√(2/π).
    curve = Perceptron(observables={"margin_g": lambda y, h: y * h}).evolve(alpha=2, steps=2)
    assert curve["margin_g"] == pytest.approx(curve["R"] * np.sqrt(2 / np.pi))


def test_the_thresholds_of_compressed_sensing_are_its_density_and_the_spinodal():
    # The branch that ends at the recovery is so steep that doubles give it a false fold.
    recovery, spinodal = Perceptron(**SENSING).transitions(alpha=(0.2, 0.9), digits=6)
    assert (recovery.kind, spinodal.kind) == ("recovery", "spinodal")
    assert [float(recovery.value), float(spinodal.value)] == pytest.approx([0.5, 0.685698], 1e-6)
