"""Choosing the next example (Sollich 1994, section II), for any problem.

A `Posterior` says what each input is expected to gain. A strategy picks the next input from it,
and `learn` runs a strategy against a teacher. `FiniteTeachers` states a problem of your own.
"""

from replica.queries.finite import FiniteTeachers
from replica.queries.posterior import Posterior
from replica.queries.strategies import (
    Committee,
    Construct,
    Filter,
    Mixture,
    Pool,
    RandomExamples,
    learn,
)

__all__ = [
    "Committee",
    "Construct",
    "Filter",
    "FiniteTeachers",
    "Mixture",
    "Pool",
    "Posterior",
    "RandomExamples",
    "learn",
]
