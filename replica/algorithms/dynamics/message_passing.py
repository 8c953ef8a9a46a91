"""Generalized approximate message passing, with one variance for all weights (Rangan 2011)."""

from collections.abc import Callable, Iterator

import numpy as np

from replica.algorithms.trial import Array

WeightDenoiser = Callable[[Array, float], tuple[Array, Array]]
"""From the pull B and the stiffness A in exp(B·w - A·w²/2): each estimate, and its slope in B."""
FieldDenoiser = Callable[[Array, Array, float], tuple[Array, Array]]
"""From labels, cavity fields and their variance: each example's force, and minus its slope."""


def estimates(
    inputs: Array,
    labels: Array,
    of_weights: WeightDenoiser,
    of_fields: FieldDenoiser,
    certain: float | None = None,
    from_zero: bool = False,
) -> Iterator[tuple[Array, float]]:
    """Yields the weights and their mean variance at each step, from those without examples.

    The inputs are in rows, with entries of variance 1/N. `certain` is given for a posterior. Below
    that variance the estimate stays: no example pulls, and a further step would forget them all.
    With `from_zero`, the first weights and their variances are all zero.
    """
    size, forces, trust = inputs.shape[1], np.zeros(len(labels)), 1.0
    zeros = np.zeros(size)
    weights, variances = (zeros, zeros) if from_zero else of_weights(zeros, 0.0)
    while True:
        variance = float(variances.mean())
        yield weights, variance
        if certain is not None and variance < certain:
            continue
        # Onsager's term takes out of each field what its own example has put there.
        cavity = inputs @ weights - trust * variance * forces
        forces, stiffnesses = of_fields(labels, cavity, variance)
        stiffness, noise = float(stiffnesses.sum()) / size, float(forces @ forces) / size
        # For a posterior these two are equal as N → ∞. At finite N the pulls are weighed by their
        # measured noise, or the variance falls faster than the error and the iteration diverges.
        trust = stiffness / noise if certain is not None and noise else 1.0
        pulls = forces @ inputs + stiffness * weights
        weights, variances = of_weights(trust * pulls, trust * stiffness)
