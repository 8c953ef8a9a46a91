"""Each single-layer model's theory against its experiment."""

import pytest

from replica.models import GaussianMixture, Perceptron, Storage


def assert_agrees(run, model, sharp, slack=0.0):
    """Every value is within 4 standard errors, and a theory 10% off in `sharp` would not be.

    `slack` is the relative correction for finite size that is allowed.
    """
    theory = run.compare(model).theory
    room = {name: 4 * run[name].error + slack * abs(value) for name, value in theory.items()}
    for name, value in theory.items():
        assert abs(run[name].mean - value) <= room[name] + 1e-12, name
    for wrong in (0.9 * theory[sharp], 1.1 * theory[sharp]):
        assert abs(run[sharp].mean - wrong) > room[sharp]


@pytest.mark.parametrize(
    ("model", "options", "sharp"),
    [
        (Perceptron(alpha=1), {"size": [15, 45], "samples": 50}, "eps_g"),
        (Perceptron(alpha=1, T=0.5), {"size": [10, 30], "samples": 40, "sweeps": 32}, "eps_g"),
        (Storage(alpha=0.4, margin=0.5), {"size": [20, 60], "samples": 70}, "q"),
        (GaussianMixture(alpha=1, separation=1), {"size": [15, 45], "samples": 50}, "eps_g"),
    ],
)
def test_extrapolated_to_infinite_size(model, options, sharp):
    assert_agrees(model.simulate(**options).extrapolate(), model, sharp)


@pytest.mark.parametrize(
    ("model", "size", "samples"),
    [
        (Perceptron(weights="binary", alpha=0.5), 22, 100),
        (Perceptron(weights="gaussian", loss="hinge", decay=0.5, alpha=2), 60, 40),
        (Perceptron(weights="gaussian", loss="logistic", decay=0.5, T=0.5, alpha=2), 40, 32),
    ],
)
def test_at_one_size(model, size, samples):
    assert_agrees(model.simulate(size=size, samples=samples), model, "eps_g", slack=1 / size)


def test_a_bayesian_student_samples_the_posterior():
    noisy = Perceptron(loss="bayes", flip=0.1).simulate(alpha=4, size=6, samples=50, sweeps=32)
    assert abs(noisy["eps_t"].deviation(0.1)) < 4
    call = {"alpha": 2, "size": 10, "samples": 10}
    exact, step = Perceptron(loss="bayes").simulate(**call), Perceptron().simulate(**call)
    assert exact["eps_t"].mean == 0 and abs(exact["q"].deviation(step["q"].mean)) < 6


def test_a_chain_stays_in_the_metastable_state():
    model = Perceptron(weights="binary", alpha=4.3, T=2)
    dominant, metastable, *_ = model.solutions(digits=5)
    assert (dominant["R"], metastable.status) == (1, "metastable")
    options = {"size": 150, "method": "metropolis"}
    poor = model.simulate(**options, samples=4, sweeps=80)
    assert poor["eps_g"].mean == pytest.approx(float(metastable["eps_g"]), rel=0.1)
    assert model.simulate(**options, samples=2, sweeps=16, start="teacher")["R"].mean == 1
