"""Runs query by committee: students drawn from the version space filter a random stream."""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from replica.algorithms.queries.high_low import HighLowPosterior
from replica.algorithms.samplers.billiard import glide
from replica.algorithms.samplers.mixing import scale_reduction
from replica.errors import InputError
from replica.simulation.experiment import Array, Experiment, Setup, Trial, draw_count

MAX_MEMBERS = 64
MAX_SIZE = 400
MAX_ALPHA = 10
"""The stream that must be filtered for one query grows exponentially with alpha."""

_BATCH = 128
_GLIDES = 4
_FINAL_DRAWS = 16


@dataclass(frozen=True)
class HighLowCommittee(Experiment):
    members: int
    queries: float
    size: int = 1
    method: str = "filtered stream"

    def run(self, rng: np.random.Generator) -> Trial:
        known = HighLowPosterior(self.size, "midpoint", distance=1 / 4)
        teacher = known.draw_teachers(1, rng)[0]
        for _ in range(draw_count(self.queries, rng)):
            x = (0, self._disputed(known, rng))
            known = known.observe(x, known.answer(teacher, x, rng))
        return Trial({"eps_g": known.error(teacher), "entropy": known.value("entropy")})

    def _disputed(self, known: HighLowPosterior, rng: np.random.Generator) -> float:
        while True:
            # No input outside the version space can pass, so the stream skips those.
            x, *committee = known.draw_teachers(self.members + 1, rng)[:, 0]
            if 2 * sum(x >= member for member in committee) == self.members:
                return float(x)


@dataclass(frozen=True)
class PerceptronCommittee(Experiment):
    members: int
    queries: float
    size: int
    glides: int
    method: str = "filtered stream, billiard"

    def run(self, rng: np.random.Generator) -> Trial:
        drawn = rng.standard_normal((self.members + 1, self.size))
        drawn *= self.size**0.5 / np.linalg.norm(drawn, axis=1, keepdims=True)
        teacher, committee, walls = drawn[0], drawn[1:], np.empty((0, self.size))
        for _ in range(draw_count(self.queries, rng)):
            x = self._disputed(committee, rng)
            walls = np.vstack([walls, x * np.sign(x @ teacher)])
            # The half that was right is inside the new version space, and seeds the next committee.
            survivors = committee[committee @ walls[-1] > 0]
            committee = self._moved(np.repeat(survivors, 2, axis=0), walls, rng)
        draws = np.array(
            [committee := self._moved(committee, walls, rng) for _ in range(_FINAL_DRAWS)]
        )
        eps_g = np.mean(np.arccos(draws @ teacher / self.size)) / np.pi
        q = np.mean(draws * np.roll(draws, 1, axis=1))
        return Trial({"q": q, "eps_g": eps_g}, mixing=scale_reduction(draws))

    def _disputed(self, committee: Array, rng: np.random.Generator) -> Array:
        while True:  # Distinct students split on some inputs, so this ends.
            stream = rng.standard_normal((_BATCH, self.size)) / self.size**0.5
            split = np.sign(stream @ committee.T).sum(axis=1) == 0
            if split.any():
                return stream[split.argmax()]

    def _moved(self, committee: Array, walls: Array, rng: np.random.Generator) -> Array:
        # More than the width of the version space, which a query shrinks by less than half.
        reach = np.pi / 2 * 1.5 ** (-len(walls) / self.size)
        for _ in range(self.glides):
            committee = glide(committee, walls, reach * rng.uniform(0.8, 1, self.members), rng)[0]
        return committee


def experiment(rule: str, members: int, alpha: sp.Expr, setup: Setup) -> Experiment:
    setup.refuse("method", "start")
    if members > MAX_MEMBERS or alpha > MAX_ALPHA:
        raise InputError(
            f"A committee is simulated up to the limits of {MAX_MEMBERS} members and "
            f"alpha = {MAX_ALPHA}: lower them."
        )
    if rule == "high-low":
        setup.refuse("sweeps")
        return HighLowCommittee(members, float(alpha), setup.checked_size(1, 1, default=1))
    size = setup.checked_size(3, MAX_SIZE, default=40)
    return PerceptronCommittee(members, float(alpha * size), size, setup.sweeps or _GLIDES)
