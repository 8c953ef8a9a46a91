"""What one unit does on new examples, of which only the fields are drawn."""

from collections.abc import Mapping

import numpy as np
import sympy as sp

from replica.algorithms.samplers.training import missed
from replica.problem.channel import Channel
from replica.problem.compiled import compiled
from replica.problem.parts import FIELD
from replica.simulation.experiment import Array, OneField
from replica.simulation.experiments.single_layer import TEST_EXAMPLES


def new_fields(overlaps: Array, rng: np.random.Generator) -> Array:
    """The fields of new inputs, with a row for each of the vectors that have these overlaps.

    A stack of such matrices gives a stack of fields, among which the inputs are shared out.
    """
    values, vectors = np.linalg.eigh(overlaps)
    noise = rng.standard_normal((*values.shape, max(TEST_EXAMPLES // values[..., 0].size, 1)))
    return np.asarray((vectors * np.sqrt(values.clip(0))[..., None, :]) @ noise)


def on_new_examples(
    experiment: OneField,
    source: Channel,
    answer: sp.Expr,
    overlaps: Array,
    values: Mapping[str, float],
    rng: np.random.Generator,
) -> dict[str, float]:
    """The `values`, with eps_g and the observed means of a student who gives `answer` to its field.

    The student is first in `overlaps`, and the teacher second.
    """
    fields, z = new_fields(overlaps, rng)
    labels = source.draw(z, rng)
    truth, answers = source.truth(z, labels), compiled(answer, FIELD)(fields)
    error = missed(truth, answers) if source.classifies else np.mean((answers - truth) ** 2) / 2
    found = experiment.with_means({**values, "eps_g": error}, labels, fields)
    return {name: float(value) for name, value in found.items()}
