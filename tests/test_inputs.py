"""Arrays that are not plain lists of numbers."""

import numpy as np
import pandas as pd
import pytest

from replica import InputError
from replica.models import Perceptron

MODEL = Perceptron()
GAP = np.ma.array([4.0, 5.0, 6.0], mask=[False, True, False])
RECORDS = np.ma.array([(1.0, 2.0)], dtype=[("alpha", float), ("q", float)])


def test_an_array_with_nothing_masked_is_a_grid():
    assert list(MODEL.curve(alpha=np.ma.array([0.1, 2]))["alpha"]) == [0.1, 2]


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("curve", {"alpha": GAP}, "alpha is masked at entry 1"),
        ("curve", {"alpha": list(GAP)}, "alpha is masked"),
        ("solve", {"alpha": GAP[1]}, "alpha is masked"),
        ("transitions", {"alpha": tuple(GAP[:2])}, "alpha is masked"),
        ("phase_diagram", {"alpha": (1, 2), "T": GAP}, "T is masked at entry 1"),
        ("simulate", {"alpha": 1, "size": GAP}, "sizes is masked at entry 1"),
        ("curve", {"alpha": RECORDS}, "fields alpha, q"),
        ("solve", {"alpha": RECORDS[0]}, "must be a real number"),
        ("curve", {"alpha": pd.DataFrame({1: [2.0, 3.0]})}, "one dimension"),
    ],
)
def test_what_is_no_number_is_named(method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(MODEL, method)(**arguments)
