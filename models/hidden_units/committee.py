"""The fully connected committee machine at T = 0 (Sompolinsky 1993, §4)."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import sympy as sp

from replica.controls import Control, Request, Values
from replica.errors import InputError, PrecisionError
from replica.inputs import as_text, checked_digits, exact
from replica.model import Model
from replica.numerics.special.majority import (
    Disagreement,
    LabelEntropy,
    Vote,
    against_sum,
    contrast,
)
from replica.results.point import Point
from replica.results.transition import Transitions
from replica.results.value import Value
from replica.simulation.experiment import Experiment, Setup
from replica.symbolic.average import Average
from replica.symbolic.statement import Statement

if TYPE_CHECKING:
    from replica.phases.sweep import Sweep

MAX_UNITS = 101
MAX_ALPHA = 1000
MAX_DIGITS = 100
MAX_TRANSITION_DIGITS = 9

alpha, R, D, C, Delta, t = sp.symbols("alpha R D C Delta t")

_LEFT_OUT = "States whose units specialize lie outside this ansatz, and may have more entropy."


class CommitteeMachine(Model):
    """A majority vote of `Kp` perceptrons learns from a majority vote of `K` orthogonal ones.

    >>> CommitteeMachine(K=3, Kp=1).series("eps_g", order=1)
    1/2 - 3*alpha/(2*pi**2) + O(alpha**2)

    K and Kp are odd, or oo; left out, they stay symbolic. `alpha` and the entropy are per input.
    R is the overlap of a student's unit with a teacher's, D that of units in two students, and
    C that of two units in one student. A specialized unit has R + Delta with its own teacher unit.
    """

    name = "committee"
    _is_swept = False

    def __init__(self, K: object = None, Kp: object = None, **controls: object) -> None:
        self._K, self._Kp = units(K, "K"), units(Kp, "Kp")
        structure = {"K": self._K, "Kp": self._Kp}
        super().__init__(structure, [Control(alpha, sp.S.Zero)], controls)

    def _statements(self, values: Values) -> Sequence[Statement]:
        rival = symmetric(self._K, self._Kp)
        if not self._may_specialize or not (self._is_swept or values["alpha"].is_positive):
            return (rival,)
        return (specialized(),) if self._is_swept else (_where_it_exists(), rival)

    @property
    def _may_specialize(self) -> bool:
        return bool(self._K == self._Kp == 3)

    def _solutions(self, values: Values, digits: int, start: Values | None) -> Iterable[Point]:
        self._check(values["alpha"])
        if digits > MAX_DIGITS and self._has_finite_vote:
            raise PrecisionError(
                f"A committee is solved to at most {MAX_DIGITS} digits: ask for fewer."
            )
        return super()._solutions(values, digits, start)

    def _solve(self, values: Values, digits: int, start: Values | None = None) -> Point:
        if digits > 10 and start is None and not self._may_specialize and values["alpha"] > 1:
            # An unstable solution is refused, and its digits are dear: find that out cheaply.
            super()._solve(values, 5)
        return super()._solve(values, digits, start)

    def _sweep(self, request: Request) -> "Sweep":
        sweep, model = super()._sweep(request), copy(self)
        model._is_swept = True
        self._check(max(sweep.span))
        return replace(sweep, model=model)

    def _transitions(self, request: Request, digits: int) -> Transitions:
        if not self._may_specialize or digits <= MAX_TRANSITION_DIGITS:
            return super()._transitions(request, digits)
        if not (found := super()._transitions(request, 4)):
            return replace(found, digits=digits)
        raise PrecisionError(
            "The specialized committee is computed in double precision, which does not give "
            f"{digits} digits of a transition: ask for {MAX_TRANSITION_DIGITS} or fewer."
        )

    def least_error(self, *, digits: int = 15) -> Value:
        """ε_min of a student whose units all lie along the sum of the teacher's.

        That is the symmetric student of greatest overlap, of any size.
        """
        from replica.numerics.solvers.evaluate import evaluate

        if self._K.is_Symbol:
            raise InputError("Only a series can leave K open: give it, as in K=3.")
        return evaluate([against_sum(self._K)], checked_digits(digits))[0].value

    @property
    def _has_finite_vote(self) -> bool:
        return bool({self._K, self._Kp} - {1, sp.oo})

    def _check(self, largest: sp.Expr) -> None:
        for name, size in self._structure.items():
            if isinstance(size, sp.Symbol):
                raise InputError(f"Only a series can leave {name} open: give it, as in {name}=3.")
        if self._has_finite_vote and largest > MAX_ALPHA:
            raise InputError(
                f"A committee is solved up to alpha = {MAX_ALPHA}: choose a smaller one."
            )

    def _experiment(self, values: Values, setup: Setup) -> Experiment:
        from replica.simulation.experiments.committee import fully_connected

        return fully_connected(self._K, self._Kp, values["alpha"], setup)


def units(given: object, name: str) -> sp.Expr:
    number = sp.Symbol(name) if given is None else exact(given, name)
    odd = number.is_Integer and number.is_odd and 0 < number <= MAX_UNITS
    if not (odd or number.is_Symbol or number == sp.oo):
        raise InputError(
            f"{name} must be odd, so that no vote ties, and from 1 to {MAX_UNITS}, or oo, "
            f"not {as_text(number)}."
        )
    return number


@cache
def symmetric(K: sp.Expr, Kp: sp.Expr) -> Statement:
    """The theory in which every unit of a student has the same overlap with every other unit.

    An infinite K or Kp is absorbed into the overlaps: √(K·Kp)·R, Kp·D and Kp·C stay finite.
    """
    c = sp.S.Zero if Kp == 1 else C
    teachers = sp.S.One if sp.oo == K else K
    # The students' overlaps have one eigenvalue along the sum of their units, and Kp - 1 across.
    if Kp == sp.oo:
        students, others, width, across = sp.S.One, sp.S.One, sp.S.One, -c
    else:
        students, others, width, across = Kp, Kp - 1, 1 - c, (Kp - 1) * sp.log(1 - c)
    spread = 1 + others * c - students * D
    entropic = (across + sp.log(spread) + students * (D - teachers * R**2) / spread) / 2

    # Given the field t that all students share, how likely each machine is to say +1.
    theirs = R * t / sp.sqrt(D), -(R**2) / D
    mean, covariance = t * sp.sqrt(D) / sp.sqrt(width), (c - D) / width
    teacher, student = Vote(K, 0, *theirs), Vote(Kp, 0, mean, covariance)

    def over_examples(f: sp.Expr) -> sp.Expr:
        return 2 * Average(f, t)

    energetic = over_examples(teacher * sp.log(student))
    entropy = entropic + alpha * energetic

    # Stability against students that differ along their sum, against units that part from each
    # other, and against units that turn towards one teacher unit each.
    slope, curvature = (Vote(Kp, n, mean, covariance) / student for n in (1, 2))
    response = over_examples(teacher * (curvature - slope**2) ** 2)
    conditions = {"replicon": 1 - alpha * (spread / (students * width)) ** 2 * response}
    if Kp not in (1, sp.oo):
        parting = contrast(Kp, mean, covariance) / student
        conditions["symmetry"] = 1 - alpha * over_examples(teacher * parting**2)
        if K not in (1, sp.oo, Kp):
            conditions["alignment"] = 1 - alpha * over_examples(contrast(K, *theirs) * parting)

    domains = {} if Kp == 1 else {C: (-1 / others, sp.oo if Kp == sp.oo else 1)}
    domains[D] = (0, (1 + others * c) / students)
    domains[R] = (-sp.sqrt(D / teachers), sp.sqrt(D / teachers))
    learnt = (alpha + sp.Rational(1, 10**6)) / (alpha + 2)
    exhaustive = Kp == K and K in (1, 3, sp.oo)
    guess = {C: sp.S.Zero, D: learnt / students, R: learnt / sp.sqrt(teachers * students)}
    return Statement(
        free_entropy=entropy,
        order_parameters=domains,
        controls={alpha: (0, sp.oo)},
        observables={
            "eps_g": over_examples(teacher * Vote(Kp, 0, -mean, covariance)),
            "entropy": entropy,
            "information_gain": -energetic / sp.log(2),
        },
        extremum={p: "min" if p == D else "max" for p in domains},
        conditions=conditions,
        kinds={"symmetry": "spinodal", "alignment": "spinodal"}
        | ({"D": "capacity"} if Kp == 1 != K else {}),
        guesses=[guess],
        searched=False,
        faces=False,
        branch="symmetric" if Kp == K else "symmetric ansatz",
        exhaustive=exhaustive,
        notes=() if exhaustive else (_LEFT_OUT,),
        approximation="replica symmetric, and symmetric under permutations of the hidden units",
        beyond="no student of this size fits all examples" if Kp == 1 != K else "",
    )


@cache
def specialized() -> Statement:
    """Three units learn three, and each may follow one of them.

    The teacher is one more student, so the overlaps with it are those of two students, D + Delta
    for units that correspond and D for the rest, and C = 0. Delta = 0 is the symmetric theory.
    """
    across, along = Delta, Delta + 3 * D
    entropic = (2 * (across + sp.log(1 - across)) + along + sp.log(1 - along)) / 2
    fields = (0, 0, 0, across / (1 - Delta), along / (1 - Delta), -D / (1 - Delta))
    entropy = entropic - alpha * LabelEntropy(*fields)
    rival = symmetric(sp.Integer(3), sp.Integer(3))
    # The first guess is near the stable branch, and the second near the ridge below it.
    gap = 1 / (1 + (alpha / 8) ** 2)
    return Statement(
        free_entropy=entropy,
        order_parameters={Delta: (0, 1), D: (0, (1 - Delta) / 3)},
        controls=rival.controls,
        observables={
            "C": sp.S.Zero,
            "R": D,
            "eps_g": Disagreement(*fields),
            "entropy": entropy,
            "information_gain": LabelEntropy(*fields) / sp.log(2),
        },
        extremum={Delta: "max", D: "max"},
        kinds=rival.kinds,
        boundary={rival.branch: rival},
        guesses=[
            {Delta: 1 - gap, D: (1 - Delta) / 5},
            {Delta: 11 / alpha - sp.S.Half, D: (1 - Delta) / 4},
        ],
        searched=False,
        faces=False,
        branch="specialized",
        approximation="replica symmetric",
    )


@cache
def _where_it_exists() -> Statement:
    return replace(specialized(), yields=True)
