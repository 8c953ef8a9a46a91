import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
from sympy.stats import Normal

from replica.numerics.arithmetic.balls import precision
from replica.numerics.quadrature.products import symmetric
from replica.problem.examples import Examples
from replica.theories.smooth.cubature import Cubature

WEIGHTS = sp.symbols("w:6")


@given(st.integers(1, 6), st.integers(0, 5), st.data())
def test_the_small_rules_are_exact_to_their_degree(size, degree, data):
    factors = data.draw(st.lists(st.integers(0, size - 1), max_size=degree))
    with precision(64):
        nodes, weights = (part.astype(float) for part in symmetric(size, degree))
    powers = np.bincount(factors, minlength=size)
    expected = sp.prod(0 if n % 2 else sp.factorial2(n - 1) for n in powers.tolist())
    assert weights @ nodes[factors].prod(axis=0) == pytest.approx(float(expected), abs=1e-13)


@given(st.lists(st.floats(-0.6, 0.6).map(lambda w: round(w, 3)), min_size=6, max_size=6))
def test_six_inputs_need_a_grid_only_along_their_field(w):
    inputs = [Normal(f"x{k}", 0, 1) for k in range(6)]
    field = sum(a * b for a, b in zip(WEIGHTS, inputs, strict=True))
    examples = Examples.of(inputs[0] ** 2 * inputs[1] ** 2 * sp.exp(field))
    (mean,) = Cubature([examples.error], examples, WEIGHTS)(np.array(w), 0.5, 60)
    assert mean == pytest.approx((1 + w[0] ** 2) * (1 + w[1] ** 2) * np.exp(np.dot(w, w) / 2))
