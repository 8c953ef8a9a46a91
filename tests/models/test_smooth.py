import pickle

import mpmath
import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, special
from sympy.stats import Bernoulli, Cauchy, Exponential, Laplace, Normal, Poisson, Uniform

from replica import H, InputError, NoSolutionError, UnsupportedError
from replica.derivations import derive
from replica.derivations.cross_checks import smooth as cross_checks
from replica.models import SmoothNetwork, StochasticMachine, smooth_examples

w, v, s, P, T = sp.symbols("w v s P T")
x, x2, noise = Normal("x", 0, 1), Normal("x2", 0, 1), Normal("n", 0, 1)
u = Uniform("u", -1, 2)


def test_a_line_fitted_to_a_cube():
    net = SmoothNetwork(error=(w * x - x**3) ** 2 / 2, weights=[w])
    best = net.optimum()
    assert best.exact and (best.weights, best.eps_min, best.trace) == ({"w": 3}, 3, 42)
    assert net.series("eps_g", order=1, at=sp.oo) == 3 + 21 / P + sp.O(P**-2, (P, sp.oo))
    assert sp.expand(net.series("eps_t", T=T).removeO() - 3) == T / (2 * P) - 21 / P
    point = pickle.loads(pickle.dumps(net)).solve(P=100)
    assert point.exact["eps_g"] == sp.Rational(321, 100) and "asymptotic" in repr(point)
    assert net.curve(P=[7, 21])["eps_t"] == pytest.approx([0, 2])


def test_the_experiment_sees_the_true_error_and_not_the_law():
    excess = smooth_examples.linear_student().simulate(P=10, samples=1500)["excess_g"]
    true = (105 * 10 + 9 * 90) / (14 * 16) / 2 - 9 * 10 / 12 + 4.5
    assert abs(excess.deviation(true)) < 4 < abs(excess.deviation(2.1))


@given(
    st.fractions(-3, 3, max_denominator=9), st.fractions(0, 2, max_denominator=9), st.integers(1, 5)
)
def test_least_squares_pays_the_noise_once_for_each_weight(slope, sigma, scale):
    error = (w * scale * u + v - slope * u - s * noise) ** 2 / 2
    best = SmoothNetwork(error, [w, v]).optimum(s=sigma)
    assert best.weights == {"w": slope / scale, "v": 0}
    assert (best.eps_min, best.trace) == (sigma**2 / 2, 2 * sigma**2)


def test_forty_digits_against_mpmath():
    context = mpmath.MPContext()
    context.dps = 50

    def mean(f):
        return 2 * context.quad(lambda t: f(t) * context.npdf(t), [0, 1, 2, 4, 8, 16])

    slope = mean(lambda t: t * context.tanh(t))
    eps_min, trace = (
        mean(lambda t, k=k: t**k * (slope * t - context.tanh(t)) ** 2) for k in (0, 2)
    )
    point = SmoothNetwork((w * x - sp.tanh(x)) ** 2 / 2, [w]).solve(P=10, T=0.5, digits=40)
    expected = eps_min / 2 + (trace + context.mpf(0.5)) / 20
    assert abs(context.mpf(str(point["eps_g"])) / expected - 1) < 1e-39
    assert not point.exact and point.errors["eps_g"] < 1e-41


@pytest.mark.parametrize(
    ("error", "weight", "eps_min"),
    [
        ((w * u - abs(u)) ** 2 / 2, sp.Rational(7, 9), sp.Rational(16, 81)),
        ((w * x - sp.sign(x + x2)) ** 2, 1 / sp.sqrt(sp.pi), 1 - 1 / sp.pi),
        ((w - sp.sqrt(Exponential("e", 1))) ** 2, sp.sqrt(sp.pi) / 2, 1 - sp.pi / 4),
        (sp.log(sp.cosh(w * x - Laplace("y", x, 1))), 1, sp.pi / 2 - 1),
        (sp.log(1 + (w - Cauchy("c", 0, 1)) ** 2), 0, sp.log(4)),
        ((sp.tanh(w * x) - sp.tanh(8 * x)) ** 2, 8, 0),
        ((w - Bernoulli("b", 0.25)) ** 2, 0.25, 0.1875),
    ],
)
def test_inputs_of_every_kind(error, weight, eps_min):
    best = SmoothNetwork(error, [w]).optimum(digits=12)
    assert float(best.weights["w"]) == pytest.approx(float(weight), rel=1e-11, abs=0)
    assert float(best.eps_min) == pytest.approx(float(eps_min), rel=1e-11, abs=0)


@pytest.mark.parametrize("N", [1, 5])
def test_logistic_regression_counts_its_weights_to_thirty_digits(N):
    best = smooth_examples.logistic_regression(N).optimum(digits=30)
    assert not best.exact and abs(best.trace - N) < 1e-29


def test_a_target_outside_the_family_against_one_dimensional_integrals():
    teacher = np.hypot(1, 0.5)

    def mean(f):
        return integrate.quad(lambda t: f(t) * np.exp(-t * t / 2), -12, 12)[0] / np.sqrt(2 * np.pi)

    def truth(t):
        return 0.1 + 0.8 * special.expit(teacher * t)

    length = optimize.brentq(lambda a: mean(lambda t: t * (special.expit(a * t) - truth(t))), 0, 2)

    def ratio(power):
        def p(t):
            return special.expit(length * t)

        scatter = mean(lambda t: t**power * (truth(t) * (1 - 2 * p(t)) + p(t) ** 2))
        return scatter / mean(lambda t: t**power * p(t) * (1 - p(t)))

    machine = smooth_examples.logistic_regression(2, flip=0.1)
    best = machine.optimum(digits=10)
    assert float(best.weights["w1"]) == pytest.approx(length / teacher, rel=1e-8)
    assert float(best.trace) == pytest.approx(ratio(0) + ratio(2), rel=1e-8)
    assert best.trace > 2.01
    # For the logistic, the Hessian does not depend on the label, so U is still Fisher's.
    assert (machine.fisher(digits=5) - best.U).norm() < 1e-5 < (best.V - best.U).norm()


@pytest.mark.parametrize(
    ("output", "target", "fisher"),
    [
        (Bernoulli("y", w), sp.Rational(1, 3), sp.Rational(9, 2)),
        (Normal("y", x, w), 3, sp.Rational(2, 9)),
        (Exponential("y", sp.exp(w * x)), 1, 1),
        (Bernoulli("y", 1 - H(w * x)), 0, 2 / sp.pi),
    ],
)
def test_the_fisher_information_of_textbook_families(output, target, fisher):
    machine = StochasticMachine(output, [w], {w: target})
    best = machine.optimum()
    for matrix in (machine.fisher(), best.U, best.V):
        assert float(matrix[0]) == pytest.approx(float(fisher), rel=1e-14)


@pytest.mark.parametrize(
    ("net", "controls", "samples"),
    [
        (smooth_examples.linear_student(), {"P": 1500}, 400),
        (smooth_examples.sigmoidal_unit(), {"P": 500}, 300),
        (smooth_examples.sigmoidal_unit(), {"P": 400, "T": 0.2}, 100),
        (smooth_examples.logistic_regression(2, flip=0.1), {"P": 500}, 300),
        (smooth_examples.two_layer(), {"P": 1000}, 150),
    ],
)
def test_experiments_follow_the_law(net, controls, samples):
    run = net.simulate(controls, samples=samples)
    assert max(map(abs, run.compare(net).values())) < 4
    for name in ("excess_g", "excess_t"):
        assert run[name].error < 0.12 * abs(run[name].mean)


@pytest.mark.long
def test_logistic_regression_is_measured_well_enough_to_exclude_a_tenth():
    run = smooth_examples.logistic_regression(5).simulate(P=500, samples=900)
    assert abs(run["excess_g"].deviation(5 / 1000)) < 4
    assert abs(run["excess_t"].deviation(-5 / 1000)) < 4 < 0.0005 / run["excess_t"].error


def test_the_two_layer_digits_against_gauss_hermite():
    best = smooth_examples.two_layer().optimum(digits=10)
    nodes, masses = special.roots_hermitenorm(250)
    inputs, mass = np.array(np.meshgrid(nodes, nodes)).reshape(2, -1), np.outer(masses, masses)
    teacher = np.tanh(inputs[0]) - np.tanh(inputs[1]) + np.tanh(inputs.sum(axis=0)) / 4

    def error(weights):
        student = weights[:2] @ np.tanh(weights[2:].reshape(2, 2) @ inputs)
        return (mass.ravel() @ (student - teacher) ** 2 / mass.sum() + 0.01) / 2

    place = np.array(list(best.weights.values()), dtype=float)
    assert error(place) == pytest.approx(float(best.eps_min), rel=2e-10, abs=0)
    slopes = [error(place + 1e-30j * unit).imag * 1e30 for unit in np.eye(6)]
    assert np.abs(slopes).max() < 1e-9


@pytest.mark.parametrize("equation", ["3.1", "3.5", "3.9", "3.10"])
def test_derivations(equation):
    report = derive("sompolinsky", equation)
    assert report.passed, report


@pytest.mark.parametrize(
    ("error", "weights", "options", "kind", "message"),
    [
        (((w + v) * x - x**3) ** 2, [w, v], {}, NoSolutionError, r"singular.*\(w, v\) = \(1, -1\)"),
        (
            (sp.tanh((w + 2 * v) * x) - x) ** 2 + (w + 2 * v) ** 2,
            [w, v],
            {},
            NoSolutionError,
            "1, -0.5",
        ),
        ((w * x - x**3) ** 2, [w, v], {}, NoSolutionError, "flat along v"),
        (w**4 * x**2, [w], {}, NoSolutionError, "flat along w"),
        (sp.Max(0, 1 - w * x), [w], {}, UnsupportedError, "not smooth"),
        (sp.sqrt((w - x) ** 2), [w], {}, UnsupportedError, "not smooth"),
        ((w * x - x**3) ** 2, [w], {"optimum": [2]}, NoSolutionError, r"falls towards \(3"),
        ((sp.tanh(w * x) - x / 3) ** 2, [w], {"optimum": [0.4]}, NoSolutionError, "no minimum"),
        ((w**2 * x - x) ** 2, [w], {"optimum": [0]}, NoSolutionError, "curves down along w"),
        (sp.log(1 + sp.exp(-w * abs(x))), [w], {}, NoSolutionError, "still falls"),
        ((w - Cauchy("c", 0, 1)) ** 2, [w], {}, NoSolutionError, "diverges"),
        ((w - sp.exp(x**2 / 3)) ** 2, [w], {}, NoSolutionError, "diverges"),
        ((sp.tanh(w * x) - s * x) ** 2, [w], {}, InputError, "give a number for s"),
        ((w - Poisson("k", 2)) ** 2, [w], {}, UnsupportedError, "finitely many"),
        ((w - Normal("y", w, 1)) ** 2, [w], {}, InputError, "depend on a weight"),
        ((w - T * x) ** 2, [w], {}, InputError, "T has two meanings"),
        ((w - s) ** 2, [w], {}, InputError, "no sympy.stats variable"),
        ((w - x) ** 2, ["w"], {}, InputError, "SymPy symbols"),
        ((w - x) ** 2, [w], {"start": [1, 2]}, InputError, "one value for each of w"),
        ("(w - x)**2", [w], {}, InputError, "SymPy expression"),
    ],
)
def test_errors_name_their_cause(error, weights, options, kind, message):
    with pytest.raises(kind, match=message):
        SmoothNetwork(error, weights, **options).optimum(digits=6)


@pytest.mark.parametrize("check", [cross_checks.cold, cross_checks.warm])
def test_the_linear_perceptron_has_one_tail_by_three_routes(check):
    outcome = check.check()
    assert (outcome.verdict, len(outcome.working)) == ("agrees", 3), outcome


def test_the_series_goes_no_further_than_the_law():
    with pytest.raises(UnsupportedError, match="order=1"):
        smooth_examples.linear_student().series("eps_g", order=2, at=sp.oo)
