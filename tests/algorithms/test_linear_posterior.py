import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replica import InputError, NoSolutionError
from replica.algorithms.queries.linear import LinearPosterior
from replica.queries import Construct, learn


def trained(size=3, count=4, seed=0, **settings):
    rng = np.random.default_rng(seed)
    prior = LinearPosterior(size, **{"noise": 0.5, "decay": 0.1, **settings})
    x, y = prior.draw_inputs(count, rng), rng.standard_normal(count)
    return prior.observe_all(x, y), x, y


def test_student_is_ridge_regression():
    from sklearn.linear_model import Ridge

    known, x, y = trained(5, 9, input_variance=4, teacher_variance=9)
    ridge = Ridge(alpha=0.1 * 4, fit_intercept=False).fit(x / 5**0.5, y)
    assert known.student_mean == pytest.approx(ridge.coef_)


@given(st.integers(0, 6), st.sampled_from([0.05, 3]), st.sampled_from([0.1, 2]), st.integers(0, 99))
def test_gain_is_the_average_over_answers(count, noise, decay, seed):
    known, _, _ = trained(3, count, seed, noise=noise, decay=decay, T=0.3)
    x = np.random.default_rng(seed + 100).standard_normal(3)
    mean, spread = x @ known.teacher_mean / 3**0.5, x @ known.teacher_covariance @ x / 3 + noise
    # Every objective is at most quadratic in the answer, so two points give its Gaussian mean.
    answers = [known.observe(x, mean + sign * spread**0.5) for sign in (-1, 1)]
    for objective in ("entropy", "student-entropy", "error"):
        average = np.mean([after.value(objective) for after in answers])
        assert known.expected([x], objective)[0] == pytest.approx(average)


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.parametrize("vanishing", [["noise"], ["decay"], ["noise", "decay"]])
def test_zero_noise_and_decay_are_limits(vanishing, count):
    at_zero, x, _ = trained(3, count, **dict.fromkeys(vanishing, 0))
    near_zero, _, _ = trained(3, count, **dict.fromkeys(vanishing, 1e-9))
    pool = [x[0], [1, 1, -1]]
    assert at_zero.value("error") == pytest.approx(near_zero.value("error"), abs=1e-6)
    assert at_zero.gains(pool, "error") == pytest.approx(near_zero.gains(pool, "error"), abs=1e-6)


def test_divergences_are_named():
    with pytest.raises(NoSolutionError, match="diverges at noise = 0"):
        trained(3, 1, noise=0)[0].next_query("entropy")
    with pytest.raises(NoSolutionError, match="diverges at decay = 0"):
        trained(3, 1, decay=0, T=1)[0].value("error")
    with pytest.raises(NoSolutionError, match="T = 0"):
        trained()[0].value("student-entropy")


@pytest.mark.parametrize("seed", range(12))
def test_no_input_on_the_sphere_beats_the_constructed_query(seed):
    noise, decay = [(10, 1), (0.1, 2), (1, 0.01), (0.3, 0.3)][seed % 4]
    known, _, _ = trained(3, seed % 5 + 1, seed, noise=noise, decay=decay, T=seed % 3 / 5)
    pool = known.draw_inputs(20_000, np.random.default_rng(seed))
    for objective in ("entropy", "error"):
        query = known.next_query(objective, seed=0)
        assert query.input @ query.input == pytest.approx(3)
        assert query.gain >= known.rank(pool, objective).gains[0] - 1e-12


def test_queries_need_no_factorization(monkeypatch):
    monkeypatch.delattr(np.linalg, "eigh")
    known = learn(LinearPosterior(40, noise=1, decay=1), Construct(), 410, seed=0)
    assert known.eigenvalues == pytest.approx([10] * 30 + [11] * 10)
    assert known.value("error") == pytest.approx(0.75 / 11 + 0.25 / 12, rel=1e-12)


@pytest.mark.parametrize("noise_on", ["output", "weights"])
def test_both_kinds_of_noise_have_the_stated_variance(noise_on):
    rng = np.random.default_rng(0)
    scales = {"input_variance": 4, "teacher_variance": 9}
    prior = LinearPosterior(4, noise=0.5, decay=1, noise_on=noise_on, **scales)
    answers = [prior.answer(np.ones(4), np.full(4, 2.0), rng) for _ in range(3000)]
    assert (np.mean(answers), np.var(answers)) == pytest.approx((4, 18), rel=0.08)


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ([[1, 1], [1, 1, 1]], [0, 0], "Row 1 of inputs has 3 entries, not 2"),
        ([[1, 1], [1, np.nan]], [0, 0], "Row 1 of inputs holds NaN"),
        ([[1, 1], [1, 1]], [0, np.inf], "Row 1 of outputs"),
        ([[1, 1], [1, 1]], [0], "row 1 has no partner"),
        ([[1, 1], [1, 1e200]], [0, 0], "Row 1 of inputs is too large"),
        ([[1, 1], [1, 2]], [0, 0], "Row 1 of inputs is off the sphere"),
    ],
)
def test_bad_rows_are_named(inputs, outputs, message):
    with pytest.raises(InputError, match=message):
        LinearPosterior(2, noise=1, decay=1, noise_on="weights").observe_all(inputs, outputs)
