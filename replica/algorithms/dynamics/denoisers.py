"""The scalar problems of message passing: posterior means, and proximal maps of convex costs."""

from collections.abc import Callable
from functools import partial

import numpy as np
import sympy as sp
from scipy.special import log_ndtr, logsumexp, roots_hermitenorm, softmax

from replica.algorithms.dynamics.message_passing import FieldDenoiser, WeightDenoiser
from replica.algorithms.trial import Array
from replica.errors import UnsupportedError
from replica.problem import laws
from replica.problem.compiled import compiled, stable
from replica.problem.parts import FIELD, LABELS, W, Y, Z
from replica.problem.priors import Prior
from replica.problem.teachers import Regressor, Teacher
from replica.symbolic.distribution import Atom, Gaussian
from replica.symbolic.passes.breakpoints import pieces
from replica.symbolic.passes.derivative import derivative

_HERMITE_NODES = 101
"""For a smooth likelihood. They resolve one that is a third as wide as the cavity field's law."""
_QUANTILES = 512
"""A prior's density that is not Gaussian is replaced by so many equally likely values."""
_FARTHEST = 1e12
"""The bracket of a proximal map. A minimizer beyond it counts as infinite."""
_BISECTIONS = 60
"""They narrow that bracket, on the scale of arsinh, to the rounding of a double."""
_DIFFERENCE = 1e-4
"""The step of a proximal map's central difference, which needs no special case at a kink."""
_LEAST_VARIANCE = 1e-6
"""A convex loss gets at least this, since its force is a displacement divided by the variance."""


# Posterior means


def prior_mean(prior: Prior) -> WeightDenoiser:
    """The mean and variance of a weight, whose law is taken as a mixture of Gaussians and atoms."""
    rows = []
    for part in prior.marginal.components:
        shift, scale, density = laws.standardized(part)
        if density is None:
            rows.append((float(part.weight), float(shift), float(scale) ** 2))
        else:
            values = laws.quantiles(density)((np.arange(_QUANTILES) + 0.5) / _QUANTILES)
            share, places = float(part.weight) / _QUANTILES, float(shift) + float(scale) * values
            rows += [(share, place, 0.0) for place in places]
    shares, centres, spreads = np.array([row for row in rows if row[0] > 0]).T

    def denoise(pulls: Array, stiffness: float) -> tuple[Array, Array]:
        pull, shrinkage = pulls[:, None], 1 + stiffness * spreads
        exponents = (pull**2 * spreads + 2 * pull * centres - stiffness * centres**2) / shrinkage
        chances = softmax(np.log(shares) + (exponents - np.log(shrinkage)) / 2, axis=1)
        return _moments(chances, (centres + pull * spreads) / shrinkage, spreads / shrinkage)

    return denoise


def likelihood_mean(teacher: Teacher) -> FieldDenoiser:
    """The force of an example under the teacher's own likelihood."""
    if isinstance(teacher, Regressor):
        match teacher.output.components:
            case (Atom(value=mean),) if not mean.diff(Z).has(Z) and mean.is_polynomial(Z):
                return _of_line(mean, 0.0)
            case (Gaussian(mean=mean, deviation=deviation),) if deviation.is_number:
                if mean.is_polynomial(Z) and not mean.diff(Z).has(Z):
                    return _of_line(mean, float(deviation) ** 2)
                if deviation == 0:
                    raise UnsupportedError("Message passing needs noise on a nonlinear teacher.")
    else:
        steps = [pieces(teacher.likelihood(label), Z) for label in LABELS]
        if all(parts and not any(chance.has(Z) for *_, chance in parts) for parts in steps):
            return partial(_of_steps, [np.array(parts, dtype=float) for parts in steps])
    return partial(_by_quadrature, compiled(teacher.bayes_loss(), Y, FIELD))


def _moments(chances: Array, means: Array, variances: Array | float) -> tuple[Array, Array]:
    """The mean and variance of the mixture in each row."""
    mean = np.sum(chances * means, axis=1)
    return mean, np.sum(chances * (variances + (means - mean[:, None]) ** 2), axis=1)


def _of_line(mean: sp.Expr, noise: float) -> FieldDenoiser:
    """For a label that is linear in the field, with Gaussian noise of this variance."""
    offset, slope = float(mean.xreplace({Z: sp.S.Zero})), float(mean.diff(Z))

    def denoise(labels: Array, fields: Array, variance: float) -> tuple[Array, Array]:
        gain = slope / (noise + slope**2 * variance)
        return gain * (labels - offset - slope * fields), np.full(len(labels), gain * slope)

    return denoise


def _of_steps(
    tables: list[Array], labels: Array, fields: Array, variance: float
) -> tuple[Array, Array]:
    """For a likelihood made of steps. Each label has a table of (lower end, upper end, chance)."""
    forces, stiffnesses, width = np.zeros(len(labels)), np.zeros(len(labels)), np.sqrt(variance)
    for label, table in zip(LABELS, tables, strict=True):
        own, (lower, upper, chances) = labels == float(label), table[table[:, 2] > 0].T
        a, b = ((end - fields[own, None]) / width for end in (lower, upper))
        # An interval in the upper tail is mirrored, where its mass is no difference of two ones.
        near, far = log_ndtr(np.minimum(b, -a)), log_ndtr(np.minimum(a, -b))
        total = logsumexp(near + np.log1p(-np.exp(far - near)), b=chances, axis=1, keepdims=True)
        at_a, at_b = (chances * np.exp(-(t**2) / 2 - total) / np.sqrt(2 * np.pi) for t in (a, b))
        first = np.sum(at_a - at_b, axis=1)
        second = np.sum(np.nan_to_num(a) * at_a - np.nan_to_num(b) * at_b, axis=1)
        forces[own], stiffnesses[own] = first / width, (first**2 - second) / variance
    return forces, stiffnesses


def _by_quadrature(
    loss: Callable[[Array, Array], Array], labels: Array, fields: Array, variance: float
) -> tuple[Array, Array]:
    """For the likelihood exp(-loss), by a Gauss–Hermite rule about each cavity field."""
    (nodes, weights), width = roots_hermitenorm(_HERMITE_NODES), np.sqrt(variance)
    costs = loss(labels[:, None], fields[:, None] + width * nodes)
    mean, spread = _moments(softmax(np.log(weights) - costs, axis=1), nodes, 0.0)
    return mean / width, (1 - spread) / variance


# Proximal maps


def penalty_minimum(prior: Prior) -> WeightDenoiser:
    """The weight that minimizes its penalty + A·w²/2 - B·w, between any walls."""
    slope = compiled(derivative(stable(prior.penalty), W), W)
    lower, upper = map(float, prior.support)

    def denoise(pulls: Array, stiffness: float) -> tuple[Array, Array]:
        moved = _stencil(pulls)
        found = _root(lambda w: slope(w) + stiffness * w - moved, moved.shape)
        return _value_and_slope(found.clip(lower, upper))

    return denoise


def loss_minimum(loss: sp.Expr) -> FieldDenoiser:
    """The force (h - ω)/V at the field h that minimizes the loss + (h - ω)²/2V."""
    slope = compiled(derivative(stable(loss), FIELD), Y, FIELD)

    def denoise(labels: Array, fields: Array, variance: float) -> tuple[Array, Array]:
        # With no variance, a kink's share of the slope is a density of the examples. This width,
        # as of a histogram's bins (Scott 1979), holds enough of them to estimate it.
        width = _DIFFERENCE if variance else max(len(labels), 1) ** (-1 / 3)
        moved, spread = _stencil(fields, width), max(variance, _LEAST_VARIANCE)
        forces, slopes = _value_and_slope(
            _root(lambda force: force + slope(labels, moved + spread * force), moved.shape), width
        )
        return forces, -slopes

    return denoise


def _stencil(points: Array, width: float = _DIFFERENCE) -> Array:
    return points + width * np.array([[-1.0], [0.0], [1.0]])


def _value_and_slope(on_stencil: Array, width: float = _DIFFERENCE) -> tuple[Array, Array]:
    below, middle, above = on_stencil
    return middle, (above - below) / (2 * width)


def _root(increasing: Callable[[Array], Array], shape: tuple[int, ...]) -> Array:
    """Where each entry of an increasing function changes sign, by bisection.

    It is ±inf if there is no such place, and NaN if the function overflows there.
    """
    middle, step = np.zeros(shape), float(np.arcsinh(2 * _FARTHEST))
    for _ in range(_BISECTIONS):
        step /= 2
        values = increasing(np.sinh(middle))
        # A formula overflows far out, so the root is then sought nearer to the origin.
        middle -= step * np.sign(np.where(np.isnan(values), middle, values))
    # A root at a kink at zero is exactly zero, which the last halving only brackets.
    found = np.where(np.abs(middle) > 2 * step, np.sinh(middle), 0.0)
    found[np.isnan(increasing(found + _DIFFERENCE * np.sign(found)))] = np.nan
    return np.where(np.abs(found) >= _FARTHEST, np.copysign(np.inf, found), found)
