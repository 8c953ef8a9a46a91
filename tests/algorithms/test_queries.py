import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replica import InputError, NoSolutionError
from replica.algorithms.queries.spectrum import Spectrum, tight_frame
from replica.queries import (
    Committee,
    Construct,
    Filter,
    FiniteTeachers,
    Mixture,
    Pool,
    RandomExamples,
    learn,
    strategies,
)
from replica.queries.data import column, rows


def thresholds(count=16, **options):
    return FiniteTeachers(np.arange(count) + 0.5, lambda w, x: int(x >= w), range(count), **options)


def noisy(w, x):
    return {int(x >= w): 0.9, int(x < w): 0.1}


def test_entropy_queries_are_a_binary_search():
    prior = thresholds()
    query = prior.next_query("entropy")
    assert (query.input, query.gain) == (8, pytest.approx(np.log(2)))
    assert learn(prior, Construct(), 4, teacher=10.5, seed=0).weights[10] == 1
    assert prior.examples == 0 and prior.value("entropy") == pytest.approx(np.log(16))


def test_gain_of_a_noisy_answer_is_the_channel_capacity():
    prior = FiniteTeachers(np.arange(8) + 0.5, noisy, range(8))
    capacity = np.log(2) + 0.9 * np.log(0.9) + 0.1 * np.log(0.1)
    assert prior.next_query().gain == pytest.approx(capacity)


@pytest.mark.parametrize(("learner", "distance"), [("gibbs", 1 / 3), ("optimal", 1 / 4)])
def test_errors_of_the_two_learners(learner, distance):
    prior = thresholds(64, learner=learner)
    assert prior.value("error") == pytest.approx(distance, rel=1e-3)
    assert prior.expected([32], "error")[0] == pytest.approx(distance / 2, rel=2e-3)


def test_a_stubborn_learner_gains_nothing():
    prior = thresholds(learner=lambda examples: [1, 1], students=[0.5, 3.5])
    assert prior.gains(range(16), "error") == pytest.approx(0, abs=1e-14)
    assert prior.value("student-entropy") == pytest.approx(np.log(2))


@given(st.lists(st.floats(0.01, 1), min_size=6, max_size=6), st.integers(0, 5))
def test_information_is_never_lost_on_average(prior, x):
    known = FiniteTeachers(np.arange(6) + 0.5, noisy, range(6), prior=prior).observe(x, 1)
    ranking = known.rank(range(6))
    assert (np.diff(ranking.gains) <= 0).all() and ranking.gains[-1] > -1e-12
    assert ranking.gains[0] == pytest.approx(known.next_query().gain)


def test_strategies_lie_between_random_examples_and_construction():
    prior = thresholds(32)

    def entropy(strategy):
        return np.mean([learn(prior, strategy, 4, seed=s).value("entropy") for s in range(40)])

    best, worst = entropy(Construct()), entropy(RandomExamples())
    assert best == pytest.approx(np.log(2))
    for strategy in (Pool(4), Filter(lambda gain: 0.01 + 2 * gain**2), Mixture(Construct(), 0.5)):
        assert best < entropy(strategy) < worst - 0.2


def test_a_committee_of_two_asks_in_proportion_to_its_disagreement():
    rng, prior = np.random.default_rng(0), thresholds(4)
    counts = np.bincount([Committee()(prior, rng) for _ in range(1500)], minlength=4)
    assert counts / 1500 == pytest.approx([0, 0.3, 0.4, 0.3], abs=0.04)


def test_a_filter_that_passes_nothing_gives_up(monkeypatch):
    monkeypatch.setattr(strategies, "MAX_STREAM", 128)
    with pytest.raises(NoSolutionError, match="passed the filter"):
        learn(thresholds(), Filter(lambda gain: gain > 1), 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: thresholds().observe_all([3, 5, 9], [0, 1, 0]), "row 2"),
        (lambda: thresholds().observe_all([3, np.nan], [0, 1]), "Row 1 of inputs"),
        (lambda: thresholds().rank([3, np.nan]), "Row 1 of the pool"),
        (lambda: thresholds().value("eror"), "did you mean 'error'"),
        (lambda: thresholds(prior=[1, 2]), "16 weights"),
        (lambda: FiniteTeachers([0], lambda w, x: {0: 0.5}, [0]), "add up to 1"),
        (lambda: learn(thresholds(), Committee(3), 1), "even"),
        (lambda: learn(thresholds(), Mixture(Construct(), 2), 1), "from 0 to 1"),
        (lambda: learn(thresholds(), Filter(lambda gain: gain + 2), 1), "probability"),
        (lambda: learn(thresholds(), "entropy", 1), "not a strategy"),
        (lambda: rows([[1, 2], [3]], "inputs"), "Row 1 of inputs has 1 entries, not 2"),
        (lambda: rows([[1, 2], [3, "a"]], "inputs"), "Row 1 of inputs is not"),
        (lambda: rows([[1, 2], [3, 1j]], "inputs"), "Row 1 of inputs is not"),
        (lambda: rows(pd.DataFrame({"a": [1, None]}), "inputs"), "Row 1 of inputs holds NaN"),
        (lambda: column([1, [2, 3]], "outputs", 2), "Row 1 of outputs"),
        (lambda: column([1, 2], "outputs", 3), "row 2 has no partner"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@given(st.integers(1, 9), st.integers(0, 30))
def test_tight_frames_have_the_flattest_spectrum(size, count):
    frame = tight_frame(size, count)
    flat = [count / size] * size if count > size else [0] * (size - count) + [1] * count
    assert np.linalg.norm(frame, axis=1) == pytest.approx(np.ones(count))
    assert np.linalg.eigvalsh(frame.T @ frame) == pytest.approx(flat, abs=1e-12)


@given(st.integers(1, 8), st.lists(st.booleans(), max_size=25))
def test_updated_spectrum_is_that_of_the_matrix(size, queried):
    rng, spectrum, matrix = np.random.default_rng(0), Spectrum(size), np.zeros((size, size))
    for query in queried:
        x = spectrum.weakest(rng) if query else rng.standard_normal(size)
        spectrum, matrix = spectrum.plus(x[None]), matrix + np.outer(x, x)
    rebuilt = spectrum.vectors * spectrum.values @ spectrum.vectors.T
    assert rebuilt == pytest.approx(matrix, abs=1e-10)
