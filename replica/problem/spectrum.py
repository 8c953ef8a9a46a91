"""Gaussian inputs with a covariance, given by its eigenvalues, their law or a matrix."""

from copy import copy
from typing import Self, TypeAlias

import numpy as np
import sympy as sp

from replica.errors import InputError, UnsupportedError
from replica.inputs import exact, whole_number
from replica.numerics.arithmetic.arrays import Reals
from replica.problem import laws, tables
from replica.problem.compiled import compiled
from replica.problem.named import called
from replica.problem.power_law import Endless
from replica.problem.priors import Prior
from replica.problem.structure import POWER, VARIANCE, Design, Structure, by_power
from replica.symbolic.average import Area, expectation, fresh
from replica.symbolic.data import MAX_ROWS, Column, Companion, Mean, Rows, mean_over_modes
from replica.symbolic.distribution import Atom, Density, Distribution
from replica.symbolic.random_variables import is_random
from replica.symbolic.signs import sign_of

Eigenvalues: TypeAlias = Column | Distribution | sp.Expr
"""A list, a law, or the ratio of a Marchenko–Pastur law."""


class Spectrum(Structure):
    """Gaussian inputs whose covariance has these eigenvalues, in equal shares.

    >>> from replica.models import Perceptron
    >>> ridge = Perceptron(weights="gaussian", teacher="linear", inputs=Spectrum(["1/4", 1, 4]))
    >>> ridge.solve(alpha=2, decay=0.1, noise=0.25, digits=10)["eps_g"]
    0.08718148062

    Args:
        eigenvalues: a list or an array; a `sympy.stats` law, whose symbols become controls; or a
            covariance matrix, which needs Gaussian or spherical weights.
        teacher_power: the variance of the teacher's weight along each, 1 by default: a list as
            long as the first, or a function of the eigenvalue.
    """

    def __init__(self, eigenvalues: object, teacher_power: object = None) -> None:
        self.is_diagonal, matrix = True, None
        if isinstance(eigenvalues, sp.MatrixBase):
            eigenvalues = np.array(eigenvalues)
        if np.ndim(eigenvalues) == 2:  # type: ignore[arg-type]
            matrix = tables.symmetric(eigenvalues, "The covariance")
            self.is_diagonal = np.count_nonzero(matrix) == np.count_nonzero(np.diag(matrix))
            eigenvalues = np.diag(np.asarray(eigenvalues))
        if matrix is not None and not self.is_diagonal:
            if not (teacher_power is None or callable(teacher_power)):
                raise InputError(
                    "With a matrix, give teacher_power as a function, or use Covariates."
                )
            self._adopt(
                tables.modes(matrix, np.ones(len(matrix)), "The covariance")[0], teacher_power
            )
        elif is_random(eigenvalues):
            self._adopt(Distribution.of(eigenvalues), teacher_power)
        else:
            self._adopt(tables.column(eigenvalues, "the eigenvalues"), teacher_power)

    @classmethod
    def marchenko_pastur(cls, ratio: object, teacher_power: object = None) -> Self:
        """The eigenvalues of F Fᵀ/D, for a standard Gaussian F of `ratio`·D rows and D columns.

        >>> import sympy as sp
        >>> from replica.models import Spectrum
        >>> x = sp.Symbol("x")
        >>> Spectrum.marchenko_pastur("1/2").average(x**2, x).evalf(6)
        1.50000
        """
        return cls._of(checked_ratio(ratio), teacher_power)

    @classmethod
    def power_law(cls, exponent: object, size: object, teacher_power: object = None) -> Structure:
        """The eigenvalues k^-exponent, for k from 1 to `size`.

        With size=oo, `alpha` is the number of examples, and a series in it gives the scaling law.

        >>> import sympy as sp
        >>> from replica.models import Spectrum
        >>> x = sp.Symbol("x")
        >>> Spectrum.power_law(2, 1000).average(1000 * x, x).evalf(6)
        1.64393
        """
        power = exact(exponent, "exponent")
        if exact(size, "size") == sp.oo:
            return Endless(power, _teacher_power(teacher_power, sp.S.One))
        count = whole_number(size, "size", 1, MAX_ROWS)
        if not (power.is_number and abs(power) * np.log10(count) < 200):
            raise InputError(
                f"exponent must be a number that keeps k^-exponent in range, not {power}."
            )
        return cls._of(Column.of_powers(-power, count), teacher_power)

    @classmethod
    def _of(cls, eigenvalues: Eigenvalues, teacher_power: object) -> Self:
        spectrum = cls.__new__(cls)
        spectrum.is_diagonal = True
        spectrum._adopt(eigenvalues, teacher_power)
        return spectrum

    def _adopt(self, eigenvalues: Eigenvalues, power: object) -> None:
        self._values, self._power = eigenvalues, _teacher_power(power, eigenvalues)
        self.is_plain = self._power == 1
        if sign_of(self.least) == -1:
            raise InputError("The law of the eigenvalues reaches below zero: a variance cannot.")
        if isinstance(eigenvalues, Column) and not eigenvalues.floats.any():
            raise InputError("All the eigenvalues are zero, which leaves no input.")

    @property
    def has_zeros(self) -> bool:  # type: ignore[override]
        """Whether a share of the eigenvalues is zero."""
        values = self._values
        if isinstance(values, Distribution):
            return any(isinstance(part, Atom) and part.value == 0 for part in values.components)
        return bool(self.least == 0 and values != 1)

    @property
    def least(self) -> sp.Expr:
        values = self._values
        if isinstance(values, Column):
            return values[int(values.floats.argmin())]
        if isinstance(values, Distribution):
            return sp.Min(*map(_lowest, values.components))
        return sp.Piecewise(((1 - sp.sqrt(values)) ** 2, values < 1), (0, True))

    @property
    def is_rounded(self) -> bool:
        return isinstance(self._values, Column) and bool(self._values.doubt)

    def average(self, f: sp.Expr, eigenvalue: sp.Symbol) -> sp.Expr:
        """The mean of an expression over the spectrum, for use in a `Theory`.

        >>> import sympy as sp
        >>> from replica.models import Spectrum
        >>> x = sp.Symbol("x")
        >>> Spectrum([1, 3]).average(1 / x, x).evalf(6)
        0.666667
        """
        values, f = self._values, exact(f, "f")
        if isinstance(values, Column):
            return mean_over_modes(f, eigenvalue, Rows(values))
        if isinstance(values, Distribution):
            return expectation(f, eigenvalue, values)
        return marchenko_pastur_mean(f, eigenvalue, values)

    def over_modes(self, f: sp.Expr) -> sp.Expr:
        values, power = self._values, self._power
        if not isinstance(power, Column):
            return self.average(f.xreplace({POWER: power}), VARIANCE)
        assert isinstance(values, Column)
        if (parts := by_power(f)) is None:
            paired = f.xreplace({POWER: Companion(VARIANCE)})
            return mean_over_modes(paired, VARIANCE, Rows(values, None, power))
        return mean_over_modes(parts[0], VARIANCE, Rows(values)) + mean_over_modes(
            parts[1], VARIANCE, Rows(values, power)
        )

    def teacher_norm(self, mean_square: sp.Expr) -> sp.Expr:
        return mean_square * closed_if_short(self.over_modes(VARIANCE * POWER))

    def design(self, size: int, teacher: Prior, rng: np.random.Generator) -> Design:
        variances, powers = self._drawn(size, rng)
        weights, scales = teacher.draw((size,), rng) * np.sqrt(powers), np.sqrt(variances / size)

        def examples(count: int, rng: np.random.Generator) -> tuple[Reals, Reals]:
            inputs = rng.standard_normal((count, size)) * scales
            return inputs, inputs @ weights

        return Design(examples, weights)

    def _drawn(self, size: int, rng: np.random.Generator) -> tuple[Reals, Reals]:
        values, power = self._values, self._power
        if isinstance(values, Column):
            # Evenly through the sorted list from a random offset: exact at multiples of its length.
            places = (np.arange(size) + rng.random()) * len(values) / size
            rows = np.argsort(values.floats, kind="stable")[places.astype(int)]
            variances = values.floats[rows]
        elif isinstance(values, Distribution):
            variances = laws.draw(values, np.zeros(size), rng)
        else:
            factor = rng.standard_normal((size, width := max(1, round(size / float(values)))))
            variances = np.maximum(np.linalg.eigvalsh(factor @ factor.T / width), 0)
        if isinstance(power, Column):
            return variances, power.floats[rows]
        return variances, compiled(power, VARIANCE)(variances) + np.zeros(size)

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        parts = (part for part in (self._values, self._power) if not isinstance(part, Column))
        return set().union(*(part.free_symbols for part in parts)) - {VARIANCE}

    def xreplace(self, rule: dict[sp.Symbol, sp.Expr]) -> Self:
        changed = copy(self)
        for name in ("_values", "_power"):
            if not isinstance(part := getattr(self, name), Column):
                setattr(changed, name, part.xreplace(rule))
        return changed

    @property
    def _key(self) -> tuple[object, ...]:
        return self._values, self._power, self.is_diagonal

    def __repr__(self) -> str:
        power = "" if self.is_plain else f", teacher_power={self._power}"
        values = self._values
        if isinstance(values, sp.Expr):
            return f"Spectrum.marchenko_pastur({values}{power})"
        if isinstance(values, Column) and values.power is not None:
            return f"Spectrum.power_law({-values.power}, {len(values)}{power})"
        return f"Spectrum({values}{power})"


def checked_ratio(given: object) -> sp.Expr:
    ratio = exact(given, "ratio")
    if ratio.is_number and not 0 < ratio < sp.oo:
        raise InputError(f"ratio must be positive and finite, not {ratio}.")
    return ratio


def marchenko_pastur_mean(f: sp.Expr, x: sp.Symbol, ratio: sp.Expr) -> sp.Expr:
    """Over an angle, in which the density has no square root at its edges."""
    if x not in f.free_symbols:
        return f
    angle = fresh("theta", f, ratio)
    value = (1 - sp.sqrt(ratio)) ** 2 + 4 * sp.sqrt(ratio) * sp.sin(angle) ** 2
    density = 16 * (sp.sin(angle) * sp.cos(angle)) ** 2 / (sp.pi * value)
    idle = sp.Max(0, 1 - 1 / ratio)
    bulk = Area(density * f.xreplace({x: value}), angle, 0, sp.pi / 2)
    return bulk + (idle * f.xreplace({x: sp.S.Zero}) if idle else 0)


def closed_if_short(moment: sp.Expr) -> sp.Expr:
    """A moment of a few exact values as a number, which formulas can cancel."""
    return moment.replace(lambda part: isinstance(part, Mean), lambda mean: mean.doit())


def _lowest(part: object) -> sp.Expr:
    if isinstance(part, Atom):
        return part.value
    if isinstance(part, Density):
        end = part.upper if sign_of(part.scale) == -1 else part.lower
        return end if end == -sp.oo else part.shift + part.scale * end
    return -sp.oo


def _teacher_power(given: object, eigenvalues: Eigenvalues) -> Column | sp.Expr:
    if given is None:
        return sp.S.One
    if callable(given) and not isinstance(given, sp.Symbol):
        return called(given, "teacher_power", "the eigenvalue", VARIANCE)
    if np.ndim(given) == 0:  # type: ignore[arg-type]
        if (power := exact(given, "teacher_power")).is_number and not 0 < power < sp.oo:
            raise InputError(f"teacher_power must be positive, not {power}.")
        return power
    if not isinstance(eigenvalues, Column):
        raise UnsupportedError("With a law, give teacher_power as a function of the eigenvalue.")
    if len(powers := tables.column(given, "teacher_power")) != len(eigenvalues):
        raise InputError(
            f"There are {len(eigenvalues)} eigenvalues and {len(powers)} values of teacher_power: "
            "give one for each."
        )
    return powers
