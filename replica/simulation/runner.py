"""Runs an experiment on many training sets, here or on an executor."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from importlib import import_module
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from replica.controls import Request, Values, substitute
from replica.errors import InputError, PrecisionError, ReplicaError
from replica.inputs import whole_number
from replica.progress import progress
from replica.results.record import Origin
from replica.results.simulation import Simulation
from replica.results.simulations import Simulations
from replica.results.writing import FilePath
from replica.simulation.checkpoint import Checkpoint, Key
from replica.simulation.experiment import Experiment, Setup, Trial
from replica.simulation.summary import summarize
from replica.version import __version__

MAX_TRIALS = 2_000_000
MAX_SIZE = 1_000_000
MIN_SWEEPS, MAX_SWEEPS = 16, 1_000_000

_TASKS_PER_JOB = 64
_LARGEST_TASK = 32


@dataclass(frozen=True)
class Job:
    """An experiment and the stream of random numbers that belongs to it."""

    experiment: Experiment
    values: Values
    seed: int

    @cached_property
    def stream(self) -> int:
        """Differs between the points of a grid, which makes them independent."""
        controls = sorted((name, str(value)) for name, value in self.values.items())
        return int(_digest(self.experiment.size, controls), 16)

    @cached_property
    def fingerprint(self) -> str:
        return _digest(__version__, self.experiment, self.stream, self.seed)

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
    samples: Any,
    seed: Any,
    method: str | None,
    sweeps: Any,
    start: str | None,
    executor: Executor | None,
    checkpoint: FilePath | None,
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
        Job(build(values, Setup(each, method, sweeps, start)), values, seed)
        for each in sizes
        for values in points
    ]
    trials = _trials(jobs, samples, _checked_executor(executor), checkpoint)
    runs = [
        _result(job, origin(job.values), [trials[job.fingerprint, i] for i in range(samples)])
        for job in jobs
    ]
    if not any(runs):
        raise PrecisionError(next(iter(runs[0].notes), "The experiment measured nothing."))
    if not (request.grids or many_sizes):
        return runs[0]
    control = next(iter(request.grids), None)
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


def _sizes(given: Any) -> list[int | None]:
    if not 0 < len(given) <= 100:
        raise InputError(f"A list of sizes has 1 to 100 entries, not {len(given)}.")
    sizes = (None if n is None else whole_number(n, "size", 1, MAX_SIZE) for n in given)
    return list(dict.fromkeys(sizes))


def _checked_executor(executor: Any) -> Executor | None:
    if hasattr(executor, "get_executor"):  # A Dask client, whose own futures are of another kind.
        return executor.get_executor(pure=False)
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures.Executor or a Dask client, not {executor!r}."
        )
    return executor


def _trials(
    jobs: Sequence[Job], samples: int, executor: Executor | None, path: FilePath | None
) -> dict[Key, Trial]:
    checkpoint = None if path is None else Checkpoint(path)
    done = checkpoint.read() if checkpoint else {}
    step = 1 if executor is None else min(-(-samples // _TASKS_PER_JOB), _LARGEST_TASK)
    tasks = []
    for job in jobs:
        missing = [index for index in range(samples) if (job.fingerprint, index) not in done]
        tasks += [(job, missing[first : first + step]) for first in range(0, len(missing), step)]
    with _one_thread(), closing(_finished(tasks, executor)) as finished:  # type: ignore[type-var]
        for _ in progress(tasks, "simulating"):
            trials = next(finished)
            if checkpoint:
                checkpoint.append(trials)
            done |= trials
    return done


def _finished(
    tasks: Sequence[tuple[Job, list[int]]], executor: Executor | None
) -> Iterator[dict[Key, Trial]]:
    if executor is None:
        yield from (_run(*task) for task in tasks)
        return
    futures = []
    try:
        for task in tasks:
            futures.append(executor.submit(_run_on_worker, *task))
        yield from (future.result() for future in as_completed(futures))
    except BrokenExecutor as error:
        raise ReplicaError(
            "A worker died, perhaps for lack of memory: use fewer, and a checkpoint to resume from."
        ) from error
    finally:
        for future in futures:
            future.cancel()


def _run(job: Job, indices: list[int]) -> dict[Key, Trial]:
    return {(job.fingerprint, index): job.trial(index) for index in indices}


def _run_on_worker(job: Job, indices: list[int]) -> dict[Key, Trial]:
    with _one_thread():
        return _run(job, indices)


def _one_thread() -> AbstractContextManager[Any]:
    """Threaded BLAS rounds differently on each machine, and makes the workers fight for cores."""
    import_module("scipy.linalg")  # It brings a second BLAS, which must be loaded to be limited.
    return threadpool_limits(1, user_api="blas")


def _result(job: Job, origin: Origin, trials: list[Trial]) -> Simulation:
    summary = summarize(trials)
    return Simulation(
        origin=origin,
        controls=job.values,
        size=job.experiment.size,
        samples=len(trials),
        seed=job.seed,
        method=job.experiment.method,
        measurements=summary.measurements,
        left_out=summary.left_out,
        mixing=summary.mixing,
        notes=summary.notes,
    )


def _digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:16]
