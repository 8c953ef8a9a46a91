"""Section II: the general framework, against its sums written out for a small noisy problem."""

from itertools import product
from math import log, prod

import numpy as np

from replica.algorithms.queries.linear import LinearPosterior
from replica.derivations.framework import Compare, Definition, Step, Working, result
from replica.queries import FiniteTeachers, Posterior, RandomExamples, learn

Examples = list[tuple[int, int]]

THRESHOLDS, INPUTS, OUTPUTS = (0.5, 1.5, 2.5, 3.5), range(5), (0, 1)
PRIOR = np.array([0.1, 0.2, 0.3, 0.4])
EXAMPLES = [(1, 0), (3, 1)]
PROBLEM = "Four thresholds, a fifth of the labels flipped, and a learner that counts mistakes."

RANDOM = Definition("2.1", "Random examples are independent.", RandomExamples)
MEASURE = Definition("2.4, 2.5", "An error measure, and its mean over examples.", FiniteTeachers)
QUERY = Definition("2.11", "A query is uniform over the optima of 2.8.", Posterior.next_query)
ONE_TEACHER = Definition("2.12", "The error, averaged over students.", LinearPosterior.error)
SEQUENCE = Definition("2.13, 2.14, 2.15", "A sequence of queries to one teacher, or to any.", learn)


def likelihood(w: float, x: int) -> dict[int, float]:
    return {int(x >= w): 0.8, int(x < w): 0.2}


def learner(examples: Examples) -> np.ndarray:
    weights = np.exp([-sum(y != (x >= w) for x, y in examples) for w in THRESHOLDS])
    return weights / weights.sum()


def known(examples: Examples) -> FiniteTeachers:
    prior = FiniteTeachers(THRESHOLDS, likelihood, INPUTS, prior=PRIOR, learner=learner)
    return prior.observe_all([x for x, _ in examples], [y for _, y in examples])


def evidence(examples: Examples) -> np.ndarray:
    """P(V) P(examples | V), for each teacher."""
    return PRIOR * [prod(likelihood(w, x)[y] for x, y in examples) for w in THRESHOLDS]


def bayes(examples: Examples) -> np.ndarray:
    return evidence(examples) / evidence(examples).sum()


def error_of(teacher: float, examples: Examples) -> float:
    """2.6, for the error 2.5."""
    errors = [np.mean([likelihood(teacher, x)[x < w] for x in INPUTS]) for w in THRESHOLDS]
    return float(learner(examples) @ errors)


def mean_error(examples: Examples) -> float:
    """2.7."""
    return float(bayes(examples) @ [error_of(w, examples) for w in THRESHOLDS])


def predictive(x: int, y: int, examples: Examples) -> float:
    """2.9."""
    return float(bayes(examples) @ [likelihood(w, x)[y] for w in THRESHOLDS])


def error_after(x: int) -> float:
    """2.8."""
    return sum(predictive(x, y, EXAMPLES) * mean_error([*EXAMPLES, (x, y)]) for y in OUTPUTS)


@result("2.2, 2.3", "Bayes' theorem gives the posterior of teachers, and so their entropy.")
def posterior() -> Working:
    yield Step(PROBLEM)
    weights = bayes(EXAMPLES)
    yield Compare("posterior", known(EXAMPLES).weights, printed=weights, digits=12)
    entropy = -sum(weight * log(weight) for weight in weights)
    yield Compare("entropy", known(EXAMPLES).value("entropy"), printed=entropy, digits=12)


@result("2.6, 2.7", "An objective is averaged over students, and then over teachers.")
def averaged() -> Working:
    yield Step(PROBLEM)
    yield Compare("error", known(EXAMPLES).value("error"), printed=mean_error(EXAMPLES), digits=12)


@result("2.8, 2.9", "A query is judged by the objective after it, averaged over its answers.")
def over_answers() -> Working:
    yield Step(PROBLEM)
    printed = [error_after(x) for x in INPUTS]
    yield Compare(
        "error by input", known(EXAMPLES).expected(INPUTS, "error"), printed=printed, digits=12
    )


@result("2.10", "Averaging over each teacher's answers first gives the same function.")
def over_teachers() -> Working:
    yield Step(PROBLEM)
    printed = [
        sum(
            weight * likelihood(w, x)[y] * error_of(w, [*EXAMPLES, (x, y)])
            for (w, weight), y in product(zip(THRESHOLDS, bayes(EXAMPLES), strict=True), OUTPUTS)
        )
        for x in INPUTS
    ]
    yield Compare(
        "error by input", known(EXAMPLES).expected(INPUTS, "error"), printed=printed, digits=12
    )


@result("2.16, 2.17", "The mean error after queries needs only the error of each training set.")
def over_training_sets() -> Working:
    yield Step(f"{PROBLEM} Three queries are followed through all their answers.")
    by_sets = by_teachers = 0.0
    for answers in product(OUTPUTS, repeat=3):
        examples: Examples = []
        chance = 1.0
        for y in answers:
            x = known(examples).next_query("error", seed=0).input
            chance *= predictive(x, y, examples)
            examples.append((x, y))
        by_sets += chance * known(examples).value("error")
        by_teachers += evidence(examples) @ [error_of(w, examples) for w in THRESHOLDS]
    yield Compare("error", by_sets, printed=by_teachers, digits=12)


@result("2.18", "One more query leaves the error at the least value of 2.8.")
def one_more() -> Working:
    yield Step(PROBLEM)
    now = known(EXAMPLES)
    query = now.next_query("error", seed=0)
    least = min(map(error_after, INPUTS))
    yield Compare("error", now.value("error") - query.gain, printed=least, digits=12)
    yield Compare("2.8 at the query", error_after(query.input), printed=least, digits=12)
