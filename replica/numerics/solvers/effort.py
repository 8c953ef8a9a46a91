"""How much effort the solvers and the searches spend on a set of equations.

The cost of one evaluation is counted, not timed, so that no result depends on the machine: it is
the number of integrals that nest in the equations, since each multiplies the work by its nodes.
That count picks a row of this table, and a call's `budget` multiplies the numbers of starts and of
values. No entry changes what is accepted: every number passes `acceptance` whatever it cost.
"""

import math
from dataclasses import dataclass, replace

import sympy as sp

from replica.symbolic.binding import Binding, Implicit
from replica.symbolic.functions import Special


@dataclass(frozen=True)
class Effort:
    """The settings for equations of one cost. The defaults are those for closed forms."""

    # Arithmetic
    affords_arb: bool = True
    """Whether doubtful points may be evaluated in Arb while a search is still under way. If not,
    Arb only refines the roots, and takes their Jacobian and their grids from doubles."""
    grids_in_doubles: tuple[float, ...] = (1.0,)
    """The refinements of the grids that are tried in doubles, before Arb takes over."""
    zero_share: int = 1
    """A value counts as zero once it vanishes to one over this share of the usual spare digits."""
    work_exponent: int = 1
    """The power of the digits with which the work of an evaluation grows, at least."""
    tie_digits: int = 30
    """The least digits to which two potentials are compared before they count as equal."""
    resolution: float = 1e-11
    """The relative difference at which doubles tell two potentials apart."""

    # The search at one value of the controls
    thorough: bool = True
    """Whether the search goes on past its first stable state at a budget of 1: to more starts,
    to mirror images, and to the count of the roots. `searched` reports what was done."""
    saddle_starts_per_unknown: int = 20
    """Starts that head for a stable state."""
    newton_steps: int = 80
    beyond_guesses: float = math.inf
    """How far beyond the largest guess Newton's method goes, if a statement relies on guesses."""
    scan_stride: int = 1
    """A scan of one unknown takes every so many points of its grid."""
    zooms: int = 2
    """How often a scan closes in on the places where roots may crowd."""
    same_root: float = 1e-9
    """The distance in coordinates below which two roots are one."""

    # Faces of the domain
    face_depths: tuple[float, ...] = (40.0, 80.0, 120.0)
    """The coordinates at which a force shows its limit on a face."""
    confirming_depths: tuple[float, ...] = ()
    """Deeper ones, since a force that vanishes in doubles could hide a weak field."""
    least_force: float = 1e-100
    """A force below this is taken for rounding."""
    face_samples: int = 8
    """The points of a face at which the forces on it are looked at."""

    # Branches along a control
    seed_values: int = 5
    """The values of the control that are searched in full."""
    batch: int = 256
    """The points of a curve that are solved together."""
    trace_digits: int = 13
    """Of the quadrature, while a branch is traced."""
    monitor_digits: int = 12
    """Of the quadrature, while test functions are evaluated along a branch."""
    state_digits: int = 12
    """Of the quadrature, while states are ranked and transitions are located."""
    path_tolerance: float = 1e-8
    """The last Newton step that puts a point on a branch."""
    event_tolerance: float = 1e-7
    """The last Newton step that locates a transition, before its digits are refined."""
    halvings: int = 5
    """Of a step over which a test function changes its sign."""
    narrowest_loss: float = 0.002
    """The length to which a step over a loss of stability is shortened."""
    ranking_samples: int = 41
    """The values of the control at which the branches are compared."""
    tie_samples: int = 20
    """The values between two of those at which the lead has changed."""

    # Series
    check_digits: int = 600
    """The most digits to which a series is compared with the solver."""
    exponent_digits: int = 30
    """Of the solutions from which a series' exponents are read."""
    exponent_decades: tuple[int, ...] = (0, 4, 12, 28)
    """How much nearer to the centre those are sought, in turn, if they do not settle."""
    zero_digits: int = 60
    """To which a coefficient must vanish, if its form does not show that it is zero."""

    def is_thorough(self, budget: float) -> bool:
        """Whether a search with this budget goes on past its first stable state."""
        return self.thorough or budget > 1


CLOSED_FORM = Effort()
ONE_INTEGRAL = replace(
    CLOSED_FORM,
    saddle_starts_per_unknown=2,
    same_root=1e-4,
    face_depths=(10.0, 14.0, 18.0),
    confirming_depths=(25.0, 35.0, 45.0),
    least_force=1e-11,
    face_samples=2,
    halvings=0,
    narrowest_loss=0.02,
    check_digits=36,
    zero_digits=24,
)
NESTED = replace(
    ONE_INTEGRAL,
    affords_arb=False,
    grids_in_doubles=(1.0, 1.5),
    zero_share=4,
    work_exponent=2,
    tie_digits=0,
    resolution=1e-7,
    thorough=False,
    newton_steps=40,
    beyond_guesses=8.0,
    scan_stride=3,
    zooms=0,
    confirming_depths=(),
    face_samples=1,
    seed_values=3,
    batch=8,
    trace_digits=7,
    monitor_digits=7,
    state_digits=8,
    path_tolerance=1e-5,
    event_tolerance=1e-5,
    ranking_samples=10,
    tie_samples=2,
    check_digits=4,
    exponent_digits=10,
    exponent_decades=(0, 4),
    zero_digits=11,
)


def effort_for(integrals: int) -> Effort:
    """The effort for equations in which so many integrals nest."""
    return (CLOSED_FORM, ONE_INTEGRAL, NESTED)[min(integrals, 2)]


def effort_of(formulas: sp.Basic) -> Effort:
    """The effort for formulas that are not compiled yet. A special function counts as two."""
    parts = formulas.atoms(Binding)
    if formulas.has(Special) or any(part.body.has(Binding) for part in parts):
        return NESTED
    return ONE_INTEGRAL if parts or formulas.has(Implicit) else CLOSED_FORM
