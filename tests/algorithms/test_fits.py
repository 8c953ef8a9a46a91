import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
from sympy.stats import Bernoulli

import replica
from replica import InputError, NoSolutionError
from replica.models import SmoothNetwork, StochasticMachine, smooth_examples

w, b, x, y = sp.symbols("w b x y")
LINE = SmoothNetwork((w * x + b - y) ** 2 / 2, [w, b])


def test_the_diabetes_prediction_is_leave_one_out_within_its_stated_error():
    frame = pytest.importorskip("sklearn.datasets").load_diabetes(as_frame=True, scaled=False).frame
    *features, target = map(sp.Symbol, frame.columns)
    weights = sp.symbols("w:11")
    output = weights[0] + sum(a * f for a, f in zip(weights[1:], features, strict=True))
    fit = SmoothNetwork((output - target) ** 2 / 2, weights).fit(frame)
    design, labels = np.c_[np.ones(442), frame.values[:, :-1]], frame.values[:, -1]
    left_out = [
        design[row] @ np.linalg.lstsq(np.delete(design, row, 0), np.delete(labels, row))[0]
        for row in range(442)
    ]
    loo = np.mean((left_out - labels) ** 2) / 2
    assert abs(fit.eps_g - loo) < fit.truncation < (loo - fit.eps_t) / 8
    assert list(fit.weights.values()) == pytest.approx(np.linalg.lstsq(design, labels)[0])


def test_many_rows_give_the_theory():
    rng = np.random.default_rng(0)
    x1, x2 = rng.standard_normal((2, 100_000))
    labels = np.where(rng.logistic(size=len(x1)) < x1 + x2 / 2, 1, -1)
    machine = smooth_examples.logistic_regression(2)
    fit, best = machine.fit({"x1": x1, "x2": x2, "y": labels}), machine.optimum(digits=6)
    assert fit.trace == pytest.approx(2, rel=0.02)
    assert np.abs(fit.V - np.array(best.V, dtype=float)).max() < 0.005
    assert abs(fit.eps_g - best.eps_min) < 4 * fit.standard_error < 0.01


@given(st.integers(-8, 8), st.integers(-8, 8), st.integers(0, 99))
def test_the_prediction_does_not_depend_on_units(input_power, output_power, seed):
    inputs, noise = np.random.default_rng(seed).standard_normal((2, 50))
    plain = LINE.fit({"x": inputs, "y": inputs**2 + noise})
    scaled = LINE.fit({x: inputs * 10.0**input_power, y: (inputs**2 + noise) * 10.0**output_power})
    assert scaled.eps_g == pytest.approx(plain.eps_g * 100.0**output_power, rel=1e-7, abs=0)


NEAR_ZERO, SCATTER = np.random.default_rng(0).standard_normal((2, 200))


@pytest.mark.parametrize(("epoch", "spread"), [(1.7e9, 1e3), (1.7e9, 1), (1.7e18, 1e12), (-1e5, 1)])
def test_a_line_through_time_stamps(epoch, spread):
    stamps, labels = epoch + spread * NEAR_ZERO, 2 * NEAR_ZERO + SCATTER
    fit = LINE.fit({"x": stamps, "y": labels})
    slope, height = np.polyfit(stamps - epoch, labels, 1)
    assert fit.weights == pytest.approx({"w": slope, "b": height - slope * epoch}, rel=1e-6, abs=0)
    assert fit.eps_g == pytest.approx(LINE.fit({"x": stamps - epoch, "y": labels}).eps_g, rel=1e-6)
    design = np.c_[stamps, np.ones(200)]
    np.testing.assert_allclose(fit.U, design.T @ design / 200, rtol=1e-6)


@pytest.mark.parametrize(
    "error",
    [
        sp.log(1 + sp.exp(-sp.sign(y) * (w * x + b))),
        sp.log(sp.cosh(w * x + b - y)),
        (w * x + b - y) ** 2 + 10**5 * w**2,
        (w * (x - b) - y) ** 2,
    ],
)
def test_other_errors_do_not_depend_on_the_epoch(error):
    network, stamps = SmoothNetwork(error, [w, b]), 1.7e9 + 1e3 * NEAR_ZERO
    far, near = (network.fit({"x": stamps - zero, "y": NEAR_ZERO + SCATTER}) for zero in (0, 1.7e9))
    assert (far.eps_g, far.weights["w"]) == pytest.approx((near.eps_g, near.weights["w"]), rel=1e-7)


def test_an_error_that_cancels_on_time_stamps_asks_for_them_centred():
    network = SmoothNetwork(sp.expand((w * x + b - y) ** 2 / 2), [w, b])
    with pytest.raises(NoSolutionError, match="column x varies.*subtract its mean"):
        network.fit({"x": 1.7e9 + 1e3 * NEAR_ZERO, "y": SCATTER})
    centred = {"x": 1e3 * (NEAR_ZERO - NEAR_ZERO.mean()), "y": SCATTER}
    assert network.fit(centred).eps_g == pytest.approx(LINE.fit(centred).eps_g)


def test_a_fit_is_stored_and_warns_of_few_rows(tmp_path):
    fit = LINE.fit(np.rec.fromarrays([[0, 1, 2, 9], [1, 0, 3, 1]], names="x,y"))
    assert "NOT RELIABLE" in repr(fit)
    assert fit.to_json(tmp_path / "fit.json") == replica.load(tmp_path / "fit.json").to_json()


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [
        ({"x": [1, 2, 3], "y": [1, np.nan, 2]}, InputError, "y is NaN in row 1"),
        ({"x": [1, None, 3], "y": [1, 1, 2]}, InputError, "x is NaN in row 1"),
        ({"x": [1, 2, np.inf], "y": [1, 1, 2]}, InputError, "x is infinite in row 2"),
        ({"x": ["a", "b", "c"], "y": [1, 1, 2]}, InputError, "real numbers"),
        ({"x": [[1, 2]] * 3, "y": [1, 1, 2]}, InputError, "one dimension"),
        ({"x": [1, 2, 3], "y": [1, 2]}, InputError, "one length"),
        ({"x": [1, 2, 3]}, InputError, "column 'y'"),
        ({"x": [1, 2], "y": [1, 2]}, InputError, "2 rows cannot"),
        (np.ones((5, 2)), InputError, "arrays by name"),
        ({"x": [2, 2, 2], "y": [1, 2, 4]}, NoSolutionError, r"flat along \(w, b\) = \(1, -2\)"),
    ],
)
def test_bad_data(data, kind, message):
    with pytest.raises(kind, match=message):
        LINE.fit(data)


def test_labels_must_be_outputs_of_the_machine():
    machine = StochasticMachine(Bernoulli("y", 1 / (1 + sp.exp(-w * x)), 1, -1), [w])
    with pytest.raises(InputError, match="y is 0 in row 1"):
        machine.fit({"x": [1, -2, 3], "y": [1, 0, 1]})
    with pytest.raises(NoSolutionError, match="no minimum"):
        machine.fit({"x": [1, -2, 3], "y": [1, -1, 1]})
