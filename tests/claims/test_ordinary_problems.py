"""Problems that any user may bring are answered, and what is out of reach is refused at once."""

import pickle

import pytest
import sympy as sp
from checks import agrees, formula, mp, number
from sympy import Abs, Integral, Max, Piecewise, Rational, exp, log, oo, pi, sqrt
from sympy.stats import Bernoulli, Cauchy, Chi, Laplace, Normal, Uniform

from replica import Average, H, PrecisionError
from replica.models import (
    GaussianMixture,
    Perceptron,
    RandomFeatures,
    SoftCommittee,
    Spectrum,
    Storage,
)

a, s, t, x = sp.symbols("a s t x")
SPARSE = Bernoulli("b", Rational(1, 5)) * Normal("n", 0, 1)


def huber(y, h):
    return Piecewise(((y - h) ** 2 / 2, Abs(y - h) < 1), (Abs(y - h) - sp.S.Half, True))


def only(transitions, kind):
    (found,) = (transition for transition in transitions if transition.kind == kind)
    return found.value


def test_a_penalty_with_a_wall_is_convex():
    # The closed equations of ridge regression with w ≥ 0, iterated in NumPy.
    model = Perceptron(
        weights=lambda w: Piecewise((w**2 / 2, w >= 0), (oo, True)), teacher="linear"
    )
    assert agrees(model.solve(alpha=2, noise=1, digits=8)["eps_g"], "0.3703882797784892", 8)


def test_a_loss_with_a_wall_is_the_limit_of_a_steep_hinge():
    def walled(y, h):
        return Piecewise((0, y * h >= 1), (oo, True))

    hard = Perceptron(weights="gaussian", loss=walled).solve(alpha=2, decay=1, digits=8)
    soft = Perceptron(weights="gaussian", loss="hinge").solve(alpha=2, decay=0, digits=10)
    assert agrees(hard["eps_g"], soft["eps_g"], 8) and hard["loss_g"] == mp.inf


def test_a_box_that_is_far_away_leaves_least_squares():
    # eps_g = noise/(2 (alpha - 1)), and no weight comes within 15 deviations of a wall.
    model = Perceptron(weights=Uniform("w", -20, 20), teacher_weights="binary", teacher="linear")
    assert agrees(model.solve(alpha=2, noise=1, digits=8)["eps_g"], "0.5", 8)


def test_half_normal_weights_have_the_capacity_one():
    # Half of Cover's 2 (Amit, Campbell and Wong 1989).
    found = Storage(weights=Chi("w", 1)).transitions(alpha=(0.5, 1.5), digits=6)
    assert only(found, "capacity") == 1


@pytest.mark.long
def test_the_capacity_of_uneven_labels_with_a_bias():
    # SciPy: 1/alpha is the least, over b, of the mean of 0.8 (t - b)₊² + 0.2 (t + b)₊².
    found = GaussianMixture(bias=True, separation=0, share=0.8).transitions(alpha=(2, 3), digits=8)
    assert agrees(only(found, "capacity"), "2.66759459148", 8)


@pytest.mark.parametrize(
    ("law", "name", "truth"), [(Laplace, "eps_g", "0.26655250248"), (Cauchy, "q", "2.46522863396")]
)
def test_huber_regression_with_heavy_tailed_noise(law, name, truth):
    # SciPy, on the two equations of El Karoui et al. (2013).
    model = Perceptron(weights="gaussian", teacher=lambda z: law("y", z, 1), loss=huber)
    point = model.solve(alpha=4, decay=0, digits=5)
    assert agrees(point[name], truth, 5)
    assert mp.isinf(point["loss_g"]) == (law is Cauchy)


def test_the_tail_of_quantile_regression_with_a_bias():
    # q = 1 + τ (1 - τ)/(alpha φ(b)²), at the quantile b of τ = 3/4 (Koenker and Bassett 1978).
    model = Perceptron(
        weights="gaussian",
        teacher="linear",
        loss=lambda y, h: Max(3 * (y - h), h - y) / 4,
        bias=True,
    )
    series = model.expand("q", order=1, at=oo, digits=8, noise=1, decay=0)
    assert agrees(series.coefficient(1), "1.856767469110269", 8)


@pytest.mark.long
def test_noiseless_bayes_compressed_sensing():
    # SciPy, on q = ρ - mmse(alpha/(ρ - q)) (Krzakala et al. 2012).
    model = Perceptron(weights=SPARSE, teacher="linear", loss="bayes")
    assert agrees(model.solve(alpha=0.1, digits=8)["q"], "0.02378831706320134", 8)
    assert model.solve(alpha=0.6, digits=8)["eps_g"] == 0


def test_a_noiseless_linear_teacher_gives_away_one_direction_with_each_example():
    model = Perceptron(weights="gaussian", teacher="linear", loss="bayes")
    assert agrees(model.solve(alpha=0.3, digits=10)["q"], "0.3", 10)


def test_bayes_learning_of_a_noiseless_relu():
    # SciPy, on q = alpha (1/2 + ∫Dt φ(x)²/H(x)), with x = t √(q/(1 - q)).
    model = Perceptron(label=lambda z: Max(z, 0), loss="bayes")
    assert agrees(model.solve(alpha=0.5, digits=8)["q"], "0.38162800778361294", 8)
    # Half of the examples are equations, so the teacher is known from alpha = 2.
    assert model.solve(alpha=1.9, digits=4)["q"] < 1 == model.solve(alpha=2.1, digits=4)["q"]


def test_separability_under_a_steep_logistic_teacher():
    # SciPy: 1/alpha is the least, over c, of the mean of (t - c y z)₊² (Candès and Sur 2020).
    model = Perceptron(weights="gaussian", loss="logistic", teacher=lambda z: 1 / (1 + exp(-5 * z)))
    found = model.transitions(alpha=(2, 10), decay=0, digits=7)
    assert agrees(only(found, "separability"), "5.403890621228147", 7)


@pytest.mark.parametrize("name", ["s", "t", "z"])
def test_a_control_may_have_the_name_of_a_variable_of_integration(name):
    own = sp.Symbol(name)
    ridge = Perceptron(
        weights="gaussian", teacher="linear", loss=lambda y, h: own * (y - h) ** 2 / 2
    )
    assert agrees(ridge.solve({own: 3}, alpha=2, decay=3, digits=10)["R"], number(2 - sqrt(2)), 10)
    shifted = Perceptron(weights="binary", loss=lambda y, h: sp.Heaviside(own - y * h))
    usual = Perceptron(weights="binary").solve(alpha=0.5, margin=0.2, digits=8)
    assert agrees(shifted.solve({own: 0.2}, alpha=0.5, digits=6)["R"], usual["R"], 6)


def test_the_tail_of_a_cool_perceptron():
    # SciPy, on the scaled equations: K'(r)/K(r) = 1/2, and the coefficient is -√(1 + r)/(π K(r)).
    series = Perceptron(T=0.4).expand("eps_g", order=1, at=oo, digits=10)
    assert agrees(series.coefficient(1), "0.800915301881961391", 10)


def test_the_series_of_a_sparse_bayes_classifier():
    # To first order q/ρ = 2 alpha/π, for any prior of zero mean and variance ρ.
    series = Perceptron(weights=SPARSE, loss="bayes").expand("eps_g", order=1)
    assert series.coefficient(1) == -2 / pi**2


def test_a_smooth_double_average_of_tails():
    # H(s) and H(t) are uniform, and the series of the logarithm sums to π²/8 - 2.
    theory = formula(a * Average(log(H(s) * H(t) + H(-s) * H(-t)), s, t))
    assert agrees(theory.solve(a=1, digits=8)["v"], number(pi**2 / 8 - 2), 8)


@pytest.mark.parametrize(
    ("integral", "truth"),
    [
        (Integral(x ** Rational(-9, 10) * exp(-x), (x, 0, oo)), mp.gamma("0.1")),
        (Integral(x ** Rational(-49, 50), (x, 0, 1)), 50),
        (Integral(x ** Rational(-9, 10) * log(x), (x, 0, 1)), -100),
        (
            Integral(x ** Rational(-4, 5) * (1 - x) ** Rational(-9, 10), (x, 0, 1)),
            mp.beta("0.2", "0.1"),
        ),
        (
            Average(Abs(t) ** Rational(-9, 10), t),
            mp.gamma("0.05") / mp.mpf(2) ** mp.mpf("0.45") / mp.sqrt(mp.pi),
        ),
    ],
    ids=str,
)
def test_a_singularity_nearly_as_strong_as_a_pole_is_integrated(integral, truth):
    assert agrees(formula(a * integral).solve(a=1, digits=10)["v"], truth, 10)


@pytest.mark.parametrize("variances", [[1], [1, 4]])
def test_one_step_of_breaking_stores_as_well_whatever_the_spectrum(variances):
    # Counting errors at no margin is unchanged by a linear map of the inputs.
    point = Storage(ansatz="1rsb", inputs=Spectrum(variances)).solve(alpha=4, digits=6)
    assert agrees(point["eps_t"], Storage(ansatz="1rsb").solve(alpha=4, digits=8)["eps_t"], 6)


@pytest.mark.long
def test_one_step_of_breaking_with_random_features_raises_the_ground_state():
    inputs, controls = RandomFeatures(sp.erf, 2), {"alpha": 5, "flip": 0.2, "digits": 5}
    broken = Perceptron(ansatz="1rsb", inputs=inputs).solve(**controls)
    assert broken.branch == "one-step" and 0 < broken["eps_g"] < 0.5
    assert broken["energy"] > Perceptron(inputs=inputs).solve(**controls)["energy"]


def test_logistic_regression_on_tanh_features_has_no_hole():
    model = Perceptron(weights="gaussian", loss="logistic", inputs=RandomFeatures(sp.tanh, 3))
    errors = [model.solve(alpha=v, decay=0.001, digits=10)["eps_g"] for v in (0.25, 0.27, 0.3)]
    assert errors == sorted(errors, reverse=True)


def test_of_mirror_images_one_is_returned():
    point = SoftCommittee(K=2, Kp=4, activation="relu").solve(alpha=30, digits=6)
    assert abs(point["eps_g"] - 0.05142) < 1e-5


def test_binary_weights_learn_with_the_hinge_loss():
    model = Perceptron(weights="binary", loss="hinge", T=0.5)
    overlaps = [model.solve(alpha=alpha, digits=6)["R"] for alpha in (3, 5)]
    assert 0 < overlaps[0] < overlaps[1] < 1


def test_digits_out_of_reach_are_refused_with_an_estimate():
    model = Storage(ansatz="1rsb", alpha=4, T=0.1)
    with pytest.raises(PrecisionError, match="fewer digits") as caught:
        model.solve(digits=500)
    assert "fewer digits" in str(pickle.loads(pickle.dumps(caught.value)))
    estimate = caught.value.estimate
    assert estimate.digits == 15 and agrees(estimate["eps_t"], model.solve(digits=8)["eps_t"], 8)


def test_a_refused_proof_leaves_the_measured_point_as_its_estimate():
    with pytest.raises(PrecisionError, match="limited to 200 digits") as caught:
        formula(exp(a)).solve(a=1, digits=210, prove=True)
    assert agrees(caught.value.estimate["v"], mp.e, 210)


def test_a_penalty_may_have_a_kink_between_its_walls():
    # The closed equations, with a soft threshold that is clipped, iterated in NumPy.
    def penalty(w):
        return Piecewise((Abs(w) / 5, (w <= 1) & (w >= -sp.S.Half)), (oo, True))

    point = Perceptron(weights=penalty, teacher="linear").solve(alpha=2, noise=0.5, digits=6)
    assert agrees(point["eps_g"], "0.239391", 5)


@pytest.mark.parametrize("width", [sp.S.Half, 1, 3])
def test_a_posterior_sample_fits_laplace_noise_as_the_teacher_does(width):
    # Nishimori's identity: the training loss |y - h|/width has the teacher's own mean, 1.
    model = Perceptron(weights="gaussian", teacher=lambda z: Laplace("y", z, width), loss="bayes")
    assert agrees(model.solve(alpha=2, digits=6)["loss_t"], "1", 6)


def test_the_posterior_under_laplace_noise_is_gibbs_learning_with_its_likelihood():
    parts = {"weights": "gaussian", "teacher": lambda z: Laplace("y", z, 1)}
    bayes = Perceptron(**parts, loss="bayes").solve(alpha=2, digits=6)
    gibbs = Perceptron(**parts, loss=lambda y, h: Abs(y - h)).solve(alpha=2, T=1, decay=1, digits=6)
    assert all(agrees(bayes["q"], gibbs[name], 5) for name in ("q", "R"))


@pytest.mark.parametrize("width", [sp.S.Half, 3])
def test_a_laplace_prior_is_the_penalty_of_its_width(width):
    parts = {"teacher": "linear", "teacher_weights": "gaussian", "alpha": 2, "noise": 1, "T": 0}
    law, penalty = (
        Perceptron(weights=weights, **parts).solve(digits=8)["eps_g"]
        for weights in (Laplace("w", 0, width), lambda w: Abs(w) / width)
    )
    assert agrees(law, penalty, 7)


def test_annealed_learning_in_a_box_starts_from_chance_and_improves():
    model = Perceptron(weights=Uniform("w", -1, 1), ansatz="annealed")
    errors = [model.solve(alpha=alpha, digits=5)["eps_g"] for alpha in ("1e-6", 1, 3)]
    assert agrees(errors[0], "0.5", 4) and errors[0] > errors[1] > errors[2]


def test_a_weak_lasso_at_a_temperature_only_rescales_the_stored_weights():
    # The step loss ignores the norm. Q = 1.9999 at the penalty |w|, by nested quadrature.
    point = Storage(weights=lambda w: Abs(w) / 5, loss="step").solve(alpha=0.5, T=1, digits=5)
    assert agrees(point["Q"] / 25, "1.9999", 4)
