"""The sites' term for a sphere, or for Gaussian weights: ½ ln det of the matrix of overlaps.

Overlaps with fixed directions, such as a teacher's, take their projection out of that matrix
(Gardner 1988; Crisanti and Sommers 1992).
"""

from functools import cached_property
from itertools import product

import sympy as sp

from replica.problem.terms import Mean
from replica.symbolic.signs import factored
from replica.symbolic.switch import switched
from replica.theories.replicas.means import split
from replica.theories.replicas.parameters import Parameters, Symmetry
from replica.theories.replicas.terms.base import A, ActionTerm, indexed, over_replicas, vector_mean
from replica.theories.replicas.terms.notation import outer


class Determinant(ActionTerm):
    """ln of the measure of n replicas that have these overlaps, with each site's own energy.

    A field that no other term sees is no order parameter: the spins follow it in proportion.
    """

    def __init__(self, at: Parameters) -> None:
        super().__init__(at)
        spins, directions = at.energy.spins, at.directions
        self._directions = sp.Matrix(len(directions), 1, directions)
        self._overlaps = sp.Matrix(
            len(directions), len(spins), lambda k, c: at.expressed(Mean(directions[k] * spins[c]))
        )
        gram = (self._directions * self._directions.T).applyfunc(at.moment)
        self._inverse = gram.inv().applyfunc(sp.factor) if directions else gram
        self._stray = self._stray_strength = sp.S.Zero
        if at.follows_field:
            field = -split(at.energy.site, spins[0]).linear
            along = self._inverse * (field * self._directions).applyfunc(at.moment)
            self._stray = field - sum(self._directions.multiply_elementwise(along), sp.S.Zero)
            self._stray_strength = at.moment(self._stray**2)

    @property
    def before_ansatz(self) -> sp.Expr:
        at = self.at
        along = {s.value: s.symbol.name for s in at.sources if s.value.is_Symbol}
        own = at.energy.prior.radial(indexed("Q", A, A), at.energy.temperature)
        if at.energy.prior.penalty is not None:
            # At T = 0 a penalty comes in units of T. What any other prior adds is an entropy.
            own *= at.scale / at.warm_scale
        own -= (
            self._site_energy(False).xreplace({s: indexed(n, A) for s, n in along.items()})
            / at.warm_scale
        )
        vectors = [sp.Symbol(along[v]) if v in along else v for v in self._overlaps]
        pairs = product(enumerate(vectors), repeat=2) if at.energy.components == 1 else ()
        matrix = sp.Symbol("Q") - sp.Add(
            *(self._inverse[j, k] * outer(a, b) for (j, a), (k, b) in pairs)
        )
        if at.energy.components > 1 and at.directions:
            matrix -= outer(sp.Symbol("R"), sp.Symbol("R"))
        if self._stray_strength != 0:
            # The overlap with the sites' own field, which the later steps eliminate.
            overlap = sp.Symbol("field_overlap")
            matrix -= outer(overlap, overlap) / self._stray_strength
            own += indexed(overlap.name, A) / at.warm_scale
        volume = sp.log(sp.Function("det")(matrix)) / 2
        return volume + (over_replicas(own, A) if own != 0 else 0)

    @cached_property
    def _susceptibility(self) -> sp.Expr:
        """How far the spins move along a field, per unit of it."""
        return self.at.softest[0, 0] / self.at.scale

    def _shared(self, stray: bool) -> sp.Matrix:
        """The part of every overlap that lies along the fixed directions."""
        projection = self._overlaps.T * self._inverse * self._overlaps
        along_field = self._susceptibility**2 * self._stray_strength * int(stray)
        return projection + along_field * sp.eye(projection.rows)

    def _site_energy(self, stray: bool) -> sp.Expr:
        at = self.at
        known = at.expressed(Mean(at.energy.site + self._stray * at.energy.spins[0]))
        return known - self._susceptibility * self._stray_strength * int(stray)

    def _volume(self, stray: bool) -> sp.Expr:
        at, prior = self.at, self.at.energy.prior
        volume = at.ansatz.log_determinant(at.levels, at.width, self._shared(stray), at.cold)
        radial = sp.Add(*(prior.radial(q, at.energy.temperature) for q in at.norm.diagonal()))
        return volume / 2 + at.ansatz.replicas * (radial - self._site_energy(stray) / at.scale)

    @cached_property
    def replicated(self) -> sp.Expr:
        return self._volume(True)

    @cached_property
    def slope(self) -> sp.Expr:
        at = self.at
        found = at.ansatz.per_replica(self._volume(False))
        found += self._susceptibility * self._stray_strength / (2 * at.scale)
        if at.regime.symmetry is Symmetry.NISHIMORI:
            return sp.Add(*(factored(term, at.positive) for term in sp.Add.make_args(found)))
        return found

    def response(self, level: int) -> sp.Matrix:
        at = self.at
        eigenvalue = at.ansatz.eigenvalues(at.levels, at.width)[level]
        return self.congruence(eigenvalue, range(at.energy.components), sp.S)

    def mean(self, f: sp.Expr) -> sp.Expr:
        """The mean over the sites of a function of the spin, which is Gaussian given the site."""
        at = self.at
        centre = self._overlaps.T * self._inverse * self._directions
        centre += sp.ones(*centre.shape) * self._susceptibility * self._stray
        spread = at.norm - self._shared(True)
        given = vector_mean(switched(f), at.energy.spins, centre, spread, at.positive)
        return at.moment(given)
