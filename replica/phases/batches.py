"""Turns the states at many values of a control into points, with one error check for them all.

The states of one phase are refined as a batch in doubles. One that fails there is refined alone, in
the usual way, when it is ranked.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from itertools import chain

import numpy as np
import sympy as sp

from replica.errors import ReplicaError
from replica.numerics.arithmetic.arrays import Reals
from replica.numerics.solvers.certify import FLOAT_DIGITS, FloatRoots, certified_in_floats
from replica.phases.phase import Phase
from replica.phases.solutions import chosen
from replica.phases.states import State, best, ranked
from replica.phases.sweep import Sweep
from replica.results.sample import Sample

Outcome = list[Sample] | ReplicaError | None
"""At one value of the control: the solutions, the reason that there is none, or no word yet."""

_Certified = dict[State, tuple[FloatRoots, int]]
"""The states whose digits double precision gave, each with its batch and its row there."""


def solved_together(
    sweep: Sweep,
    values: Sequence[sp.Expr],
    at: Reals,
    found: list[list[State]],
    others: bool,
) -> Iterator[Outcome]:
    """Yields the outcome at each of the `values` of the swept control.

    `at` holds the values as floats, and `found` the states at each. With `others`, the states that
    do not dominate are listed too.
    """
    digits = sweep.options.digits
    wanted = [states if others or len(states) == 1 else best(states) for states in found]
    certified, lost = _certified(sweep, at, wanted, digits) if digits <= FLOAT_DIGITS else ({}, [])
    # States that stand alone, alike but for their numbers, are ranked once for all.
    alike: dict[Hashable, Sample] = {}
    for value, states in zip(values, found, strict=True):
        if len(states) == 1 and states[0] in lost and states[0].phase.system.graph.is_averaged:
            # Rounding may have made the only state up, and a search finds that out sooner than Arb.
            yield None
            continue
        kind = None
        if len(states) == 1 and (state := states[0]) in certified:
            roots, row = certified[state]
            numbers, conditions = roots.values(row), state.phase.statement.conditions
            signs = [numbers.as_float(name) < 0 for name in conditions if name in numbers]
            kind = state.phase, state.strand, state.stability, *signs
            if (first := alike.get(kind)) is not None:
                origin = sweep.origin.at({sweep.name: value})
                point = first.point._moved(origin, numbers, roots.errors(row))
                yield [Sample(value, point, first.strand, first.leads)]
                continue
        for state in filter(certified.__contains__, states):
            roots, row = certified[state]
            state.x, state.estimates = roots.x[row], roots.root(row).estimates
        samples = _ranked_samples(sweep, value, states, digits, others)
        if kind is not None and samples and not states[0].phase.system.infinite:
            alike[kind] = samples[0]
        yield samples or None


def _certified(
    sweep: Sweep, at: Reals, wanted: list[list[State]], digits: int
) -> tuple[_Certified, Collection[State]]:
    """Refines the states of each phase together.

    It returns those that got their digits, and those whose very place is lost in rounding.
    """
    lost: set[State] = set()
    by_phase: dict[Phase, dict[State, int]] = defaultdict(dict)
    for row, states in enumerate(wanted):
        for state in states:
            by_phase[state.phase][state] = row
    certified: _Certified = {}
    for phase, rows in by_phase.items():
        if phase.statement.domains:
            known = sweep.known(phase.statement, at[list(rows.values())])
            x = np.array([state.x for state in rows])
            roots = certified_in_floats(phase.system.saddle, known, x, digits)
            certified |= {state: (roots, k) for k, state in enumerate(rows) if roots.sound[k]}
            lost.update(state for k, state in enumerate(rows) if not roots.located[k])
            # Alone, a cheap state would only fail again. A costly one is worth a finer grid.
            for k, state in enumerate(rows if phase.system.effort.affords_arb else ()):
                state.in_doubles = None if roots.sound[k] else roots.root(k)
    return certified, lost


def _ranked_samples(
    sweep: Sweep, value: sp.Expr, states: list[State], digits: int, others: bool
) -> list[Sample]:
    """The samples of the states at one value, best first; none if anything fails."""
    listed = ranked(states, sweep.values(value), digits, sweep.origin.at({sweep.name: value}))
    try:
        pairs = list(listed) if others else [pair for pair in [next(listed, None)] if pair]
        if pairs and not others:
            chosen(chain([pairs[0][1]], (point for _, point in listed)))
    except ReplicaError:
        return []
    return Sample.ranked(value, [(state.strand, point) for state, point in pairs])
