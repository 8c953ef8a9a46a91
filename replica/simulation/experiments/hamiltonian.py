"""The experiment for any mean-field `Energy`: which method suits it, and one sample's run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import sympy as sp

from replica.algorithms.samplers import chains
from replica.algorithms.samplers.enumeration import MAX_STATES, enumerated
from replica.algorithms.samplers.learner import (
    ENUMERATION,
    MAX_CHAIN_EXAMPLES,
    MAX_CHAIN_WEIGHTS,
    MAX_ENUMERATED_FIELDS,
    MAX_MINIMIZED_WEIGHTS,
    METROPOLIS,
    MINIMIZATION,
    TEMPERING,
)
from replica.algorithms.samplers.mixing import scale_reduction
from replica.algorithms.samplers.tensors import largest_size
from replica.algorithms.samplers.training import Ensemble, System
from replica.algorithms.spins.formulas import formulas_of, site_energy, tensors_of
from replica.algorithms.spins.ground_state import UNMET, ground_state
from replica.algorithms.spins.landscape import Labelled, Landscape
from replica.algorithms.spins.measurement import measured
from replica.algorithms.spins.mirrors import folded
from replica.algorithms.spins.sites import AuxiliaryFields, SiteBySite, restrained
from replica.algorithms.spins.trajectories import Trajectories, Unwalled
from replica.errors import InputError, UnsupportedError
from replica.problem.compiled import jumps, stable
from replica.problem.convexity import convexity, is_log_concave
from replica.problem.disorder import is_finite
from replica.problem.energy import Energy
from replica.problem.laws import atoms
from replica.problem.parts import Y
from replica.problem.priors import Measure, Penalty
from replica.problem.terms import Mean
from replica.simulation.experiment import (
    Array,
    Experiment,
    Measured,
    OneField,
    Setup,
    Trial,
    draw_count,
    mean_examples,
)
from replica.simulation.experiments.generalization import new_fields
from replica.symbolic.switch import Switch

# The default size, unless a limit is lower.
_SIZE = 100
# Up to this many states, enumeration is the default method. It sets the default size at T = 0.
_QUICK_STATES = 2**14
# The independent chains, whose agreement shows that they have mixed.
_CHAINS = 4
# The measured sweeps of a chain by default, and for the moves whose sweeps take longest.
_SWEEPS, _SLOW_SWEEPS = 160, 80
# The most states of an enumeration times the couplings that each of them meets.
_MOST_ENUMERATED_COUPLINGS = 2**36
# The starts that must reach one minimum. Two show that a convex energy's is isolated.
_STARTS, _CONVEX_STARTS = 4, 2
# The value of every other symbol while a formula is searched for a jump in one.
_TYPICAL = sp.Rational(7, 10)


def experiment(system: Energy, setup: Setup) -> Experiment:
    """The experiment for a system whose controls are all numbers."""
    if system.temperature == 0:
        system = replace(system, prior=system.prior.at_zero_temperature)
    _require_drawable(system)
    orders = [order for order, _, _ in tensors_of(system)]
    largest = min([MAX_MINIMIZED_WEIGHTS // system.components, *map(largest_size, orders)])
    is_counted = _is_discrete(system) and (system.temperature == 0 or setup.method == ENUMERATION)
    default = max(_most_sites(system, _QUICK_STATES), 2) if is_counted else _SIZE
    size = setup.checked_size(2, largest, default=min(default, largest))
    method = setup.chosen_method(_methods(system, size))
    examples = tuple(mean_examples(data.load, size) for data in system.data)
    _check_limits(system, method, size, sum(examples))
    if method in (ENUMERATION, MINIMIZATION):
        setup.refuse("start", "sweeps")
        return Spins(size, method, system, examples, starts=_starts(system, method))
    setup.refuse("start")
    return Spins(size, method, system, examples, sweeps=setup.sweeps or _default_sweeps(system))


def _default_sweeps(system: Energy) -> int:
    if isinstance(system.prior, Measure):
        is_slow = system.temperature != 0 and not AuxiliaryFields.suits(system)
    else:
        is_slow = bool(system.constraints)
    return _SLOW_SWEEPS if is_slow else _SWEEPS


def _is_discrete(system: Energy) -> bool:
    return system.prior.marginal.is_discrete


def _most_sites(system: Energy, states: int) -> int:
    """The largest size at which discrete spins have at most so many states."""
    return int(np.log(states + 0.5) / np.log(max(len(system.prior.atoms), 2))) // system.components


def _costs(system: Energy) -> list[tuple[sp.Expr, tuple[sp.Symbol, ...]]]:
    """Each function of one site or one example, with the symbols in it that a state sets."""
    on_sites = (site_energy(system), *(mean.function for mean in system.means))
    return [*((f, system.spins) for f in on_sites), *((d.loss, d.fields) for d in system.data)]


def _require_drawable(system: Energy) -> None:
    if not system.temperature.is_finite:
        raise UnsupportedError("A limit has no experiment: simulate at a large finite T.")
    if 0 < system.temperature <= 1 / chains.COLD:
        raise UnsupportedError("No chain moves at so low a temperature: set T = 0.")
    for cost, _ in _costs(system):
        if cost.has(sp.oo, -sp.oo, sp.zoo):
            raise UnsupportedError(
                f"An experiment needs finite terms, unlike {system.shown(cost)}: bound the spins "
                "by `weights`, and give a loss a steep finite slope or its teacher some noise."
            )
    for data in system.data:
        if not all(is_finite(law) for _, law in data.variables.within(data.source).laws):
            raise UnsupportedError(
                "In an experiment, a variable that a teacher shares with the loss must take "
                "finitely many values: give it a finite law."
            )


def _methods(system: Energy, size: int) -> list[str]:
    """The methods that suit this system, the default first."""
    is_cold = system.temperature == 0
    if _is_discrete(system):
        chained = [TEMPERING] if is_cold else [METROPOLIS, TEMPERING]
        is_small = size <= _most_sites(system, _QUICK_STATES)
        return [ENUMERATION, *chained] if is_small else [*chained, ENUMERATION]
    if is_cold:
        _require_continuous(system)
        return [MINIMIZATION]
    # A ladder ends at the prior, and a flat measure need not have a finite mass.
    is_endless = any(end.is_infinite for end in system.prior.support)
    is_improper = isinstance(system.prior, Penalty) and is_endless
    return [METROPOLIS] if is_improper else [METROPOLIS, TEMPERING]


def _require_continuous(system: Energy) -> None:
    """Insists that no term jumps, since a minimizer follows slopes."""
    for cost, varying in _costs(system):
        plain = stable(cost.xreplace(dict.fromkeys(cost.atoms(Mean), _TYPICAL)))
        for x in varying if plain.has(Switch) else ():
            graph = plain.xreplace(dict.fromkeys(plain.free_symbols - {x, Y}, _TYPICAL))
            if _jumps(graph, x):
                raise UnsupportedError(
                    "At T = 0 no minimizer can follow a loss or a mean that jumps: use T > 0, or "
                    "simulate a version space with `Perceptron`."
                )


def _jumps(graph: sp.Expr, x: sp.Symbol) -> bool:
    try:
        return jumps(graph, x)
    except InputError:  # It is only defined between walls, and so cannot be probed.
        return False


def _starts(system: Energy, method: str) -> int:
    if method != MINIMIZATION:
        return 0
    is_convex, premises = convexity(system, frozenset(), {})
    return _CONVEX_STARTS if is_log_concave(system, is_convex and not premises) else _STARTS


def _check_limits(system: Energy, method: str, size: int, examples: float) -> None:
    if method == MINIMIZATION:
        return
    sites, most = MAX_CHAIN_WEIGHTS // system.components, MAX_CHAIN_EXAMPLES
    if method == ENUMERATION:
        sites = _most_sites(system, MAX_STATES)
    if size > sites:
        raise InputError(f"size {size} is past the limit of {sites} for {method}: lower it.")
    if method == ENUMERATION:
        states = len(system.prior.atoms) ** (size * system.components)
        most = min(most, MAX_ENUMERATED_FIELDS // states)
        couplings = sum(size**order for order, _, _ in tensors_of(system))
        if states * couplings > _MOST_ENUMERATED_COUPLINGS:
            raise InputError(
                f"size {size} is past the limit for enumeration with these couplings: lower it or "
                "use method='tempering'."
            )
    if examples > most:
        raise InputError(
            f"{examples:.0f} examples are past the limit of {most} for {method}: lower alpha or "
            "size."
        )


@dataclass(frozen=True)
class Spins(OneField):
    size: int
    method: str
    system: Energy
    examples: tuple[float, ...]
    """The mean number in each data set."""
    sweeps: int = 0
    starts: int = 0

    def observing(self, formulas: Mapping[str, sp.Expr]) -> Self:
        if not self.system.data:
            raise UnsupportedError("This system has no examples, for a function of (y, h) to see.")
        if any(len(data.of) > 1 for data in self.system.data):
            raise UnsupportedError(
                f"The observable {min(formulas)} cannot tell two students apart."
            )
        return super().observing(formulas)

    def run(self, rng: np.random.Generator) -> Trial:
        counts = [draw_count(mean, rng) for mean in self.examples]
        sample = Landscape.draw(formulas_of(self.system), self.size, counts, rng)
        if self.method == MINIMIZATION:
            ensemble = ground_state(sample, self.starts, rng)
        else:
            sampler = self._by_sites if isinstance(self.system.prior, Measure) else self._by_flow
            ensemble = sampler(sample, rng)
            if ensemble.students is not None:
                states = folded(sample, ensemble.students, rng)
                mixing = None if ensemble.mixing is None else scale_reduction(states)
                values = self._entropies(ensemble)
                ensemble = replace(ensemble, students=states, mixing=mixing, values=values)
        return ensemble.trial(lambda states: self._measured(sample, states, rng))

    def _measured(self, sample: Landscape, states: Array, rng: np.random.Generator) -> Measured:
        """The usual values of states[time, chain, component, site], and the observed means."""
        values, sets = measured(sample, states, rng), self.system.data
        for k, data in enumerate(sets if self.observed else ()):
            vectors = np.broadcast_arrays(sample.data[k].teacher, states[:, :, data.of[0]])
            pair = np.stack(vectors, axis=-2)
            z, fields = np.moveaxis(new_fields(pair @ pair.mT / self.size, rng), -2, 0)
            labels = Labelled.draw(data, z, rng).labels
            values = self.with_means(values, labels, fields, f"_{k + 1}" * (len(sets) > 1))
        return values

    @property
    def _beta(self) -> float:
        temperature = self.system.temperature
        return float(1 / temperature) if temperature else chains.COLD

    def _by_sites(self, sample: Landscape, rng: np.random.Generator) -> Ensemble:
        """The states of spins that have a law of their own."""
        system = self.system
        sample = restrained(sample, float(system.temperature), self.method == ENUMERATION, rng)
        if self.method == ENUMERATION:
            return enumerated(sample, *atoms(system.prior.marginal), self._beta, rng)
        is_parallel = AuxiliaryFields.suits(system) and self._beta < chains.COLD
        move = AuxiliaryFields(sample) if is_parallel else SiteBySite(sample)
        starts = system.prior.draw((self._chain_count(sample), *sample.shape), rng)
        return self._chains(move, sample, starts, rng)

    def _by_flow(self, sample: Landscape, rng: np.random.Generator) -> Ensemble:
        """The states of real spins on a sphere, or under a penalty or a flat measure."""
        space = Unwalled(sample)
        move = Trajectories(space)
        starts = move.starts(self._chain_count(sample), rng)
        if starts is None:
            return Ensemble(failure=UNMET)
        ensemble = self._chains(move, space, starts, rng)
        assert ensemble.students is not None
        return replace(ensemble, students=space.spins(ensemble.students))

    def _chain_count(self, sample: Landscape) -> int:
        return _CHAINS * (chains.rung_count(sample) if self.method == TEMPERING else 1)

    def _chains(
        self, move: chains.Move, sample: System, starts: Array, rng: np.random.Generator
    ) -> Ensemble:
        beta, sweeps = self._beta, self.sweeps
        if self.method == TEMPERING:
            ladder = starts.reshape(-1, _CHAINS, *sample.shape)
            return chains.tempered(move, sample, ladder, beta, sweeps, rng)
        # Only the energy confines these spins, so they are warmed up at T and not cooled to it.
        anneal = not isinstance(self.system.prior, Penalty)
        for _ in range(0 if anneal else sweeps // 4):
            starts = move(starts, np.full(len(starts), beta), rng, True)
        return chains.at_one_temperature(move, sample, starts, beta, sweeps, rng, anneal)

    def _entropies(self, ensemble: Ensemble) -> dict[str, float]:
        """The entropies per site, where they are relative to a normalized prior or count states."""
        prior = self.system.prior
        if self.system.constraints or isinstance(prior, Penalty):
            return {}
        counted = self.system.components * np.log(len(prior.atoms)) if prior.is_counted else 0.0
        return {name: value / self.size + counted for name, value in ensemble.values.items()}
