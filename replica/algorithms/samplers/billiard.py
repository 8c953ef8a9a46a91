"""Rejection-free motion through a version space: along great circles, bouncing off its walls.

Each example is a wall. A student sets out in a random direction and is reflected at every wall that
it meets, as in the billiard of Ruján (1997), which keeps the uniform measure.
"""

import numpy as np
from numpy.typing import NDArray

from replica.algorithms.samplers.layers import LayerSet
from replica.algorithms.samplers.training import TrainingSet
from replica.algorithms.trial import Array
from replica.problem.compiled import Threshold, Wall

# A residual of the least-distance problem below this means that no student fits.
_INFEASIBLE = 1e-10
# A path is a random share of the tuned angle, at least this, so that no orbit is periodic.
_SHORTEST_SHARE = 0.8
# The deviation of a Metropolis step in the logarithm of the length, times √N.
_LENGTH_STEP = 1.5
# A path is tuned to one bounce for each weight, which erases its direction, but at least so many.
_FEWEST_BOUNCES = 30
# Fields are updated at a bounce from so many weights on, if the table for that is no larger.
_MANY_WEIGHTS, _MOST_PRODUCTS = 256, 3e7
# Even so they are computed afresh after so many bounces, before rounding builds up.
_FRESH_FIELDS = 64


_SKIN = 1e-9
"""A student closer to a wall than this is taken to be this close, to keep rounding out."""


def glide(
    students: Array,
    normals: Array,
    angles: Array | float,
    rng: np.random.Generator,
    margin: Array | float = 0.0,
    walls: NDArray[np.bool_] | None = None,
    products: Array | None = None,
) -> tuple[Array, Array]:
    """Moves students[student, weight] in random directions, keeping normals @ w ≥ margin.

    Each travels through its angle, at most π/2, on its own sphere; the uniform measure on the
    allowed part is invariant. `walls[student, example]` selects the constraints that bind.
    Each example may have its own margin, and that may differ between the students.
    Given the `products` of all pairs of normals, a bounce updates the fields and does not compute
    them afresh. Returns the students and the number of times that each bounced.
    """
    count, size = students.shape
    squares = np.vecdot(students, students)
    velocities = rng.standard_normal(students.shape)
    velocities -= students * (np.vecdot(velocities, students) / squares)[:, None]
    velocities *= np.sqrt(squares / np.vecdot(velocities, velocities))[:, None]
    state = np.stack([students, velocities], axis=1)
    left, bounces = np.full(count, angles, dtype=float), np.zeros(count)
    if not len(normals):
        return _turned(state, left)[:, 0], bounces
    rows, across = np.arange(count), np.ascontiguousarray(normals.T)
    margins = np.broadcast_to(margin, (count, len(normals))) if np.any(margin) else None
    for bounce in range(20 * size + 1000):
        if products is None or bounce % _FRESH_FIELDS == 0:
            fields = (state.reshape(-1, size) @ across).reshape(count, 2, -1)
        urgency = _urgency(fields[:, 0], fields[:, 1], margins)
        if walls is not None:
            urgency = np.where(walls, urgency, -np.inf)
        first = urgency.argmax(axis=1)
        reach = np.arctan2(1 if margins is None else 2, urgency[rows, first])
        if margins is not None:
            reach *= 2
        hit = reach < left
        step = np.minimum(reach, left)
        state = _turned(state, step)
        if not hit.any():
            return state[:, 0], bounces
        left -= step
        bounces += hit
        normal = normals[first]
        if margins is not None:
            radial = (margins[rows, first] / squares)[:, None]
            normal -= state[:, 0] * radial
        speed = np.vecdot(normal, state[:, 1]) / np.vecdot(normal, normal)
        kick = (2 * hit * speed)[:, None]
        state[:, 1] -= normal * kick
        if products is not None:
            fields, along = _turned(fields, step), products[first]
            fields[:, 1] -= (along if margins is None else along - fields[:, 0] * radial) * kick
    # The reverse path has as many bounces, so refusing a path that is too long keeps the measure.
    return np.where(left[:, None] > 0, students, state[:, 0]), bounces


def _urgency(field: Array, speed: Array, margin: Array | None) -> Array:
    """cot t, or 2 cot(t/2) with a margin, at the first t where field cos t + speed sin t exits."""
    if margin is None:
        return -speed / np.maximum(field, _SKIN)
    gap = np.maximum(field - margin, _SKIN)
    discriminant = speed**2 + gap * (field + margin)
    return np.where(discriminant > 0, 2 * (np.sqrt(np.abs(discriminant)) - speed) / gap, -np.inf)


def _turned(state: Array, angles: Array) -> Array:
    """The positions and velocities after moving through these angles along great circles."""
    cos, sin = np.cos(angles), np.sin(angles)
    return np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1) @ state


def widest_margin(normals: Array) -> Array:
    """The w with |w|² = n whose least field, normals @ w, is largest, if that is positive.

    This is the least-distance problem, which reduces to non-negative least squares.
    """
    from scipy.optimize import nnls

    count, size = normals.shape
    target = np.append(np.zeros(size), 1.0)
    if count:
        support, residual = nnls(np.vstack([normals.T, np.ones(count)]), target, maxiter=50 * count)
    direction = support @ normals if count and residual > _INFEASIBLE else np.ones(size)
    return direction / np.sqrt(np.mean(direction**2))


def _first_angle(examples: TrainingSet) -> Array | float:
    """The length of a path before it is tuned."""
    return min(np.pi / 2, 2 * max(examples.shape[1], _FEWEST_BOUNCES) / max(examples.terms, 1))


def _tuned(angles: Array | float, size: int, bounces: Array) -> Array:
    """The lengths of the next paths, after these had so many bounces."""
    return np.minimum(np.pi / 2, angles * np.sqrt(max(size, _FEWEST_BOUNCES) / bounces))


class Billiard:
    """The move for a step loss on spheres, or under a Gaussian prior of this `deviation`.

    exp(-βΘ) is the chance that an example is ignored, plus the chance that it is a hard wall.
    So each example that a student gets right becomes a wall with the probability 1 - exp(-β),
    and each unit in turn glides inside the walls on which its vote decides.
    """

    def __init__(self, examples: TrainingSet, wall: Wall, deviation: float | None = None) -> None:
        self._examples, self._wall, self._deviation = examples, wall, deviation
        units = examples.shape[0]
        self._normals = [examples.signed(unit) for unit in range(units)]
        self._labels = examples.labels
        self._margin: Array | float = wall.margin
        if isinstance(wall, Threshold):
            self._normals = [wall.side * normals for normals in self._normals]
            self._labels = wall.side * examples.labels
            self._margin = wall.margin + wall.field * self._labels
        self._angles = _first_angle(examples)
        pays = examples.shape[1] >= _MANY_WEIGHTS and units * examples.terms**2 <= _MOST_PRODUCTS
        self._products = [normals @ normals.T if pays else None for normals in self._normals]

    def __call__(
        self, students: Array, betas: Array, rng: np.random.Generator, tune: bool
    ) -> Array:
        examples, margin = self._examples, self._margin
        units, size = examples.shape
        votes = examples.fields(students) * self._labels > margin
        hardness = -np.expm1(-betas * (self._wall.height or 1.0))[:, None]
        binding = (2 * votes.sum(axis=1) > units) & (rng.random(votes[:, 0].shape) < hardness)
        students, most = students.copy(), np.ones(len(students))
        for unit, normals in enumerate(self._normals):
            walls = binding & votes[:, unit] & (votes.sum(axis=1) == units // 2 + 1)
            angles = self._angles * rng.uniform(_SHORTEST_SHARE, 1, len(students))
            binds, products = None if walls.all() else walls, self._products[unit]
            students[:, unit], bounces = glide(
                students[:, unit], normals, angles, rng, margin, binds, products
            )
            votes[:, unit] = students[:, unit] @ normals.T > margin
            most = np.maximum(most, bounces)
        if tune:
            self._angles = _tuned(self._angles, size, most)
        if self._deviation is None:
            return students
        return self._rescaled(students, betas, self._deviation, rng)

    def _rescaled(
        self, students: Array, betas: Array, deviation: float, rng: np.random.Generator
    ) -> Array:
        """The students after some Metropolis steps in the logarithm of their length."""
        fields, size = self._examples.fields(students), students[0].size
        squares = np.sum((students / deviation) ** 2, axis=(1, 2))
        scales, energies = np.ones(len(students)), self._examples.energies(fields)
        for _ in range(8):
            trial = scales * np.exp(rng.normal(0, _LENGTH_STEP / np.sqrt(size), len(scales)))
            proposed = self._examples.energies(fields * trial[:, None, None])
            cost = squares * (trial**2 - scales**2) / 2 - size * np.log(trial / scales)
            accept = cost + betas * (proposed - energies) < rng.exponential(size=len(scales))
            scales, energies = np.where(accept, [trial, proposed], [scales, energies])
        return students * scales[:, None, None]


class LayerBilliard:
    """The same move for any layer whose loss is one step in each unit's field.

    The other units decide on which side of the step an example is right, and where the step lies.
    """

    def __init__(self, examples: LayerSet, wall: Wall) -> None:
        self._examples, self._wall = examples, wall
        self._angles = _first_angle(examples)
        longest = np.linalg.norm(examples.inputs, axis=-1).max(initial=1)
        self._largest_field = float(longest * np.sqrt(examples.shape[1]))

    def __call__(
        self, students: Array, betas: Array, rng: np.random.Generator, tune: bool
    ) -> Array:
        examples = self._examples
        fields = examples.fields(students)
        hardness = -np.expm1(-betas * (self._wall.height or 1.0))[:, None]
        binding = (examples.losses(fields) == 0) & (rng.random(fields[:, 0].shape) < hardness)
        students, most = students.copy(), np.ones(len(students))
        for unit, inputs in enumerate(examples.inputs):
            above, below, edges = self._steps(fields, unit)
            walls = np.hstack([binding & ~below, binding & ~above])
            angles = self._angles * rng.uniform(_SHORTEST_SHARE, 1, len(students))
            normals, margins = np.vstack([inputs, -inputs]), np.hstack([edges, -edges])
            students[:, unit], bounces = glide(
                students[:, unit], normals, angles, rng, margins, walls
            )
            fields[:, unit] = students[:, unit] @ inputs.T
            most = np.maximum(most, bounces)
        if tune:
            self._angles = _tuned(self._angles, examples.shape[1], most)
        return students

    def _steps(
        self, fields: Array, unit: int
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_], Array]:
        """Whether each example is right above a unit's step and below it, and the step's place."""
        trial, reach = fields.copy(), self._largest_field

        def is_right(field: Array | float) -> NDArray[np.bool_]:
            trial[:, unit] = field
            return np.equal(self._examples.losses(trial), 0)

        above, below, edges = is_right(reach), is_right(-reach), np.zeros(trial[:, 0].shape)
        known = self._examples.layer.turning_fields(self._examples.labels, fields, unit)
        if known is not None and self._wall.margin == 0:
            return above, below, known
        while reach > _SKIN:  # Bisection.
            reach /= 2
            edges += np.where(is_right(edges) == above, -reach, reach)
        return above, below, edges
