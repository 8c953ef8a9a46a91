"""The experiment on a label of a few fields, whose students are drawn from the posterior."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from replica.algorithms.samplers.chains import at_one_temperature
from replica.algorithms.samplers.metropolis import Shrinking, SingleSite
from replica.algorithms.samplers.mixing import scale_reduction
from replica.algorithms.samplers.training import Ensemble, TrainingSet
from replica.errors import InputError, UnsupportedError, unknown_name
from replica.problem.fields import Labels
from replica.problem.priors import Prior
from replica.simulation.experiment import (
    Array,
    Experiment,
    OneField,
    Setup,
    Trial,
    draw_count,
    mean_examples,
)

_CHAINS, _TESTS, _MOST_WEIGHTS, _IMPOSSIBLE = 2, 2048, 1000, 1e6


@dataclass(frozen=True)
class _Network(TrainingSet):
    """`loss` is a function of the labels and of fields[..., unit, example]."""

    def energies(self, fields: Array) -> Array:
        return self.loss(self.labels, fields).sum(axis=-1)

    @classmethod
    def of(
        cls, inputs: Array, units: int, labels: Array, loss: Callable[[Array, Array], Array]
    ) -> "_Network":
        return cls(np.broadcast_to(inputs, (units, *inputs.shape)), labels, loss)


def _checked(setup: Setup, units: int, default: int) -> int:
    setup.chosen_method(["metropolis"])
    if setup.start not in (None, "random", "teacher"):
        raise unknown_name("start", setup.start, ("random", "teacher"))
    return setup.checked_size(max(units, 2), max(_MOST_WEIGHTS // units, 2), default)


def _by_their_errors(
    found: Ensemble, measure: Callable[[Array], dict[str, Array | float]]
) -> Trial:
    """Chains that differ by a symmetry of the units have mixed, so R̂ is that of their errors."""
    assert found.students is not None
    values = measure(found.students)
    mixing = scale_reduction(np.asarray(values["eps_g"])[..., None])
    return replace(found, mixing=mixing).trial(lambda students: values)


def multi_index(labels: Labels, prior: Prior, alpha: sp.Expr, setup: Setup) -> Experiment:
    size = _checked(setup, labels.count, 24)
    if labels.is_exact:
        raise UnsupportedError(
            "No chain can keep to exact real labels: give the teacher some noise."
        )
    if setup.start == "random":
        raise InputError("These chains set out from the teacher, who is a sample: leave out start.")
    return Sampled(
        size, "metropolis", labels, prior, mean_examples(alpha, size), setup.sweeps or 400
    )


@dataclass(frozen=True)
class Sampled(OneField):
    """The teacher is itself a draw from the posterior, so chains from there are in equilibrium."""

    size: int
    method: str
    labels: Labels
    prior: Prior
    examples: float
    sweeps: int

    def run(self, rng: np.random.Generator) -> Trial:
        rule, size = self.labels, self.size
        prior = Prior() if self.prior.is_sphere else self.prior
        teacher, exact = prior.draw((rule.count, size), rng), rule.noiseless
        inputs, tests = (
            rng.standard_normal((count, size)) / np.sqrt(size)
            for count in (draw_count(self.examples, rng), _TESTS)
        )
        labels = self._labelled(teacher @ inputs.T, rng)
        examples = _Network.of(inputs, rule.count, labels, self._loss)
        move = SingleSite(examples, prior) if prior.marginal.is_discrete else Shrinking(examples)
        starts = np.tile(teacher, (2 * _CHAINS, 1, 1))
        found = at_one_temperature(move, examples, starts, 1, self.sweeps, rng, False)

        def measure(students: Array) -> dict[str, Array | float]:
            gaps = exact.sampled(students[::4] @ tests.T) - exact.sampled(teacher @ tests.T)
            errors = (gaps != 0) if rule.is_discrete else gaps**2 / 2
            # Only a model with one field takes functions of an example.
            told, fields = self._labelled(teacher @ tests.T, rng), students[::4, :, 0] @ tests.T
            return self.with_means({"eps_g": errors.mean(axis=-1)}, told, fields)

        return _by_their_errors(found, measure)

    def _labelled(self, fields: Array, rng: np.random.Generator) -> Array:
        """The noisy labels for the teacher's fields[unit, example]."""
        labels = self.labels.sampled(fields)
        if self.labels.is_chance:
            labels = np.where(rng.random(labels.shape) < labels, 1.0, -1.0)
        return labels + float(self.labels.deviation) * rng.standard_normal(labels.shape)

    def _loss(self, labels: Array, fields: Array) -> Array:
        """Minus the log-likelihood."""
        rule, output = self.labels, self.labels.sampled(fields)
        if not rule.is_discrete:
            return (labels - output) ** 2 / (2 * float(rule.deviation) ** 2)
        chance = np.where(labels > 0, output, 1 - output) if rule.is_chance else output == labels
        return np.where(chance > 0, -np.log(np.maximum(chance, 1e-300)), _IMPOSSIBLE)
