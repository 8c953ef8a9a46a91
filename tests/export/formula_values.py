"""The value of a displayed formula in NumPy, by code that shares nothing with the simplifier.

A name is looked up in its definition, and a Gaussian average is a sum on a grid. What a display
must leave as it is, such as a special function or a minimizer, has a fixed stand-in: a function of
the values of its parts, so that any change in those changes the result.
"""

import zlib
from functools import cache, reduce
from itertools import product

import numpy as np
import sympy as sp
from scipy import special

from replica.symbolic.abbreviation import Abbreviation
from replica.symbolic.average import Average
from replica.symbolic.binding import Binding
from replica.symbolic.minimum import Minimum, Solution
from replica.symbolic.smoothed import Smoothed

REPLICAS, REACH, CUT, PROBES = 2, 9, 1e-11, (0.31, 0.83)
NODES = {1: 1201, 2: 241, 3: 61}
"""By the depth to which averages nest. Deeper ones get a few nodes, which test them as sums."""
FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp", "log", "tanh", "cosh", "sinh", "sign")},
    **{"acos": np.arccos, "asin": np.arcsin, "atan": np.arctan, "Abs": np.abs, "erf": special.erf},
    "Add": lambda *terms: reduce(np.add, terms),
    "Mul": lambda *factors: reduce(np.multiply, factors),
    "Min": lambda *values: reduce(np.minimum, values),
    "Max": lambda *values: reduce(np.maximum, values),
    "Pow": np.power,
    "H": lambda x: special.ndtr(-x),
    "phi": lambda x: np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi),
    **dict.fromkeys(("Switch", "Guarded"), lambda x, a, b: np.where(x > 0, a, b) + 0 * x),
}


@cache
def depth(expr):
    return isinstance(expr, Average | Smoothed) + max(map(depth, expr.args), default=0)


def stand_in(name, values):
    phase = zlib.crc32(name.encode()) % 100
    return 1.5 + np.sin(phase + sum(np.arctan(v) / (k + 1) for k, v in enumerate(values)))


class Scope:
    """The values of the symbols, and the definitions of the names."""

    def __init__(self, values, definitions, nesting, outer=None, axes=0):
        self.values, self.definitions, self.nesting = values, definitions, nesting
        self.outer, self.axes, self.known = outer or self, axes, {}

    def within(self, values, axes=0):
        inner = self.values | values
        return Scope(inner, self.definitions, self.nesting, self.outer, self.axes + axes)

    def __call__(self, expr):
        if expr not in self.known:
            self.known[expr] = self._value(expr)
        return self.known[expr]

    def _value(self, expr):
        if expr in self.values:
            return self.values[expr]
        for name, meaning in self.definitions.items():
            if name == expr and not name.args:
                return self.outer(meaning)
            if name.args and name.func == expr.func:
                # Only its arguments reach a definition, so that one which lacks any is caught.
                given = dict(zip(name.args, map(self, expr.args), strict=True))
                return self.outer.within(given, self.axes)(meaning)
        if expr.is_Atom:
            return np.float64(expr) if expr.is_number else stand_in(str(expr), [])
        if isinstance(expr, Abbreviation):
            given = zip(expr.definition.symbols, map(self, expr.args[1:]), strict=True)
            return self.within(dict(given))(expr.definition.formula)
        if isinstance(expr, Binding):
            return self._bound(expr)
        if isinstance(expr, sp.Sum):
            places = product(np.arange(1.0, REPLICAS + 1), repeat=len(expr.variables))
            rules = (dict(zip(expr.variables, place, strict=True)) for place in places)
            return sum(self.within(rule)(expr.function) for rule in rules)
        name, values = type(expr).__name__, list(map(self, expr.args))
        return FUNCTIONS[name](*values) if name in FUNCTIONS else stand_in(name, values)

    def _bound(self, expr):
        def body(x, axes=0):
            return self.within({expr.variable: x}, axes)(expr.body)

        if isinstance(expr, Smoothed):
            return self(expr.as_average())
        if isinstance(expr, Average):
            t = np.linspace(-REACH, REACH, NODES[self.nesting]) if self.nesting in NODES else None
            t = (np.arange(-2, 3) if t is None else t).reshape(-1, *[1] * self.axes) + 1e-3
            weights = np.exp(-(t**2) / 2)
            terms = weights * body(t, 1) / weights.sum()
            # A lone average that the grid cuts off has no value, so that another point is drawn.
            is_cut = self.nesting == 1 and abs(terms[[0, -1]]).max() > CUT * abs(terms).sum()
            return np.nan if is_cut else terms.sum(axis=0)
        if isinstance(expr, Solution | Minimum):
            place = stand_in("root", [*map(body, PROBES), *map(self, expr.args[2:])]) - 1.5
            return body(place) if isinstance(expr, Minimum) else place
        return np.mean([body(x) for x in PROBES], axis=0)
