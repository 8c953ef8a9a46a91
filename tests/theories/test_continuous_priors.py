"""Weights with a density: when they have one state, and their averages against plain sums."""

import numpy as np
import pytest
import sympy as sp
from checks import agrees
from sympy import stats

from replica import H, Spectrum
from replica.errors import UnsupportedError
from replica.models import Perceptron, Storage
from replica.problem.losses import is_convex
from replica.problem.priors import Measure
from replica.symbolic.distribution import Distribution

w = sp.Symbol("w")
BOX, HALF_NORMAL = stats.Uniform("w", -1, 1), stats.Chi("w", 1)


@pytest.mark.parametrize(
    ("law", "expected"),
    [
        (BOX, True),
        (HALF_NORMAL, True),
        (stats.Laplace("w", 0, 1), True),
        (stats.Beta("w", 2, 3), True),
        (stats.Beta("w", sp.S.Half, 2), False),
        (stats.StudentT("w", 5), False),
        (stats.LogNormal("w", 0, 1), False),
        (stats.QuadraticU("w", -1, 1), False),
        (stats.Bernoulli("b", sp.S.Half) * stats.Normal("n", 0, 1), False),
    ],
)
def test_a_law_is_log_concave_only_if_its_density_is(law, expected):
    assert Measure(Distribution.of(law)).may_be_log_concave == expected


@pytest.mark.parametrize("cost", [w**2 + w**-2, w**2 - sp.log(w**2), -sp.log(1 + sp.cos(w))])
def test_wells_on_the_two_sides_of_a_pole_are_not_convex(cost):
    assert not is_convex(cost, w)


def legendre(lower, upper, count):
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return lower + (upper - lower) * (1 + nodes) / 2, weights * (upper - lower) / 2


@pytest.mark.parametrize("T", [0, 0.5])
@pytest.mark.parametrize(
    ("law", "ends", "curvature"), [(BOX, (-1, 1), 0), (HALF_NORMAL, (0, 9), 1)]
)
def test_the_overlaps_are_the_means_of_one_weight_in_its_field(law, ends, curvature, T):
    model = Perceptron(weights=law, loss="hinge")
    point = {n: float(v) for n, v in model.solve(alpha=2, T=T, flip=0.2, digits=6).items()}
    values, shares = legendre(*ends, 100)
    shares *= np.exp(-curvature * values**2 / 2)
    shares /= shares.sum()
    t = np.linspace(-8, 8, 801)
    fields = point["R_hat"] * values[:, None] + np.sqrt(point["q_hat"]) * t
    if T:
        tilts = shares * np.exp(fields[:, :, None] * values - point["Q_hat"] * values**2 / 2)
        means = tilts @ values / tilts.sum(axis=2)
    else:
        means = np.clip(fields / point["Q_hat"], ends[0], np.inf if curvature else ends[1])
    measure = shares[:, None] * np.exp(-(t**2) / 2) / np.exp(-(t**2) / 2).sum()
    assert (measure * means**2).sum() == pytest.approx(point["q"], 1e-4)
    assert (measure * means * values[:, None]).sum() == pytest.approx(point["R"], 1e-4)


def test_a_box_that_a_small_margin_hardly_feels_stores_nearly_as_much_as_a_sphere():
    def capacity(model, **controls):
        (found,) = model.transitions(alpha=(1.5, 2.5), digits=5, **controls)
        return float(found.value)

    # The box lies inside the sphere, and holds one with at least a tenth of its radius.
    inside = capacity(Storage(weights=BOX, loss="perceptron"), margin=0.01)
    assert capacity(Storage(), margin=0.1) < inside < capacity(Storage(), margin=0.01)


def test_a_convex_loss_in_a_box_has_no_broken_symmetry():
    controls = {"alpha": 3, "T": 0.5, "digits": 6}
    broken, symmetric = (Storage(weights=BOX, loss="hinge", ansatz=a) for a in ("1rsb", "rs"))
    point = symmetric.solve(**controls)
    assert point["replicon"] > 0
    assert agrees(broken.solve(**controls)["free_entropy"], point["free_entropy"], 6)


@pytest.mark.long
def test_the_series_of_a_lasso_at_a_temperature_starts_from_laplaces_variance():
    model = Storage(weights=lambda w: abs(w) / 5, loss="hinge")
    assert model.expand("Q", order=0, T="3/10").expr.removeO() == 2 * sp.Rational(3, 2) ** 2


def test_message_passing_is_refused_in_a_version_space():
    with pytest.raises(UnsupportedError, match="convex loss and penalty"):
        Perceptron(weights=BOX, loss="hinge").evolve(alpha=0.3, T=0)


@pytest.mark.parametrize("penalty", [abs(w) / 5, abs(w) / 5 + w**2 / 10])
def test_weights_whose_inputs_are_zero_drop_out(penalty):
    def solved(variances, alpha):
        model = Perceptron(weights=sp.Lambda(w, penalty), loss="square", inputs=Spectrum(variances))
        return model.solve(alpha=alpha, T=0, digits=8)

    whole, rest = solved([0, 1, 2], 2), solved(["2/3", "4/3"], 3)
    assert all(agrees(whole[name], rest[name], 8) for name in ("q", "eps_g", "loss_t"))


@pytest.mark.long
def test_a_density_that_is_infinite_at_its_ends_has_a_posterior():
    arcsine = stats.Beta("w", sp.S.Half, sp.S.Half)
    point = Perceptron(weights=arcsine, teacher="linear", loss="bayes").solve(
        alpha=1, noise=0.5, digits=4
    )
    # From state evolution, with the prior as the squared sine of a uniform angle.
    assert float(point["eps_g"]) == pytest.approx(0.1033688, 1e-3)


def test_the_square_loss_at_the_temperature_of_the_noise_is_the_posterior():
    stated = {"weights": stats.Laplace("w", 0, 1), "teacher": "linear", "alpha": 0.7, "noise": 1}
    gibbs, bayes = Perceptron(**stated, T=1), Perceptron(**stated, loss="bayes")
    assert agrees(gibbs.solve(digits=6)["eps_g"], bayes.solve(digits=6)["eps_g"], 6)


@pytest.mark.parametrize(
    ("chance", "is_log_concave"),
    [
        (H(w), True),
        (1 + sp.erf(3 * w), True),
        (1 - H(w), True),
        (H(w - 1) - H(w + 1), True),
        (1 + sp.tanh(w), True),
        (H(w) + sp.Rational(1, 10**20), False),
    ],
)
def test_a_tail_that_doubles_lose_does_not_decide_convexity(chance, is_log_concave):
    assert is_convex(-sp.log(chance), w) == is_log_concave


def test_probit_regression_has_the_ground_state_of_its_simulation():
    model = Perceptron(weights="gaussian", loss=lambda y, h: -sp.log(H(-y * h)), decay=0.1, alpha=3)
    distances = model.simulate(size=100, samples=12).compare(model.solve(digits=6))
    assert max(abs(distances[name]) for name in ("q", "R", "eps_g", "energy")) < 4
