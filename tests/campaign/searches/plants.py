"""A theory together with what is true of it."""

from collections.abc import Callable
from typing import NamedTuple

import sympy as sp

a, t = sp.symbols("a t")
UNKNOWNS = x, y, z = sp.symbols("x y z")
LINE, HALF_LINE, UNIT = (-sp.oo, sp.oo), (sp.S.Zero, sp.oo), (sp.S.Zero, sp.S.One)
CONTINUOUS, SPINODAL, FIRST_ORDER = "continuous", "spinodal", "first-order"


class State(NamedTuple):
    free_entropy: object
    place: tuple


class Plant(NamedTuple):
    f: sp.Expr
    domains: tuple
    """Of x, y and z, as far as they appear."""
    states: Callable[[sp.Rational], list[State]]
    """The stable ones, at a value of the control within `span`."""
    span: tuple
    """An interval of the control with every transition well inside."""
    transitions: tuple = ()
    """Each as (value, kind). There is no other in the whole domain of the control."""
    control: tuple = LINE
    kinds: tuple = ("max", "max", "max")
    conditions: dict = {}
    observables: dict = {}
    optimum: tuple = ()
    """The control at which the observable `cost` is least, and that cost."""
    has_every_state: bool = True

    @property
    def unknowns(self):
        return UNKNOWNS[: len(self.domains)]


def decimal(value, digits=3):
    return sp.Rational(f"{float(value):.{digits}g}")


def between(rng, lowest, highest):
    """Uniform in the logarithm."""
    return decimal(lowest * (highest / lowest) ** rng.random())


def sign(rng):
    return rng.choice([-1, 1])
