"""Plays the high-low game against a random teacher."""

from dataclasses import dataclass, field

import numpy as np
import sympy as sp

from replica.algorithms.queries.high_low import HighLowPosterior
from replica.algorithms.queries.high_low_plans import Plan
from replica.errors import InputError
from replica.queries.strategies import Construct, learn
from replica.simulation.experiment import Experiment, Setup, Trial, draw_count, mean_examples

MAX_BISECTIONS = 20
"""For each component on average: the most-cut must stay well inside double precision."""


@dataclass(frozen=True)
class Game(Experiment):
    size: int
    method: str
    student: str
    examples: float
    plan: Plan | None
    prior: HighLowPosterior = field(repr=False)

    def run(self, rng: np.random.Generator) -> Trial:
        known, count = self.prior, draw_count(self.examples, rng)
        teacher = known.draw_teachers(1, rng)[0]
        if self.method == "random":
            inputs = known.draw_inputs(count, rng)
            known = known.observe_all(inputs, [known.answer(teacher, x, rng) for x in inputs])
        elif self.method != "global":
            known = learn(known, Construct(self.method), count, teacher=teacher, seed=rng)
        plan = self.plan
        while plan is not None:
            i = plan.component
            x = (i, known.lower[i] + float(plan.cut) * (known.upper[i] - known.lower[i]))
            label = known.answer(teacher, x, rng)
            known, plan = known.observe(x, label), plan.below if label else plan.above
        entropy = known.value("entropy") / self.size
        return Trial({"eps_g": known.error(teacher), "entropy": entropy})


def experiment(
    prior: HighLowPosterior,
    student: str,
    inputs: str,
    plan: Plan | None,
    alpha: sp.Expr,
    setup: Setup,
) -> Game:
    setup.refuse("method", "sweeps", "start")
    size = prior.lower.size
    if inputs != "random" and alpha > MAX_BISECTIONS:
        raise InputError(f"Queries are simulated up to the limit of alpha = {MAX_BISECTIONS}.")
    # A query looks at every component; a random example at one.
    examples = mean_examples(alpha, size, 20 if inputs == "random" else max(size // 10, 200))
    return Game(size, inputs, student, examples, plan, prior)
