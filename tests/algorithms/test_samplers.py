"""Each sampler on one training set, against an answer that is exact at that size."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from simulation.problems import BINARY, HINGE, LOGISTIC, NORMAL, SPHERE, SQUARE, STEP, ridge
from sympy.stats import Bernoulli, Laplace, Normal, Uniform

from replica import H
from replica.algorithms.samplers.billiard import glide, widest_margin
from replica.algorithms.samplers.enumeration import sieved
from replica.algorithms.samplers.learner import Learner
from replica.algorithms.samplers.training import TrainingSet
from replica.inputs import exact
from replica.problem import laws
from replica.problem.compiled import Wall, compiled, is_convex, jumps, wall_of
from replica.problem.parts import FIELD, W, Y, Z
from replica.problem.priors import Measure, Penalty
from replica.simulation.experiment import Setup
from replica.symbolic.distribution import Distribution

TERNARY = Measure(Distribution.of(Bernoulli("b", 0.6) * Bernoulli("s", 0.5, 1, -1)))
SPARSE = Measure(Distribution.of(Bernoulli("b", 0.5) * Normal("n", 0, 1)))


def training_set(loss, count, size, units=1, seed=0):
    rng = np.random.default_rng(seed)
    inputs = rng.standard_normal((units, count, size)) / np.sqrt(size)
    labels = np.sign(np.sign(inputs.sum(axis=2)).sum(axis=0))
    return TrainingSet(inputs, labels, compiled(loss, Y, FIELD))


def learn(examples, prior, loss, T, **options):
    learner = Learner(prior, loss, exact(T), wall_of(loss), examples.shape)
    learner = learner.configured(Setup(**options), len(examples.labels), teacher_fits=False)
    return learner.learn(examples, None, np.random.default_rng(1), per=1)


def margin_step(margin):
    return sp.Heaviside(exact(margin) - Y * FIELD)


@pytest.mark.parametrize(
    ("prior", "loss", "T", "units", "method"),
    [
        (SPHERE, STEP, 0, 1, "billiard"),
        (SPHERE, margin_step(0.2), 0.5, 1, "billiard"),
        (SPHERE, margin_step(-0.4), 0, 1, "billiard"),
        (SPHERE, STEP, 0, 3, "tempering"),
        (SPHERE, HINGE, 0.7, 1, "tempering"),
        (NORMAL, margin_step(0.3), 0.4, 1, "billiard"),
        (NORMAL, LOGISTIC, 1, 1, "metropolis"),
        (SPARSE, STEP, 0.5, 1, "tempering"),
        (TERNARY, LOGISTIC, 0.5, 1, "enumeration"),
        (TERNARY, LOGISTIC, 0.5, 1, "metropolis"),
        (BINARY, STEP, 0, 3, "enumeration"),
        (BINARY, STEP, 0, 3, "tempering"),
    ],
)
def test_against_reweighted_draws_from_the_prior(prior, loss, T, units, method):
    examples = training_set(loss, 6, 4, units)
    drawn = prior.draw((100_000, units, 4), np.random.default_rng(2))
    energies = examples.energies(examples.fields(drawn))
    weights = np.exp(-energies / T) if T else energies == 0
    found = learn(examples, prior, loss, T, method=method, sweeps=None if "enum" in method else 512)
    assert not found.failure
    for power, tolerance in ((1, 0.17), (2, 0.25)):
        expected = np.average(drawn**power, axis=0, weights=weights)
        assert (found.students**power).mean(axis=(0, 1)) == pytest.approx(expected, abs=tolerance)
    sampled = examples.energies(examples.fields(found.students)).mean()
    assert sampled == pytest.approx(np.average(energies, weights=weights), rel=0.08, abs=0.1)
    if method in ("tempering", "enumeration"):
        counted = stats.entropy(laws.atoms(prior.marginal)[1]) if prior in (BINARY, TERNARY) else 0
        expected = np.log(weights.mean()) + 4 * units * counted
        assert found.values["free_entropy"] == pytest.approx(expected, abs=0.35)


@pytest.mark.parametrize("margin", [-0.5, 0, 0.3])
def test_gliding_keeps_the_uniform_measure(margin):
    rng = np.random.default_rng(0)
    normals = training_set(STEP, 3, 5).signed()
    drawn = SPHERE.draw((100_000, 5), rng)
    before, others = np.array_split(drawn[(drawn @ normals.T > margin).all(axis=1)][:8000], 2)
    after, bounces = glide(before, normals, 1.5, rng, margin)
    assert bounces.mean() > 0.5 and (after @ normals.T).min() > margin
    assert np.sum(after**2, axis=1) == pytest.approx(5)
    for normal in normals:
        assert stats.ks_2samp(after @ normal, others @ normal).pvalue > 1e-3


@pytest.mark.parametrize("margin", [-0.5, 0, 0.1])
def test_fields_that_are_updated_at_each_bounce_give_the_same_path(margin):
    normals = training_set(STEP, 12, 20).signed()
    start = np.tile(widest_margin(normals), (3, 1))
    afresh, updated = (
        glide(start, normals, 1.5, np.random.default_rng(0), margin, None, products)
        for products in (None, normals @ normals.T)
    )
    assert afresh[1].max() > 2 and updated[0] == pytest.approx(afresh[0], abs=1e-8)


@given(st.integers(2, 13), st.integers(0, 12), st.sampled_from([0, 0.1, -0.3]), st.integers(0, 99))
def test_the_sieve_counts_every_solution(size, count, margin, seed):
    examples = training_set(STEP, count, size, seed=seed)
    corners = np.array(list(product([-1.0, 1.0], repeat=size)))
    solutions = corners[(corners @ examples.signed().T > margin).all(axis=1)]
    found = sieved(examples, np.array([-1.0, 1.0]), margin, np.random.default_rng(0))
    if not len(solutions):
        assert found.students is None
        return
    assert np.exp(found.values["entropy"]) * 2**size == pytest.approx(len(solutions))
    assert (found.students @ examples.signed().T > margin).all()
    assert found.students.mean(axis=(0, 1, 2)) == pytest.approx(solutions.mean(axis=0), abs=0.28)


def test_minima_are_those_of_scikit_learn():
    linear, svm = pytest.importorskip("sklearn.linear_model"), pytest.importorskip("sklearn.svm")
    common = {"fit_intercept": False, "tol": 1e-10, "max_iter": 10**6}
    for prior, loss, estimator in [
        (Penalty(abs(W) / 5), SQUARE, linear.Lasso(alpha=0.2 / 20, **common)),
        (ridge(0.5), HINGE, svm.LinearSVC(loss="hinge", C=2, **common)),
        (ridge(0.1), LOGISTIC, linear.LogisticRegression(C=10, **common)),
    ]:
        examples = training_set(loss, 20, 30)
        expected = estimator.fit(examples.inputs[0], examples.labels).coef_.ravel()
        found = learn(examples, prior, loss, 0).students[0, 0, 0]
        assert found == pytest.approx(expected, abs=1e-3)


def test_a_minimum_at_the_origin_is_exactly_there():
    for prior, loss in [(ridge(0.1), sp.Max(0, -Y * FIELD)), (Penalty(50 * abs(W)), SQUARE)]:
        assert not learn(training_set(loss, 20, 10), prior, loss, 0).students.any()


def test_the_minimum_on_a_circle():
    examples = training_set(HINGE, 9, 2)
    angles = np.linspace(0, 2 * np.pi, 200_000)
    circle = np.sqrt(2) * np.stack([np.cos(angles), np.sin(angles)], axis=1)[:, None]
    least = examples.energies(examples.fields(circle)).min()
    assert learn(examples, SPHERE, HINGE, 0).values["energy"] == pytest.approx(least, abs=1e-4)


@pytest.mark.parametrize("loss", [LOGISTIC, HINGE, SQUARE])
def test_a_minimum_that_is_flat_or_at_infinity_is_reported(loss):
    examples = training_set(loss, 5 if loss == SQUARE else 15, 10)
    assert "no isolated minimum" in learn(examples, ridge(0), loss, 0).failure


def test_a_penalty_at_finite_temperature_is_a_gaussian_posterior():
    examples = training_set(SQUARE, 12, 6)
    examples = replace(examples, labels=examples.labels * 2)
    (inputs,) = examples.inputs
    inverse = np.linalg.inv(inputs.T @ inputs + 0.5 * np.eye(6))
    students = learn(examples, ridge(0.5), SQUARE, 0.3, sweeps=1024).students.reshape(-1, 6)
    assert students.mean(axis=0) == pytest.approx(inverse @ inputs.T @ examples.labels, abs=0.06)
    assert students.var(axis=0) == pytest.approx(0.3 * inverse.diagonal(), rel=0.2)


def test_the_shapes_of_losses():
    assert wall_of(STEP) == Wall(0, 1) and wall_of(3 * margin_step(0.5)) == Wall(0.5, 3)
    assert wall_of(HINGE) == Wall(1, None)
    assert wall_of(LOGISTIC) is None and wall_of(abs(Y - FIELD)) is None
    assert [is_convex(loss, FIELD) for loss in (STEP, HINGE, LOGISTIC)] == [False, True, True]
    assert [jumps(loss, FIELD) for loss in (STEP, HINGE, SQUARE)] == [True, False, False]
    assert compiled(LOGISTIC, Y, FIELD)(1.0, -1000.0) == 1000
    assert compiled(sp.log(H(FIELD)), FIELD)(40.0) == pytest.approx(-804.608442)


@pytest.mark.parametrize(
    ("variable", "law"),
    [
        (Normal("y", 2 * Z, 3), stats.norm(1, 3)),
        (Laplace("y", 2 * Z, 3), stats.laplace(1, 3)),
        (Uniform("y", Z - 1, Z + 2), stats.uniform(-0.5, 3)),
        (Z * Uniform("y", 0, 4), stats.uniform(0, 2)),
    ],
)
def test_outputs_follow_their_law(variable, law):
    output, z = Distribution.of(variable), np.full(4000, 0.5)
    assert stats.kstest(laws.draw(output, z, np.random.default_rng(0)), law.cdf).pvalue > 1e-3
    assert laws.mean(output, z[:1]) == pytest.approx(law.mean())
