"""Thresholds that differ from their published values, by routes that do not use the toolkit.

The manual quotes the toolkit's values, which its examples and tests/models hold.
"""

import numpy as np
import pytest
from scipy.optimize import brentq, minimize_scalar
from scipy.special import ndtr, roots_hermitenorm, roots_legendre, xlogy
from scipy.stats import norm


def gaussian_rule(count):
    nodes, weights = roots_hermitenorm(count)
    return nodes, weights / weights.sum()


def test_a_large_committee_specializes_at_7_680_and_not_7_65():
    t, weights = gaussian_rule(200)

    def free_entropy(delta, alpha):
        """Per weight. The sum of the units is learned already, so that K·R + Δ = 1."""
        correlation = 2 / np.pi * (1 - delta + np.arcsin(delta))
        p = ndtr(np.sqrt(correlation / (1 - correlation)) * t)
        return (delta + np.log(1 - delta)) / 2 + 2 * alpha * weights @ xlogy(p, p)

    def lead_of_the_specialized_state(alpha):
        best = minimize_scalar(lambda delta: -free_entropy(delta, alpha), bounds=(0.75, 0.99))
        return -best.fun - free_entropy(0, alpha)

    assert brentq(lead_of_the_specialized_state, 7.3, 8) == pytest.approx(7.68022, abs=1e-5)


def test_two_units_specialize_at_2_052_and_not_2_04():
    """With v and u for the sum and difference of the fields, the label compares v with ±|u|."""
    t, weights = gaussian_rule(60)
    nodes, spacing = roots_legendre(200)
    u = 6 * (nodes + 1)
    du = 12 * spacing * norm.pdf(u)

    def load_and_growth(q):
        """The α at which v has the overlap q, and the growth factor of a small overlap of u."""
        mean, width = np.sqrt(q) * t[:, None], np.sqrt(1 - q)
        tie = ndtr((u - abs(mean)) / width) - ndtr((-u - abs(mean)) / width)
        chances = ndtr((mean - u) / width), ndtr((-mean - u) / width), tie
        up, down = norm.pdf(u, mean, width), -norm.pdf(u, -mean, width)
        slopes = up, down, -up - down
        along = sum((d @ du) ** 2 / (p @ du) for d, p in zip(slopes, chances, strict=True))
        across = sum((p @ (du * (u**2 - 1))) ** 2 / (p @ du) for p in chances)
        alpha = q / (1 - q) / (weights @ along)
        return alpha, alpha * weights @ across

    q = brentq(lambda q: load_and_growth(q)[1] - 1, 0.3, 0.8)
    assert load_and_growth(q)[0] == pytest.approx(2.05238, abs=1e-5)
