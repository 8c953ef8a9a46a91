"""Random numbers from the distributions that a problem names."""

from collections.abc import Callable
from functools import lru_cache
from types import SimpleNamespace

import numpy as np
import sympy as sp

from replica.errors import InputError, UnsupportedError
from replica.numerics.arithmetic.spans import Reals
from replica.problem.compiled import compiled, stable
from replica.problem.parts import Z
from replica.symbolic.distribution import Atom, Component, Density, Distribution, Gaussian, X


def draw(law: Distribution, z: Reals, rng: np.random.Generator) -> Reals:
    """One number for each entry of `z`, the value of Z in the law's parameters."""
    chance, drawn = rng.random(z.shape), np.zeros(z.shape)
    for component in law.components:
        shift, scale, standard = standardized(component)
        value = _at(shift, z) + (_at(scale, z) * _noise(standard, z.shape, rng) if scale else 0)
        drawn = np.where(chance >= 0, value, drawn)
        chance = chance - _at(component.weight, z)
    return drawn


def mean(law: Distribution, z: Reals) -> Reals:
    total = np.zeros(z.shape)
    for component in law.components:
        shift, scale, standard = standardized(component)
        centre = 0.0 if standard is None else _mean(standard)
        total += _at(component.weight, z) * (_at(shift, z) + _at(scale, z) * centre)
    return total


def atoms(law: Distribution) -> tuple[Reals, Reals]:
    """The distinct values that carry a probability of their own, and those probabilities."""
    table = [(float(c.value), float(c.weight)) for c in law.components if isinstance(c, Atom)]
    values, place = np.unique([value for value, _ in table], return_inverse=True)
    return values, np.bincount(place, [weight for _, weight in table]).astype(float)


def _at(parameter: sp.Expr, z: Reals) -> Reals | float:
    return float(parameter) if parameter.is_number else compiled(parameter, Z)(z)


@lru_cache(maxsize=256)
def standardized(component: Component) -> tuple[sp.Expr, sp.Expr, Density | None]:
    """The component as shift + scale × a variable free of Z; None is a standard Gaussian."""
    if isinstance(component, Atom):
        return component.value, sp.S.Zero, None
    if isinstance(component, Gaussian):
        return component.mean, component.deviation, None
    finite = [end for end in (component.lower, component.upper) if not end.is_infinite]
    # In a family such as Laplace(z, b) or Uniform(z - 1, z + 1), Z only moves the density.
    kinks = sorted(component.pdf.atoms(sp.Abs), key=str)
    for offset in (sp.S.Zero, Z, *finite, *(s for k in kinks for s in sp.solve(k.args[0], X))):
        pdf = sp.expand_mul(stable(component.pdf).xreplace({X: X + offset}))
        ends = [
            end if end.is_infinite else sp.expand(end - offset)
            for end in (component.lower, component.upper)
        ]
        if not any(part.has(Z) for part in (pdf, *ends)):
            shift = component.shift + component.scale * offset
            return shift, component.scale, Density(sp.S.One, pdf, *ends)
    raise UnsupportedError(
        f"Cannot draw from the density {component.pdf}, whose shape depends on the field: "
        "write the output as f(z) + g(z) × noise."
    )


def _noise(standard: Density | None, shape: tuple[int, ...], rng: np.random.Generator) -> Reals:
    if standard is None:
        return rng.standard_normal(shape)
    return quantiles(standard)(rng.random(shape))


@lru_cache(maxsize=64)
def quantiles(density: Density) -> Callable[[Reals], Reals]:
    """The inverse of the distribution function of the density's X, to 1e-10 in probability."""
    from scipy.stats.sampling import NumericalInversePolynomial, UNURANError

    pdf, ends = compiled(density.pdf, X), (float(density.lower), float(density.upper))
    first, last = np.arcsinh(np.clip(ends, -1e9, 1e9))
    grid = np.sinh(np.linspace(first, last, 20001)[1:-1])
    centre = float(grid[np.nanargmax(pdf(grid))])
    law = SimpleNamespace(pdf=lambda x: float(np.nan_to_num(pdf(np.float64(x)))))
    try:
        return NumericalInversePolynomial(law, domain=ends, center=centre).ppf
    except UNURANError as error:
        raise InputError(
            f"Cannot draw from the density {density.pdf}: give one that is bounded and smooth."
        ) from error


@lru_cache(maxsize=64)
def _mean(density: Density) -> float:
    count = 2**18
    return float(quantiles(density)((np.arange(count) + 0.5) / count).mean())
