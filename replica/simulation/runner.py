"""Runs an experiment on many training sets, here or on an executor."""

import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor, Future, as_completed
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from hashlib import sha256
from importlib import import_module
from typing import Any

import numpy as np
import sympy as sp
from threadpoolctl import ThreadpoolController

from replica.controls import Request, Values, substitute
from replica.errors import InputError, PrecisionError
from replica.inputs import require_flat, whole_number
from replica.phases.evolution import STEP
from replica.phases.observables import Observables
from replica.results.output.writing import FilePath
from replica.results.record import Origin
from replica.results.simulation import Simulation, Simulations
from replica.runtime.executors import checked_executor, submitted
from replica.runtime.progress import progress
from replica.simulation.checkpoint import Checkpoint, Key, Saved
from replica.simulation.content import content
from replica.simulation.experiment import Experiment, Iteration, OneField, Setup, Trial
from replica.simulation.summary import summarize, with_observables

MAX_TRIALS = 2_000_000
MAX_SIZE = 1_000_000
MIN_SWEEPS, MAX_SWEEPS = 16, 1_000_000

_TASKS_PER_JOB = 64
_LARGEST_TASK = 32

_OUTDATED = "The experiment has changed since its sets were saved, so they are run again."


@dataclass(frozen=True)
class Job:
    """An experiment and the stream of random numbers that belongs to it."""

    experiment: Experiment
    values: Values
    seed: int
    call: str
    """A digest of what the user asked for, which outlasts a change of the experiment."""

    @cached_property
    def stream(self) -> int:
        """Differs between the points of a grid, which makes them independent."""
        later = self.experiment.later_controls
        controls = sorted((n, str(v)) for n, v in self.values.items() if n not in later or v != 0)
        return int(_digest(self.experiment.size, controls), 16)

    @cached_property
    def fingerprint(self) -> str:
        """What a checkpoint files this job's sets under."""
        identity = content(self.experiment.identity())
        return _digest(identity, self.experiment.revision, self.stream, self.seed)

    @property
    def early_fingerprint(self) -> str:
        """What the checkpoints of release 0.1.0 filed them under: the experiment as it prints."""
        revision = [self.experiment.revision] if self.experiment.revision else []
        # That release measured no function of an example, so its sets cannot serve for one.
        observed = self.experiment.observed if isinstance(self.experiment, OneField) else ()
        identity = self.experiment.identity()
        return _digest("0.1.0", identity, self.stream, self.seed, *revision, *observed)

    def trial(self, index: int) -> Trial:
        sequence = np.random.SeedSequence(self.seed, spawn_key=(self.stream, index))
        trial = self.experiment.run(np.random.default_rng(sequence))
        return replace(trial, values={name: float(v) for name, v in trial.values.items()})


def simulate(
    build: Callable[[Values, Setup], Experiment],
    origin: Callable[[Values], Origin],
    request: Request,
    *,
    size: Any,
    samples: int,
    seed: int,
    method: str | None,
    sweeps: int | None,
    start: str | None,
    executor: Executor | None,
    checkpoint: FilePath | None,
    observables: Observables,
) -> Simulation | Simulations:
    """`Model.simulate`. Every point is checked against its limits before any is run."""
    request.expect("simulate", grids=min(len(request.grids), 1))
    samples = whole_number(samples, "samples", 2, MAX_TRIALS)
    seed = whole_number(seed, "seed", 0, 2**64 - 1)
    if sweeps is not None:
        sweeps = whole_number(sweeps, "sweeps", MIN_SWEEPS, MAX_SWEEPS)
    many_sizes = isinstance(size, list | tuple | range) or np.ndim(size) > 0
    points, sizes = _points(request), _sizes(size if many_sizes else [size])
    if len(points) * len(sizes) * samples > MAX_TRIALS:
        raise InputError(f"This call is past the limit of {MAX_TRIALS} training sets: split it.")
    jobs = [
        Job(experiment, values, seed, _call(origin(values), setup, seed, experiment))
        for setup in (Setup(each, method, sweeps, start) for each in sizes)
        for values in points
        for experiment in [_observing(build(values, setup), observables, values)]
    ]
    is_iteration = isinstance(jobs[0].experiment, Iteration)
    if is_iteration:
        request.unswept("A simulation along its steps")
    executor = checked_executor(executor)
    file = None if checkpoint is None else Checkpoint(checkpoint)
    saved = Saved()
    if file:
        saved = file.read({job.early_fingerprint: job.fingerprint for job in jobs})
    outdated = [_is_outdated(job, samples, saved) for job in jobs]
    if any(outdated):
        warnings.warn(_OUTDATED, stacklevel=4)
    trials = _trials(jobs, samples, executor, file, saved)
    runs = [
        replace(run, notes=(*run.notes, _OUTDATED)) if again else run
        for job, again in zip(jobs, outdated, strict=True)
        for values, measured in _places(job, [trials[job.fingerprint, i] for i in range(samples)])
        for run in [_result(replace(job, values=values), origin(values), measured, observables)]
    ]
    if not any(runs):
        raise PrecisionError(next(iter(runs[0].notes), "The experiment measured nothing."))
    control = STEP if is_iteration else next(iter(request.grids), None)
    if control is None and not many_sizes:
        return runs[0]
    fixed = {name: value for name, value in request.fixed.items() if not value.free_symbols}
    whole = origin(fixed)
    shared = {name: text for name, text in whole.parameters.items() if name != control}
    return Simulations(replace(whole, parameters=shared), control, tuple(runs))


def _points(request: Request) -> list[Values]:
    if not request.grids:
        return [request.fixed]
    ((name, grid),) = request.grids.items()
    return [
        {name: value} | {n: substitute(v, {name: value}) for n, v in request.fixed.items()}
        for value in dict.fromkeys(grid)
    ]


def _observing(experiment: Experiment, observables: Observables, values: Values) -> Experiment:
    formulas = observables.of_examples_at(values)
    return experiment.observing(formulas) if formulas else experiment


def _call(origin: Origin, setup: Setup, seed: int, experiment: Experiment) -> str:
    steps = [experiment.steps] if isinstance(experiment, Iteration) else []
    return _digest(origin.model, sorted(origin.parameters.items()), setup, seed, *steps)


def _sizes(given: Collection[object]) -> list[int | None]:
    require_flat(given, "The list of sizes")
    if not 0 < len(given) <= 100:
        raise InputError(f"A list of sizes has 1 to 100 entries, not {len(given)}.")
    sizes = (None if n is None else whole_number(n, "size", 1, MAX_SIZE) for n in given)
    return list(dict.fromkeys(sizes))


def _trials(
    jobs: Sequence[Job],
    samples: int,
    executor: Executor | None,
    checkpoint: Checkpoint | None,
    saved: Saved,
) -> dict[Key, Trial]:
    done, calls = dict(saved.trials), {job.fingerprint: job.call for job in jobs}
    step = 1 if executor is None else min(-(-samples // _TASKS_PER_JOB), _LARGEST_TASK)
    tasks = []
    for job in jobs:
        missing = [index for index in range(samples) if (job.fingerprint, index) not in done]
        tasks += [(job, missing[first : first + step]) for first in range(0, len(missing), step)]
    with closing(_finished(tasks, executor)) as finished:  # type: ignore[type-var]
        for _ in progress(tasks, "simulating"):
            trials = next(finished)
            if checkpoint:
                checkpoint.append(trials, calls)
            done |= trials
    return done


def _is_outdated(job: Job, samples: int, saved: Saved) -> bool:
    """Whether a set must be run that the same call had saved, when it meant another experiment."""
    earlier = {
        replace(job, experiment=old).early_fingerprint for old in job.experiment.superseded()
    }
    return any(
        (fingerprint, index) in saved.trials and (job.fingerprint, index) not in saved.trials
        for fingerprint in earlier | saved.fingerprints[job.call]
        for index in range(samples)
    )


def _finished(
    tasks: Sequence[tuple[Job, list[int]]], executor: Executor | None
) -> Iterator[dict[Key, Trial]]:
    if executor is None:
        yield from (_run(*task) for task in tasks)
        return
    with submitted(executor, [partial(_run, *task) for task in tasks]) as futures:
        # Only the standard futures can be awaited together.
        standard = all(isinstance(future, Future) for future in futures)
        yield from (future.result() for future in (as_completed(futures) if standard else futures))


def _run(job: Job, indices: list[int]) -> dict[Key, Trial]:
    """Runs some trials with BLAS on one thread. The caller holds the turn.

    Threaded BLAS rounds differently on each machine, and makes the workers fight for cores. Only
    the thread that limits it can put the count back, so no limit outlasts a turn.
    """
    with _thread_pools().limit(limits=1, user_api="blas"):
        return {(job.fingerprint, index): job.trial(index) for index in indices}


@cache
def _thread_pools() -> ThreadpoolController:
    import_module("scipy.linalg")  # It brings a second BLAS, which must be loaded to be limited.
    return ThreadpoolController()


def _places(job: Job, trials: list[Trial]) -> list[tuple[Values, list[Trial]]]:
    """The controls and the trials of each result of a job: one, or one for each step."""
    if not isinstance(job.experiment, Iteration):
        return [(job.values, trials)]
    steps = zip(*map(job.experiment.by_step, trials), strict=True)
    return [({**job.values, STEP: sp.S(step)}, list(found)) for step, found in enumerate(steps)]


def _result(job: Job, origin: Origin, trials: list[Trial], observables: Observables) -> Simulation:
    trials = with_observables(trials, observables.of_values, job.values)
    size, method = job.experiment.size, job.experiment.method
    return summarize(
        Simulation(origin, job.values, size, len(trials), job.seed, method, {}), trials
    )


def _digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:16]
